/* The stage of the engine that decodes the WAL itself. What blocks is in keeper.c. */
#include "capture/engine.h"
#include "capture/physical/keeper.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"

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

struct physical {
    const struct capture_options *options;
    struct capture_counters *counters;
    struct problems *problems;
    struct gate *gate;
    struct keeper *keeper;

    struct pipeline *pipeline;
    bool feed_requested;
    uint64_t limit;        /* As far as it may read. */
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

/* A WAL file can be put back and a disk emptied while we run, so these failures are not final. */
static void pause_reading(struct physical *physical, const struct error *error, uint64_t now)
{
    if (physical->stopped)
        return;
    physical->read_failed = true;
    physical->read_again_at = now + READ_PAUSE;
    keeper_report_unreadable(physical->keeper,
                             wal_reader_wanted(physical->pipeline->intake->reader));
    problems_set(physical->problems, PROBLEM_OF_STAGE, error);
}

/* Even when capture is stopped or has no room: a server cannot shut down until this is read. */
static unsigned listen_to_source(struct physical *physical, uint64_t now)
{
    struct intake *intake = physical->pipeline->intake;
    if (physical->feed_requested && (intake->feed = keeper_take_feed(physical->keeper)) != NULL)
        physical->feed_requested = false;
    uint64_t before = physical->limit;
    struct error error;
    enum feed_news news = intake_listen(intake, now, &error);
    counter_set(&physical->counters->flushed, intake->flushed);
    physical->limit = MAX(before, gate_limit(physical->gate, intake->timeline, intake->flushed,
                                             physical->options->waker));
    if (physical->limit != before && physical->reading == WAL_CAUGHT_UP)
        physical->reading = WAL_AGAIN;
    if (news == FEED_FAILED) {
        fail_within(&error,
                    "cannot stream the WAL from " LSN_FORMAT
                    "; restore it if it is missing, or " FIX_START_COLD,
                    LSN_PARTS(wal_reader_wanted(intake->reader)));
        pause_reading(physical, &error, now);
    }
    return news != FEED_QUIET;
}

/* A stream that is not read would only end again. */
static void request_feed_if_due(struct physical *physical, uint64_t now)
{
    struct intake *intake = physical->pipeline->intake;
    bool starved = physical->reading == WAL_WAITING || physical->reading == WAL_CAUGHT_UP;
    if (intake->feed != NULL || physical->feed_requested || now < physical->read_again_at ||
        (intake->streamed && (!starved || log_writer_ready(physical->pipeline->log))))
        return;
    physical->feed_requested = true;
    keeper_request_feed(physical->keeper, intake_wanted(intake));
}

/* Returns whether no finished message is left. */
static bool deliver(struct physical *physical, unsigned *work)
{
    struct log_writer *log = physical->pipeline->log;
    for (; log_writer_ready(log); ++*work) {
        if (!appender_has_room(physical->options->queue))
            return false;
        appender_append_log(physical->options->queue, log_writer_take(log));
    }
    return true;
}

static void stop(struct physical *physical, const struct error *error)
{
    physical->stopped = true;
    log_writer_flush(physical->pipeline->log);
    if (decoder_met_fork(physical->pipeline->decoder))
        keeper_report_fork(physical->keeper,
                           MAX(log_writer_position(physical->pipeline->log),
                               decoder_place(physical->pipeline->decoder).position));
    problems_set(physical->problems, PROBLEM_OF_STAGE, error);
}

static void note_reading(struct physical *physical, const struct error *error, uint64_t now)
{
    if (physical->reading == WAL_FAILED) {
        pause_reading(physical, error, now);
    } else if (physical->read_failed && physical->reading == WAL_RECORD) {
        physical->read_failed = false;
        problems_set(physical->problems, PROBLEM_OF_STAGE, NULL);
    }
}

/* Returns how much it did; zero if it can do no more for now. */
static unsigned step(struct physical *physical, uint64_t now)
{
    struct pipeline *pipeline = physical->pipeline;
    struct error error;
    if (decoder_is_emitting(pipeline->decoder)) {
        if (!decoder_emit(pipeline->decoder, &error))
            stop(physical, &error);
        return EMIT_COST;
    }
    if (now < physical->read_again_at)
        return 0;
    struct wal_record record;
    struct intake *intake = pipeline->intake;
    physical->reading = decoder_make_room(pipeline->decoder, &error)
                            ? wal_reader_next(intake->reader, physical->limit, &record, &error)
                            : WAL_FAILED;
    note_reading(physical, &error, now);
    if (physical->reading == WAL_AGAIN)
        return STEPS_A_POLL;
    if (physical->reading != WAL_RECORD)
        return 0;
    if (!decoder_take(pipeline->decoder, &record, &error))
        stop(physical, &error);
    return 1;
}

static bool is_between_transactions(const struct physical *physical)
{
    return !physical->stopped && !decoder_is_emitting(physical->pipeline->decoder);
}

static bool has_unsealed(const struct physical *physical)
{
    return log_writer_position(physical->pipeline->log) > physical->sealed;
}

static void flush_if_due(struct physical *physical, uint64_t now)
{
    struct log_writer *log = physical->pipeline->log;
    physical->awaited |= decoder_take_awaited(physical->pipeline->decoder);
    bool urgent =
        physical->reading == WAL_CAUGHT_UP && (physical->awaited || log_writer_has_changes(log));
    if (!has_unsealed(physical) || (!urgent && now < physical->flush_at))
        return;
    if (physical->awaited)
        log_writer_note_beat(log);
    log_writer_flush(log);
    physical->awaited = false;
    physical->sealed = log_writer_position(log);
    physical->flush_at = now + FLUSH_INTERVAL;
}

/* Half of the limit at a time, so that outlines are rare. */
static void bound_retention(struct physical *physical)
{
    struct decoder *decoder = physical->pipeline->decoder;
    struct decoder_place place = decoder_place(decoder);
    uint64_t limit = physical->options->retained_limit;
    uint32_t xid = decoder_oldest_xid(decoder);
    if (limit == 0 || place.position - place.restart <= limit ||
        !decoder_let_go(decoder, place.position - limit / 2))
        return;
    log_warning("long_transaction", physical->options->database->node,
                "transaction %u has been open for more WAL than max_retained_wal, so the slot "
                "moves past its start; if capture restarts before it ends, every table that it "
                "has written will be reloaded",
                xid);
}

/* Other databases' WAL, too, moves the log now and then. A target's position would otherwise be in
 * WAL that is long gone, should it ever be needed again. */
static void pass_foreign_log(struct physical *physical, uint64_t position)
{
    struct pipeline *pipeline = physical->pipeline;
    if (position >= log_writer_position(pipeline->log) + CHECKPOINT_SPAN / 2 &&
        position <= physical->limit)
        log_writer_pass(pipeline->log, position, decoder_anchor_restart(pipeline->decoder));
}

static void checkpoint_if_due(struct physical *physical, uint64_t now)
{
    uint64_t position = decoder_place(physical->pipeline->decoder).position;
    if (position == physical->checkpointed ||
        (now < physical->checkpoint_at && position - physical->checkpointed < CHECKPOINT_SPAN))
        return;
    bound_retention(physical);
    pass_foreign_log(physical, position);
    counter_set(&physical->counters->holder, decoder_oldest_xid(physical->pipeline->decoder));
    bool taken = keeper_checkpoint(physical->keeper, physical->pipeline);
    physical->checkpoint_at = now + (taken ? CHECKPOINT_INTERVAL : CHECKPOINT_PAUSE);
    if (taken)
        physical->checkpointed = position;
}

static void publish_counters(struct physical *physical)
{
    struct pipeline *pipeline = physical->pipeline;
    struct capture_counters *counters = physical->counters;
    struct emitted totals = decoder_totals(pipeline->decoder);
    counter_set(&counters->transactions, totals.transactions);
    counter_set(&counters->rows, totals.rows);
    counter_set(&counters->ignored, totals.ignored);
    counter_set(&counters->largest, totals.largest);
    counter_set(&counters->spilled, totals.spilled);
    counter_set(&counters->memory, totals.memory);
    counter_set(&counters->log_time, (uint64_t)log_writer_anchor(pipeline->log).time);
    uint64_t read = appender_position(physical->options->queue);
    if (is_between_transactions(physical) && !log_writer_ready(pipeline->log) &&
        !log_writer_has_changes(pipeline->log))
        read = MAX(MAX(read, decoder_place(pipeline->decoder).position),
                   physical->reading == WAL_CAUGHT_UP ? physical->limit : 0);
    counter_set(&counters->read, MAX(read, counter_read(&counters->read)));
}

static bool take_pipeline(struct physical *physical)
{
    physical->pipeline = keeper_take_pipeline(physical->keeper);
    if (physical->pipeline == NULL)
        return false;
    physical->sealed = log_writer_position(physical->pipeline->log);
    physical->checkpointed = decoder_place(physical->pipeline->decoder).position;
    return true;
}

static void return_pipeline(struct physical *physical)
{
    pipeline_close(physical->pipeline);
    *physical = (struct physical){physical->options, physical->counters, physical->problems,
                                  physical->gate, .keeper = physical->keeper};
    problems_set(physical->problems, PROBLEM_OF_STAGE, NULL);
    keeper_note_closed(physical->keeper);
}

static unsigned poll_physical(void *self, uint64_t now)
{
    struct physical *physical = self;
    if (keeper_recalls_pipeline(physical->keeper))
        return_pipeline(physical);
    if (physical->pipeline == NULL && !take_pipeline(physical))
        return 0;
    unsigned work = listen_to_source(physical, now);
    decoder_limit_memory(physical->pipeline->decoder, physical->options->memory_limit);
    physical->stopped |= keeper_has_given_up(physical->keeper);
    while (deliver(physical, &work) && !physical->stopped && work < STEPS_A_POLL) {
        unsigned done = step(physical, now);
        if (done == 0)
            break;
        work += done;
    }
    if (is_between_transactions(physical)) {
        flush_if_due(physical, now);
        deliver(physical, &work);
        checkpoint_if_due(physical, now);
    }
    request_feed_if_due(physical, now);
    publish_counters(physical);
    return work;
}

static void rest_physical(void *self, uint64_t now, struct rest *rest)
{
    struct physical *physical = self;
    if (physical->pipeline == NULL)
        return;
    /* Without room it would not take the bytes, and so never sleep. */
    intake_rest(physical->pipeline->intake,
                physical->reading == WAL_WAITING && !log_writer_ready(physical->pipeline->log),
                rest);
    if (physical->read_again_at > now)
        rest_no_later_than(rest, physical->read_again_at);
    if (!is_between_transactions(physical))
        return;
    if (has_unsealed(physical))
        rest_no_later_than(rest, physical->flush_at);
    if (decoder_place(physical->pipeline->decoder).position != physical->checkpointed)
        rest_no_later_than(rest, physical->checkpoint_at);
}

static void free_physical(void *self)
{
    struct physical *physical = self;
    keeper_free(physical->keeper);
    pipeline_close(physical->pipeline);
    g_free(physical);
}

struct engine physical_engine_start(const struct engine_context *context)
{
    struct physical *physical = g_new0(struct physical, 1);
    physical->options = context->options;
    physical->counters = context->counters;
    physical->problems = context->problems;
    physical->gate = context->gate;
    physical->keeper = keeper_new(context->options, context->counters, context->problems);
    keeper_start(physical->keeper);
    return (struct engine){{physical, poll_physical, rest_physical}, free_physical, NULL};
}
