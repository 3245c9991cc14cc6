/* The places of a queue's entries, and the order in which consumers get those that wait.
 *
 * Only the oldest waiting entry of a group is *offered*: to all consumers, or while one holds some
 * of the group, to that one alone. So priorities order groups, and never the inside of one. */
#include "store/broker/parts.h"

struct group {
    uint64_t hash;
    GQueue members; /* Those that wait, the oldest first. */
    struct visit *holder;
    uint64_t held;
    struct entry *offered;
    GTree *offered_in;
};

#define ORDER(left, right) (((left) > (right)) - ((left) < (right)))

static int by_serial(const void *left, const void *right)
{
    return ORDER(((const struct entry *)left)->serial, ((const struct entry *)right)->serial);
}

static int by_turn(const void *left, const void *right)
{
    int order =
        ORDER(((const struct entry *)right)->priority, ((const struct entry *)left)->priority);
    return order != 0 ? order : by_serial(left, right);
}

static int by_id(const void *left, const void *right)
{
    int order = ORDER(((const struct entry *)left)->id, ((const struct entry *)right)->id);
    return order != 0 ? order : by_turn(left, right);
}

static int by_correlation(const void *left, const void *right)
{
    int order = ORDER(((const struct entry *)left)->correlation,
                      ((const struct entry *)right)->correlation);
    return order != 0 ? order : by_turn(left, right);
}

static int64_t alarm_time(const struct entry *entry)
{
    return entry->expires_at == 0 || entry->retries_at == 0
               ? entry->expires_at + entry->retries_at
               : MIN(entry->expires_at, entry->retries_at);
}

static int by_alarm(const void *left, const void *right)
{
    int order = ORDER(alarm_time(left), alarm_time(right));
    return order != 0 ? order : by_serial(left, right);
}

GTree *offers_new(void)
{
    return g_tree_new(by_turn);
}

GTree *timers_new(void)
{
    return g_tree_new(by_alarm);
}

struct depot *depot_new(struct broker *broker, const char *name)
{
    struct depot *depot = g_new0(struct depot, 1);
    depot->broker = broker;
    depot->name = g_ascii_strdown(name, -1);
    depot->rules = rules_find_queue(broker->rules, name);
    depot->entries = g_tree_new(by_serial);
    depot->offers = offers_new();
    depot->groups = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    depot->slots = g_new0(struct slot, SLOT_COUNT);
    return depot;
}

static gboolean free_entry(void *entry, void *value, void *unused)
{
    (void)value;
    (void)unused;
    message_release(((struct entry *)entry)->loose);
    g_free(entry);
    return FALSE;
}

void depot_free(void *depot)
{
    struct depot *self = depot;
    for (unsigned index = 0; self->routes != NULL && index < self->broker->peers->len; index++) {
        g_clear_pointer(&self->routes[index].consigned, g_ptr_array_unref);
        g_free(self->routes[index].objection);
    }
    g_tree_foreach(self->entries, free_entry, NULL);
    g_tree_unref(self->entries);
    g_tree_unref(self->offers);
    g_clear_pointer(&self->by_id, g_tree_unref);
    g_clear_pointer(&self->by_correlation, g_tree_unref);
    g_hash_table_unref(self->groups);
    g_free(self->routes);
    g_free(self->slots);
    g_free(self->name);
    g_free(self);
}

/* ---- Groups ---- */

static struct group *group_of(const struct entry *entry)
{
    struct group *group = g_hash_table_lookup(entry->depot->groups, &entry->group);
    if (group == NULL) {
        group = g_new0(struct group, 1);
        group->hash = entry->group;
        g_hash_table_insert(entry->depot->groups, &group->hash, group);
    }
    return group;
}

/* Frees a group that has nothing left. */
static void renew_offer(struct depot *depot, struct group *group)
{
    struct entry *first = g_queue_peek_head(&group->members);
    first = first != NULL && first->retries_at == 0 ? first : NULL;
    GTree *offers = group->held > 0 ? group->holder->offers : depot->offers;
    if (first != group->offered || offers != group->offered_in) {
        if (group->offered != NULL)
            g_tree_remove(group->offered_in, group->offered);
        if (first != NULL)
            g_tree_insert(offers, first, first);
        group->offered = first;
        group->offered_in = offers;
    }
    if (group->members.length == 0 && group->held == 0)
        g_hash_table_remove(depot->groups, &group->hash);
}

/* It is the newest, unless it has been rolled back, and then it is among the oldest. */
static void join_group(struct entry *entry)
{
    struct group *group = group_of(entry);
    const struct entry *last = g_queue_peek_tail(&group->members);
    GList *later = last != NULL && last->serial > entry->serial ? group->members.head : NULL;
    while (later != NULL && ((struct entry *)later->data)->serial < entry->serial)
        later = later->next;
    g_queue_insert_before_link(&group->members, later, &entry->link);
    renew_offer(entry->depot, group);
}

/* ---- Places ---- */

static void index_entry(GTree *tree, struct entry *entry, bool is_in)
{
    if (tree != NULL && is_in)
        g_tree_insert(tree, entry, entry);
    else if (tree != NULL)
        g_tree_remove(tree, entry);
}

static void set_waiting(struct entry *entry, bool is_waiting)
{
    struct depot *depot = entry->depot;
    index_entry(depot->by_id, entry, is_waiting);
    index_entry(entry->correlation != 0 ? depot->by_correlation : NULL, entry, is_waiting);
    if (entry->group == 0) {
        index_entry(entry->retries_at == 0 ? depot->offers : NULL, entry, is_waiting);
    } else if (is_waiting) {
        join_group(entry);
    } else {
        struct group *group = group_of(entry);
        g_queue_unlink(&group->members, &entry->link);
        renew_offer(depot, group);
    }
}

static bool has_timer(const struct entry *entry)
{
    return alarm_time(entry) != 0 && entry->place != PLACE_NONE && entry->place != PLACE_HELD &&
           entry->place != PLACE_CONSIGNED;
}

static void leave_place(struct entry *entry)
{
    struct depot *depot = entry->depot;
    index_entry(has_timer(entry) ? depot->broker->timers : NULL, entry, false);
    if (entry->place == PLACE_WAITING)
        set_waiting(entry, false);
    else if (entry->place == PLACE_TRANSMIT)
        g_queue_unlink(&entry->route->transmit, &entry->link);
    if (entry->group == 0)
        return;
    struct slot *slot = entry_slot(entry);
    if (entry->place == PLACE_HELD) {
        struct group *group = group_of(entry);
        group->held--;
        renew_offer(depot, group);
        depot->is_stale |= --slot->held == 0 && slot->title.donor != 0 && depot->awaits_slot;
    } else if (entry->place == PLACE_CONSIGNED && --slot->consigned == 0) {
        depot->is_stale |= depot->awaits_slot;
        slot->consignee = NULL;
    }
}

void entry_move(struct entry *entry, enum place place, struct route *route)
{
    struct depot *depot = entry->depot;
    leave_place(entry);
    counter_add(&depot->gauges[entry->place], (uint64_t)-1);
    counter_add(&depot->gauges[place], 1);
    entry->place = (uint8_t)place;
    entry->route = route;
    if (place != PLACE_WAITING && place != PLACE_NONE)
        entry->retries_at = 0;
    if (place == PLACE_WAITING) {
        set_waiting(entry, true);
    } else if (place == PLACE_TRANSMIT) {
        g_queue_push_tail_link(&route->transmit, &entry->link);
    } else if (place == PLACE_CONSIGNED && entry->group != 0) {
        entry_slot(entry)->consigned++;
        entry_slot(entry)->consignee = route;
    }
    index_entry(has_timer(entry) ? depot->broker->timers : NULL, entry, true);
    depot_touch(depot);
}

void entry_hold(struct entry *entry, struct visit *visit)
{
    if (entry->group != 0) {
        struct group *group = group_of(entry);
        group->holder = visit;
        group->held++;
        entry_slot(entry)->held++;
    }
    entry_move(entry, PLACE_HELD, NULL);
    g_queue_push_tail_link(&visit->held, &entry->link);
}

static gboolean collect_movable(void *entry, void *value, void *movable)
{
    (void)value;
    enum place place = ((struct entry *)entry)->place;
    if (place != PLACE_HELD && place != PLACE_CONSIGNED)
        g_ptr_array_add(movable, entry);
    return FALSE;
}

GPtrArray *depot_list_movable(const struct depot *depot)
{
    GPtrArray *movable = g_ptr_array_new();
    g_tree_foreach(depot->entries, collect_movable, movable);
    return movable;
}

/* ---- Choosing ---- */

static gboolean index_if_waiting(void *item, void *value, void *tree)
{
    (void)value;
    struct entry *entry = item;
    if (entry->place == PLACE_WAITING && (tree == entry->depot->by_id || entry->correlation != 0))
        g_tree_insert(tree, entry, entry);
    return FALSE;
}

static bool is_free_for(const struct entry *entry, const struct visit *visit)
{
    const struct group *group = entry->group != 0 ? group_of(entry) : NULL;
    return entry->retries_at == 0 && (group == NULL || group->held == 0 || group->holder == visit);
}

static struct entry *select_entry(struct visit *visit, uint64_t id, uint64_t correlation)
{
    struct depot *depot = visit->depot;
    GTree **tree = id != 0 ? &depot->by_id : &depot->by_correlation;
    if (*tree == NULL) {
        *tree = g_tree_new(id != 0 ? by_id : by_correlation);
        g_tree_foreach(depot->entries, index_if_waiting, *tree);
    }
    const struct entry first = {.id = id, .correlation = correlation, .priority = UINT8_MAX};
    for (GTreeNode *node = g_tree_lower_bound(*tree, &first); node != NULL;
         node = g_tree_node_next(node)) {
        struct entry *entry = g_tree_node_key(node);
        if (id != 0 ? entry->id != id : entry->correlation != correlation)
            break;
        if ((correlation == 0 || entry->correlation == correlation) && is_free_for(entry, visit))
            return entry;
    }
    return NULL;
}

static struct entry *first_of(GTree *offers)
{
    GTreeNode *node = g_tree_node_first(offers);
    return node != NULL ? g_tree_node_key(node) : NULL;
}

struct entry *depot_choose(struct visit *visit, uint64_t id, uint64_t correlation)
{
    if (id != 0 || correlation != 0)
        return select_entry(visit, id, correlation);
    struct entry *common = first_of(visit->depot->offers);
    struct entry *own = first_of(visit->offers);
    return common == NULL || (own != NULL && by_turn(own, common) < 0) ? own : common;
}
