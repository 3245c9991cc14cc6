/* What must hold at each takeover and each move of the slot. */
#include <inttypes.h>

#include "tests/simulation/mirrors/scene.h"

struct takeover {
    uint32_t epoch;
    uint32_t previous;
    unsigned instance;
    enum origin origin;
    bool is_chartered;
    bool has_started;
    bool has_failed_handover;
};

static struct {
    GArray *takeovers;
    GHashTable *states;   /* The digests of all that an active instance has had. */
    uint64_t forfeited;   /* The slot was here when a loss was last excused. */
    uint32_t unchartered; /* The latest epoch that began without etcd's word. */
} past;

void promises_open(void)
{
    past.takeovers = g_array_new(FALSE, FALSE, sizeof(struct takeover));
    past.states = g_hash_table_new(NULL, NULL);
    g_hash_table_add(past.states, NULL);
    past.forfeited = past.unchartered = 0;
}

void promises_close(void)
{
    g_array_unref(past.takeovers);
    g_hash_table_unref(past.states);
}

void promises_note_state(struct state *state)
{
    g_hash_table_add(past.states, GSIZE_TO_POINTER(state_digest(state)));
}

/* An instance that died before it had saved an epoch may choose the same again. */
static struct takeover *find_takeover(uint32_t epoch)
{
    for (unsigned index = past.takeovers->len; index-- > 0;) {
        struct takeover *takeover = &g_array_index(past.takeovers, struct takeover, index);
        if (takeover->epoch == epoch)
            return takeover;
    }
    return NULL;
}

void promises_note_takeover(const struct instance *instance, uint32_t previous, enum origin origin)
{
    static const char *const ways[] = {"as the first", "by itself", "by a handover",
                                       "by a promotion"};
    uint32_t epoch = instance->process.office.tenure.epoch;
    if (instance->process.is_dead)
        return;
    world_note("%s takes over %s, in epoch %u", instance->name, ways[origin], epoch);
    const struct takeover *rival = find_takeover(epoch);
    if (rival != NULL && rival->instance != instance->index)
        world_fail("%s and %s both have epoch %u", scene.instances[rival->instance].name,
                   instance->name, epoch);
    /* With its data_dir, it has forgotten an epoch that began only seconds ago. */
    if (rival != NULL && rival->has_started && origin != ORIGIN_ITSELF)
        past.forfeited = scene.ends[SEND_QUEUE];
    struct takeover takeover = {
        .epoch = epoch,
        .previous = previous,
        .instance = instance->index,
        .origin = origin,
        .is_chartered = scene.has_etcd && instance->process.office.problem.kind == ERROR_NONE};
    g_array_append_val(past.takeovers, takeover);
    past.unchartered = MAX(past.unchartered, takeover.is_chartered ? 0 : epoch);
    world.events.takeovers += origin == ORIGIN_ITSELF;
    world.events.handovers += origin == ORIGIN_HANDOVER;
    world.events.promotions += origin == ORIGIN_PROMOTION;
    world.events.forced_promotions +=
        origin == ORIGIN_PROMOTION && scene.has_etcd && !takeover.is_chartered;
}

unsigned promises_count_takeovers(void)
{
    return past.takeovers->len;
}

void promises_note_failed_handover(const struct instance *instance)
{
    find_takeover(instance->process.tenure.epoch)->has_failed_handover = true;
}

/* A mirror that dies as it begins a queue again leaves a blank one. Capture then goes on from its
 * checkpoint, which skips nothing if the target has come as far. */
static bool is_checkpoint_ahead(const struct process *process, const struct queue_report *report)
{
    uint64_t end = MAX(report->position, report->start);
    return process->checkpoint > (end != 0 ? end : scene.applied[SEND_QUEUE]);
}

void promises_check_start(struct instance *instance)
{
    struct process *process = &instance->process;
    struct takeover *takeover = find_takeover(process->tenure.epoch);
    if (!g_hash_table_contains(past.states, GSIZE_TO_POINTER(state_digest(process->state))))
        world_fail("%s has a restart state that no active instance had", instance->name);
    for (unsigned kind = 0; kind < QUEUE_COUNT; kind++)
        queue_digest(process->streams[kind].queue, 0);
    struct queue_report report = queue_report(process->streams[SEND_QUEUE].queue);
    bool is_ahead = is_checkpoint_ahead(process, &report);
    if (is_ahead && takeover->origin == ORIGIN_PROMOTION && !takeover->has_started)
        scene.excused_gaps = scene.ends[SEND_QUEUE];
    if (is_ahead && process->checkpoint > scene.excused_gaps)
        world_fail("%s has a checkpoint at %" PRIu64 ", ahead of its send queue at %" PRIu64,
                   instance->name, process->checkpoint, report.position);
    takeover->has_started = true;
}

/* No one can tell an heir in time that its handover is off, but etcd can refuse a mirror that the
 * charter no longer names. */
static bool may_lag(const struct takeover *takeover)
{
    if (takeover->origin != ORIGIN_HANDOVER)
        return takeover->origin != ORIGIN_ITSELF;
    unsigned pair = 1U << takeover->instance | 1U << find_takeover(takeover->previous)->instance;
    return find_takeover(takeover->previous)->has_failed_handover &&
           !(takeover->is_chartered && (scene.synchronous & pair) == pair);
}

/* Follows the data back to the slot's epoch. If it is not from there, then only an epoch that etcd
 * never heard of can have come between. */
static bool is_excused(uint32_t epoch, uint32_t slot_epoch)
{
    for (; epoch > slot_epoch; epoch = find_takeover(epoch)->previous) {
        if (may_lag(find_takeover(epoch)))
            return true;
    }
    return epoch != slot_epoch && past.unchartered > epoch;
}

void promises_check_slot(const struct instance *instance, uint32_t epoch, uint64_t position)
{
    const struct process *process = &instance->process;
    if (process->checkpoint >= position || position <= past.forfeited)
        return;
    if (!is_excused(process->tenure.epoch, epoch))
        world_fail("%s has a checkpoint at %" PRIu64 ", behind the slot at %" PRIu64,
                   instance->name, process->checkpoint, position);
    past.forfeited = position;
    world.events.reloads++;
}

/* It could take over at any moment, which few seeds would hit. A queue that has just begun again
 * has no position. */
void promises_check_copy(struct instance *mirror)
{
    uint64_t checkpoint = checkpoint_of(mirror->process.state);
    uint64_t position = replica_position(mirror->process.replica, queue_names[SEND_QUEUE]);
    mirror->furthest_checkpoint = MAX(mirror->furthest_checkpoint, checkpoint);
    if (mirror->process.tenure.is_whole && position != 0 &&
        checkpoint > MAX(position, scene.excused_gaps))
        world_fail("%s has copied a checkpoint at %" PRIu64 ", ahead of its send queue at %" PRIu64,
                   mirror->name, checkpoint, position);
}

/* An instance that reaches neither a fresh mirror nor etcd cannot have it taken out. */
void promises_check_move(const struct instance *instance, uint64_t position)
{
    if (scene.charter.epoch != instance->process.tenure.epoch)
        return;
    for (struct instance *mirror = scene.instances; mirror < scene_end(); mirror++) {
        if ((scene.charter.fresh & scene.synchronous & 1U << mirror->index) != 0 &&
            (scene.synchronous & 1U << instance->index) != 0 &&
            mirror->furthest_checkpoint < position)
            world_fail("%s moves the slot to %" PRIu64 ", and its fresh mirror %s has %" PRIu64,
                       instance->name, position, mirror->name, mirror->furthest_checkpoint);
    }
}
