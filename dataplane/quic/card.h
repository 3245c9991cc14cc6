/* The card that a node shows when it calls another, and when it refuses a call.
 *
 * A failed TLS handshake tells neither end why. The card does, before any state is spent on the
 * caller. It is not secret, and it grants nothing: the handshake's key is derived from it, so only
 * a holder of the cluster's key can finish a call, and only with the card unchanged.
 *
 *     "tailrace", u32 version, cluster, NUL, from, NUL, to, NUL      the same in every version
 *     u64 the connection last lost, u32 epoch, u32 the peer's epoch, 16 bytes of proof of the key
 */
#pragma once

#include "dataplane/quic/key.h"

enum {
    PROTOCOL_VERSION = 1,
    CARD_NAME_LIMIT = 127
};

/* The strings are borrowed. */
struct card {
    uint32_t version;
    const char *cluster;
    const char *from;
    const char *to;
    uint64_t lost;       /* The id that `to` had for the last connection that `from` lost, or 0. */
    struct slice bytes;  /* Set by card_read. */
    uint32_t epoch;      /* As in endpoint_options. */
    uint32_t peer_epoch; /* The latest that `from` has seen of `to`. */
};

void card_write(const struct card *card, const struct key *key, struct buffer *buffer);

/* False if the bytes are no card at all. The card borrows them. */
bool card_read(struct slice bytes, struct card *card);

/* Whether a card that was read agrees with the names and version in `expected`, and with the key.
 * The error is for the operator of the node that reads it. */
bool card_check(const struct card *card, const struct card *expected, const struct key *key,
                struct error *error);

/* The pre-shared key of the handshake that follows a card. */
struct key card_handshake_key(struct slice bytes, const struct key *key);
