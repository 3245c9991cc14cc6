/* Patches: revisions (fitting.h) that change the roster's objects no more than rows need. */
#pragma once

#include "apply/ddl/fitting.h"

/* Adds the revisions for a transaction's alterations (capture/assemble/alterations.h). Sets
 * `*lacks_type` if some column's type is not on the target. */
bool patches_from_log(struct fitting *fitting, json_t *alterations, bool *lacks_type,
                      struct error *error);

/* After the fitting: whether the table can take that transaction's rows, and its older ones are
 * what the source's are. */
bool patch_has_held(const struct revision *revision);

/* For the source's outline, which is ahead of the stream: a revision with only what cannot hurt any
 * row before it, or NULL. That is new types and what they need and, with `of_tables`, labels, plain
 * columns, longer ones, and fewer constraints. `base` may be NULL. */
struct revision *patch_to_loosen(const char *key, json_t *base, json_t *outline, bool of_tables);
