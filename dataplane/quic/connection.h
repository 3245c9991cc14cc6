/* One QUIC connection, and the packets that belong to none. This is all that knows ngtcp2, and
 * library.h covers the differences between its releases.
 *
 * Each end has a 64-bit id for a connection, with which all its QUIC connection IDs begin. */
#pragma once

#include "dataplane/base/clock.h"
#include "dataplane/quic/outbox.h"
#include "dataplane/quic/streams.h"
#include "dataplane/quic/tls.h"

#define CONNECTION_KEEP_ALIVE (200 * MILLISECOND)
#define CONNECTION_TIMEOUT (3 * SECOND)

/* What the connections of one endpoint share. */
struct connection_host {
    struct tls *tls;
    struct key reset_secret; /* The same after a restart, so that old connections can be reset. */
    struct outbox outbox;
    /* What kinds of lane the packets of this burst have had data for. */
    bool heard_routine;
    bool heard_news;
};

/* A received datagram, as far as it can be read without a connection. */
struct packet {
    const struct datagram *datagram;
    uint64_t id; /* The receiver's. In a call, the caller has made it up. */
    bool established;
    struct slice card; /* Empty unless it is a call. */
};

/* False if it is not one of our packets. */
bool packet_read(const struct datagram *datagram, struct packet *packet);

/* Tells the sender of an `established` packet that its connection is no more. */
void packet_reset(struct connection_host *host, const struct packet *packet, uint64_t now);

/* Refuses a call, and shows the caller `card`. */
void packet_refuse(struct connection_host *host, const struct packet *call, struct slice card,
                   uint64_t now);

struct connection_options {
    struct connection_host *host;
    const GPtrArray *lanes; /* Borrowed, as are the host and the packer. */
    struct packer *packer;
    uint64_t id;
    struct tls_terms terms;
};

struct connection;

/* NULL on failure. After answering, pass the call to `connection_receive`. */
struct connection *connection_dial(const struct connection_options *options,
                                   const union address *peer, struct slice card, uint64_t now);
struct connection *connection_answer(const struct connection_options *options,
                                     const struct packet *call, uint64_t now);

/* Ends it. The peer hears why when it is closed. */
void connection_object(struct connection *connection, enum objection objection);

/* Tells the peer, unless it knows already or has never answered, and frees the connection. */
void connection_close(struct connection *connection, uint64_t now);

bool connection_owns(const struct connection *connection, const struct packet *packet);
void connection_receive(struct connection *connection, const struct datagram *datagram,
                        uint64_t now);

/* Runs timers, moves messages, and writes up to a burst of packets, `alone` as in a datagram.
 * Returns how much it did. */
unsigned connection_poll(struct connection *connection, bool alone, uint64_t now);
uint64_t connection_deadline(const struct connection *connection);

/* As `streams_probe`. The next poll sends it. */
size_t connection_probe(struct connection *connection);

struct connection_state {
    struct streams *streams;
    union address peer;
    uint64_t peer_id; /* These three: once authenticated. */
    uint32_t protocol;
    uint32_t peer_epoch; /* As `tls_peer_epoch`. */
    bool authenticated;
    bool is_private; /* The first packets' keys, which an onlooker can work out, are gone. */
    bool ended;
    struct error cause;       /* Of the end. */
    struct slice refusal;     /* The card that the peer refused the call with, if it did. */
    enum objection objection; /* With which this end has ended it. */
    enum objection peer_objection;
    uint64_t bytes_sent;
    uint64_t round_trip;
    uint64_t packet_size;
};

const struct connection_state *connection_state(const struct connection *connection);
