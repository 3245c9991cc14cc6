/* The endpoint's own view of a link; endpoint.h has the users'. */
#pragma once

#include "dataplane/quic/link_host.h"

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
