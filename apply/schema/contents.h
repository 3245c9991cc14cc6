/* Questions about the rows that a target's table holds. Of a shared one, only ours count. */
#pragma once

#include "apply/schema/binding.h"

bool binding_has_rows(struct pg *pg, const struct binding *binding, bool *occupied,
                      struct error *error);

/* Fails, saying what to do, if the target table holds a row. */
bool binding_require_empty(struct pg *pg, const struct binding *binding, struct error *error);

/* Whether any row of the target has a value in that column. */
bool binding_has_values(struct pg *pg, const struct binding *binding, const char *sql_name,
                        bool *filled, struct error *error);

/* Fails if one of our rows meets the condition, which is for those of other sources. */
bool binding_require_apart(struct pg *pg, const struct binding *binding, const char *others,
                           struct error *error);

/* Before a reload: fails if columns that only the target has hold values, which it would lose. */
bool binding_require_no_own_values(struct pg *pg, const struct binding *binding,
                                   struct error *error);

/* For a partition that left its parent on the source: fails while the target's is still attached,
 * since the parent would go on showing its rows. */
bool binding_require_detached(struct pg *pg, const char *label, uint32_t oid, struct error *error);
