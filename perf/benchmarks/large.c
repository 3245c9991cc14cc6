/* Transactions and values that are far larger than a message, with each node's heap watched. */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/harness/heap_watch.h"
#include "perf/harness/nodes.h"
#include "tests/support/sql.h"

enum {
    SMALLER_ROWS = 1000000,
    QUICK_SMALLER_ROWS = 20000,
    GROWTH = 10,
    VALUE_MEGABYTES = 600,
    QUICK_VALUE_MEGABYTES = 20,
    GOAL_HEAP_MEGABYTES = 512,
};

/* Time in proportion, with a quarter to spare for a deeper index and for noise. */
#define GOAL_TIME_A_ROW 1.25

struct watch {
    struct cluster *cluster;
    struct heap_watch *heaps;
};

static void start_watched(void *context)
{
    struct watch *watch = context;
    cluster_start(watch->cluster, NULL);
    pid_t pids[NODES_COUNT];
    for (unsigned node = 0; node < NODES_COUNT; node++)
        pids[node] = child_pid(watch->cluster->nodes[node].process);
    watch->heaps = heap_watch_start(pids, NODES_COUNT);
}

static void create_tables(const struct server *server, const char *database)
{
    (void)server;
    sql_run(database, "CREATE TABLE events (id bigint PRIMARY KEY, at timestamptz, note text);"
                      "CREATE TABLE documents (id int PRIMARY KEY, body text);"
                      "ALTER TABLE documents ALTER body SET STORAGE EXTERNAL");
}

/* Commits `sql` while the nodes are stopped, and returns the seconds that it takes to arrive. */
static double replicate(const struct run *run, const char *name, const char *sql, enum goal goal)
{
    static const struct workload tables = {.create = create_tables};
    report_progress("%s", name);
    struct database source = database_new(run->version, &tables);
    struct database target = database_new(run->version, &tables);
    struct watch watch = {.cluster = nodes_new(run, &source, &target, OVER_MEMIF)};
    nodes_stop(watch.cluster);
    sql_run(source.address, "%s", sql);
    unsigned mark = database_mark(&source);
    database_settle(&source);
    double seconds = database_time_arrival(&target, mark, start_watched, &watch);
    double peaks[NODES_COUNT];
    heap_watch_finish(watch.heaps, peaks);
    nodes_finish(watch.cluster, &source, &target);

    report_add(run->report, (struct figure){.unit = "s", .decimals = 2, .value = seconds},
               "%s: time", name);
    for (unsigned node = 0; node < NODES_COUNT; node++) {
        struct figure heap = {
            .unit = "MB", .value = peaks[node], .goal = goal, .bound = GOAL_HEAP_MEGABYTES};
        report_add(run->report, heap, "%s: %s's peak heap", name, nodes_role(node));
    }
    return seconds;
}

static double replicate_rows(const struct run *run, unsigned rows)
{
    g_autofree char *name = g_strdup_printf("one transaction of %u rows", rows);
    g_autofree char *sql = g_strdup_printf(
        "INSERT INTO events SELECT g, now(), repeat(md5(g::text), 2) FROM generate_series(1, %u) g",
        rows);
    return replicate(run, name, sql, GOAL_UNDER);
}

void benchmark_large_transaction(const struct run *run)
{
    unsigned rows = run->quick ? QUICK_SMALLER_ROWS : SMALLER_ROWS;
    double smaller = replicate_rows(run, rows);
    double larger = replicate_rows(run, GROWTH * rows);
    struct figure ratio = {.unit = "x",
                           .decimals = 2,
                           .value = larger / GROWTH / smaller,
                           .goal = GOAL_UNDER,
                           .bound = GOAL_TIME_A_ROW};
    report_add(run->report, ratio, "time for a row, the larger over the smaller");
}

/* Each megabyte differs, so a part that is lost, doubled or misplaced shows. */
void benchmark_large_value(const struct run *run)
{
    unsigned megabytes = run->quick ? QUICK_VALUE_MEGABYTES : VALUE_MEGABYTES;
    g_autofree char *name = g_strdup_printf("one value of %u MB", megabytes);
    g_autofree char *sql = g_strdup_printf(
        "INSERT INTO documents SELECT 1, string_agg(repeat(md5(g::text), 32768), '')"
        " FROM generate_series(1, %u) g",
        megabytes);
    replicate(run, name, sql, GOAL_NONE);
}
