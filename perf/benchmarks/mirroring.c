/* The same backlog with no mirror, and with a synchronous one of each node. The time runs until the
 * target has it and the mirrors have all that the queues hold. */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/benchmarks/variant.h"
#include "tests/support/settings.h"
#include "tests/system/instances.h"

enum {
    GOAL_PERCENT = 60
};

static void start(struct contender *contender)
{
    cluster_start(contender->cluster, NULL);
}

static void set_up(struct contender *contender, const struct run *run, enum layout layout)
{
    struct cluster *cluster = nodes_configure(run, contender->source, &contender->target, layout);
    cluster_add_etcd(cluster);
    cluster_add_mirror(cluster, EAST(cluster), "east2");
    cluster_add_mirror(cluster, WEST(cluster), "west2");
    contender->cluster = cluster;
    start(contender);
}

/* The mirrors go first, or they would take over. */
static void stop(struct contender *contender)
{
    struct cluster *cluster = contender->cluster;
    cluster_wait(cluster);
    for (unsigned node = 0; node < NODES_COUNT; node++) {
        cluster_await_instance(cluster, &cluster->nodes[NODES_COUNT + node], "synchronous");
        if (strstr(child_errors(cluster->nodes[node].process), "[mirror_stale]") != NULL)
            test_abort("a mirror fell behind, so the run was not synchronous");
    }
    for (unsigned node = cluster->node_count; node-- > 0;)
        cluster_stop(cluster, &cluster->nodes[node]);
}

static const struct contender_kind mirrored_kind = {
    .name = "Mirrored", .set_up = set_up, .start = start, .stop = stop};

static double time_mirrors(const struct cluster *cluster)
{
    gint64 began = g_get_monotonic_time();
    for (unsigned node = 0; node < cluster->node_count - NODES_COUNT; node++) {
        g_autofree char *path =
            g_strdup_printf("nodes/%u/mirroring/instances/1/exposure_bytes", node);
        while (!g_str_equal(report_at(cluster_poll_status(cluster), path), "0")) {
            if (!cluster_pause_within(began))
                test_abort("a mirror does not catch up");
        }
    }
    return (double)(g_get_monotonic_time() - began) / G_USEC_PER_SEC;
}

void benchmark_mirroring(const struct run *run)
{
    variant_race(run, &(struct variant){.benchmark = "mirroring",
                                        .kind = &mirrored_kind,
                                        .with = "both nodes mirrored",
                                        .without = "no mirror",
                                        .goal_percent = GOAL_PERCENT,
                                        .time_rest = time_mirrors});
}
