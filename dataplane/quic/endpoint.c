#include "dataplane/quic/endpoint.h"

#include "dataplane/quic/allowance.h"
#include "dataplane/quic/link.h"

/* Packets that belong to no connection cost a reply or a handshake. A flood of them gets only so
 * many in each period, and leaves the thread to the links that work. */
#define STRANGER_PERIOD (10 * MILLISECOND)

enum {
    STRANGER_LIMIT = 32
};

struct endpoint {
    struct port *port;
    GPtrArray *links;
    bool is_passive;
    uint64_t now;  /* Of the last poll. */
    bool deferred; /* That poll did not run the links. */
    struct allowance resets;
    struct allowance calls;
    struct link_host host;
};

struct endpoint *endpoint_new(const struct endpoint_options *options, struct error *error)
{
    struct endpoint *endpoint = g_new0(struct endpoint, 1);
    if (!link_host_start(&endpoint->host, options, error)) {
        g_free(endpoint);
        return NULL;
    }
    endpoint->port = options->port;
    endpoint->is_passive = options->is_passive;
    endpoint->links = g_ptr_array_new();
    return endpoint;
}

void endpoint_free(struct endpoint *endpoint)
{
    if (endpoint == NULL)
        return;
    for (unsigned index = 0; index < endpoint->links->len; index++)
        link_free(endpoint->links->pdata[index], endpoint->now);
    outbox_flush(&endpoint->host.connections.outbox, endpoint->now);
    g_ptr_array_unref(endpoint->links);
    link_host_finish(&endpoint->host);
    g_free(endpoint);
}

static struct link *find_link(const struct endpoint *endpoint, const char *peer)
{
    for (unsigned index = 0; index < endpoint->links->len; index++) {
        if (strcmp(link_peer(endpoint->links->pdata[index]), peer) == 0)
            return endpoint->links->pdata[index];
    }
    return NULL;
}

struct link *endpoint_add_link(struct endpoint *endpoint, const char *peer, const char *address,
                               struct error *error)
{
    return endpoint_add_sibling(endpoint, endpoint->host.node, peer, address, error);
}

struct link *endpoint_add_sibling(struct endpoint *endpoint, const char *self, const char *peer,
                                  const char *address, struct error *error)
{
    if (strcmp(peer, self) == 0 || find_link(endpoint, peer) != NULL) {
        fail(error, ERROR_USAGE, "two nodes are named %s; give each a name of its own", peer);
        return NULL;
    }
    struct link *link = link_new(&endpoint->host, self, peer, address, error);
    if (link != NULL)
        g_ptr_array_add(endpoint->links, link);
    return link;
}

static bool spend(struct allowance *allowance, uint64_t now)
{
    return allowance_spend(allowance, STRANGER_LIMIT, STRANGER_PERIOD, now);
}

static void take_call(struct endpoint *endpoint, const struct packet *call, uint64_t now)
{
    struct card card;
    if (!card_read(call->card, &card) || !spend(&endpoint->calls, now))
        return;
    struct link *link = find_link(endpoint, card.from);
    if (link != NULL && strcmp(card.to, link_self(link)) == 0)
        link_answer(link, call, &card, now);
    else if (!endpoint->is_passive || strcmp(card.to, endpoint->host.node) != 0)
        link_host_refuse(&endpoint->host, call, &card, now);
}

static void route(struct endpoint *endpoint, const struct datagram *datagram, uint64_t now)
{
    struct packet packet;
    if (!packet_read(datagram, &packet))
        return;
    for (unsigned index = 0; index < endpoint->links->len; index++) {
        if (link_receive(endpoint->links->pdata[index], &packet, now))
            return;
    }
    if (link_host_is_probe(datagram)) {
        if (spend(&endpoint->resets, now))
            link_host_answer_probe(&endpoint->host, datagram, now);
        return;
    }
    if (!packet.established) {
        take_call(endpoint, &packet, now);
        return;
    }
    for (unsigned index = 0; index < endpoint->links->len; index++)
        link_receive_stray(endpoint->links->pdata[index], &packet, now);
    if (!link_host_awaits_id(&endpoint->host, packet.id) && spend(&endpoint->resets, now))
        packet_reset(&endpoint->host.connections, &packet, now);
}

static unsigned endpoint_poll(void *self, uint64_t now)
{
    struct endpoint *endpoint = self;
    endpoint->now = now;
    link_host_refresh(&endpoint->host);
    const struct datagram *datagrams = NULL;
    unsigned work = endpoint->port->operations->receive(endpoint->port, now, &datagrams);
    struct connection_host *host = &endpoint->host.connections;
    host->heard_routine = host->heard_news = false;
    for (unsigned index = 0; index < work; index++)
        route(endpoint, &datagrams[index], now);
    endpoint->port->was_routine = host->heard_routine && !host->heard_news;
    /* What has arrived goes through the other stages first, and is acknowledged afterwards. */
    endpoint->deferred = work > 0 && !endpoint->deferred;
    if (endpoint->deferred)
        return work;
    for (unsigned index = 0; index < endpoint->links->len; index++)
        work += link_poll(endpoint->links->pdata[index], now);
    outbox_flush(&endpoint->host.connections.outbox, now);
    return work;
}

static void endpoint_rest(void *self, uint64_t now, struct rest *rest)
{
    struct endpoint *endpoint = self;
    endpoint->port->operations->rest(endpoint->port, now, rest);
    for (unsigned index = 0; index < endpoint->links->len; index++)
        rest_no_later_than(rest, link_deadline(endpoint->links->pdata[index]));
}

struct stage endpoint_stage(struct endpoint *endpoint)
{
    return (struct stage){.self = endpoint, .poll = endpoint_poll, .rest = endpoint_rest};
}
