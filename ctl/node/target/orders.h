/* The operator's orders to a subscriber, which it carries out while apply stands still. Each
 * returns its outcome as a new reference: what it asks for or "error", or NULL if the connection
 * has failed. An order that is not "confirmed" changes nothing. */
#pragma once

#include "ctl/node/target/clerk.h"
#include "store/queue/queue.h"

/* The request has patterns under "tables". The outcome has "tables" and "unmatched". */
json_t *order_reload(const struct clerk *clerk, const json_t *request, struct error *error);

/* Where the main stream stands. */
struct standing {
    struct queue *queue;
    uint64_t position;
    uint64_t stuck_at; /* The transaction that last stopped it, or 0. */
};

/* The request has a position under "skip", or "" for the transaction that stops apply.
 * One that ends after "through", if that is given, does not count. The outcome
 * has "skipped": an array of that transaction, or of nothing if there is none. With "reviews" it
 * has the skips that are pending, or the one at that position, which is cancelled. */
json_t *order_skip(const struct clerk *clerk, const struct standing *standing,
                   const json_t *request, struct error *error);
