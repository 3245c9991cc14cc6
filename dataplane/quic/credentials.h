/* A node's certificate files, kept up to date: one thread reads them, and a stage takes the result.
 *
 * The trust and the identity change apart. A half-written certificate must not delay a revocation,
 * and a CRL that revokes the node's own certificate must count all the same. */
#pragma once

#include "dataplane/quic/identity.h"

struct credential_files {
    const char *node;
    const char *authority;
    const char *revoked; /* May be NULL. */
    const char *certificate;
    const char *private_key;
};

/* Fails also if peers with the same `authority` and `revoked` would refuse the certificate. With no
 * `certificate`, checks only those two. Blocks, and logs nothing. */
bool credentials_check(const struct credential_files *files, struct error *error);

struct credentials;

/* Copies the strings. Fails if a file cannot be used. A certificate that peers will refuse is only
 * logged, since the node has work that needs no link, and a new one needs no restart. */
struct credentials *credentials_open(const struct credential_files *files, struct error *error);

/* After the endpoint that uses them. NULL is allowed. */
void credentials_free(struct credentials *credentials);

/* Reads the files, and takes up a change that the look before saw too: files that are still being
 * written are left alone. Blocks. For one thread at a time. */
void credentials_look(struct credentials *credentials);

/* Starts a thread that looks twice a second, until `credentials_free`. */
void credentials_watch(struct credentials *credentials);

/* What was in force at one moment. Zeroed memory holds nothing yet. */
struct credentials_view {
    uint64_t edition;
    struct trust *trust;
    struct identity *identity;
};

/* Any thread, and cheap if nothing has changed. Returns whether the view has. */
bool credentials_update_view(struct credentials *credentials, struct credentials_view *view);
void credentials_clear_view(struct credentials_view *view);
