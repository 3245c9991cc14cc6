/* The stage. What blocks is in keeper.c. */
#include "capture/capture.h"

#include "capture/keeper.h"
#include "dataplane/base/clock.h"

/* Commits without changes move the interval no more often than this, so that a source and a target
 * on one server do not keep each other busy. */
#define FLUSH_INTERVAL (100 * MILLISECOND)
#define CHECKPOINT_INTERVAL SECOND
/* When the keeper was still busy with the checkpoint before. */
#define CHECKPOINT_PAUSE (50 * MILLISECOND)
#define READ_PAUSE SECOND

enum {
    STEPS_A_POLL = 512,
    /* An emitter's step counts as this many records. */
    EMIT_COST = 8,
    /* Of WAL between checkpoints: less than a tenth of a second's work. */
    CHECKPOINT_SPAN = 16 << 20,
};

struct capture {
    struct capture_options options;
    struct capture_counters counters;
    struct problems problems;
    struct keeper *keeper;

    struct pipeline *pipeline;
    struct doorbell *doorbell;
    uint64_t flushed;
    enum wal_step reading; /* What the reader said last. */
    bool stopped;          /* For good. */
    bool read_failed;
    uint64_t read_again_at;

    bool awaited;
    uint64_t sealed; /* The log's position at the last flush. */
    uint64_t flush_at;
    uint64_t checkpointed;
    uint64_t checkpoint_at;
};

struct capture *capture_new(const struct capture_options *options)
{
    struct capture *capture = g_new0(struct capture, 1);
    capture->options = *options;
    problems_start(&capture->problems, options->database->node);
    capture->keeper = keeper_new(&capture->options, &capture->counters, &capture->problems);
    return capture;
}

void capture_start(struct capture *capture)
{
    keeper_start(capture->keeper);
}

void capture_free(struct capture *capture)
{
    if (capture == NULL)
        return;
    keeper_free(capture->keeper);
    doorbell_close(capture->doorbell);
    pipeline_close(capture->pipeline);
    problems_end(&capture->problems);
    g_free(capture);
}

struct health *capture_health(struct capture *capture)
{
    return capture->problems.health;
}

const struct capture_counters *capture_counters(const struct capture *capture)
{
    return &capture->counters;
}

/* Even when capture is stopped or has no room: a server cannot shut down until this is read. */
static unsigned listen_to_source(struct capture *capture)
{
    if (capture->doorbell == NULL)
        capture->doorbell = keeper_take_doorbell(capture->keeper);
    if (capture->doorbell == NULL)
        return 0;
    uint64_t before = capture->flushed;
    enum doorbell_news news = doorbell_poll(capture->doorbell, &capture->flushed);
    counter_set(&capture->counters.flushed, capture->flushed);
    if (capture->flushed != before && capture->reading == WAL_CAUGHT_UP)
        capture->reading = WAL_AGAIN;
    if (news == DOORBELL_ENDED) {
        doorbell_close(capture->doorbell);
        capture->doorbell = NULL;
        keeper_replace_doorbell(capture->keeper);
    }
    return news != DOORBELL_QUIET;
}

/* Returns whether no finished message is left. */
static bool deliver(struct capture *capture, unsigned *work)
{
    struct log_writer *log = capture->pipeline->log;
    for (; log_writer_ready(log); ++*work) {
        if (!appender_has_room(capture->options.queue))
            return false;
        appender_append_log(capture->options.queue, log_writer_take(log));
    }
    return true;
}

static void stop(struct capture *capture, const struct error *error)
{
    capture->stopped = true;
    log_writer_flush(capture->pipeline->log);
    problems_set(&capture->problems, PROBLEM_OF_STAGE, error);
}

/* A WAL file can be mended or put back while we run, so failing to read one is not final. */
static void note_reading(struct capture *capture, const struct error *error, uint64_t now)
{
    if (capture->reading == WAL_FAILED) {
        capture->read_failed = true;
        capture->read_again_at = now + READ_PAUSE;
        problems_set(&capture->problems, PROBLEM_OF_STAGE, error);
    } else if (capture->read_failed && capture->reading == WAL_RECORD) {
        capture->read_failed = false;
        problems_set(&capture->problems, PROBLEM_OF_STAGE, NULL);
    }
}

/* Returns how much it did; zero if it can do no more for now. */
static unsigned step(struct capture *capture, uint64_t now)
{
    struct pipeline *pipeline = capture->pipeline;
    struct error error;
    if (decoder_is_emitting(pipeline->decoder)) {
        if (!decoder_emit(pipeline->decoder, &error))
            stop(capture, &error);
        return EMIT_COST;
    }
    if (now < capture->read_again_at)
        return 0;
    struct wal_record record;
    capture->reading = wal_reader_next(pipeline->reader, capture->flushed, &record, &error);
    note_reading(capture, &error, now);
    if (capture->reading == WAL_AGAIN)
        return STEPS_A_POLL;
    if (capture->reading != WAL_RECORD)
        return 0;
    if (!decoder_take(pipeline->decoder, &record, &error))
        stop(capture, &error);
    return 1;
}

static bool is_between_transactions(const struct capture *capture)
{
    return !capture->stopped && !decoder_is_emitting(capture->pipeline->decoder);
}

static bool has_unsealed(const struct capture *capture)
{
    return log_writer_position(capture->pipeline->log) > capture->sealed;
}

static void flush_if_due(struct capture *capture, uint64_t now)
{
    struct log_writer *log = capture->pipeline->log;
    capture->awaited |= decoder_take_awaited(capture->pipeline->decoder);
    bool urgent =
        capture->reading == WAL_CAUGHT_UP && (capture->awaited || log_writer_has_changes(log));
    if (!has_unsealed(capture) || (!urgent && now < capture->flush_at))
        return;
    log_writer_flush(log);
    capture->awaited = false;
    capture->sealed = log_writer_position(log);
    capture->flush_at = now + FLUSH_INTERVAL;
}

static void checkpoint_if_due(struct capture *capture, uint64_t now)
{
    uint64_t position = decoder_place(capture->pipeline->decoder).position;
    if (position == capture->checkpointed ||
        (now < capture->checkpoint_at && position - capture->checkpointed < CHECKPOINT_SPAN))
        return;
    bool taken = keeper_checkpoint(capture->keeper, capture->pipeline);
    capture->checkpoint_at = now + (taken ? CHECKPOINT_INTERVAL : CHECKPOINT_PAUSE);
    if (taken)
        capture->checkpointed = position;
}

static void publish_counters(struct capture *capture)
{
    struct pipeline *pipeline = capture->pipeline;
    struct capture_counters *counters = &capture->counters;
    struct emitted totals = decoder_totals(pipeline->decoder);
    counter_set(&counters->transactions, totals.transactions);
    counter_set(&counters->rows, totals.rows);
    uint64_t read = appender_position(capture->options.queue);
    if (is_between_transactions(capture) && !log_writer_ready(pipeline->log) &&
        !log_writer_has_changes(pipeline->log))
        read = MAX(MAX(read, decoder_place(pipeline->decoder).position),
                   capture->reading == WAL_CAUGHT_UP ? capture->flushed : 0);
    counter_set(&counters->read, MAX(read, counter_read(&counters->read)));
}

static bool take_pipeline(struct capture *capture)
{
    capture->pipeline = keeper_take_pipeline(capture->keeper);
    if (capture->pipeline == NULL)
        return false;
    capture->sealed = log_writer_position(capture->pipeline->log);
    capture->checkpointed = decoder_place(capture->pipeline->decoder).position;
    return true;
}

static unsigned poll_capture(void *self, uint64_t now)
{
    struct capture *capture = self;
    unsigned work = listen_to_source(capture);
    if (capture->pipeline == NULL && !take_pipeline(capture))
        return work;
    while (deliver(capture, &work) && !capture->stopped && work < STEPS_A_POLL) {
        unsigned done = step(capture, now);
        if (done == 0)
            break;
        work += done;
    }
    if (is_between_transactions(capture)) {
        flush_if_due(capture, now);
        deliver(capture, &work);
        checkpoint_if_due(capture, now);
    }
    publish_counters(capture);
    return work;
}

static void rest_capture(void *self, uint64_t now, struct rest *rest)
{
    struct capture *capture = self;
    if (capture->doorbell != NULL)
        doorbell_rest(capture->doorbell, rest);
    if (capture->pipeline == NULL || !is_between_transactions(capture))
        return;
    /* Without room it would not take the completion, and so never sleep. */
    if (capture->reading == WAL_WAITING && !log_writer_ready(capture->pipeline->log))
        rest_watch(rest, wal_reader_descriptor(capture->pipeline->reader), POLLIN);
    if (capture->read_again_at > now)
        rest_no_later_than(rest, capture->read_again_at);
    if (has_unsealed(capture))
        rest_no_later_than(rest, capture->flush_at);
    if (decoder_place(capture->pipeline->decoder).position != capture->checkpointed)
        rest_no_later_than(rest, capture->checkpoint_at);
}

struct stage capture_stage(struct capture *capture)
{
    return (struct stage){capture, poll_capture, rest_capture};
}
