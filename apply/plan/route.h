/* A route: one binding's way into a batch. It turns rows into steps, and keeps the statements that
 * it has needed so far. */
#pragma once

#include "apply/plan/batch.h"
#include "apply/plan/fold.h"

struct route {
    struct binding *binding;
    GHashTable *statements; /* By their form. */
    GString *form;          /* Scratch: verb, manner, then a usage for each column. */
    unsigned *statement_count;
    bool loaded_as_text;
};

/* Takes over the binding. Prepared statements are named from `*statement_count`, which all routes
 * of one connection share. */
void route_init(struct route *route, struct binding *binding, unsigned *statement_count);
void route_free(struct route *route);

/* One change, as the source made it. `old_fields` holds the row's identity, in full if
 * `old_is_full`; it is unused by an insert, as `new_fields` is by a delete. */
struct row_change {
    enum change_kind kind;
    const struct slice *old_fields;
    const struct slice *new_fields;
    bool old_is_full;
    uint64_t position;
};

void route_write_change(struct route *route, const struct row_change *change, struct batch *batch);

/* No column may have values in both binary and text form.
 *
 * Deletes, then updates, then inserts, so that a key or a unique value is free before it is taken.
 * An order that this gets wrong fails on the target, and is then replayed row by row. */
void route_write_fold(struct route *route, const struct fold *fold, struct batch *batch);
