/* etcd, as ctl/ha/etcd.c shows it. A request takes time on its way there and on its way back. */
#include "tests/simulation/mirrors/scene.h"

#define LEASE_SPAN (2 * SECOND)
#define PATIENCE SECOND

struct swap {
    struct charter charter;
    enum origin origin;
    unsigned lease;
    uint64_t lands_at;
};

static struct {
    GArray *expiries; /* Of each lease that was granted. */
    unsigned holder;
    GArray *late_swaps;
} etcd;

void etcd_open(void)
{
    etcd.expiries = g_array_new(FALSE, TRUE, sizeof(uint64_t));
    g_array_set_size(etcd.expiries, 1);
    etcd.holder = 0;
    etcd.late_swaps = g_array_new(FALSE, FALSE, sizeof(struct swap));
}

void etcd_close(void)
{
    g_array_unref(etcd.expiries);
    g_array_unref(etcd.late_swaps);
}

static bool is_live(unsigned lease)
{
    return world_now() < g_array_index(etcd.expiries, uint64_t, lease);
}

static bool land(const struct swap *swap)
{
    world.events.outrun_swaps += swap->charter.revision != scene.charter.revision;
    if (swap->charter.revision != scene.charter.revision || !is_live(swap->lease))
        return false;
    const struct charter *next = &swap->charter;
    world.events.stale_mirrors +=
        next->epoch == scene.charter.epoch && (scene.charter.fresh & ~next->fresh) != 0;
    world_note("etcd: %s has epoch %u, from %u, with the fresh set %x",
               scene.instances[next->active].name, next->epoch, next->previous, next->fresh);
    scene.charter = *next;
    scene.charter.revision++;
    scene.charter_origin = swap->origin;
    etcd.holder = swap->lease;
    return true;
}

void etcd_tend(void)
{
    if (etcd.holder != 0 && !is_live(etcd.holder)) {
        world_note("etcd: the lease runs out");
        world.events.expired_leases++;
        etcd.holder = 0;
    }
    for (unsigned index = etcd.late_swaps->len; index-- > 0;) {
        const struct swap *swap = &g_array_index(etcd.late_swaps, struct swap, index);
        if (world_now() < swap->lands_at)
            continue;
        world.events.late_swaps += land(swap);
        g_array_remove_index(etcd.late_swaps, index);
    }
}

static bool time_out(struct instance *instance, struct error *error)
{
    officer_block(instance, PATIENCE);
    return fail(error, ERROR_UNAVAILABLE, "cannot use etcd");
}

static bool travel(struct instance *instance, struct error *error)
{
    officer_block(instance, span_within(scene.is_stormy && one_in(8) ? PATIENCE / 2 : MILLISECOND));
    return (!instance->process.is_dead && world_now() >= instance->etcd_cut_until) ||
           time_out(instance, error);
}

static bool read_charter(struct registry *registry, struct charter *charter, struct error *error)
{
    struct instance *instance = (struct instance *)registry;
    unsigned *lease = &instance->process.lease;
    *charter = (struct charter){0};
    if (!travel(instance, error))
        return false;
    if (is_live(*lease))
        g_array_index(etcd.expiries, uint64_t, *lease) = world_now() + LEASE_SPAN;
    else
        *lease = 0;
    struct charter seen = scene.charter;
    seen.lease = !is_live(etcd.holder)   ? LEASE_NONE
                 : etcd.holder == *lease ? LEASE_OURS
                                         : LEASE_ANOTHERS;
    if (!travel(instance, error))
        return false;
    *charter = seen;
    return true;
}

/* One that takes up its own unfinished takeover is as little to be trusted as that was. */
static enum origin origin_of(const struct instance *instance)
{
    bool resumes =
        scene.charter.active == instance->index && scene.charter.epoch != scene.charter.previous;
    return instance->process.is_promoted ? ORIGIN_PROMOTION
           : resumes                     ? scene.charter_origin
           : instance->process.is_heir   ? ORIGIN_HANDOVER
                                         : ORIGIN_ITSELF;
}

static bool swap_charter(struct registry *registry, const struct charter *charter,
                         struct error *error)
{
    struct instance *instance = (struct instance *)registry;
    struct process *process = &instance->process;
    enum origin origin = origin_of(instance);
    if (!travel(instance, error))
        return false;
    if (process->lease == 0) {
        uint64_t expiry = world_now() + LEASE_SPAN;
        process->lease = etcd.expiries->len;
        g_array_append_val(etcd.expiries, expiry);
    }
    struct swap swap = {*charter, origin, process->lease, world_now() + below(3000) * MILLISECOND};
    if (scene.is_stormy && one_in(6)) {
        g_array_append_val(etcd.late_swaps, swap);
        return time_out(instance, error);
    }
    bool has_landed = land(&swap);
    if (scene.is_stormy && one_in(8)) {
        world.events.lost_answers += has_landed;
        return time_out(instance, error);
    }
    return travel(instance, error) &&
           (has_landed || fail(error, ERROR_UNAVAILABLE, "the charter has changed"));
}

const struct registry_operations etcd_operations = {read_charter, swap_charter};
