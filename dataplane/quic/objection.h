/* Why one end will not have a connection. Only the number crosses the link, and each end words it
 * for its own operator, so a stranger cannot put text into a log. */
#pragma once

#include "dataplane/base/error.h"

/* These numbers are on the wire. */
enum objection {
    OBJECTION_NONE,
    OBJECTION_UNUSABLE,
    OBJECTION_UNTRUSTED,
    OBJECTION_EXPIRED,
    OBJECTION_PREMATURE,
    OBJECTION_REVOKED,
    OBJECTION_MISNAMED,
    OBJECTION_WEAK,
    OBJECTION_UNFIT,
    OBJECTION_AUTHORITY,
    OBJECTION_ALTERED_CARD,
    OBJECTION_SECOND_PROCESS,
    /* The certificate or the key was good when the connection was made. The peer may have a better
     * one by now, so this is no complaint: the next handshake tells. */
    OBJECTION_LAPSED,
    OBJECTION_COUNT
};

/* These always return false, with an ERROR_OPERATOR that names the cause and the fix. */

/* This end objects to `peer`. */
bool objection_made(enum objection objection, const char *peer, struct error *error);

/* `peer` objects to this end. */
bool objection_heard(enum objection objection, const char *peer, struct error *error);

/* Peers would object to the certificate of `node` that is in the file at `path`. */
bool objection_foreseen(enum objection objection, const char *node, const char *path,
                        struct error *error);
