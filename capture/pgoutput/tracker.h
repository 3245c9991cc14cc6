/* Joins the views, which show the catalogs as they are now, to the stream, which lies behind.
 *
 * A view comes with a position that is past all that it shows. Its notices are written there and no
 * earlier, since a target ignores a notice from before a table's load. Until then a table that
 * needs a reload gets that notice in place of its rows, which may already mean something else. So
 * does a table whose columns in the stream are those of no view. A notice too many costs at most a
 * reload. One thread. */
#pragma once

#include "capture/capture.h"
#include "capture/pgoutput/parser.h"
#include "capture/pgoutput/view.h"
#include "dataplane/message/log_writer.h"

struct tracker;

/* Takes over the view, which the stream has already reached. The options are borrowed. */
struct tracker *tracker_new(const struct capture_options *options, struct view *view);

/* NULL is allowed. */
void tracker_free(struct tracker *tracker);

/* The latest. Borrowed, until the next one. */
const struct view *tracker_view(const struct tracker *tracker);

/* Takes over the view. Only between transactions. */
void tracker_adopt(struct tracker *tracker, struct view *view, uint64_t position);

/* Takes a RELATION message that has been parsed, and copies it. */
void tracker_describe(struct tracker *tracker, uint32_t oid, struct slice message);

/* At the start of each transaction. */
void tracker_begin(struct tracker *tracker);

/* For a change to a table: sets `*table`, borrowed, if the change is to be written. Otherwise sets
 * it to an aside (capture/filter/aside.h) or NULL, and writes any notice that stands in for it.
 * False if it was never described. */
bool tracker_route(struct tracker *tracker, uint32_t oid, struct log_writer *log,
                   struct table **table);

/* At the end of a transaction that every target gets: writes the notices that are due, which are
 * those of every view from before its position. */
void tracker_settle(struct tracker *tracker, uint64_t position, struct log_writer *log);
