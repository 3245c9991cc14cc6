/* Whether queues that grow to 10 GB, and drain again, slow down or take more memory. */
#include <glib.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"
#include "perf/benchmarks/benchmark.h"
#include "perf/harness/heap_watch.h"
#include "perf/harness/nodes.h"
#include "perf/harness/process.h"
#include "tests/support/sql.h"

enum {
    STEPS = 10,
    COMPARED_STEPS = 3, /* At either end. */
    TRANSACTIONS_A_STEP = 1000,
    QUICK_TRANSACTIONS_A_STEP = 10,
    GOAL_HEAP_MEGABYTES = 512,
    POLL_MICROSECONDS = 20000,
};

#define GOAL_FLATNESS 0.8

/* A transaction is a megabyte. Each step empties the table, so that only the queues grow. */
static void create_tables(const struct server *server, const char *database)
{
    (void)server;
    sql_run(database,
            "CREATE TABLE pages (id bigint PRIMARY KEY, body text);"
            "CREATE TABLE receipts (batch int, sum text);"
            "CREATE PROCEDURE fill(count int) LANGUAGE plpgsql AS $$ BEGIN TRUNCATE pages;"
            " FOR batch IN 1..count LOOP WITH added AS (INSERT INTO pages SELECT batch * 1000 + g,"
            " repeat(md5(random()::text), 32) FROM generate_series(0, 999) g RETURNING body)"
            " INSERT INTO receipts SELECT batch, min(left(body, 32)) FROM added; COMMIT;"
            " END LOOP; END $$");
}

static double seconds_since(uint64_t start)
{
    return (double)(clock_now() - start) / (double)SECOND;
}

static double megabytes_at(const json_t *status, const char *path)
{
    return g_ascii_strtod(report_at(status, path), NULL) / 1e6;
}

/* The source writes while capture is paused, so that only Tailrace is timed. */
static double build_step(const struct run *run, const struct database *source,
                         const struct cluster *cluster, unsigned *mark, double *depth)
{
    cluster_command(cluster, 0, "pause", "capture");
    sql_run(source->address, "CALL fill(%d)",
            run->quick ? QUICK_TRANSACTIONS_A_STEP : TRANSACTIONS_A_STEP);
    uint64_t end = lsn_parse(sql_value(source->address, "SELECT pg_current_wal_lsn()"));
    *mark = database_mark(source);
    database_settle(source);
    uint64_t start = clock_now();
    cluster_command(cluster, 0, "resume", "capture");
    for (double before = *depth;; g_usleep(POLL_MICROSECONDS)) {
        const json_t *status = cluster_json(cluster, 0, "status");
        *depth = megabytes_at(status, "subscriptions/0/queue/bytes");
        if (lsn_parse(report_at(status, "subscriptions/0/queue/position")) > end)
            return (*depth - before) / seconds_since(start);
    }
}

static double mean_rate(const double *rates, unsigned count)
{
    double time = 0;
    for (unsigned index = 0; index < count; index++)
        time += 1 / rates[index];
    return count / time;
}

static void add_rates(struct report *report, const char *phase, const double rates[STEPS])
{
    double first = mean_rate(rates, COMPARED_STEPS);
    double last = mean_rate(rates + STEPS - COMPARED_STEPS, COMPARED_STEPS);
    report_add(report, (struct figure){.unit = "MB/s", .value = mean_rate(rates, STEPS)},
               "deep backlog, %s: rate", phase);
    report_add(report, with_goal(ratio_figure(last, first), GOAL_OVER, GOAL_FLATNESS),
               "deep backlog, %s: the last three tenths over the first", phase);
}

static void drain(const struct database *target, const struct cluster *cluster,
                  const unsigned marks[STEPS], double depth, double rates[STEPS])
{
    uint64_t start = clock_now();
    cluster_command(cluster, 0, "resume", "apply");
    for (unsigned step = 0; step < STEPS; step++) {
        database_await_mark(target, marks[step]);
        rates[step] = depth / STEPS / seconds_since(start);
        start = clock_now();
        report_progress("  drained at %.0f MB/s", rates[step]);
    }
}

void benchmark_deep_backlog(const struct run *run)
{
    static const struct workload tables = {.create = create_tables};
    report_progress("deep backlog");
    struct database source = database_new_at(NULL, "max_wal_size = 2GB", run->version, &tables);
    struct database target = database_new_at(NULL, "max_wal_size = 1GB", run->version, &tables);
    struct cluster *cluster = nodes_new(run, &source, &target, OVER_MEMIF);
    const pid_t pids[NODES_COUNT] = {child_pid(cluster->nodes[NODES_SOURCE].process),
                                     child_pid(cluster->nodes[NODES_TARGET].process)};
    struct heap_watch *watch = heap_watch_start(pids, NODES_COUNT);
    unsigned marks[STEPS];
    double rates[STEPS];
    double depth = 0;
    cluster_command(cluster, 0, "pause", "apply");
    for (unsigned step = 0; step < STEPS; step++) {
        rates[step] = build_step(run, &source, cluster, &marks[step], &depth);
        report_progress("  built to %.0f MB at %.0f MB/s", depth, rates[step]);
    }
    report_add(run->report, (struct figure){.unit = "MB", .value = depth}, "deep backlog: size");
    add_rates(run->report, "building", rates);
    drain(&target, cluster, marks, depth, rates);
    add_rates(run->report, "draining", rates);
    double peaks[NODES_COUNT];
    heap_watch_finish(watch, peaks);
    for (unsigned node = 0; node < NODES_COUNT; node++)
        report_add(run->report,
                   with_goal((struct figure){.unit = "MB", .value = peaks[node]}, GOAL_UNDER,
                             GOAL_HEAP_MEGABYTES),
                   "deep backlog: %s's peak heap", nodes_role(node));
    for (unsigned node = 0; node < NODES_COUNT; node++)
        report_add(run->report,
                   (struct figure){.unit = "MB", .value = process_peak_megabytes(pids[node])},
                   "deep backlog: %s's peak with mapped files", nodes_role(node));
    nodes_finish(cluster, &source, &target);
}
