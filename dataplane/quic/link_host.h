/* What the links of one endpoint share: who this node is, and how it proves that. */
#pragma once

#include "dataplane/quic/card.h"
#include "dataplane/quic/connection.h"
#include "dataplane/quic/endpoint.h"
#include "dataplane/quic/refusals.h"

/* A connection's id is: 31 bits that are new with each endpoint, ID_ALONE, and a serial number. */
#define ID_ALONE (UINT64_C(1) << 32U) /* The port `needs_single_datagrams`. */
#define ID_SERIAL UINT64_C(0xFFFFFFFF)

struct link_host {
    char *cluster;
    char *node;
    char *instance;
    uint32_t epoch;
    struct version_range protocols;
    bool has_certificates;
    struct key_watch *key_watch; /* Or NULL. */
    uint64_t key_edition;
    struct keyring keys;
    struct waker *waker;
    uint64_t last_id; /* Of the latest connection. */
    struct buffer card;
    struct refusals strangers;
    struct connection_host connections;
};

/* Copies what it keeps, but for what `endpoint_options` lends. */
bool link_host_start(struct link_host *host, const struct endpoint_options *options,
                     struct error *error);
void link_host_finish(struct link_host *host);

/* Takes up keys or certificates that have changed. Cheap if none has. */
void link_host_refresh(struct link_host *host);

/* NULL with certificates. */
static inline const struct keyring *link_host_keys(const struct link_host *host)
{
    return host->has_certificates ? NULL : &host->keys;
}

uint64_t link_host_next_id(struct link_host *host);

/* Whether a later connection will have that id. A reset for it would give its token away. */
bool link_host_awaits_id(const struct link_host *host, uint64_t id);

/* Completes the card, with that one of the host's keys in use, or with NULL any. Valid until the
 * next call. */
struct slice link_host_card(struct link_host *host, struct card card, const struct key *key);

/* As in probe.h. The answer is as large as the question, and so tries the way back. */
bool link_host_is_probe(const struct datagram *datagram);
void link_host_answer_probe(struct link_host *host, const struct datagram *probe, uint64_t now);

/* Answers a call that is for no link with this node's own card, from which the caller can tell what
 * is wrong. */
void link_host_refuse(struct link_host *host, const struct packet *call, const struct card *card,
                      uint64_t now);
