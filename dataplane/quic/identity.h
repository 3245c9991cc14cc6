/* A node's own certificate, with the CAs that follow it in its file, and its private key.
 *
 * An identity never changes once it is made, so any thread that holds a reference may use it. */
#pragma once

#include "dataplane/quic/key.h"
#include "dataplane/quic/trust.h"

struct identity;

/* Fails unless the two belong together. Whether peers will accept it is for `trust_judge`. */
struct identity *identity_new(const struct pem *certificate, const struct pem *private_key,
                              struct error *error);

struct identity *identity_retain(struct identity *identity);

/* NULL is allowed. */
void identity_release(struct identity *identity);

/* These three are borrowed. */
gnutls_certificate_credentials_t identity_for_sessions(const struct identity *identity);
struct chain identity_chain(const struct identity *identity);
/* Only a holder of the private key can know it, and it is the same after a restart. */
const struct key *identity_secret(const struct identity *identity);

/* When the first certificate of the chain to expire does. */
time_t identity_expiry(const struct identity *identity);
