#include "perf/parts/appliance.h"

#include <sched.h>

#include "dataplane/base/clock.h"
#include "perf/parts/parts.h"
#include "tests/support/child.h"
#include "tests/support/scratch.h"

#define PATIENCE (TEST_PATIENCE_SECONDS * SECOND)

static const struct side {
    const char *name;
    const char *role;
    const char *address;
} sides[] = {{"east", "server", "192.0.2.1:7400"}, {"west", "client", "192.0.2.2:7400"}};

/* The allowed core with that many before it, or RUNNER_UNPINNED if there is none. */
static int allowed_core(unsigned skipped)
{
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (size_t core = 0; core < CPU_SETSIZE; core++) {
        if (CPU_ISSET(core, &allowed) && skipped-- == 0)
            return (int)core;
    }
    return RUNNER_UNPINNED;
}

bool appliance_can_pin(void)
{
    return allowed_core(1) != RUNNER_UNPINNED;
}

static void open_link(struct appliance_node *node, const char *folder, unsigned index)
{
    static const struct key key = {{1}};
    const struct side *side = &sides[index];
    const struct side *peer = &sides[1 - index];
    struct error error;
    g_autofree char *device = g_strdup_printf(
        "net_memif0,role=%s,socket=%s/memif,socket-abstract=no", side->role, folder);
    node->port =
        port_open_dpdk(&(struct dpdk_options){.device = device, .address = side->address}, &error);
    require(node->port != NULL, &error);
    node->endpoint = endpoint_new(&(struct endpoint_options){.cluster = "bench",
                                                             .node = side->name,
                                                             .key = &key,
                                                             .port = node->port,
                                                             .waker = runner_waker(node->runner)},
                                  &error);
    require(node->endpoint != NULL, &error);
    node->link = endpoint_add_link(node->endpoint, peer->name, peer->address, &error);
    require(node->link != NULL, &error);
    link_add_lane(node->link, node->lane);
    runner_add(node->runner, endpoint_stage(node->endpoint));
}

static void open_node(struct appliance_node *node, const char *folder, unsigned index, bool pinned)
{
    const char *name = sides[index].name;
    g_autofree char *directory = g_build_filename(folder, name, NULL);
    struct error error;
    node->runner = runner_new(name, pinned ? allowed_core(index) : RUNNER_UNPINNED);
    node->health = health_new("test", name);
    node->queue = queue_open(
        &(struct queue_options){directory, name, UINT64_MAX, runner_waker(node->runner)}, &error);
    require(node->queue != NULL, &error);
    node->lane = lane_new("log");
    lane_set_user(node->lane, runner_waker(node->runner));
    open_link(node, folder, index);
}

struct appliance *appliance_new(const struct appliance_options *options)
{
    struct appliance *appliance = g_new0(struct appliance, 1);
    struct appliance_node *source = &appliance->source;
    struct appliance_node *target = &appliance->target;
    appliance->folder = scratch_path("appliance");
    open_node(source, appliance->folder, 0, options->pinned);
    open_node(target, appliance->folder, 1, options->pinned);
    appliance->input = queue_appender(source->queue);
    appliance->sender = sender_new(&(struct sender_options){
        .cursor = queue_cursor(source->queue, "sender", runner_waker(source->runner)),
        .lane = source->lane,
        .health = source->health,
        .filter = options->filter,
        .filter_context = options->filter_context,
    });
    appliance->receiver = receiver_new(&(struct receiver_options){
        .queue = queue_appender(target->queue),
        .lane = target->lane,
        .health = target->health,
        .waker = runner_waker(target->runner),
    });
    appliance->output = queue_cursor(target->queue, "apply", runner_waker(target->runner));
    cursor_seek(appliance->output, options->position);
    receiver_start(appliance->receiver,
                   &(struct receiver_order){.incarnation = PART_INCARNATION,
                                            .anchor.position = options->position});
    runner_add(source->runner, options->producer);
    runner_add(source->runner, sender_stage(appliance->sender));
    runner_add(target->runner, receiver_stage(appliance->receiver));
    runner_add(target->runner, options->consumer);
    return appliance;
}

static void check_node(struct appliance_node *node)
{
    struct health *parts[] = {node->health, queue_health(node->queue), link_health(node->link)};
    for (size_t index = 0; index < G_N_ELEMENTS(parts); index++) {
        struct error problem;
        health_read(parts[index], &problem);
        require(problem.kind != ERROR_OPERATOR, &problem);
    }
}

/* Seldom, since this thread takes its core from a stage. */
static void keep_waiting(struct appliance *appliance, uint64_t began)
{
    check_node(&appliance->source);
    check_node(&appliance->target);
    if (clock_now() - began > PATIENCE)
        test_abort("the two nodes have come to a stand");
    halt_pause(NULL, 50 * MILLISECOND);
}

void appliance_start(struct appliance *appliance)
{
    struct error error;
    queue_start(appliance->source.queue);
    queue_start(appliance->target.queue);
    require(runner_start(appliance->source.runner, &error) &&
                runner_start(appliance->target.runner, &error),
            &error);
    uint64_t began = clock_now();
    do
        keep_waiting(appliance, began);
    while (counter_read(&link_counters(appliance->target.link)->up) == 0);
}

void appliance_await(struct appliance *appliance, const atomic_bool *done)
{
    waker_wake(runner_waker(appliance->source.runner));
    for (uint64_t began = clock_now(); !atomic_load(done);)
        keep_waiting(appliance, began);
}

static void close_node(struct appliance_node *node)
{
    endpoint_free(node->endpoint);
    port_close(node->port);
    queue_close(node->queue);
    lane_free(node->lane);
    health_free(node->health);
    runner_free(node->runner);
}

void appliance_free(struct appliance *appliance)
{
    runner_stop(appliance->source.runner);
    runner_stop(appliance->target.runner);
    sender_free(appliance->sender);
    receiver_free(appliance->receiver);
    close_node(&appliance->target);
    close_node(&appliance->source);
    child_check(.arguments = STRINGS("rm", "-rf", appliance->folder));
    g_free(appliance);
}
