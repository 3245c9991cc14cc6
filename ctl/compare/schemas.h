/* Comparing two databases' facts (store/schema/facts.h), by name. */
#pragma once

#include "store/schema/facts.h"

/* `pg` is the target's, and `source` is as capture/schema/scope.h gives it, with sums. Adds to
 * `differences`: each has a "name", a "kind" and a "reason". Sets how many objects were compared.
 */
bool schemas_compare(struct pg *pg, json_t *source, bool whole, bool same_version,
                     json_t *differences, unsigned *count, struct error *error);
