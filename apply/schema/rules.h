/* What a conflict policy asks of one table. */
#pragma once

#include "apply/schema/binding.h"

/* Fills in the binding's rules, once its counters are marked. Foreign keys are left out unless
 * `with_keys`. On anything but FIT_GOOD it sets the error. */
enum fit binding_add_rules(struct pg *pg, struct binding *binding,
                           const struct conflict_policy *policy, bool with_keys,
                           struct error *error);

/* Adds to `*sum` a number that changes with the keys that rules are made from, if the policy has
 * any. */
bool rules_add_to_sum(struct pg *pg, const struct conflict_policy *policy, uint64_t *sum,
                      struct error *error);

/* Fails if any of the tables, as the text of an array of OIDs, has a deferrable unique or exclusion
 * constraint. The server checks those by a trigger, which does not fire for a replica. */
bool rules_require_immediate(struct pg *pg, const char *oids, struct error *error);
