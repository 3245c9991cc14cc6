/* Columns that the source has gained since a table's load. There they are null in the older rows,
 * but here the operator's own ALTER TABLE has decided what those rows hold. So tailrace.tables
 * lists the columns whose values are known to be the source's, and apply writes to no other. */
#pragma once

#include "apply/schema/binding.h"
#include "ctl/node/target/clerk.h"

/* In the load's transaction. */
bool columns_note_loaded(const struct clerk *clerk, const struct binding *binding,
                         struct error *error);

bool columns_are_known(const struct clerk *clerk, const struct binding *binding, bool *known,
                       struct error *error);

/* While apply stands still before the first change that has new columns. Notes them as known if
 * they are null throughout. Otherwise sets `*doubt` to the reason for a reload, for g_free. */
bool columns_adopt(const struct clerk *clerk, const struct binding *binding, char **doubt,
                   struct error *error);
