/* The lanes of one connection, as byte streams. Nothing here knows the QUIC library.
 *
 * Each end sends one stream for each of its lanes: u8 length, the lane's name, then messages. A
 * lane's session begins when the peer's stream of that name arrives, so a lane that one end lacks
 * never opens. A first stream, with no name, says that this end has taken the connection into use.
 * Any later byte on that one is a probe, which is only there to be acknowledged.
 * Streams are numbered from 0 in each direction. */
#pragma once

#include "dataplane/channel/lane.h"
#include "dataplane/message/packer.h"

enum {
    STREAM_LIMIT = 4096,
    /* How far a sender may run ahead of a full lane. It doubles, up to the limit, whenever half of
     * it is used within two round trips. */
    STREAM_WINDOW = 4 << 20,
    STREAM_WINDOW_LIMIT = 32 << 20,
};

struct streams;

/* Both are borrowed. No lane is touched before `streams_start`. */
struct streams *streams_new(const GPtrArray *lanes, struct packer *packer);

/* Ends the lanes' sessions, if it had started. */
void streams_free(struct streams *streams);

/* Takes the lanes over. At most one `streams` of a link is started at a time. */
void streams_start(struct streams *streams);

/* ---- Receiving ---- */

/* The next bytes of a stream. Fails if they break the framing. */
bool streams_receive(struct streams *streams, size_t stream, struct slice bytes,
                     struct error *error);

/* Whether the peer has sent on any stream. */
bool streams_heard(const struct streams *streams);

/* Lets the peer send `size` more bytes on a stream. */
typedef void (*streams_grant)(void *context, size_t stream, uint64_t size);

/* Begins sessions, moves waiting messages into lanes that have room, and grants what that frees.
 * Adds how much it did to `*work`. Fails if a compressed message is malformed. */
bool streams_deliver(struct streams *streams, streams_grant grant, void *context, unsigned *work,
                     struct error *error);

/* ---- Sending ---- */

/* How many streams this end sends: 0 unless started. */
size_t streams_count(const struct streams *streams);

/* Takes a bounded amount from the lanes, and returns how many messages. */
unsigned streams_collect(struct streams *streams);

/* Fills `parts` with unsent bytes, about `size` at most, and returns how many parts. The bytes
 * stay in place until they are acknowledged. */
size_t streams_unsent(struct streams *streams, size_t stream, size_t size, struct slice *parts,
                      size_t limit);
void streams_sent(struct streams *streams, size_t stream, size_t size);
void streams_acknowledged(struct streams *streams, size_t stream, uint64_t size);

/* Once started: queues a probe, and returns its number. Only a peer that is alive after this call
 * can answer it, whatever is still on its way or is replayed. */
size_t streams_probe(struct streams *streams);
bool streams_probe_answered(const struct streams *streams, size_t probe);

/* Bytes that were sent and are not yet acknowledged. */
uint64_t streams_in_flight(const struct streams *streams);

/* Bytes that were collected and are not yet sent. */
uint64_t streams_unsent_total(const struct streams *streams);

/* Of a stream that has received something: whether its lane is routine. */
bool streams_is_routine(const struct streams *streams, size_t stream);
