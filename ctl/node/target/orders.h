/* The operator's orders to a subscriber, which it carries out while apply stands still. Each
 * returns its outcome as a new reference: what it asks for or "error", or NULL if the connection
 * has failed. An order that is not "confirmed" changes nothing. */
#pragma once

#include "ctl/node/target/clerk.h"
#include "ctl/procedure/signal.h"
#include "store/queue/queue.h"

/* Where the main stream stands. */
struct main_stream {
    struct queue *queue;
    uint64_t position;
    uint64_t stuck_at; /* The transaction that last stopped it, or 0. */
};

/* The request has a signal's "verb", and its "tables" if it has any. With "by_log" it is only for a
 * stream that has not started, since the signal follows. The outcome has "tables", "caveats",
 * "unmatched", and whether the stream is "stuck". */
json_t *order_tables(const struct clerk *clerk, const struct main_stream *main_stream,
                     const json_t *request, struct error *error);

/* Under the lock, for one that came through the log at that position. */
bool order_by_signal(const struct clerk *clerk, const struct survey *survey,
                     const struct signal *signal, uint64_t position, struct error *error);

/* The request has a position under "skip", or "" for the transaction that stops apply.
 * One that ends after "through", if that is given, does not count. The outcome
 * has "skipped": an array of that transaction, or of nothing if there is none. With "reviews" it
 * has the skips that are pending, or the one at that position, which is cancelled. */
json_t *order_skip(const struct clerk *clerk, const struct main_stream *main_stream,
                   const json_t *request, struct error *error);
