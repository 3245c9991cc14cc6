#include "ctl/ha/office.h"

static bool read_charter(struct office *office, struct charter *charter)
{
    office->problem = (struct error){0};
    if (!office->registry->operations->read(office->registry, charter, &office->problem))
        return false;
    office->tenure.latest = MAX(office->tenure.latest, charter->epoch);
    return true;
}

static bool swap_charter(struct office *office, const struct charter *charter)
{
    return office->registry->operations->swap(office->registry, charter, &office->problem);
}

/* An earlier process of this epoch may have left any of them in the charter. */
void office_open(struct office *office)
{
    unsigned self = 1U << office->self;
    office->synchronous = (office->synchronous & self) != 0 ? office->synchronous : 0;
    atomic_init(&office->awaited, office->tenure.is_active ? office->synchronous & ~self : 0);
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++)
        office->tickets[index] = 1;
}

/* ---- The active instance ---- */

static bool step_down(struct office *office, uint32_t successor)
{
    office->tenure.latest = MAX(office->tenure.latest, successor);
    office->tenure.is_active = false;
    return true;
}

/* The ticket comes second, so that it is later than any release that did not wait. */
static void await_close_ones(struct office *office, const struct sibling *siblings)
{
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        unsigned bit = 1U << index;
        if (((office->synchronous | office->heir) & ~atomic_load(&office->awaited) & bit) == 0 ||
            !siblings[index].is_close)
            continue;
        atomic_fetch_or(&office->awaited, bit);
        office->tickets[index] = state_ticket(office->state);
    }
}

/* An heir that is fresh may have been told, and is silent because it is taking over. */
static void sort_awaited(const struct office *office, const struct sibling *siblings,
                         unsigned *kept, unsigned *current)
{
    *kept = *current = 0;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        unsigned bit =
            atomic_load(&office->awaited) & (office->synchronous | office->heir) & 1U << index;
        *kept |= siblings[index].keeps_up ? bit : bit & office->heir & office->fresh;
        *current |= siblings[index].serial >= office->tickets[index] ? bit : 0;
    }
}

bool office_serve(struct office *office, const struct sibling *siblings, uint32_t successor)
{
    uint32_t epoch = office->tenure.epoch;
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        const struct sibling *sibling = &siblings[index];
        if (sibling->epoch > epoch ||
            (sibling->is_active && sibling->epoch == epoch && index < office->self))
            successor = MAX(successor, sibling->epoch);
    }
    if (successor != 0)
        return step_down(office, successor);
    await_close_ones(office, siblings);
    unsigned kept = 0;
    unsigned current = 0;
    sort_awaited(office, siblings, &kept, &current);
    struct charter seen = {0};
    if (office->registry != NULL && !read_charter(office, &seen))
        return false;
    if (seen.epoch > epoch || (seen.epoch == epoch && seen.active != office->self))
        return step_down(office, seen.epoch);
    current |= seen.epoch == epoch ? seen.fresh : 0;
    const struct charter next = {
        seen.revision, epoch, epoch, office->self, kept & current & office->synchronous,
        LEASE_OURS};
    /* Only a swap that is seen to succeed rules out one that is still on its way. */
    bool is_settled = seen.epoch == epoch && seen.fresh == next.fresh && seen.lease == LEASE_OURS &&
                      kept == atomic_load(&office->awaited);
    if (office->registry == NULL || is_settled || swap_charter(office, &next)) {
        atomic_store(&office->awaited, kept);
        office->fresh = kept & current;
    }
    return false;
}

/* ---- The others ---- */

/* Two instances that take over at once, unknown to each other, would otherwise share an epoch, and
 * with it a slot. */
static uint32_t choose_epoch(const struct office *office, int64_t wall)
{
    uint32_t least = tenure_next_epoch(&office->tenure, wall);
    return least + (office->self + INSTANCE_LIMIT - least % INSTANCE_LIMIT) % INSTANCE_LIMIT;
}

static bool take_over(struct office *office, const struct charter *seen, int64_t wall)
{
    struct tenure *tenure = &office->tenure;
    uint32_t epoch = choose_epoch(office, wall);
    if (seen != NULL &&
        !swap_charter(office, &(struct charter){seen->revision, epoch, tenure->epoch, office->self,
                                                0, LEASE_OURS}))
        return false;
    tenure->epoch = tenure->latest = epoch;
    tenure->is_active = tenure->is_whole = true;
    return true;
}

bool office_seize(struct office *office, bool is_forced, int64_t wall)
{
    struct charter seen;
    if (office->registry != NULL && read_charter(office, &seen) && take_over(office, &seen, wall))
        return true;
    return (office->registry == NULL || is_forced) && take_over(office, NULL, wall);
}

/* The second way is for one that was cut short between its swap and saving its tenure. */
static bool is_entitled(const struct office *office, const struct charter *seen)
{
    const struct tenure *tenure = &office->tenure;
    unsigned self = 1U << office->self;
    if (seen->active == office->self)
        return seen->previous == tenure->epoch && seen->epoch > tenure->epoch &&
               (tenure->is_whole || tenure->epoch == 0);
    return seen->lease == LEASE_NONE && (seen->fresh & office->synchronous & self) != 0 &&
           tenure->epoch == seen->epoch && tenure->is_whole;
}

/* If a sibling has data of our epoch, then we were not cut short: we ran, and lost ours. And with
 * no data at all, we would replace whatever a sibling has. `newest` is the siblings' epoch. */
static bool has_lost_data(const struct office *office, const struct charter *seen, uint32_t newest)
{
    return newest >= seen->epoch || (office->tenure.epoch == 0 && newest != 0);
}

/* The word may be old, and the handover given up since. Only the charter can tell, and it names
 * only the synchronous mirrors of a synchronous instance. */
static bool inherit(struct office *office, int64_t wall)
{
    struct charter seen;
    if (office->registry == NULL || !read_charter(office, &seen))
        return take_over(office, NULL, wall);
    unsigned self = 1U << office->self;
    unsigned pair = self | 1U << seen.active;
    bool stands = seen.epoch == office->tenure.epoch
                      ? (office->synchronous & pair) != pair || (seen.fresh & self) != 0
                      : seen.epoch < office->tenure.epoch || is_entitled(office, &seen);
    return stands && take_over(office, &seen, wall);
}

bool office_watch(struct office *office, const struct sibling *siblings, bool has_listened,
                  int64_t wall)
{
    struct tenure *tenure = &office->tenure;
    bool hears_active = false;
    bool is_heir = false;
    uint32_t newest = 0;
    for (const struct sibling *sibling = siblings; sibling < siblings + INSTANCE_LIMIT; sibling++) {
        bool is_live = sibling->is_heard && sibling->is_active && sibling->epoch >= tenure->epoch;
        newest = MAX(newest, sibling->epoch);
        hears_active |= is_live;
        is_heir |= is_live && sibling->hands_over && sibling->epoch == tenure->epoch;
    }
    tenure->latest = MAX(tenure->latest, newest);
    if (is_heir && tenure->is_whole)
        return inherit(office, wall);
    struct charter seen;
    if (office->registry != NULL && !read_charter(office, &seen))
        return false;
    /* An active instance that has only lost etcd is left to go on. */
    if (hears_active || !has_listened)
        return false;
    if (office->self == 0 && tenure->latest == 0)
        return take_over(office, office->registry != NULL ? &seen : NULL, wall);
    return office->registry != NULL && seen.epoch != 0 && is_entitled(office, &seen) &&
           (seen.active != office->self || !has_lost_data(office, &seen, newest)) &&
           take_over(office, &seen, wall);
}
