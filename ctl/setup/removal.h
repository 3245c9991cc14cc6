/* Removal: undoes set-up in a node's database, and deletes its queues and state. Replicated rows
 * stay. It can be run again after any failure, since the record of what to undo goes last. */
#pragma once

#include "ctl/setup/inspection.h"

/* Lists, as changes, what removal would do at `sites` (of struct site); and as problems, what
 * stands in its way. */
struct inspection *removal_plan(const GPtrArray *sites);

/* For a plan with no problem. The sites are of no further use, but for closing. */
bool removal_perform(const struct inspection *plan, struct error *error);

/* Deletes what Tailrace keeps in a data_dir, and the folder too if that leaves it empty. */
bool removal_delete_files(const char *data_dir, struct error *error);

/* For a node that a move has left no source: drops its slot and its publication, and deletes its
 * send queue and capture's state. Its capture must not be running. */
bool removal_end_capture(const struct site *site, struct pg *pg, struct error *error);
