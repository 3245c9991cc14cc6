/* What a broker shows of itself. */
#include <inttypes.h>

#include "store/broker/parts.h"

static json_t *count_of(const struct depot *depot, unsigned gauge)
{
    return json_integer((json_int_t)depot_count(depot, gauge));
}

static json_t *report_transmit_queues(const struct depot *depot)
{
    json_t *all = json_array();
    for (unsigned index = 0; index < depot->broker->peers->len; index++) {
        const struct route *route = &depot->routes[index];
        json_int_t waiting = (json_int_t)counter_read(&route->shown_waiting);
        json_int_t in_doubt = (json_int_t)counter_read(&route->shown_in_doubt);
        if (waiting + in_doubt > 0)
            json_array_append_new(all, json_pack("{ss sI sI}", "to", route->peer->name, "waiting",
                                                 waiting, "in_doubt", in_doubt));
    }
    return all;
}

static const char *state_of(const struct depot *depot)
{
    if (depot->rules == NULL)
        return "unconfigured";
    if (depot->own->host == NULL)
        return "remote";
    return depot_count(depot, GAUGE_DRAINED) != 0 ? "drained" : "hosted";
}

static json_t *report_depot(const struct depot *depot)
{
    uint64_t outbound = depot_count_outbound(depot);
    return json_pack("{ss ss ss so so sI so so so so so so so sI sb}", "name", depot->name, "node",
                     depot->broker->self->name, "state", state_of(depot), "waiting",
                     count_of(depot, PLACE_WAITING), "held", count_of(depot, PLACE_HELD),
                     "outbound", (json_int_t)outbound, "consumers",
                     count_of(depot, GAUGE_CONSUMERS), "put", count_of(depot, GAUGE_PUT), "got",
                     count_of(depot, GAUGE_GOT), "backouts", count_of(depot, GAUGE_BACKOUTS),
                     "dead_letters", count_of(depot, GAUGE_BURIED), "expired",
                     count_of(depot, GAUGE_EXPIRED), "transmit", report_transmit_queues(depot),
                     "max_depth", (json_int_t)(depot->rules != NULL ? depot->rules->max_depth : 0),
                     "for_dead_letters", depot->is_for_dead_letters);
}

json_t *broker_report(const struct broker *broker)
{
    json_t *all = json_array();
    for (unsigned index = 0; atomic_load(&broker->is_open) && index < broker->depots->len; index++)
        json_array_append_new(all, report_depot(broker->depots->pdata[index]));
    return all;
}

/* ---- Health ---- */

static bool check_route(const struct depot *depot, const struct route *route, struct error *problem)
{
    const char *node = route->peer->name;
    if (route->objection != NULL)
        return fail(problem, ERROR_UNAVAILABLE, "node %s refuses the messages of queue %s: %s",
                    node, depot->name, route->objection);
    return route == depot->own || route->peer->lane != NULL || route->consigned == NULL ||
           fail(problem, ERROR_UNAVAILABLE,
                "messages of queue %s are in doubt at node %s, which the configuration no longer "
                "has; put it back, or run `tailrace queue abandon %s`",
                depot->name, node, node);
}

static bool has_lost_owner(const struct depot *depot)
{
    for (const struct slot *slot = depot->slots; slot < depot->slots + SLOT_COUNT; slot++) {
        const struct route *owner = depot_route(depot, slot->title.owner);
        if (owner == NULL || (owner->host == NULL && !owner->has_heard) ||
            (slot->title.donor != 0 && depot_route(depot, slot->title.donor) == NULL))
            return true;
    }
    return false;
}

static bool check_depot(const struct depot *depot, struct error *problem)
{
    for (unsigned index = 0; index < depot->broker->peers->len; index++) {
        if (!check_route(depot, &depot->routes[index], problem))
            return false;
    }
    if (depot_count(depot, PLACE_PARKED) == 0)
        return true;
    if (depot->rules == NULL)
        return fail(problem, ERROR_UNAVAILABLE,
                    "it has messages of queue %s, which the configuration no longer has; put that "
                    "back, or run `tailrace queue purge %s`",
                    depot->name, depot->name);
    bool has_instance = false;
    for (unsigned index = 0; index < depot->broker->peers->len; index++)
        has_instance |= depot->routes[index].is_candidate;
    if (!has_instance && depot->rules->hosts->len > 1)
        return fail(problem, ERROR_UNAVAILABLE,
                    "messages of queue %s wait, since each of its `nodes` is away or drained; "
                    "start one, or run `tailrace queue resume %s`",
                    depot->name, depot->name);
    if (!slots_are_founded(depot))
        return fail(problem, ERROR_UNAVAILABLE,
                    "messages of queue %s wait until all of its `nodes` have once run together",
                    depot->name);
    return !has_lost_owner(depot) ||
           fail(problem, ERROR_UNAVAILABLE,
                "groups of queue %s belong to a node that is no longer among its `nodes`; put it "
                "back and drain it, or run `tailrace queue abandon NODE`",
                depot->name);
}

/* None of these needs to hold up `wait`, or a switchover. */
void broker_show_health(struct broker *broker)
{
    struct error problem;
    for (unsigned index = 0; index < broker->depots->len; index++) {
        if (!check_depot(broker->depots->pdata[index], &problem)) {
            health_set(broker->health, &problem);
            return;
        }
    }
    health_clear(broker->health);
}
