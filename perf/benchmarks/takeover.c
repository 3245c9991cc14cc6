/* Each node is replaced by its standby, and by its mirror, under a light load. After a kill, the
 * time runs until a commit that it has never seen is visible at the target. The pause of a handover
 * is the longest that any commit takes to arrive. */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/harness/nodes.h"
#include "perf/harness/probes.h"
#include "tests/support/clients.h"
#include "tests/support/settings.h"
#include "tests/system/instances.h"

enum {
    TURNS = 5,
    QUICK_TURNS = 1,
    TRANSACTIONS_PER_SECOND = 100,
    PROBES_PER_SECOND = 500,
    PROBE_SECONDS = 2,
    MICROSECONDS_BETWEEN_TURNS = 500000,
    STANDBY_GOAL_MILLISECONDS = 1000,
    MIRROR_GOAL_MILLISECONDS = 5000,
    HANDOVER_GOAL_MILLISECONDS = 200
};

struct scene {
    struct database source, target;
    struct cluster *cluster;
    struct cluster_node *active;
    struct cluster_node *mirror; /* NULL with a standby. */
    struct child *standby;
};

static void await_spare(struct scene *scene)
{
    if (scene->mirror != NULL && scene->mirror->process == NULL)
        cluster_start(scene->cluster, scene->mirror);
    if (scene->mirror != NULL)
        cluster_await_instance(scene->cluster, scene->mirror, "synchronous");
    else if (scene->standby == NULL)
        scene->standby = cluster_start_standby(scene->cluster, scene->active);
    g_usleep(MICROSECONDS_BETWEEN_TURNS);
}

static void change_places(struct scene *scene)
{
    struct cluster_node *old = scene->active;
    struct child *process = old->process;
    if (scene->mirror != NULL) {
        scene->active = scene->mirror;
        scene->mirror = old;
    } else {
        old->process = scene->standby;
        scene->standby = process;
    }
}

static double time_kill(struct scene *scene)
{
    await_spare(scene);
    gint64 began = g_get_monotonic_time();
    cluster_kill(scene->cluster, scene->active);
    database_await_mark(&scene->target, database_mark(&scene->source));
    double milliseconds = (double)(g_get_monotonic_time() - began) / 1000;
    change_places(scene);
    return milliseconds;
}

static void *hand_over(void *cluster)
{
    g_usleep(MICROSECONDS_BETWEEN_TURNS / 2);
    return cluster_spawn(cluster, "handover");
}

static double time_handover(struct scene *scene)
{
    await_spare(scene);
    GThread *thread = g_thread_new("handover", hand_over, scene->cluster);
    g_autoptr(GArray) delays =
        probes_at_rate(&scene->source, &scene->target, PROBES_PER_SECOND, PROBE_SECONDS);
    struct child *command = g_thread_join(thread);
    if (child_wait(command, 0) == CHILD_RUNNING)
        test_abort("the handover has outlasted the probes");
    cluster_collect(scene->cluster, command, 0);
    change_places(scene);
    return 1000 * probes_percentile(delays, 100);
}

static struct figure slowest(const struct samples *times, double goal)
{
    return with_goal(
        (struct figure){.unit = "ms", .value = samples_highest(times), .samples = times},
        GOAL_UNDER, goal);
}

static void measure(const struct run *run, unsigned node, bool is_mirrored)
{
    const char *spare = is_mirrored ? "mirror" : "standby";
    report_progress("takeover: %s, %s", spare, nodes_role(node));
    struct scene scene = {.source = database_new(run->version, &tpcb_workload),
                          .target = database_new(run->version, &tpcb_workload)};
    tpcb_workload.fill(scene.source.server, scene.source.address, 0);
    probes_prepare(&scene.target);
    scene.cluster = nodes_configure(run, &scene.source, &scene.target, OVER_SOCKETS);
    scene.active = &scene.cluster->nodes[node];
    if (is_mirrored) {
        cluster_add_etcd(scene.cluster);
        scene.mirror = cluster_add_mirror(scene.cluster, scene.active, "spare");
    }
    cluster_start(scene.cluster, NULL);
    cluster_wait(scene.cluster);
    database_settle(&scene.source);
    database_settle(&scene.target);

    struct child *load =
        tpcb_start_steady(scene.source.server, scene.source.address, TRANSACTIONS_PER_SECOND);
    struct samples kills = {0};
    struct samples pauses = {0};
    for (unsigned count = run->quick ? QUICK_TURNS : TURNS; count > 0; count--) {
        samples_add(&kills, time_kill(&scene));
        samples_add(&pauses, time_handover(&scene));
    }
    report_add(run->report,
               slowest(&kills, is_mirrored ? MIRROR_GOAL_MILLISECONDS : STANDBY_GOAL_MILLISECONDS),
               "takeover, %s, %s: slowest after a kill", spare, nodes_role(node));
    report_add(run->report, slowest(&pauses, HANDOVER_GOAL_MILLISECONDS),
               "takeover, %s, %s: longest pause of a handover", spare, nodes_role(node));
    pgbench_stop(load, scene.source.address);
    if (scene.standby != NULL)
        child_kill(scene.standby);
    nodes_finish(scene.cluster, &scene.source, &scene.target);
}

void benchmark_takeover(const struct run *run)
{
    for (unsigned variant = 0; variant < 2 * NODES_COUNT; variant++)
        measure(run, variant % NODES_COUNT, variant >= NODES_COUNT);
}
