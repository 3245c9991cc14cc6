/* Whose certificates a node accepts: the CAs of `authority`, less what their CRLs revoke.
 *
 * A trust never changes once it is made, so any thread that holds a reference may use it. */
#pragma once

#include <time.h>

#include "dataplane/quic/objection.h"
#include "dataplane/quic/pem.h"

enum {
    CHAIN_LIMIT = 8
};

/* Certificates in DER, borrowed. The node's own comes first. */
struct chain {
    const gnutls_datum_t *certificates;
    unsigned count;
};

struct ruling {
    enum objection objection;
    time_t holds_until; /* After this a date has passed, and the ruling may be another. */
};

struct trust;

/* Fails at any fault in the files. `revoked` may be one that is not configured. */
struct trust *trust_new(const struct pem *authority, const struct pem *revoked,
                        struct error *error);

/* Always returns a new trust, and sets `error->kind` to ERROR_NONE unless a file has a fault. Then
 * `earlier` stands in for that file alone, so that a fault in one cannot hold up a removal that
 * the other makes, nor bring back what was revoked. */
struct trust *trust_renew(const struct trust *earlier, const struct pem *authority,
                          const struct pem *revoked, struct error *error);

struct trust *trust_retain(struct trust *trust);

/* NULL is allowed. */
void trust_release(struct trust *trust);

/* Whether the chain is good for that node now. Verifies signatures, and never blocks. */
struct ruling trust_judge(const struct trust *trust, struct chain chain, const char *node);
