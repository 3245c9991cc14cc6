/* The card that a node shows when it calls another, and when it refuses a call.
 *
 * A failed TLS handshake tells neither end why. The card does, before any state is spent on the
 * caller. It is not secret, and it grants nothing: the handshake's key is derived from it, so only
 * a holder of the cluster's key can finish a call, and only with the card unchanged.
 *
 * With certificates nothing proves a card as it arrives, and fixed words stand in for the proof.
 * The caller signs its digest in the handshake, so it is to be believed only once that is over.
 *
 *     "tailrace", u32 oldest and u32 newest protocol version, cluster, NUL, from, NUL, to, NUL,
 *     u64 the connection last lost, u32 epoch, u32 the peer's epoch, 16 bytes of proof of a spare
 *     key or else zeros, 16 bytes of proof of the key
 *
 * Each proof is of all that precedes it. The spare is the sender's other key during a rotation, by
 * which two nodes find the one that they share. A card is read before a version is agreed, so a
 * later one may only add members before the last proof.
 */
#pragma once

#include "dataplane/quic/key.h"
#include "dataplane/quic/protocol.h"

enum {
    CARD_NAME_LIMIT = 127
};

/* The strings are borrowed. */
struct card {
    struct version_range protocols;
    const char *cluster;
    const char *from;
    const char *to;
    uint64_t lost;       /* The id that `to` had for the last connection that `from` lost, or 0. */
    struct slice bytes;  /* Set by card_read. */
    uint32_t epoch;      /* As in endpoint_options. */
    uint32_t peer_epoch; /* The latest that `from` has seen of `to`. */
    size_t spare_at;     /* Set by card_read. */
    size_t least_size;   /* For card_write, which pads it. */
};

/* Fails if the name of that `kind` of thing does not fit on a card. */
bool card_check_name(const char *kind, const char *name, struct error *error);

/* The first key is the one in use. Here and in `card_check`, `keys` is NULL on a node that has a
 * certificate. */
void card_write(const struct card *card, const struct keyring *keys, struct buffer *buffer);

/* False if the bytes are no card at all. The card borrows them. */
bool card_read(struct slice bytes, struct card *card);

/* Whether it is made with that key; and whether its sender has that key at all. */
bool card_uses_key(const struct card *card, const struct key *key);
bool card_shows_key(const struct card *card, const struct key *key);

/* Whether a card that was read agrees with the names in `expected`, and shares a key and a
 * protocol version with it. The error is for the operator of the node that reads it. */
bool card_check(const struct card *card, const struct card *expected, const struct keyring *keys,
                struct error *error);

/* The pre-shared key of the handshake that follows a card. `key` is not NULL. */
struct key card_handshake_key(struct slice bytes, const struct key *key);

/* It is no secret. */
struct key card_digest(struct slice bytes);
