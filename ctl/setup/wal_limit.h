/* The source's max_slot_wal_keep_size, which alone bounds the WAL that a stopped node holds. It
 * binds every slot of the server, so set-up changes it only when it is asked to by name. */
#pragma once

#include "ctl/setup/inspection.h"

/* Adds the change that the site asks for, or else a warning if there is no limit. */
bool wal_limit_inspect(struct inspection *inspection, struct inspected_site *at,
                       struct error *error);

/* Notes the limit that the site asks for, so that it can be undone, and with `set` sets it. */
bool wal_limit_remember(const struct inspected_site *at, bool set, struct error *error);

/* Adds the change that undoes it, if the server still has the limit that was set. */
bool wal_limit_plan_removal(struct inspection *plan, struct inspected_site *at,
                            struct error *error);

/* Runs the statements of either change, which cannot share a transaction. */
bool wal_limit_run(struct pg *pg, const char *sql, struct error *error);
