/* Set-up: the changes that an inspection lists. Each is skipped if it is already made, so set-up
 * can be run again after any failure. */
#pragma once

#include "ctl/setup/inspection.h"

/* The statement that makes a source's slot, for g_free; "" if it exists or is the user's. */
char *setup_slot_sql(const struct log_plan *plan, struct pg *pg, struct error *error);

/* All that a source needs under its plan. */
bool setup_source(const struct inspected_site *at, struct error *error);

/* All that a target needs. */
bool setup_control_schema(struct pg *pg, struct error *error);

/* Makes the changes, and records them in the data_dirs, which must be open. */
bool setup_perform(const struct inspection *inspection, struct error *error);

/* Only notes the replica identities and the setting that are about to change, so that `remove` can
 * restore them after a DBA has run the statements. */
bool setup_remember(const struct inspection *inspection, struct error *error);
