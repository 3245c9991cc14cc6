/* The endpoint's own view of a link; endpoint.h has the users'. */
#pragma once

#include "dataplane/quic/card.h"
#include "dataplane/quic/connection.h"
#include "dataplane/quic/endpoint.h"

/* What the links of one endpoint share. */
struct link_host {
    char *cluster;
    char *node;
    uint32_t epoch;
    struct version_range protocols;
    struct key key;
    struct waker *waker;
    uint64_t last_id; /* Of the latest connection. */
    struct buffer card;
    struct connection_host connections;
};

/* Copies what it keeps, but for the port and the waker. */
bool link_host_start(struct link_host *host, const struct endpoint_options *options,
                     struct error *error);
void link_host_finish(struct link_host *host);

/* Answers a call with this node's own card, from which the caller can tell what is wrong. */
void link_host_refuse(struct link_host *host, const struct packet *call, const char *caller,
                      uint64_t now);

struct link *link_new(struct link_host *host, const char *self, const char *peer,
                      const char *address, struct error *error);

/* Leaves its farewells in the outbox. */
void link_free(struct link *link, uint64_t now);

const char *link_self(const struct link *link);
const char *link_peer(const struct link *link);

/* Returns false if the packet belongs to none of the link's connections. */
bool link_receive(struct link *link, const struct packet *packet, uint64_t now);

/* A packet that belongs to no connection, and so may be the peer's stateless reset. */
void link_receive_stray(struct link *link, const struct packet *packet, uint64_t now);

/* A call that claims to be from the link's peer, and for this node. */
void link_answer(struct link *link, const struct packet *call, const struct card *card,
                 uint64_t now);

unsigned link_poll(struct link *link, uint64_t now);
uint64_t link_deadline(const struct link *link);
