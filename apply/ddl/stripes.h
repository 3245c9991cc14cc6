/* Where several nodes write, each sequence steps by the number of stripes, and each node takes the
 * numbers that leave its own remainder. */
#pragma once

#include <jansson.h>

#include "store/control/progress.h"

enum {
    LEAD_STRIPE = 1
};

struct stripe {
    unsigned number; /* From 1. */
    unsigned count;
};

/* At the lead: sets the number that the node has, or gets now. None is given out twice, since a
 * retired node's rows stay. */
bool stripes_assign(struct pg *pg, const struct progress_key *key, const char *node,
                    struct stripe *stripe, struct error *error);

/* Puts each of a batch's sequences (capture/schema/scope.h) that is not in the stripe there, and
 * past the batch's value. With `minds_rows`, also any that would run into a row. Adds to `notes`
 * for those that it cannot, and fails only if it has to be tried again. */
bool stripes_enforce(struct pg *pg, const json_t *batch, struct stripe stripe, bool minds_rows,
                     json_t *notes, struct error *error);
