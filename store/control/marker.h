/* The transactional logical messages that Tailrace writes into a database's log. */
#pragma once

#include <glib.h>

#include "dataplane/base/bytes.h"

#define MARKER_PREFIX "tailrace"

/* Begins each of our own writes. It is followed by "CLUSTER NODE": the node where they first
 * happened. */
#define MARKER_ORIGIN "origin "

/* Committed by `wait`, and as a heartbeat. Capture passes such a commit on at once, although it has
 * no rows. */
#define MARKER_WAIT "wait"

/* An application marks a transaction with this, and perhaps a space and a reason, to have capture
 * leave it out. */
#define MARKER_IGNORE "ignore"

enum {
    MARKER_SIZE_LIMIT = 4096
};

/* Takes the content, and returns the message's position. */
#define MARKER_EMIT(content) \
    "pg_catalog.pg_logical_emit_message(true, '" MARKER_PREFIX "', " content "::pg_catalog.text)"
#define MARKER_EMIT_SQL "SELECT " MARKER_EMIT("$1")

/* The content of an origin marker, for g_free. */
static inline char *marker_origin(const char *cluster, const char *node)
{
    return g_strconcat(MARKER_ORIGIN, cluster, " ", node, NULL);
}

bool marker_is_wait(struct slice content);

/* The node that an origin marker of this cluster names, for g_free; otherwise NULL. */
char *marker_read_origin(struct slice content, const char *cluster);

/* For a mark to ignore: why, in words, for g_free. Otherwise NULL. */
char *marker_read_ignore(struct slice content, const char *encoding);

/* Any other text that is not ours is for the targets to make sense of (ctl/procedure/signal.h). In
 * UTF-8, for g_free; otherwise NULL. */
char *marker_read_signal(struct slice content, const char *encoding);

/* For a message with our prefix that is not transactional. */
void marker_warn_of_stray(uint64_t position);
