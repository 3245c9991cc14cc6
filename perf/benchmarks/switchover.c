/* Switchovers to and fro, while pgbench writes through pgbouncer as fast as it can. The pause is
 * the longest transaction that pgbench has seen during each. */
#include <glib.h>
#include <stdio.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/harness/nodes.h"
#include "tests/support/settings.h"
#include "tests/system/pooler.h"

enum {
    MOVES = 6,
    QUICK_MOVES = 2,
    MICROSECONDS_BETWEEN_MOVES = 3000000,
    GOAL_MILLISECONDS = 1000
};

/* A line of pgbench's log. */
enum {
    LOG_MICROSECONDS = 2,
    LOG_END_SECOND = 4,
    LOG_END_MICROSECOND,
    LOG_COLUMNS
};

/* Each sample is of the transactions that ended after its start, and before the next. */
static void read_pauses(const char *path, const gint64 *starts, struct samples *pauses)
{
    FILE *log = fopen(path, "re");
    if (log == NULL)
        test_abort("pgbench has left no log at %s", path);
    for (char line[256]; fgets(line, sizeof line, log) != NULL;) {
        gint64 columns[LOG_COLUMNS];
        char *rest = line;
        for (unsigned column = 0; column < LOG_COLUMNS; column++)
            columns[column] = g_ascii_strtoll(rest, &rest, 10);
        gint64 end = columns[LOG_END_SECOND] * G_USEC_PER_SEC + columns[LOG_END_MICROSECOND];
        size_t count = pauses->count;
        while (count > 0 && starts[count - 1] > end)
            count--;
        if (count > 0)
            pauses->values[count - 1] =
                MAX(pauses->values[count - 1], (double)columns[LOG_MICROSECONDS] / 1000);
    }
    fclose(log);
}

void benchmark_switchover(const struct run *run)
{
    report_progress("switchover");
    struct database source = database_new(run->version, &tpcb_workload);
    struct database target = database_new(run->version, &tpcb_workload);
    tpcb_workload.fill(source.server, source.address, run->quick ? 0 : tpcb_workload.size);
    struct cluster *cluster = nodes_configure(run, &source, &target, OVER_SOCKETS);
    WEST(cluster)->settings = EAST(cluster)->settings;
    const char *pooler = pooler_start(source.server, cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    database_settle(&source);
    database_settle(&target);

    gint64 began = g_get_real_time();
    const struct pooled_load load = pooled_load_start(source.server, pooler, 0);
    gint64 starts[MOVES] = {0};
    struct samples pauses = {0};
    struct samples commands = {0};
    for (unsigned move = 0; move < (run->quick ? QUICK_MOVES : MOVES); move++) {
        g_usleep(MICROSECONDS_BETWEEN_MOVES);
        starts[move] = g_get_real_time();
        cluster_command(cluster, 0, "switchover", "--to", move % 2 ? "east" : "west", "--yes");
        samples_add(&commands, (double)(g_get_real_time() - starts[move]) / G_USEC_PER_SEC);
        samples_add(&pauses, 0);
    }
    double count = (double)pooled_load_stop(&load);
    double seconds = (double)(g_get_real_time() - began) / G_USEC_PER_SEC;
    read_pauses(load.log, starts, &pauses);
    const struct figure longest = {
        .unit = "ms", .value = samples_highest(&pauses), .samples = &pauses};
    report_add(run->report, with_goal(longest, GOAL_UNDER, GOAL_MILLISECONDS),
               "switchover: longest pause");
    report_add(run->report, median_figure(&commands, "s", 1), "switchover: whole command");
    report_add(run->report, (struct figure){.unit = "tx/s", .value = count / seconds},
               "switchover: load");

    nodes_finish(cluster, &source, &target);
}
