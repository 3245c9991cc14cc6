/* TLS 1.3 by GnuTLS, with a fresh key exchange, and either a pre-shared key or a certificate at
 * each end.
 *
 * The handshake also agrees the protocol version, by ALPN, and so authenticates it. An extension of
 * ours does the same for the digest of the caller's card, and for the epoch of the end that
 * answers. A release that lacks it passes over it. */
#pragma once

#include <gnutls/gnutls.h>

#include "dataplane/quic/credentials.h"
#include "dataplane/quic/key.h"
#include "dataplane/quic/protocol.h"

/* What all the sessions of an endpoint share. */
struct tls;

/* `credentials` are borrowed. With NULL, sessions use pre-shared keys. */
struct tls *tls_new(struct version_range protocols, struct credentials *credentials,
                    struct error *error);
void tls_free(struct tls *tls);

/* With certificates: takes up their latest state, and the date. Returns whether that state is new.
 * Never blocks. */
bool tls_refresh(struct tls *tls);

/* With certificates: as `identity_secret`, and borrowed until the next refresh. */
const struct key *tls_secret(const struct tls *tls);

struct tls_terms {
    struct key key;         /* The pre-shared one, if there are no certificates. */
    struct key card_digest; /* Of the caller's card, as this end has it. */
    const char *peer;       /* The node that a certificate must name. Borrowed. */
    uint32_t epoch;         /* This end's. */
};

struct tls_session;

/* Borrows `tls`. NULL on failure. */
struct tls_session *tls_session_new(const struct tls *tls, bool server,
                                    const struct tls_terms *terms);

/* NULL is allowed. */
void tls_session_free(struct tls_session *session);

/* Borrowed, for the QUIC library. */
gnutls_session_t tls_session_handle(const struct tls_session *session);

/* After the handshake: the version that was agreed, or 0 if the peer chose none of ours or has not
 * proved who it is. */
uint32_t tls_agreed_protocol(const struct tls_session *session);

/* After a caller's handshake: the epoch of the end that answered, or 0. */
uint32_t tls_peer_epoch(const struct tls_session *session);

/* After a handshake that failed at this end. OBJECTION_NONE with a pre-shared key. */
enum objection tls_objection(const struct tls_session *session);

/* After the handshake: whether the peer's certificate is no longer good, as of the last refresh.
 * Cheap unless the trust has changed or a date has passed. */
bool tls_has_lapsed(struct tls_session *session);

/* Unpredictable bytes. */
void tls_random(void *bytes, size_t size);
