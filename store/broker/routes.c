/* Which instance of a queue each entry is for.
 *
 * An instance is usable if it can be reached, answers, and is not drained. The *candidates* are
 * those of them that have a consumer, if any has, and of these the ones of the highest priority.
 * A message with no group goes to a candidate, by weight. One with a group goes to the owner of its
 * slot (slots.c). None of this is stored, so all is simply placed again when something changes. */
#include "store/broker/parts.h"

#define STALL_SPAN (3 * SECOND)
/* A consumer that only restarts should not set a backlog moving. */
#define CALM_SPAN (300 * MILLISECOND)

static unsigned route_count(const struct depot *depot)
{
    return depot->broker->peers->len;
}

void routes_open(struct depot *depot)
{
    const struct broker *broker = depot->broker;
    depot->routes = g_new0(struct route, route_count(depot));
    for (unsigned index = 0; index < route_count(depot); index++) {
        struct route *route = &depot->routes[index];
        route->peer = broker->peers->pdata[index];
        route->host =
            depot->rules != NULL ? rules_find_host(depot->rules, route->peer->name) : NULL;
        route->heard.room = depot->rules != NULL ? depot->rules->max_depth : 0;
    }
    depot->own = &depot->routes[broker->self->index];
    depot->changed_at = broker->now;
    depot->is_stale = true;
}

struct route *depot_route(const struct depot *depot, uint64_t tag)
{
    for (unsigned index = 0; index < route_count(depot); index++) {
        if (depot->routes[index].peer->tag == tag)
            return &depot->routes[index];
    }
    return NULL;
}

/* ---- What is known of the instances ---- */

static uint8_t flags_of(const struct route *route, const struct depot *depot)
{
    if (route != depot->own)
        return route->has_heard ? route->heard.flags : 0;
    return (uint8_t)((route->host != NULL ? ADVERT_HOSTS : 0) |
                     (depot->consumers.length > 0 ? ADVERT_SERVED : 0) |
                     (depot_count(depot, GAUGE_DRAINED) != 0 ? ADVERT_DRAINED : 0));
}

static uint64_t less(uint64_t amount, uint64_t part)
{
    return amount - MIN(amount, part);
}

static uint64_t own_room(const struct depot *depot)
{
    return depot->rules == NULL ? 0
                                : less(depot->rules->max_depth, depot_count(depot, PLACE_WAITING) +
                                                                    depot_count(depot, PLACE_HELD));
}

struct advert route_advert(const struct route *route, const struct depot *depot)
{
    uint64_t coming = depot_count_outbound(depot) +
                      (depot->consumers.length == 0 ? depot_count(depot, PLACE_WAITING) : 0);
    bool has_room = depot->own->host != NULL && !broker_is_full(depot->broker) &&
                    depot->broker->loose_bytes < LOOSE_SIZE_LIMIT;
    return (struct advert){flags_of(depot->own, depot), has_room ? own_room(depot) : 0, coming,
                           depot->probe, route->heard.probe};
}

bool route_is_usable(const struct route *route, const struct depot *depot)
{
    bool is_stalled = route->sent_at != 0 && depot->broker->now >= route->sent_at + STALL_SPAN;
    return route->host != NULL && !is_stalled && route->objection == NULL &&
           (flags_of(route, depot) & (ADVERT_HOSTS | ADVERT_DRAINED)) == ADVERT_HOSTS;
}

bool route_is_served(const struct route *route, const struct depot *depot)
{
    return (flags_of(route, depot) & ADVERT_SERVED) != 0;
}

static uint64_t spare_room(const struct route *route, const struct depot *depot)
{
    if (route == depot->own)
        return own_room(depot);
    return less(route->heard.room,
                route->transmit.length + (route->consigned != NULL ? route->consigned->len : 0));
}

uint64_t depot_room(const struct depot *depot, uint64_t group)
{
    const struct route *owner =
        group != 0 ? depot_route(depot, depot->slots[group % SLOT_COUNT].title.owner) : NULL;
    uint64_t of_hosts = 0;
    uint64_t of_candidates = 0;
    bool has_candidate = false;
    for (const struct route *route = depot->routes; route < depot->routes + route_count(depot);
         route++) {
        of_hosts += route->host != NULL ? spare_room(route, depot) : 0;
        of_candidates += route->is_candidate ? spare_room(route, depot) : 0;
        has_candidate |= route->is_candidate;
    }
    uint64_t room = has_candidate ? of_candidates : of_hosts;
    return less(owner != NULL && owner->host != NULL ? spare_room(owner, depot) : room,
                depot_count(depot, PLACE_PARKED) + depot->reserved);
}

/* ---- Choosing ---- */

/* Each turn adds every weight to its credit, and takes their sum from the richest. That spreads an
 * instance's share evenly. */
static struct route *take_turn(struct depot *depot, bool needs_room)
{
    struct route *richest = NULL;
    int64_t total = 0;
    for (struct route *route = depot->routes; route < depot->routes + route_count(depot); route++) {
        if (!route->is_candidate || (needs_room && spare_room(route, depot) == 0))
            continue;
        route->credit += route->host->weight;
        total += route->host->weight;
        richest = richest == NULL || route->credit > richest->credit ? route : richest;
    }
    if (richest != NULL)
        richest->credit -= total;
    return richest;
}

static struct route *sole_host(const struct depot *depot)
{
    for (struct route *route = depot->routes; route < depot->routes + route_count(depot); route++) {
        if (route->host != NULL && depot->rules->hosts->len == 1)
            return route;
    }
    return NULL;
}

static struct route *choose_freely(struct entry *entry)
{
    struct depot *depot = entry->depot;
    if (entry->has_landed && depot->own->host != NULL && !depot->sheds)
        return depot->own;
    if (entry->place == PLACE_TRANSMIT && entry->route->is_candidate)
        return entry->route;
    struct route *route = take_turn(depot, true);
    route = route != NULL ? route : take_turn(depot, false);
    return route != NULL ? route : sole_host(depot);
}

/* Nothing may overtake what is in doubt at another node, what a donor has yet to send, or what a
 * consumer here may yet roll back. */
static struct route *choose_by_slot(const struct entry *entry)
{
    struct depot *depot = entry->depot;
    const struct slot *slot = entry_slot(entry);
    struct route *owner = depot_route(depot, slot->title.owner);
    if (entry->has_landed && (owner == depot->own || slot->title.epoch == 0))
        return depot->own;
    if (owner == NULL || (owner->host == NULL && owner != depot->own))
        return NULL;
    if ((slot->consignee != NULL && slot->consignee != owner) ||
        (entry->has_landed && slot->held > 0)) {
        depot->awaits_slot = true;
        return NULL;
    }
    bool is_donated = entry->has_landed && slot->title.donor == depot->own->peer->tag;
    return slot->title.donor == 0 || is_donated ? owner : NULL;
}

struct route *route_choose(struct entry *entry)
{
    if (entry->depot->rules == NULL)
        return NULL;
    return entry->group != 0 ? choose_by_slot(entry) : choose_freely(entry);
}

void route_follow(struct entry *entry, struct route *route)
{
    if (route != entry->depot->own) {
        entry_move(entry, route != NULL ? PLACE_TRANSMIT : PLACE_PARKED, route);
    } else if (entry->place != PLACE_WAITING) {
        entry_move(entry, PLACE_NONE, NULL);
        if (!entry->has_landed)
            entry_land(entry);
        entry_move(entry, PLACE_WAITING, NULL);
    }
}

/* ---- Changes ---- */

static unsigned rank_of(const struct route *route, const struct depot *depot)
{
    if (!route_is_usable(route, depot))
        return 0;
    return 1 + route->host->priority + (route_is_served(route, depot) ? UINT16_MAX : 0);
}

bool routes_are_calm(struct depot *depot)
{
    bool is_calm = depot->broker->now >= depot->changed_at + CALM_SPAN;
    if (!is_calm)
        depot_look_by(depot, depot->changed_at + CALM_SPAN);
    return is_calm;
}

static void choose_candidates(struct depot *depot)
{
    struct route *end = depot->routes + route_count(depot);
    unsigned best = 0;
    for (struct route *route = depot->routes; route < end; route++) {
        best = MAX(best, rank_of(route, depot));
        if (route->sent_at != 0 && depot->broker->now < route->sent_at + STALL_SPAN)
            depot_look_by(depot, route->sent_at + STALL_SPAN);
    }
    for (struct route *route = depot->routes; route < end; route++) {
        bool is_candidate = best != 0 && rank_of(route, depot) == best;
        if (is_candidate == route->is_candidate)
            continue;
        route->is_candidate = is_candidate;
        route->credit = 0;
        depot->changed_at = depot->broker->now;
        depot->is_stale |=
            depot_count(depot, PLACE_TRANSMIT) + depot_count(depot, PLACE_PARKED) > 0;
        depot->are_slots_settled = false;
    }
    unsigned own = rank_of(depot->own, depot);
    bool is_idle = best != 0 && (own == 0 || (own < UINT16_MAX && best > UINT16_MAX));
    bool sheds = is_idle && (depot->sheds || routes_are_calm(depot));
    depot->is_stale |= sheds != depot->sheds;
    depot->sheds = sheds;
}

/* Each goes to the end of its transmit queue, so those come out in the order of arrival. */
void routes_refresh(struct depot *depot)
{
    choose_candidates(depot);
    if (!depot->is_stale)
        return;
    depot->is_stale = depot->awaits_slot = false;
    g_autoptr(GPtrArray) movable = depot_list_movable(depot);
    for (unsigned index = 0; index < movable->len; index++)
        route_follow(movable->pdata[index], route_choose(movable->pdata[index]));
}
