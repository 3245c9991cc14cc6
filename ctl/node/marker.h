/* A source's side of `wait`: a thread that commits a logical message on request. Everything that
 * the source had committed before the request lies before that message in the log, and is flushed
 * by its commit. Requests never block: they take a ticket, and the report shows which are done.
 *
 * The same message is the heartbeat. The thread also compares the database's clock with ours. */
#pragma once

#include <jansson.h>

#include "capture/capture.h"

struct marker;

/* The database is borrowed. `heartbeat` is the span between those, or 0 for none. */
struct marker *marker_new(const struct database *database, uint64_t heartbeat);

/* The capture is borrowed, and has been started. */
void marker_start(struct marker *marker, struct capture *capture);

/* After the halt is raised. */
void marker_stop(struct marker *marker);
void marker_free(struct marker *marker);

/* Any thread. Returns the ticket. */
uint64_t marker_request(struct marker *marker);

/* Any thread: the highest "ticket" that is done, and the "position" of a message that serves it. */
json_t *marker_report(struct marker *marker, json_t *problems);

/* Any thread: how far the database's clock is ahead, in microseconds. */
int64_t marker_clock_offset(const struct marker *marker);
