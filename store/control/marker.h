/* The transactional logical messages that Tailrace writes into a database's log. */
#pragma once

#include <glib.h>

#include "dataplane/message/log_writer.h"

#define MARKER_PREFIX "tailrace"

/* Begins each of our own writes. It is followed by "CLUSTER NODE": the node where they first
 * happened. */
#define MARKER_ORIGIN "origin "

/* Committed by `wait`, and as a heartbeat. Capture passes such a commit on at once, although it has
 * no rows. */
#define MARKER_WAIT "wait"

/* Followed by a version: every later commit of this database gets a higher one. Capture passes it
 * on at once too. A space and a MARKER_AFTER may follow. */
#define MARKER_FLOOR "floor "

/* Followed by "VERSION NODE": this database's later writes may build on that node's up to there,
 * and must not overtake them. */
#define MARKER_AFTER "after "

/* In a peer's apply transaction, and followed by a row's identity (dataplane/value/identity.h): the
 * delete of that row is this node's own write. */
#define MARKER_BURIAL "bury "

/* Likewise, and followed by JSON (apply/peer/plea.h): this node has left a row out. */
#define MARKER_PLEA "plea "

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

/* Whether somebody waits for its commit to come through. */
bool marker_is_awaited(struct slice content);

/* The node that an origin marker of this cluster names, for g_free; otherwise NULL. */
char *marker_read_origin(struct slice content, const char *cluster);

/* For a mark to ignore: why, in words, for g_free. Otherwise NULL. */
char *marker_read_ignore(struct slice content, const char *encoding);

/* Any text but a wait, an origin or a mark to ignore, in UTF-8 and for g_free; otherwise NULL. */
char *marker_read_signal(struct slice content, const char *encoding);

/* Puts such a text in the open transaction. A floor only moves the clock, and the rest is for the
 * targets to make sense of (ctl/procedure/signal.h). */
void marker_write_signal(struct log_writer *log, const char *text);

/* For a signal: the node of a MARKER_AFTER, borrowed, or else NULL. */
const char *marker_read_after(const char *text, uint64_t *version);

/* For a message with our prefix that is not transactional. */
void marker_warn_of_stray(uint64_t position);

struct pg;

/* Commits a signal, and returns its position as text, for g_free. */
char *marker_emit_signal(struct pg *pg, const char *text, struct error *error);
