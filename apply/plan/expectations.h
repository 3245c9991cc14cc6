/* What a table's rules (apply/schema/rules.h) make of a change before it is planned. */
#pragma once

#include "apply/plan/route.h"

/* The change has all of its old row, unless it is an insert. `fields` has room for two rows, and
 * begins with the new one. It becomes the change's new row, followed by what it expects. */
void expectations_set(const struct binding *binding, struct row_change *change,
                      struct slice *fields);

/* Among peers: adds the claims of a change to the batch. With NULL, of a TRUNCATE. */
void expectations_claim(const struct binding *binding, const struct row_change *change,
                        uint64_t version, struct batch *batch);

/* And that of the batch's first change to the table. */
void expectations_claim_table(const struct binding *binding, uint64_t version, struct batch *batch);

/* Whether it deletes a row, or gives it another key. */
bool expectations_end_row(const struct binding *binding, const struct row_change *change);
