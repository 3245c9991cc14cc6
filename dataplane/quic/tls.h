/* TLS 1.3 by GnuTLS, with a pre-shared key and a fresh key exchange, and no certificates.
 *
 * The handshake also agrees the protocol version, by ALPN, and so authenticates it. */
#pragma once

#include <gnutls/gnutls.h>

#include "dataplane/quic/key.h"
#include "dataplane/quic/protocol.h"

/* What all the sessions of an endpoint share. */
struct tls;

struct tls *tls_new(struct version_range protocols, struct error *error);
void tls_free(struct tls *tls);

/* For the caller to end with gnutls_deinit; `key` is borrowed until then. NULL on failure. */
gnutls_session_t tls_session_new(const struct tls *tls, bool server, struct key *key);

/* After the handshake: the version that was agreed, or 0 if the peer chose none of ours. */
uint32_t tls_agreed_protocol(const struct tls *tls, gnutls_session_t session);

/* Unpredictable bytes. */
void tls_random(void *bytes, size_t size);
