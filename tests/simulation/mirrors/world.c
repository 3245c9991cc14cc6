/* A seed's course: a storm, a recovery, perhaps the loss of etcd or of a disk, and a drain. */
#include <inttypes.h>

#include "tests/simulation/mirrors/scene.h"

#define STORM_SPAN (16 * SECOND)
#define RECOVERY_PATIENCE (90 * SECOND)
#define OPERATOR_PATIENCE (6 * SECOND)
#define OUTAGE_SPAN (4 * SECOND)
#define OUTAGE_PATIENCE (20 * SECOND)
/* Long enough for a few rounds, and for a mirror to commit what they release. */
#define STEADY_SPAN SECOND

struct scene scene;

static void step(void)
{
    world.network->now += (1 + below(16)) * MILLISECOND;
    etcd_tend();
    wires_carry();
    unsigned first = below(scene.count);
    for (unsigned turn = 0; turn < scene.count; turn++)
        process_tend(&scene.instances[(first + turn) % scene.count]);
}

static void work_and_step(void)
{
    scene.ends[SEND_QUEUE] += one_in(20) ? 1 + below(8) : 0;
    scene.ends[RECEIVE_QUEUE] += one_in(50) ? 1 + below(8) : 0;
    for (struct instance *instance = scene.instances; instance < scene_end(); instance++) {
        if (is_awake(instance) && instance->process.is_active && one_in(60))
            keeper_scribble(instance);
    }
    step();
}

static void storm(void)
{
    uint32_t rarity = 40 + below(200);
    uint64_t calm_until = world_now() + (one_in(4) ? 0 : 2 * SECOND);
    for (uint64_t end = world_now() + STORM_SPAN; world_now() < end; work_and_step()) {
        scene.is_stormy = world_now() >= calm_until;
        if (scene.is_stormy && one_in(rarity))
            faults_inject();
    }
    faults_end();
}

/* NULL unless there is exactly one. */
static struct instance *find_active(unsigned *count)
{
    struct instance *active = NULL;
    *count = 0;
    for (struct instance *instance = scene.instances; instance < scene_end(); instance++) {
        *count += instance->process.is_active;
        active = instance->process.is_active ? instance : active;
    }
    return *count == 1 ? active : NULL;
}

static void promote_the_best(void)
{
    struct instance *best = scene.instances;
    for (struct instance *instance = scene.instances; instance < scene_end(); instance++) {
        const struct tenure *tenure = &instance->process.tenure;
        if ((scene.charter.fresh & scene.synchronous & 1U << instance->index) != 0 &&
            tenure->epoch == scene.charter.epoch && tenure->is_whole)
            world_fail("%s is fresh, and does not take over", instance->name);
        if (tenure->epoch > best->process.tenure.epoch)
            best = instance;
    }
    best->process.is_to_be_promoted = true;
}

static const char *mirror_lacks(const struct instance *active, const struct instance *mirror)
{
    const struct process *process = &mirror->process;
    const struct feeder *feeder = active->process.contacts[mirror->index].feeder;
    unsigned pair = 1U << active->index | 1U << mirror->index;
    if (!process->is_running || process->tenure.epoch != active->process.tenure.epoch ||
        !process->tenure.is_whole || !feeder_keeps_up(feeder, world_now()) ||
        counter_read(&feeder_counters(feeder)->serial) != state_serial(active->process.state))
        return "a mirror does not catch up";
    unsigned fresh = scene.has_etcd ? scene.charter.fresh : active->process.office.fresh;
    if (((fresh & 1U << mirror->index) != 0) != ((scene.synchronous & pair) == pair))
        return "the fresh mirrors are not the synchronous ones";
    return NULL;
}

/* What is yet to settle, or NULL. */
static const char *find_unrest(const struct instance *active, bool is_drained)
{
    if (active == NULL || active->process.stops_at != 0 || active->process.heir != 0)
        return "there is not one active instance";
    const struct process *process = &active->process;
    if (scene.has_etcd && scene.charter.epoch != process->tenure.epoch)
        return "the charter is of another epoch";
    for (unsigned kind = 0; kind < QUEUE_COUNT; kind++) {
        struct queue_report report = queue_report(process->streams[kind].queue);
        if (report.position != report.durable_position)
            return "a queue is not committed";
        if (is_drained && (scene.applied[kind] != scene.ends[kind] || report.messages != 0))
            return "a queue does not empty";
    }
    if (!process->has_slot ||
        slots_position() < (is_drained ? scene.ends[SEND_QUEUE] : process->checkpoint))
        return "the slot does not move";
    for (struct instance *mirror = scene.instances; mirror < scene_end(); mirror++) {
        const char *lack = mirror != active ? mirror_lacks(active, mirror) : NULL;
        if (lack != NULL)
            return lack;
    }
    return NULL;
}

static struct instance *settle(bool is_drained)
{
    uint64_t limit = world_now() + RECOVERY_PATIENCE;
    uint64_t served_at = world_now();
    scene.readers_rest_until = is_drained ? 0 : NEVER;
    for (uint64_t restless_at = world_now();; step()) {
        unsigned count = 0;
        struct instance *active = find_active(&count);
        const char *unrest = find_unrest(active, is_drained);
        if (unrest == NULL && world_now() >= restless_at + STEADY_SPAN)
            return active;
        if (unrest != NULL && world_now() >= limit)
            world_fail("%s", unrest);
        restless_at = unrest != NULL ? world_now() : restless_at;
        if (count == 0 && world_now() >= served_at + OPERATOR_PATIENCE)
            promote_the_best();
        if (count > 0 || world_now() >= served_at + OPERATOR_PATIENCE)
            served_at = world_now();
    }
}

static void settle_and_compare(bool is_drained)
{
    struct instance *active = settle(is_drained);
    world_note("all have settled");
    for (struct instance *mirror = scene.instances; mirror < scene_end(); mirror++) {
        if (mirror != active)
            contents_compare(active, mirror, is_drained);
    }
}

static void bear_loss(const char *loss)
{
    unsigned takeovers = promises_count_takeovers();
    world_note("FAULT: the loss of %s", loss);
    for (uint64_t end = world_now() + OUTAGE_SPAN; world_now() < end;)
        work_and_step();
    for (uint64_t limit = world_now() + OUTAGE_PATIENCE; slots_position() < scene.ends[SEND_QUEUE];
         step()) {
        if (world_now() >= limit)
            world_fail("the loss of %s stops the slot at %" PRIu64, loss, slots_position());
    }
    if (promises_count_takeovers() != takeovers)
        world_fail("the loss of %s causes a takeover", loss);
    faults_end();
}

static void lose_etcd_alone(void)
{
    const struct instance *active = settle(true);
    for (struct instance *instance = scene.instances; instance < scene_end(); instance++)
        instance->etcd_cut_until = instance == active || one_in(2) ? NEVER : 0;
    world.events.etcd_outages++;
    bear_loss("etcd alone");
}

/* Such a mirror goes on answering, so it is the hardest to give up on. */
static void lose_a_mirrors_disk(void)
{
    const struct instance *active = settle(true);
    scene.instances[(active->index + 1) % scene.count].disk_full_until = NEVER;
    world.events.disk_outages++;
    bear_loss("a mirror's disk");
}

static void set_scene(const char *folder)
{
    static const char *const names[] = {"north", "east", "west", "south"};
    scene = (struct scene){.count = 2 + below(INSTANCE_LIMIT - 1)};
    scene.has_etcd = !one_in(4);
    scene.is_heavy = one_in(10);
    world.quota = one_in(3) ? 2000 + span_within(1 << 17) : UINT64_MAX;
    for (struct instance *instance = scene.instances; instance < scene_end(); instance++) {
        unsigned index = (unsigned)(instance - scene.instances);
        *instance = (struct instance){.registry = {&etcd_operations},
                                      .index = index,
                                      .name = names[index],
                                      .folder = g_build_filename(folder, names[index], NULL)};
        instance->skew = one_in(4) ? (int64_t)below(20000000) - 10000000 : 0;
        scene.synchronous |= index == 0 || !one_in(4) ? 1U << index : 0;
    }
    world_note("%u instances %s etcd, with the synchronous set %x", scene.count,
               scene.has_etcd ? "with" : "without", scene.synchronous);
}

void world_run(const char *folder)
{
    /* Only its clock and its numbers are used. */
    struct simulation network = {.now = SECOND, .random = g_rand_new_with_seed(world.seed)};
    world.network = &network;
    world.trace = world.seed;
    set_scene(folder);
    etcd_open();
    wires_open();
    slots_open();
    promises_open();

    storm();
    settle_and_compare(false);
    if (scene.has_etcd && one_in(3))
        lose_etcd_alone();
    else if (one_in(4))
        lose_a_mirrors_disk();
    scene.ends[SEND_QUEUE]++;
    settle_and_compare(true);

    for (struct instance *instance = scene.instances; instance < scene_end(); instance++) {
        process_bury(instance);
        instance_destroy_folder(instance);
        g_free(instance->folder);
    }
    promises_close();
    slots_close();
    wires_close();
    etcd_close();
    g_rand_free(network.random);
    world.network = NULL;
}
