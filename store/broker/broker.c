#include <inttypes.h>

#include "dataplane/base/log.h"
#include "store/broker/parts.h"

#define ROUND_SPAN SECOND
#define GATHER_SPAN (300 * MICROSECOND)
#define SWEEP_SPAN (600 * SECOND)

enum {
    REWRITE_STEP = 1 << 20
};

struct depot *broker_depot(const struct broker *broker, const char *name)
{
    struct depot *depot = g_hash_table_lookup(broker->depots_by_name, name);
    g_autofree char *lower = depot == NULL ? g_ascii_strdown(name, -1) : NULL;
    return depot != NULL ? depot : g_hash_table_lookup(broker->depots_by_name, lower);
}

struct depot *broker_require_depot(struct broker *broker, const char *name)
{
    struct depot *depot = broker_depot(broker, name);
    if (depot == NULL) {
        depot = depot_new(broker, name);
        g_ptr_array_add(broker->depots, depot);
        g_hash_table_insert(broker->depots_by_name, depot->name, depot);
    }
    return depot;
}

struct broker *broker_new(const struct broker_options *options)
{
    struct broker *broker = g_new0(struct broker, 1);
    broker->rules = options->rules;
    broker->gathering = 1;
    broker->health = options->health;
    broker->queue = options->journal.queue;
    broker->journal = journal_new(&options->journal);
    broker->peers = g_ptr_array_new_with_free_func(peer_free);
    broker->depots = g_ptr_array_new_with_free_func(depot_free);
    broker->depots_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    broker->notes = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, note_free);
    broker->timers = timers_new();
    broker->visits = g_hash_table_new(g_int64_hash, g_int64_equal);
    broker->keyed = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned index = 0; index < options->node_count; index++) {
        struct peer *peer = peer_add(broker, &options->nodes[index]);
        broker->self = peer->lane == NULL ? peer : broker->self;
    }
    for (unsigned index = 0; index < options->rules->queues->len; index++)
        broker_require_depot(broker,
                             ((struct queue_rules *)options->rules->queues->pdata[index])->name);
    for (unsigned index = 0; index < broker->depots->len; index++) {
        const char *name = ((struct depot *)broker->depots->pdata[index])->rules->dead_letter;
        if (name != NULL)
            broker_depot(broker, name)->is_for_dead_letters = true;
    }
    return broker;
}

static void for_all_visits(struct broker *broker, void (*act)(struct visit *visit))
{
    g_autoptr(GList) visits = g_hash_table_get_values(broker->visits);
    for (unsigned index = 0; index < broker->peers->len; index++)
        visits = g_list_concat(
            g_hash_table_get_values(((struct peer *)broker->peers->pdata[index])->guests), visits);
    for (const GList *visit = visits; visit != NULL; visit = visit->next)
        act(visit->data);
}

void broker_free(struct broker *broker)
{
    for_all_visits(broker, visit_free);
    g_hash_table_unref(broker->visits);
    g_hash_table_unref(broker->keyed);
    g_tree_unref(broker->timers);
    g_hash_table_unref(broker->notes);
    g_hash_table_unref(broker->depots_by_name);
    g_ptr_array_unref(broker->depots);
    g_ptr_array_unref(broker->peers);
    journal_free(broker->journal);
    g_free(broker);
}

/* ---- Opening ---- */

void broker_close_damaged(struct broker *broker, const char *cause)
{
    if (broker->is_damaged)
        return;
    broker->is_damaged = true;
    broker->next_round = 0;
    journal_note_damage(broker->journal);
    struct error problem;
    fail(&problem, ERROR_OPERATOR,
         "the journal of its queues is damaged (%s), so they are closed; check the disk, and then "
         "have a mirror take over, restore a backup, or go on with what is left by `tailrace queue "
         "salvage`",
         cause);
    health_set(broker->health, &problem);
}

struct replay {
    struct broker *broker;
    GHashTable *known;
};

static bool replay(void *context, struct slice bytes, const struct journal_item *place)
{
    const struct replay *progress = context;
    return place->kind == OPERATION_NOTE
               ? note_replay(progress->broker, bytes, place)
               : entries_replay(progress->broker, progress->known, bytes, place);
}

static void restore_depot(struct depot *depot)
{
    g_autofree char *table_key = note_key(NOTE_TABLE, depot->name, NULL);
    g_autofree char *drained_key = note_key(NOTE_DRAINED, depot->name, NULL);
    struct reader table = note_read(depot->broker, table_key);
    slots_merge_table(depot, &table, NULL);
    /* Alone, it has nobody to drain to. */
    counter_set(&depot->gauges[GAUGE_DRAINED], note_read(depot->broker, drained_key).left > 0 &&
                                                   depot->rules != NULL &&
                                                   depot->rules->hosts->len > 1);
}

/* Serials go on from the time, so that a browser's place outlasts a restart. */
void broker_open(struct broker *broker)
{
    g_autoptr(GHashTable) known = g_hash_table_new(g_int64_hash, g_int64_equal);
    struct error error;
    if (!journal_replay(broker->journal, replay, &(struct replay){broker, known}, &error))
        broker_close_damaged(broker, error.text);
    broker->last_serial = MAX(broker->last_serial, (uint64_t)broker->wall);
    consignments_restore(broker, known);
    for (unsigned index = 0; index < broker->depots->len; index++) {
        struct depot *depot = broker->depots->pdata[index];
        restore_depot(depot);
        if (!broker->is_damaged)
            routes_refresh(depot);
        depot->arrivals = depot_count(depot, PLACE_WAITING);
        depot_touch(depot);
    }
    atomic_store(&broker->is_open, true);
}

/* ---- Running ---- */

bool broker_is_crowded(const struct broker *broker)
{
    return journal_is_crowded(broker->journal);
}

bool broker_is_full(const struct broker *broker)
{
    return journal_item_bytes(broker->journal) >= queue_report(broker->queue).quota;
}

/* Titles are told before the messages that rest on them are sent. */
static void tend_depot(struct depot *depot)
{
    depot->due = NEVER;
    routes_refresh(depot);
    slots_tend(depot);
    routes_refresh(depot);
    gets_tend(depot);
    adverts_tend(depot);
    consignments_tend(depot);
}

static uint64_t tend_depots(struct broker *broker)
{
    uint64_t due = NEVER;
    for (unsigned index = 0; index < broker->depots->len && !broker->is_damaged; index++) {
        struct depot *depot = broker->depots->pdata[index];
        if (depot->due <= broker->now)
            tend_depot(depot);
    }
    for (unsigned index = 0; index < broker->depots->len && !broker->is_damaged; index++)
        due = MIN(due, ((struct depot *)broker->depots->pdata[index])->due);
    return due;
}

/* Returns whether there may be more. */
static bool rewrite_stragglers(struct broker *broker)
{
    struct journal_item *item = NULL;
    for (size_t size = 0; size < REWRITE_STEP && broker->is_damaged == broker->is_salvaging &&
                          (item = journal_straggler(broker->journal)) != NULL;) {
        size += item->size;
        if (item->kind == OPERATION_NOTE)
            note_write_again(broker, item->link.data);
        else
            entry_write_again(item->link.data);
    }
    return item != NULL;
}

static void log_round(struct broker *broker)
{
    for (unsigned index = 0; index < broker->depots->len; index++) {
        struct depot *depot = broker->depots->pdata[index];
        uint64_t expired = depot_count(depot, GAUGE_EXPIRED);
        if (expired != depot->expired_told)
            log_info("messages_expired", health_subject(broker->health),
                     "messages of queue %s have expired: %" PRIu64, depot->name,
                     expired - depot->expired_told);
        depot->expired_told = expired;
        depot_touch(depot); /* The node's room may have changed. */
    }
}

static void dismiss_if_served(struct visit *visit)
{
    if (visit->home == visit->broker->self && !visit->is_over)
        visit_dismiss(visit);
}

static void do_round(struct broker *broker)
{
    broker->next_round = broker->now + ROUND_SPAN;
    log_round(broker);
    if (queue_report(broker->queue).is_damaged)
        broker_close_damaged(broker, "its file cannot be read");
    if (broker->is_damaged) {
        for_all_visits(broker, dismiss_if_served);
        return;
    }
    broker_show_health(broker);
    if (broker->now >= broker->next_sweep) {
        broker->next_sweep = broker->now + SWEEP_SPAN;
        visits_forget_old_units(broker);
    }
}

/* Clients that were just answered are about to commit again. Were the first to have the disk alone,
 * they would take turns at it for ever, each waiting for two commits. Returns when to look again.
 */
static uint64_t gather(struct broker *broker)
{
    if (!journal_awaits_hurry(broker->journal)) {
        broker->gather_end = 0;
        return NEVER;
    }
    if (broker->gather_end == 0)
        broker->gather_end = broker->now + GATHER_SPAN;
    bool expects = visits_have_answer(broker) ||
                   (broker->expected > 0 && broker->now < broker->answered_at + GATHER_SPAN);
    if (expects && broker->now < broker->gather_end)
        return broker->gather_end;
    journal_hurry(broker->journal);
    broker->gathering++;
    broker->gather_end = broker->expected = 0;
    return NEVER;
}

void broker_set_time(struct broker *broker, uint64_t now, int64_t wall)
{
    broker->now = now;
    broker->wall = wall;
}

uint64_t broker_poll(struct broker *broker)
{
    uint64_t now = broker->now;
    uint64_t due = peers_hear(broker) ? now : NEVER;
    if (now >= broker->next_round)
        do_round(broker);
    uint64_t alarm = entries_keep_time(broker);
    uint64_t next = alarm > now ? tend_depots(broker) : now; /* Nothing expired is given out. */
    alarm = MIN(alarm, next);
    due = rewrite_stragglers(broker) ? now : MIN(due, broker->is_damaged ? NEVER : alarm);
    bool was_crowded = broker_is_crowded(broker);
    uint64_t look = journal_seal(broker->journal, now);
    uint64_t gather_end = gather(broker);
    look = MIN(look, gather_end);
    peers_flush(broker);
    due = was_crowded && !broker_is_crowded(broker) ? now : due;
    return MIN(MIN(due, look), broker->next_round);
}

struct queue_gauges broker_gauges(const struct broker *broker, const struct queue_rules *queue)
{
    const struct depot *depot = broker_depot(broker, queue->name);
    return (struct queue_gauges){broker->is_damaged ? 0 : depot_count(depot, PLACE_WAITING),
                                 depot->consumers.length, depot->arrivals, depot->returns};
}
