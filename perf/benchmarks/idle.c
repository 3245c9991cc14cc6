/* What each node costs with nothing to do: after its load, and again after a backlog, which shows
 * whether it gives its memory back. */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/harness/nodes.h"
#include "perf/harness/process.h"

enum {
    BACKLOG = 100000,
    QUICK_BACKLOG = 5000,
    SETTLE_SECONDS = 2,
    WATCH_SECONDS = 5,
    QUICK_DIVISOR = 8,
    GOAL_SOCKET_PERCENT = 2,
    GOAL_MEMIF_PERCENT = 5,
    GOAL_MEGABYTES = 100
};

static void watch(const struct run *run, const struct cluster *cluster, const char *phase)
{
    double before[NODES_COUNT];
    gulong second = run->quick ? G_USEC_PER_SEC / QUICK_DIVISOR : G_USEC_PER_SEC;
    g_usleep(SETTLE_SECONDS * second);
    g_autoptr(GTimer) timer = g_timer_new();
    for (unsigned node = 0; node < NODES_COUNT; node++)
        before[node] = process_seconds(child_pid(cluster->nodes[node].process));
    g_usleep(WATCH_SECONDS * second);

    for (unsigned node = 0; node < NODES_COUNT; node++) {
        pid_t pid = child_pid(cluster->nodes[node].process);
        struct figure processor = {
            .unit = "%",
            .decimals = 2,
            .value = 100 * (process_seconds(pid) - before[node]) / g_timer_elapsed(timer, NULL),
            .goal = GOAL_UNDER,
            .bound = cluster->layout == OVER_MEMIF ? GOAL_MEMIF_PERCENT : GOAL_SOCKET_PERCENT};
        struct figure memory = {.unit = "MB",
                                .value = process_resident_megabytes(pid),
                                .goal = GOAL_UNDER,
                                .bound = GOAL_MEGABYTES};
        g_autofree char *name = g_strdup_printf("idle after %s, %s, %s", phase,
                                                nodes_port(cluster->layout), nodes_role(node));
        report_add(run->report, processor, "%s: CPU", name);
        report_add(run->report, memory, "%s: memory", name);
    }
}

static void measure_layout(const struct run *run, enum layout layout)
{
    report_progress("idle: %s", nodes_port(layout));
    unsigned backlog = run->quick ? QUICK_BACKLOG : BACKLOG;
    struct database source = database_new(run->version, &tpcb_workload);
    struct database target = database_new(run->version, &tpcb_workload);
    tpcb_workload.fill(source.server, source.address, backlog);
    struct cluster *cluster = nodes_new(run, &source, &target, layout);
    watch(run, cluster, "load");

    nodes_stop(cluster);
    tpcb_workload.write(source.address, backlog);
    database_mark(&source);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    watch(run, cluster, "backlog");

    nodes_finish(cluster, &source, &target);
}

void benchmark_idle(const struct run *run)
{
    measure_layout(run, OVER_SOCKETS);
    measure_layout(run, OVER_MEMIF);
}
