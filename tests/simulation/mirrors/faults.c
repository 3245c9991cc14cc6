/* What befalls the instances, and what operators do to them. */
#include "tests/simulation/mirrors/scene.h"

#define HEIR_PATIENCE (10 * SECOND)

/* Half of them outlast the leases and the feeders' patience. */
static uint64_t fault_span(void)
{
    return one_in(2) ? (2000 + below(5000)) * MILLISECOND : span_within(3 * SECOND);
}

static unsigned another(const struct instance *instance)
{
    return (instance->index + 1 + below(scene.count - 1)) % scene.count;
}

static bool is_serving(const struct instance *instance)
{
    return is_awake(instance) && instance->process.is_active;
}

static void kill_now(struct instance *instance)
{
    instance->process.is_dead = instance->process.state != NULL;
}

static void kill_at_a_write(struct instance *instance)
{
    instance->process.writes_left = instance->process.state != NULL ? 1 + below(8) : 0;
}

static void destroy(struct instance *instance)
{
    kill_now(instance);
    instance->loses_folder = instance->process.is_dead;
}

static void freeze(struct instance *instance)
{
    instance->frozen_until = world_now() + fault_span() * (one_in(6) ? 3 : 1);
    world.events.freezes++;
}

static void fill_disk(struct instance *instance)
{
    instance->disk_full_until = world_now() + fault_span();
}

static void cut_one_way(struct instance *instance)
{
    unsigned other = another(instance);
    if (one_in(2))
        wires_cut(instance->index, other, fault_span());
    else
        wires_cut(other, instance->index, fault_span());
}

static void cut_from_siblings(struct instance *instance)
{
    uint64_t span = fault_span();
    for (unsigned other = 0; other < scene.count; other++) {
        wires_cut(instance->index, other, span);
        wires_cut(other, instance->index, span);
    }
}

static void cut_from_etcd(struct instance *instance)
{
    instance->etcd_cut_until = world_now() + fault_span();
}

static void cut_from_both(struct instance *instance)
{
    cut_from_siblings(instance);
    cut_from_etcd(instance);
}

static void cut_from_source(struct instance *instance)
{
    instance->source_cut_until = world_now() + fault_span();
}

static void slow_wire(struct instance *instance)
{
    wires_slow(instance->index, another(instance));
}

static void end_session(struct instance *instance)
{
    wires_end_session(instance->index, another(instance));
}

static void stall_readers(struct instance *instance)
{
    (void)instance;
    scene.readers_rest_until = world_now() + fault_span();
}

/* It deletes what is on disk when its turn comes, which may be more than there is now. */
static void purge(struct instance *instance)
{
    if (!is_serving(instance))
        return;
    unsigned kind = below(QUEUE_COUNT);
    queue_purge(instance->process.streams[kind].queue);
    if (kind == SEND_QUEUE)
        scene.excused_gaps = scene.ends[kind];
    world.events.purges++;
}

static void rewind_receive_queue(struct instance *instance)
{
    if (is_serving(instance))
        stream_rewind(&instance->process.streams[RECEIVE_QUEUE]);
}

static void hand_over(struct instance *instance)
{
    struct process *process = &instance->process;
    if (!is_serving(instance) || process->heir != 0)
        return;
    process->heir = 1U << another(instance);
    process->handover_ends = world_now() + HEIR_PATIENCE;
    process->has_news = true;
}

static void promote(struct instance *instance)
{
    struct instance *sibling = &scene.instances[another(instance)];
    struct process *process = &sibling->process;
    if (!process->is_running || process->is_to_be_promoted)
        return;
    process->is_to_be_promoted = process->has_news = true;
    process->is_forced = one_in(2);
    if (process->is_forced)
        cut_from_etcd(sibling);
}

static const struct fault {
    const char *name;
    void (*befall)(struct instance *instance);
    unsigned weight;
} faults[] = {
    {"is killed", kill_now, 3},
    {"is to die at a write", kill_at_a_write, 3},
    {"is destroyed", destroy, 1},
    {"freezes", freeze, 3},
    {"has a full disk", fill_disk, 1},
    {"is cut off from a sibling, one way", cut_one_way, 2},
    {"is cut off from its siblings", cut_from_siblings, 2},
    {"is cut off from etcd", cut_from_etcd, 2},
    {"is cut off from its siblings and etcd", cut_from_both, 3},
    {"is cut off from the source", cut_from_source, 1},
    {"has a slow link", slow_wire, 2},
    {"drops a session", end_session, 2},
    {"has readers that stall", stall_readers, 2},
    {"is told to purge a queue", purge, 1},
    {"is told to rewind", rewind_receive_queue, 3},
    {"is told to hand over", hand_over, 3},
    {"has a sibling promoted", promote, 1},
};

void faults_inject(void)
{
    struct instance *victim = &scene.instances[below(scene.count)];
    for (struct instance *instance = scene.instances; instance < scene_end(); instance++)
        victim = instance->process.is_active && one_in(2) ? instance : victim;
    const struct fault *fault;
    do
        fault = &faults[below(G_N_ELEMENTS(faults))];
    while (below(3) >= fault->weight);
    world_note("FAULT: %s %s", victim->name, fault->name);
    fault->befall(victim);
}

void faults_ambush(struct instance *instance)
{
    if (!scene.is_stormy || !one_in(3))
        return;
    world_note("FAULT: %s is ambushed at its change of role", instance->name);
    if (one_in(3))
        freeze(instance);
    else if (one_in(3))
        cut_from_etcd(instance);
    else
        instance->process.writes_left = 1 + below(2);
}

void faults_end(void)
{
    world_note("the faults end");
    scene.is_stormy = false;
    wires_mend();
    for (struct instance *instance = scene.instances; instance < scene_end(); instance++) {
        instance->starts_at = instance->frozen_until = instance->disk_full_until = 0;
        instance->etcd_cut_until = instance->source_cut_until = 0;
        instance->process.writes_left = 0;
    }
}
