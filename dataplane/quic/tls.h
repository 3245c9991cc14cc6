/* TLS 1.3 by GnuTLS, with a pre-shared key and a fresh key exchange, and no certificates. */
#pragma once

#include <gnutls/gnutls.h>

#include "dataplane/quic/key.h"

/* What all the sessions of an endpoint share. */
struct tls;

struct tls *tls_new(struct error *error);
void tls_free(struct tls *tls);

/* For the caller to end with gnutls_deinit; `key` is borrowed until then. NULL on failure. */
gnutls_session_t tls_session_new(const struct tls *tls, bool server, struct key *key);

/* Unpredictable bytes. */
void tls_random(void *bytes, size_t size);
