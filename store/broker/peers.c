/* The lanes to other nodes' brokers, and the adverts by which each knows how the others stand. */
#include "dataplane/base/log.h"
#include "store/broker/parts.h"

/* A change of numbers alone can wait, and much longer if they are far from 0. */
#define URGENT_PAUSE (2 * MILLISECOND)
#define USUAL_PAUSE (100 * MILLISECOND)

enum {
    AMPLE_ROOM = 1000,
    HEARING_BURST = 256
};

struct parcel {
    uint64_t mark;
    struct message *message;
};

static void free_parcel(void *parcel)
{
    message_release(((struct parcel *)parcel)->message);
    g_free(parcel);
}

uint64_t peer_tag(const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    return text_hash(lower);
}

struct peer *peer_add(struct broker *broker, const struct broker_node *node)
{
    struct peer *peer = g_new(struct peer, 1);
    *peer = (struct peer){.name = g_strdup(node->name),
                          .tag = peer_tag(node->name),
                          .index = broker->peers->len,
                          .grants = node->grants,
                          .lane = node->lane,
                          .guests = g_hash_table_new(g_int64_hash, g_int64_equal)};
    g_ptr_array_add(broker->peers, peer);
    return peer;
}

void peer_free(void *peer)
{
    struct peer *self = peer;
    g_queue_clear_full(&self->outbox, free_parcel);
    g_hash_table_unref(self->guests);
    g_free(self->name);
    g_free(self);
}

struct peer *peer_find(const struct broker *broker, const char *name)
{
    for (unsigned index = 0; index < broker->peers->len; index++) {
        struct peer *peer = broker->peers->pdata[index];
        if (g_ascii_strcasecmp(peer->name, name) == 0)
            return peer;
    }
    return NULL;
}

void peer_send(struct peer *peer, uint64_t mark, struct slice head, struct slice rest)
{
    if (!peer_is_linked(peer))
        return;
    struct parcel parcel = {mark, message_new(MESSAGE_BROKER, (struct slice[]){head, rest}, 2)};
    g_queue_push_tail(&peer->outbox, g_memdup2(&parcel, sizeof parcel));
}

void peers_flush(struct broker *broker)
{
    for (unsigned index = 0; index < broker->peers->len; index++) {
        struct peer *peer = broker->peers->pdata[index];
        for (struct parcel *parcel; (parcel = g_queue_peek_head(&peer->outbox)) != NULL &&
                                    journal_is_safe(broker->journal, parcel->mark) &&
                                    lane_has_room(peer->lane);) {
            lane_send(peer->lane, parcel->message);
            g_free(g_queue_pop_head(&peer->outbox));
        }
    }
}

/* ---- Adverts ---- */

/* NEVER if there is nothing to tell. */
static uint64_t advert_due(const struct depot *depot, const struct route *route, struct advert now)
{
    struct advert told = route->told;
    if (!route->has_told || route->table_told != depot->table_version || now.flags != told.flags ||
        now.probe != told.probe || now.echo != told.echo)
        return 0;
    bool has_turned = (now.coming == 0) != (told.coming == 0);
    if (now.room == told.room && !has_turned)
        return NEVER;
    bool is_urgent = (now.room != told.room && MIN(now.room, told.room) < AMPLE_ROOM) ||
                     (has_turned && told.coming != 0);
    return route->told_at + (is_urgent ? URGENT_PAUSE : USUAL_PAUSE);
}

static void advertise(struct depot *depot, struct route *route, struct advert advert)
{
    struct buffer body = {0};
    put_u8(&body, BROKER_ADVERT);
    put_string(&body, depot->name);
    put_u8(&body, advert.flags);
    put_u64(&body, advert.room);
    put_u64(&body, advert.coming);
    put_u64(&body, advert.probe);
    put_u64(&body, advert.echo);
    bool has_table = route->table_told != depot->table_version;
    if (has_table)
        slots_write_table(depot, &body);
    peer_send(route->peer, has_table ? journal_mark(depot->broker->journal) : 0,
              buffer_slice(&body), (struct slice){0});
    buffer_free(&body);
    route->has_told = true;
    route->told = advert;
    route->told_at = depot->broker->now;
    route->table_told = depot->table_version;
}

void adverts_tend(struct depot *depot)
{
    for (unsigned index = 0; index < depot->broker->peers->len; index++) {
        struct route *route = &depot->routes[index];
        if (!peer_is_linked(route->peer))
            continue;
        struct advert advert = route_advert(route, depot);
        uint64_t due = advert_due(depot, route, advert);
        if (due <= depot->broker->now)
            advertise(depot, route, advert);
        else
            depot_look_by(depot, due);
    }
}

static bool hear_advert(struct broker *broker, const struct peer *sender, struct reader *body)
{
    struct depot *depot = broker_depot(broker, read_string(body));
    struct advert advert = {.flags = read_u8(body)};
    advert.room = read_u64(body);
    advert.coming = read_u64(body);
    advert.probe = read_u64(body);
    advert.echo = read_u64(body);
    if (depot == NULL || body->failed)
        return !body->failed;
    depot->routes[sender->index].heard = advert;
    depot->routes[sender->index].has_heard = true;
    depot_touch(depot);
    if (body->left > 0)
        slots_merge_table(depot, body, &depot->routes[sender->index]);
    return !body->failed;
}

/* ---- Hearing ---- */

static void forget_session(struct broker *broker, struct peer *peer)
{
    relays_drop(broker, peer);
    g_queue_clear_full(&peer->outbox, free_parcel);
    for (unsigned index = 0; index < broker->depots->len; index++) {
        struct depot *depot = broker->depots->pdata[index];
        struct route *route = &depot->routes[peer->index];
        route->has_heard = route->has_told = false;
        route->table_told = route->sent_at = route->retry_at = 0;
        g_clear_pointer(&route->objection, g_free);
        depot_touch(depot);
    }
}

static bool obey(struct broker *broker, struct peer *sender, const struct message *message)
{
    struct error ignored;
    if (!message_verify(message, &ignored) || message_kind(message) != MESSAGE_BROKER)
        return false;
    struct reader body = reader_of(message_body(message));
    enum broker_step step = read_u8(&body);
    switch (step) {
    case BROKER_ADVERT:
        return hear_advert(broker, sender, &body);
    case BROKER_CONSIGN:
        return consignment_hear(broker, sender, &body);
    case BROKER_RECEIPT:
        return consignment_hear_receipt(broker, sender, &body);
    default:
        return relay_hear(broker, sender, step, &body);
    }
}

static bool hear_peer(struct broker *broker, struct peer *peer)
{
    g_autoptr(message_handle) message = NULL;
    enum lane_event event = lane_receive(peer->lane, broker_is_crowded(broker) ? NULL : &message);
    if (event == LANE_OPENED || event == LANE_CLOSED) {
        forget_session(broker, peer);
    } else if (event == LANE_MESSAGE && !broker->is_damaged && !obey(broker, peer, message)) {
        g_autofree char *text =
            g_strdup_printf("node %s sent what cannot be read; " FIX_SAME_RELEASE, peer->name);
        log_refusal(health_subject(broker->health), text);
    }
    return event != LANE_IDLE;
}

bool peers_hear(struct broker *broker)
{
    bool has_more = false;
    for (unsigned index = 0; index < broker->peers->len; index++) {
        struct peer *peer = broker->peers->pdata[index];
        unsigned count = 0;
        while (peer->lane != NULL && count < HEARING_BURST && hear_peer(broker, peer))
            count++;
        has_more |= count == HEARING_BURST;
    }
    return has_more;
}
