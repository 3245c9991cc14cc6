/* Each node is killed under a light load, and timed from its next start until a commit that it has
 * never seen is visible at the target. */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/harness/nodes.h"
#include "tests/support/clients.h"
#include "tests/support/settings.h"

enum {
    KILLS = 5,
    QUICK_KILLS = 1,
    TRANSACTIONS_PER_SECOND = 100,
    MICROSECONDS_BETWEEN_KILLS = 500000,
    GOAL_MILLISECONDS = 1000
};

struct victim {
    struct cluster *cluster;
    unsigned node;
};

static void revive(void *context)
{
    const struct victim *victim = context;
    cluster_start(victim->cluster, &victim->cluster->nodes[victim->node]);
}

static void time_restarts(const struct run *run, struct victim victim,
                          const struct database *source, const struct database *target)
{
    struct cluster *cluster = victim.cluster;
    struct samples times = {0};
    for (unsigned count = run->quick ? QUICK_KILLS : KILLS; count > 0; count--) {
        g_usleep(MICROSECONDS_BETWEEN_KILLS);
        cluster_kill(cluster, &cluster->nodes[victim.node]);
        unsigned mark = database_mark(source);
        samples_add(&times, 1000 * database_time_arrival(target, mark, revive, &victim));
    }
    struct figure slowest = {.unit = "ms",
                             .value = samples_highest(&times),
                             .samples = &times,
                             .goal = GOAL_UNDER,
                             .bound = GOAL_MILLISECONDS};
    report_add(run->report, slowest, "restart, %s, %s: slowest", nodes_port(cluster->layout),
               nodes_role(victim.node));
}

static void measure_layout(const struct run *run, enum layout layout)
{
    report_progress("restart: %s", nodes_port(layout));
    struct database source = database_new(run->version, &tpcb_workload);
    struct database target = database_new(run->version, &tpcb_workload);
    tpcb_workload.fill(source.server, source.address, 0);
    struct cluster *cluster = nodes_new(run, &source, &target, layout);
    database_settle(&source);
    database_settle(&target);

    struct child *load = tpcb_start_steady(source.server, source.address, TRANSACTIONS_PER_SECOND);
    time_restarts(run, (struct victim){cluster, NODES_SOURCE}, &source, &target);
    time_restarts(run, (struct victim){cluster, NODES_TARGET}, &source, &target);
    pgbench_stop(load, source.address);

    nodes_finish(cluster, &source, &target);
}

void benchmark_restart(const struct run *run)
{
    measure_layout(run, OVER_SOCKETS);
    measure_layout(run, OVER_MEMIF);
}
