/* Folded rows become steps by sets: arrays for `unnest`, or the data of a binary COPY. */
#pragma once

#include "apply/plan/fold.h"
#include "apply/plan/route.h"

/* No column may have values in both binary and text form. With `checked`, rows go one by one, and
 * the server checks their counts where it can.
 *
 * Deletes, then updates, then inserts, so that a key or a unique value is free before it is taken.
 * An order that this gets wrong fails on the target, and is then replayed row by row. */
void sets_write(struct route *route, const struct fold *fold, bool checked, struct batch *batch);
