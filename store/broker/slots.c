/* Who owns each slot of a queue's groups.
 *
 * A title passes only by its holder's own act. The owner names a successor and itself as the donor,
 * sends it the slot's messages, and then takes its own name off. Until then nobody else's messages
 * are accepted, so a group keeps its order as it moves. Each change has the next epoch and is
 * stored before it is told, so any node may believe the latest title that it hears from a host.
 * The price is that a dead owner's groups wait for it. */
#include <math.h>
#include <xxhash.h>

#include "store/broker/parts.h"

/* More changes than a dead node can have made unheard. */
#define ABANDONING_LEAP (UINT64_C(1) << 16)

void slots_write_table(const struct depot *depot, struct buffer *buffer)
{
    for (const struct slot *slot = depot->slots; slot < depot->slots + SLOT_COUNT; slot++) {
        put_u64(buffer, slot->title.epoch);
        put_u64(buffer, slot->title.owner);
        put_u64(buffer, slot->title.donor);
    }
}

static void note_change(struct depot *depot, bool is_stored)
{
    depot->table_version++;
    depot->is_stale = true;
    depot->are_slots_settled = false;
    depot_touch(depot);
    if (!is_stored)
        return;
    g_autofree char *key = note_key(NOTE_TABLE, depot->name, NULL);
    struct buffer table = {0};
    slots_write_table(depot, &table);
    note_set(depot->broker, key, buffer_slice(&table), true);
    buffer_free(&table);
}

/* Two of one epoch come only of an operator's changes, and any order of them will do. */
static bool is_later(struct title one, struct title other)
{
    if (one.epoch != other.epoch)
        return one.epoch > other.epoch;
    return one.owner != other.owner ? one.owner > other.owner : one.donor < other.donor;
}

static bool is_host(const struct depot *depot, uint64_t tag)
{
    const struct route *route = depot_route(depot, tag);
    return route != NULL && route->host != NULL;
}

/* One that is no longer a host still has to hand on what it holds. And it may have the latest
 * titles, which all must come to share: they are believed if they name none but hosts, or itself as
 * a donor that may put. */
static bool may_change(const struct depot *depot, const struct route *teller, struct title held,
                       struct title offered)
{
    if (teller == NULL || teller->host != NULL || held.owner == teller->peer->tag ||
        held.donor == teller->peer->tag)
        return true;
    bool donates = offered.donor == teller->peer->tag && teller->peer->grants != NULL &&
                   grants_cover(teller->peer->grants->puts, depot->name);
    return is_host(depot, offered.owner) &&
           (offered.donor == 0 || donates || is_host(depot, offered.donor));
}

void slots_merge_table(struct depot *depot, struct reader *table, const struct route *teller)
{
    bool has_changed = false;
    table->failed |= table->left != SLOT_COUNT * sizeof(struct title);
    for (unsigned index = 0; index < SLOT_COUNT && !table->failed; index++) {
        struct title title = {.epoch = read_u64(table)};
        title.owner = read_u64(table);
        title.donor = read_u64(table);
        if (is_later(title, depot->slots[index].title) &&
            may_change(depot, teller, depot->slots[index].title, title)) {
            depot->slots[index].title = title;
            has_changed = true;
        }
    }
    if (has_changed)
        note_change(depot, teller != NULL);
}

bool slots_accept(const struct depot *depot, uint64_t group, const struct peer *sender)
{
    struct title title = depot->slots[group % SLOT_COUNT].title;
    return title.owner == depot->own->peer->tag && (title.donor == 0 || title.donor == sender->tag);
}

/* Weighted rendezvous hashing: every node finds the same one, and a change of instances moves only
 * the slots that it must. It is among the candidates, or else among the hosts but one. */
static const struct route *find_heir(const struct depot *depot, unsigned index, bool of_candidates,
                                     uint64_t but)
{
    const struct route *best = NULL;
    double best_score = 0;
    for (unsigned place = 0; place < depot->broker->peers->len; place++) {
        const struct route *route = &depot->routes[place];
        if (route->host == NULL || route->peer->tag == but ||
            (of_candidates && !route->is_candidate))
            continue;
        uint64_t draw = XXH3_64bits_withSeed(&(uint8_t){(uint8_t)index}, 1, route->peer->tag);
        double score = -(double)route->host->weight / log(((double)(draw >> 12) + 0.5) / 0x1p52);
        if (best == NULL || route->host->priority > best->host->priority ||
            (route->host->priority == best->host->priority && score > best_score)) {
            best = route;
            best_score = score;
        }
    }
    return best;
}

bool slots_are_founded(const struct depot *depot)
{
    for (unsigned index = 0; index < SLOT_COUNT; index++) {
        if (depot->slots[index].title.epoch == 0)
            return false;
    }
    return true;
}

/* Any host that had titles would have told them. A former host may have told only some. */
static void found(struct depot *depot)
{
    if (depot->own->host != &g_array_index(depot->rules->hosts, struct host_rules, 0))
        return;
    for (unsigned place = 0; place < depot->broker->peers->len; place++) {
        const struct route *route = &depot->routes[place];
        if (route->host != NULL && route != depot->own && !route->has_heard)
            return;
    }
    for (unsigned index = 0; index < SLOT_COUNT; index++) {
        if (depot->slots[index].title.epoch == 0)
            depot->slots[index].title =
                (struct title){.epoch = 1, .owner = find_heir(depot, index, false, 0)->peer->tag};
    }
    note_change(depot, true);
}

/* What is in doubt elsewhere would pass for a part of the donation if it were sent again. */
static bool pass_on(struct depot *depot, unsigned index)
{
    struct slot *slot = &depot->slots[index];
    const struct route *heir = find_heir(depot, index, true, 0);
    if (heir == NULL || heir == depot->own)
        return false;
    depot->are_slots_settled = false;
    if ((!route_is_served(heir, depot) && route_is_usable(depot->own, depot)) ||
        slot->consignee != NULL || !routes_are_calm(depot))
        return false;
    slot->title = (struct title){slot->title.epoch + 1, heir->peer->tag,
                                 slot->landed > 0 ? slot->title.owner : 0};
    return true;
}

void slots_tend(struct depot *depot)
{
    if (depot->rules == NULL || depot->are_slots_settled)
        return;
    if (!slots_are_founded(depot))
        found(depot);
    uint64_t self = depot->own->peer->tag;
    bool has_changed = false;
    depot->are_slots_settled = slots_are_founded(depot);
    for (unsigned index = 0; index < SLOT_COUNT; index++) {
        struct slot *slot = &depot->slots[index];
        if (slot->title.donor == self && slot->landed == 0) {
            slot->title = (struct title){slot->title.epoch + 1, slot->title.owner, 0};
            has_changed = true;
        } else if (slot->title.donor == self) {
            depot->are_slots_settled = false;
        } else if (slot->title.owner == self && slot->title.donor == 0) {
            has_changed |= pass_on(depot, index);
        }
    }
    if (has_changed)
        note_change(depot, true);
}

void slots_abandon(struct depot *depot, uint64_t tag)
{
    bool has_changed = false;
    for (unsigned index = 0; index < SLOT_COUNT; index++) {
        struct title *title = &depot->slots[index].title;
        const struct route *heir = find_heir(depot, index, false, tag);
        if (heir == NULL || (title->owner != tag && title->donor != tag))
            continue;
        uint64_t survivor = title->owner != tag ? title->owner : title->donor;
        *title = (struct title){title->epoch + ABANDONING_LEAP,
                                survivor != 0 ? survivor : heir->peer->tag, 0};
        has_changed = true;
    }
    if (has_changed)
        note_change(depot, true);
}
