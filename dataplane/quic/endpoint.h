/* A node's end of the network: one stage that carries lanes to its peers, over QUIC on one port.
 *
 * There is one link for each peer. A link authenticates with the shared key or with certificates,
 * dials for as long as it is down, and takes a call from the other side just as well: one end that
 * can dial is enough. While it is up, each of its lanes that the peer also has is in session. */
#pragma once

#include "dataplane/channel/lane.h"
#include "dataplane/message/packer.h"
#include "dataplane/port/port.h"
#include "dataplane/quic/credentials.h"
#include "dataplane/quic/key_watch.h"
#include "dataplane/quic/protocol.h"
#include "dataplane/runtime/counter.h"
#include "dataplane/runtime/health.h"
#include "dataplane/runtime/runner.h"

/* The strings and the key are copied. The rest is borrowed for the endpoint's life. */
struct endpoint_options {
    const char *cluster;
    const char *node;
    const char *instance; /* Tells a node's instances apart. May be NULL. */
    /* One of these three. */
    const struct key *key;
    struct key_watch *key_watch;
    struct credentials *credentials;
    struct port *port;
    struct waker *waker; /* Of the thread that runs the stage. */
    /* Of several instances of a node, peers link only with the one of the latest epoch that they
     * have seen. 0 for a node that has only one. */
    uint32_t epoch;
    bool is_passive; /* Another instance is the node, so calls for that go unanswered. */
    struct version_range protocols; /* Zeros for PROTOCOL_RANGE. */
};

struct link_counters {
    struct counter up;       /* 1 or 0. */
    struct counter protocol; /* The version agreed with the peer; 0 while it is down. */
    struct counter connections;
    struct counter was_taken; /* 1 once the peer has used some connection. */
    struct counter is_second; /* 1 once the peer has preferred another process of this name. */
    struct counter bytes_sent;
    struct counter bytes_received;
    struct counter round_trip; /* Smoothed, in nanoseconds. */
    struct counter packet_size;
};

struct endpoint;
struct link;

struct endpoint *endpoint_new(const struct endpoint_options *options, struct error *error);

/* After the stage has stopped, and while the port, the lanes and their users' wakers still exist.
 * Tells the peers, so that they need not wait for a timeout. NULL is allowed. */
void endpoint_free(struct endpoint *endpoint);

/* Before the stage starts. `address` is "host:port", or several with commas between, which are all
 * dialled. A name is resolved off the stage's thread. With NULL, this end only takes calls. The
 * endpoint owns the link. */
struct link *endpoint_add_link(struct endpoint *endpoint, const char *peer, const char *address,
                               struct error *error);

/* The same between two instances of one node, which go by no epoch, and by names of their own:
 * "node/instance". Each shows a certificate of the node. */
struct link *endpoint_add_sibling(struct endpoint *endpoint, const char *self, const char *peer,
                                  const char *address, struct error *error);

/* Before the stage starts. Makes the endpoint the lane's carrier; the lane must outlive it. */
void link_add_lane(struct link *link, struct lane *lane);

/* Before the stage starts. It is for what this end sends: any end expands what it receives. */
void link_compress(struct link *link, enum compression compression);

struct stage endpoint_stage(struct endpoint *endpoint);

/* Any thread. While the link is down, its health says why: ERROR_UNAVAILABLE for a silent peer,
 * and ERROR_OPERATOR for a wrong key or certificate, another cluster, no common protocol version,
 * or a peer that has another process under this one's name. Silence is reported only from half a
 * second after the start. */
struct health *link_health(struct link *link);
const struct link_counters *link_counters(const struct link *link);
