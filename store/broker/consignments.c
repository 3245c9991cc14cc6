/* How a message passes from one node to another exactly once.
 *
 * The sender stores a *consignment*, which is the head of a transmit queue under a random id, and
 * sends it once in each session until it has a receipt. Only then does it delete the messages, or
 * route them anew. The receiver takes all or none, and stores the id with them, so it knows a
 * repeat. Each route has one at a time. Ids are random so that a node which has gone back to a
 * backup never has new messages taken for repeats. */
#include <gnutls/crypto.h>

#include "dataplane/base/log.h"
#include "store/broker/parts.h"

#define RETRY_PAUSE (100 * MILLISECOND)
#define OBJECTION_PAUSE (5 * SECOND)

static void store_route(struct depot *depot, const struct route *route)
{
    g_autofree char *key = note_key(NOTE_SENT, depot->name, route->peer->name);
    struct buffer value = {0};
    put_u64(&value, route->last_taken);
    put_u64(&value, route->consignment);
    for (unsigned index = 0; route->consigned != NULL && index < route->consigned->len; index++) {
        const struct entry *entry = route->consigned->pdata[index];
        if (entry->loose == NULL)
            put_u64(&value, entry->serial);
    }
    note_set(depot->broker, key, buffer_slice(&value), true);
    buffer_free(&value);
}

/* ---- Starting ---- */

static void restore_route(struct depot *depot, struct route *route, GHashTable *known)
{
    g_autofree char *key = note_key(NOTE_SENT, depot->name, route->peer->name);
    struct reader note = note_read(depot->broker, key);
    route->last_taken = read_u64(&note);
    route->consignment = read_u64(&note);
    route->consigned = route->consignment != 0 ? g_ptr_array_new() : NULL;
    while (route->consigned != NULL && note.left > 0 && !note.failed) {
        struct entry *entry = g_hash_table_lookup(known, &(uint64_t){read_u64(&note)});
        if (entry == NULL || entry->depot != depot || entry->place != PLACE_NONE)
            continue;
        entry_move(entry, PLACE_CONSIGNED, route);
        g_ptr_array_add(route->consigned, entry);
    }
}

/* One may be in doubt at a node that has left the configuration. */
static void add_strangers(struct broker *broker)
{
    g_autoptr(GList) keys = g_hash_table_get_keys(broker->notes);
    for (const GList *key = keys; key != NULL; key = key->next) {
        if (!g_str_has_prefix(key->data, NOTE_SENT " "))
            continue;
        const char *node = strrchr(key->data, ' ') + 1;
        if (peer_find(broker, node) == NULL)
            peer_add(broker, &(struct broker_node){.name = node});
    }
}

void consignments_restore(struct broker *broker, GHashTable *known)
{
    add_strangers(broker);
    for (unsigned index = 0; index < broker->depots->len; index++) {
        struct depot *depot = broker->depots->pdata[index];
        routes_open(depot);
        for (unsigned place = 0; place < broker->peers->len; place++)
            restore_route(depot, &depot->routes[place], known);
    }
}

/* ---- Sending ---- */

static bool may_send(const struct entry *entry, const struct route *route)
{
    return entry != NULL && (entry->group != 0 || route_is_usable(route, entry->depot));
}

static void consign(struct depot *depot, struct route *route)
{
    route->consigned = g_ptr_array_new();
    size_t size = 0;
    for (struct entry *entry; may_send(entry = g_queue_peek_head(&route->transmit), route) &&
                              route->consigned->len < route->heard.room &&
                              (size == 0 || size + entry->size <= BATCH_SIZE);
         size += entry->size) {
        entry_move(entry, PLACE_CONSIGNED, route);
        g_ptr_array_add(route->consigned, entry);
    }
    gnutls_rnd(GNUTLS_RND_NONCE, &route->consignment, sizeof route->consignment);
    route->consignment |= 1;
    store_route(depot, route);
}

static void send_consignment(struct depot *depot, struct route *route)
{
    struct buffer body = {0};
    put_u8(&body, BROKER_CONSIGN);
    put_string(&body, depot->name);
    put_u64(&body, route->consignment);
    put_u64(&body, route->last_taken);
    struct tailrace_message letter;
    for (unsigned index = 0;
         index < route->consigned->len && entry_read(route->consigned->pdata[index], &letter);
         index++)
        put_letter(&body, &letter);
    if (!depot->broker->is_damaged)
        peer_send(route->peer, journal_mark(depot->broker->journal), buffer_slice(&body),
                  (struct slice){0});
    buffer_free(&body);
    route->sent_at = depot->broker->now;
    depot_touch(depot);
}

static void tend_route(struct depot *depot, struct route *route)
{
    if (depot->broker->now < route->retry_at) {
        depot_look_by(depot, route->retry_at);
        return;
    }
    if (route->objection != NULL && route->consigned == NULL) {
        g_clear_pointer(&route->objection, g_free);
        depot_touch(depot);
    }
    if (route->consigned == NULL && route->has_heard && route->heard.room > 0 &&
        may_send(g_queue_peek_head(&route->transmit), route))
        consign(depot, route);
    if (route->consigned != NULL && route->sent_at == 0)
        send_consignment(depot, route);
}

void consignments_tend(struct depot *depot)
{
    for (unsigned index = 0; index < depot->broker->peers->len; index++) {
        struct route *route = &depot->routes[index];
        if (peer_is_linked(route->peer))
            tend_route(depot, route);
        counter_set(&route->shown_waiting, route->transmit.length);
        counter_set(&route->shown_in_doubt, route->consigned != NULL ? route->consigned->len : 0);
    }
}

static GPtrArray *end_consignment(struct depot *depot, struct route *route)
{
    GPtrArray *entries = g_steal_pointer(&route->consigned);
    route->consignment = route->sent_at = 0;
    store_route(depot, route);
    depot_touch(depot);
    return entries;
}

void consignment_recall(struct depot *depot, struct route *route, const char *reason)
{
    g_autoptr(GPtrArray) entries = end_consignment(depot, route);
    for (unsigned index = 0; index < entries->len; index++) {
        if (reason == NULL || !entry_bury(entries->pdata[index], reason))
            entry_move(entries->pdata[index], PLACE_PARKED, NULL);
    }
    depot->is_stale = true;
}

bool consignment_hear_receipt(struct broker *broker, struct peer *sender, struct reader *body)
{
    struct depot *depot = broker_depot(broker, read_string(body));
    uint64_t id = read_u64(body);
    bool is_taken = read_u8(body) != 0;
    uint64_t room = read_u64(body);
    const char *objection = read_string(body);
    struct route *route = depot != NULL ? &depot->routes[sender->index] : NULL;
    if (!reader_finished(body) || route == NULL || route->consigned == NULL ||
        id != route->consignment)
        return reader_finished(body);
    route->heard.room = room;
    if (!is_taken) {
        route->objection = objection[0] != '\0' ? g_utf8_make_valid(objection, -1) : NULL;
        route->retry_at = broker->now + (route->objection != NULL ? OBJECTION_PAUSE : RETRY_PAUSE);
        consignment_recall(depot, route, NULL);
        return true;
    }
    route->last_taken = id;
    g_autoptr(GPtrArray) entries = end_consignment(depot, route);
    for (unsigned index = 0; index < entries->len; index++)
        entry_remove(entries->pdata[index]);
    return true;
}

/* ---- Receiving ---- */

static bool has_name(char *const *names, const char *name)
{
    return g_strv_contains((const char *const *)names, name);
}

/* Instances pass messages among themselves, whoever has put them. */
static bool is_entitled(const struct depot *depot, const struct peer *sender,
                        const struct tailrace_message *letter)
{
    const struct broker_rules *rules = depot->broker->rules;
    if (depot->routes[sender->index].host != NULL)
        return true;
    const struct topic_rules *topic =
        letter->origin[0] != '\0' ? rules_find_topic(rules, letter->origin) : NULL;
    if (topic != NULL)
        return has_name(topic->publishers, sender->name) &&
               has_name(topic->subscribers, depot->name) &&
               grants_cover(sender->grants->puts, topic->name);
    const struct queue_rules *grave =
        letter->origin[0] != '\0' ? rules_find_queue(rules, letter->origin) : NULL;
    return grants_cover(sender->grants->puts, depot->name) ||
           (grave != NULL && g_strcmp0(grave->dead_letter, depot->name) == 0 &&
            (rules_find_host(grave, sender->name) != NULL ||
             grants_cover(sender->grants->puts, grave->name)));
}

struct verdict {
    bool is_taken;
    char *objection;
};

/* With no objection, the sender only has to catch up with the adverts. */
static struct verdict judge(struct depot *depot, const struct peer *sender, struct reader *letters)
{
    if (depot == NULL || depot->rules == NULL)
        return (struct verdict){false, g_strdup("it has no such queue; give every node the same "
                                                "configuration file")};
    routes_refresh(depot);
    uint64_t room = route_advert(depot->own, depot).room;
    bool is_welcome = true;
    for (uint64_t count = 1; letters->left > 0 && !letters->failed; count++) {
        struct tailrace_message letter = read_letter(letters);
        uint64_t group = text_hash(letter.group);
        if (!letters->failed && !is_entitled(depot, sender, &letter))
            return (struct verdict){false, g_strdup_printf("node %s may not put to it; grant that "
                                                           "with `put` or `publishers`, in the "
                                                           "configuration file of every node",
                                                           sender->name)};
        is_welcome &= count <= room && (group != 0 ? slots_accept(depot, group, sender)
                                                   : route_is_usable(depot->own, depot));
    }
    return (struct verdict){is_welcome && !letters->failed, NULL};
}

static void take(struct depot *depot, const char *key, uint64_t id, struct reader letters)
{
    while (letters.left > 0) {
        struct tailrace_message letter = read_letter(&letters);
        entry_add(depot, &letter, true);
    }
    uint8_t value[sizeof id];
    store_u64(value, id);
    note_set(depot->broker, key, (struct slice){value, sizeof value}, true);
}

static void send_receipt(struct broker *broker, struct peer *sender, const char *queue, uint64_t id,
                         struct verdict verdict)
{
    struct depot *depot = broker_depot(broker, queue);
    uint64_t room = depot != NULL ? route_advert(depot->own, depot).room : 0;
    if (depot != NULL)
        depot->routes[sender->index].told.room = room;
    struct buffer body = {0};
    put_u8(&body, BROKER_RECEIPT);
    put_string(&body, queue);
    put_u64(&body, id);
    put_u8(&body, verdict.is_taken);
    put_u64(&body, room);
    put_string(&body, verdict.objection != NULL ? verdict.objection : "");
    peer_send(sender, journal_mark(broker->journal), buffer_slice(&body), (struct slice){0});
    buffer_free(&body);
}

bool consignment_hear(struct broker *broker, struct peer *sender, struct reader *body)
{
    const char *queue = read_string(body);
    uint64_t id = read_u64(body);
    uint64_t previous = read_u64(body);
    if (body->failed || id == 0 || strlen(queue) > TAILRACE_TEXT_LIMIT)
        return false;
    struct depot *depot = broker_depot(broker, queue);
    g_autofree char *key = note_key(NOTE_TAKEN, queue, sender->name);
    struct reader note = note_read(broker, key);
    uint64_t last = read_u64(&note);
    struct reader letters = *body;
    struct verdict verdict = id == last ? (struct verdict){true, NULL} : judge(depot, sender, body);
    g_autofree char *objection = verdict.objection;
    if (verdict.is_taken && id != last) {
        if (previous != last)
            log_warning("messages_gap", health_subject(broker->health),
                        "node %s and this one disagree on what has passed between them for queue "
                        "%s. One has lost its data or gone back to a copy, so some messages may be "
                        "lost or doubled",
                        sender->name, queue);
        take(depot, key, id, letters);
    } else if (objection != NULL) {
        g_autofree char *text = g_strdup_printf("refused messages from node %s for queue %s: %s",
                                                sender->name, queue, objection);
        log_refusal(health_subject(broker->health), text);
    }
    send_receipt(broker, sender, queue, id, verdict);
    return !body->failed;
}
