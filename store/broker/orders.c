/* What the operator can have a broker do. */
#include "store/broker/parts.h"

static bool check_open(const struct broker *broker, struct error *error)
{
    return !broker->is_damaged || !health_read(broker->health, error);
}

static struct depot *find_depot(const struct broker *broker, const char *name, struct error *error)
{
    struct depot *depot = broker_depot(broker, name);
    if (depot == NULL)
        fail(error, ERROR_OPERATOR,
             "it has no queue %s; give every node the same configuration file", name);
    return depot != NULL && check_open(broker, error) ? depot : NULL;
}

bool broker_drain(struct broker *broker, const char *queue, bool is_drained, struct error *error)
{
    struct depot *depot = find_depot(broker, queue, error);
    if (depot == NULL)
        return false;
    g_autofree char *key = note_key(NOTE_DRAINED, depot->name, NULL);
    note_set(broker, key, (struct slice){(const uint8_t *)"", is_drained}, true);
    counter_set(&depot->gauges[GAUGE_DRAINED], is_drained);
    depot_touch(depot);
    return true;
}

bool broker_purge(struct broker *broker, const char *queue, bool confirmed, uint64_t *count,
                  struct error *error)
{
    struct depot *depot = find_depot(broker, queue, error);
    if (depot == NULL)
        return false;
    g_autoptr(GPtrArray) entries = depot_list_movable(depot);
    *count = entries->len;
    for (unsigned index = 0; confirmed && index < entries->len; index++)
        entry_remove(entries->pdata[index]);
    return true;
}

bool broker_abandon(struct broker *broker, const char *node, bool confirmed, uint64_t *count,
                    struct error *error)
{
    const struct peer *peer = peer_find(broker, node);
    if (peer != NULL && (peer == broker->self || peer_is_linked(peer)))
        return fail(error, ERROR_OPERATOR,
                    "node %s is running; to move its messages, use `tailrace -n %s queue drain`",
                    peer->name, peer->name);
    if (!check_open(broker, error))
        return false;
    *count = 0;
    for (unsigned index = 0; index < broker->depots->len; index++) {
        struct depot *depot = broker->depots->pdata[index];
        struct route *route = peer != NULL ? &depot->routes[peer->index] : NULL;
        bool is_in_doubt = route != NULL && route->consigned != NULL;
        *count += is_in_doubt ? route->consigned->len : 0;
        if (confirmed)
            slots_abandon(depot, peer_tag(node));
        if (confirmed && is_in_doubt)
            consignment_recall(depot, route, "in doubt");
    }
    return true;
}

bool broker_salvage(struct broker *broker, bool confirmed, uint64_t *count, struct error *error)
{
    *count = 0;
    for (unsigned index = 0; index < broker->depots->len; index++)
        *count += (uint64_t)g_tree_nnodes(((struct depot *)broker->depots->pdata[index])->entries);
    if (!broker->is_damaged)
        return fail(error, ERROR_UNAVAILABLE, "its journal is not known to be damaged");
    if (confirmed && !broker->is_salvaging) {
        broker->is_salvaging = true;
        journal_begin_anew(broker->journal);
    }
    return true;
}

uint64_t broker_mark(const struct broker *broker)
{
    return journal_mark(broker->journal);
}

bool broker_is_settled(const struct broker *broker, uint64_t mark)
{
    if (!broker->is_salvaging)
        return journal_is_safe(broker->journal, mark);
    return !journal_is_beginning_anew(broker->journal) &&
           journal_is_safe(broker->journal, journal_mark(broker->journal));
}
