/* The appliance alone, pinned. A backlog lies in the WAL, and the server is stopped. The reader is
 * told of one commit at a time, as if the source had just flushed it. Each is timed until the
 * target's cursor gives its message: from the reading of its first record, and from that flush. */
#include <stdlib.h>

#include "capture/filter/log_filter.h"
#include "capture/physical/pipeline.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/memory.h"
#include "perf/parts/appliance.h"
#include "perf/parts/bank.h"
#include "perf/parts/parts.h"

/* Between two commits: from the arrival of one, or at a fixed rate from its start. */
#define PAUSE (100 * MICROSECOND)

enum {
    FULL_BACKLOG = 30000,
    QUICK_BACKLOG = 2000,
    MEDIAN_GOAL = 10,
    TAIL_GOAL = 100,
};

struct log {
    struct bank *bank;
    struct source_facts facts;
    struct checkpoint checkpoint;
    GArray *commits; /* The position of each that has rows. */
    struct tally expected;
};

struct transit {
    const struct log *log;
    bool fixed_rate;
    struct appliance *appliance;
    atomic_bool running;

    /* The producer's. */
    struct pipeline *pipeline;
    size_t sent;
    uint64_t *starts;
    uint64_t *reads;

    /* The consumer's. */
    struct counter arrived;
    uint64_t *arrivals;
    GPtrArray *messages;
    atomic_bool done;
};

static struct pipeline *open_pipeline(const struct log *log)
{
    struct error error;
    struct pipeline *pipeline =
        pipeline_open(&log->bank->options, &log->facts, &log->checkpoint, &error);
    require(pipeline != NULL, &error);
    return pipeline;
}

/* Returns the finished message of the next transaction with rows, or NULL at `flushed`.
 * `*read` is when the first record came. */
static struct message *capture_next(struct pipeline *pipeline, uint64_t flushed, uint64_t *read)
{
    *read = 0;
    struct error error;
    while (!log_writer_has_changes(pipeline->log)) {
        struct wal_record record;
        enum wal_step step = wal_reader_next(pipeline->intake->reader, flushed, &record, &error);
        if (step == WAL_CAUGHT_UP)
            return NULL;
        require(step != WAL_FAILED, &error);
        if (step == WAL_RECORD && *read == 0)
            *read = clock_now();
        if (step == WAL_RECORD)
            require(decoder_take(pipeline->decoder, &record, &error), &error);
        while (decoder_is_emitting(pipeline->decoder))
            require(decoder_emit(pipeline->decoder, &error), &error);
    }
    log_writer_flush(pipeline->log);
    return log_writer_take(pipeline->log);
}

static struct log write_log(int version, unsigned size)
{
    struct log log = {.bank = bank_new(version, size),
                      .commits = g_array_new(FALSE, FALSE, sizeof(uint64_t))};
    const struct database *database = &log.bank->database;
    uint64_t end = bank_write(log.bank, size);
    log.expected = tally_of_database(database->connection_string);
    struct error error;
    bool found = false;
    g_autoptr(pg_handle) pg = pg_connect(database, PG_MODE_SQL, "benchmark", &error);
    require(pg != NULL && source_facts_read(pg, LOG_SOURCE_FILES, false, &log.facts, &error) &&
                checkpoint_load(database->state, &log.checkpoint, &found, &error),
            &error);
    server_stop_immediately(log.bank->server);
    struct pipeline *pipeline = open_pipeline(&log);
    uint64_t read = 0;
    for (struct message *message; (message = capture_next(pipeline, end, &read)) != NULL;) {
        uint64_t position = log_writer_position(pipeline->log);
        g_array_append_val(log.commits, position);
        message_release(message);
    }
    pipeline_close(pipeline);
    return log;
}

/* When the next commit is flushed. At a fixed rate, a stall delays those behind it too. */
static uint64_t next_start(const struct transit *transit, uint64_t now)
{
    size_t sent = transit->sent;
    if (sent == 0)
        return now;
    if (transit->fixed_rate)
        return transit->starts[sent - 1] + PAUSE;
    if (counter_read(&transit->arrived) < sent || now < transit->arrivals[sent - 1] + PAUSE)
        return NEVER;
    return now;
}

static unsigned produce(void *self, uint64_t now)
{
    struct transit *transit = self;
    const GArray *commits = transit->log->commits;
    if (!atomic_load(&transit->running) || transit->sent == commits->len)
        return 0;
    uint64_t start = next_start(transit, now);
    if (start > now || !appender_has_room(transit->appliance->input))
        return 0;
    transit->starts[transit->sent] = start;
    uint64_t *read = &transit->reads[transit->sent];
    uint64_t flushed = g_array_index(commits, uint64_t, transit->sent++);
    appender_append_log(transit->appliance->input, capture_next(transit->pipeline, flushed, read));
    return 1;
}

static unsigned consume(void *self, uint64_t now)
{
    (void)now;
    struct transit *transit = self;
    struct message *message = cursor_next(transit->appliance->output);
    if (message == NULL)
        return 0;
    transit->arrivals[transit->messages->len] = clock_now();
    g_ptr_array_add(transit->messages, message);
    counter_add(&transit->arrived, 1);
    atomic_store(&transit->done, transit->messages->len == transit->log->commits->len);
    return 1;
}

static int compare_spans(const void *left, const void *right)
{
    const uint64_t *spans[] = {left, right};
    return (*spans[0] > *spans[1]) - (*spans[0] < *spans[1]);
}

struct percentiles {
    struct samples medians;
    struct samples tails;
};

struct results {
    struct percentiles from_read;
    struct percentiles from_flush;
};

/* Spoils `starts`. */
static void add_percentiles(struct percentiles *percentiles, uint64_t *starts, const uint64_t *ends,
                            size_t count)
{
    uint64_t *spans = starts;
    for (size_t index = 0; index < count; index++)
        spans[index] = ends[index] - starts[index];
    qsort(spans, count, sizeof *spans, compare_spans);
    uint64_t median = spans[count / 2];
    uint64_t tail = spans[count * 99 / 100];
    samples_add(&percentiles->medians, (double)median / (double)MICROSECOND);
    samples_add(&percentiles->tails, (double)tail / (double)MICROSECOND);
}

static void judge(struct transit *transit, struct results *results)
{
    size_t count = transit->messages->len;
    struct tally tally = {0};
    for (size_t index = 0; index < count; index++)
        tally_message(&tally, transit->messages->pdata[index]);
    tally_verify("the receive queue", tally, transit->log->expected);
    add_percentiles(&results->from_read, transit->reads, transit->arrivals, count);
    add_percentiles(&results->from_flush, transit->starts, transit->arrivals, count);
}

static void take_turn(const struct log *log, bool fixed_rate, struct results *results)
{
    unsigned count = log->commits->len;
    struct transit transit = {.log = log,
                              .fixed_rate = fixed_rate,
                              .pipeline = open_pipeline(log),
                              .starts = g_new0(uint64_t, count),
                              .reads = g_new0(uint64_t, count),
                              .arrivals = g_new0(uint64_t, count),
                              .messages = g_ptr_array_new_full(count, message_release)};
    struct log_filter *filter = log_filter_new(
        &(struct log_filter_options){.selection = log->bank->selection, .target = "west"});
    transit.appliance = appliance_new(&(struct appliance_options){
        .pinned = true,
        .position = log_writer_position(transit.pipeline->log),
        .producer = {.self = &transit, .poll = produce},
        .consumer = {.self = &transit, .poll = consume},
        .filter = log_filter_apply,
        .filter_context = filter,
    });
    appliance_start(transit.appliance);
    atomic_store(&transit.running, true);
    appliance_await(transit.appliance, &transit.done);
    appliance_free(transit.appliance);
    judge(&transit, results);
    log_filter_free(filter);
    pipeline_close(transit.pipeline);
    g_ptr_array_unref(transit.messages);
    g_free(transit.starts);
    g_free(transit.reads);
    g_free(transit.arrivals);
}

static void add_figures(struct report *report, const char *name,
                        const struct percentiles *percentiles, enum goal goal)
{
    struct figure median = median_figure(&percentiles->medians, "us", 1);
    struct figure tail = median_figure(&percentiles->tails, "us", 1);
    report_add(report, with_goal(median, goal, MEDIAN_GOAL), "transit, %s: p50", name);
    report_add(report, with_goal(tail, goal, TAIL_GOAL), "transit, %s: p99", name);
}

void benchmark_transit(const struct run *run)
{
    if (!appliance_can_pin()) {
        report_progress("transit: left out, since it needs two cores");
        return;
    }
    report_progress("transit: from the WAL to apply's cursor");
    memory_keep_freed();
    struct log log = write_log(run->version, run->quick ? QUICK_BACKLOG : FULL_BACKLOG);
    struct results results[2] = {0};
    for (unsigned round = 0; round < run->rounds; round++) {
        take_turn(&log, round % 2 == 1, &results[round % 2]);
        take_turn(&log, round % 2 == 0, &results[1 - round % 2]);
    }
    add_figures(run->report, "one at a time, from the read", &results[0].from_read, GOAL_UNDER);
    add_figures(run->report, "one at a time, from the flush", &results[0].from_flush, GOAL_NONE);
    add_figures(run->report, "10,000 a second, from the read", &results[1].from_read, GOAL_UNDER);
    add_figures(run->report, "10,000 a second, from the flush", &results[1].from_flush, GOAL_NONE);
    g_array_unref(log.commits);
    bank_free(log.bank);
}
