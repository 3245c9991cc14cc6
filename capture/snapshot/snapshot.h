/* A snapshot of a source that holds exactly the commits up to a position, for copying tables while
 * the source keeps writing. All on one PG_MODE_LOGICAL connection; closing it ends the snapshot. */
#pragma once

#include "capture/snapshot/inventory.h"

/* Waits for the transactions that are writing now. */
bool snapshot_begin(struct pg *pg, uint64_t *position, struct error *error);

/* Asked through another connection: a sentence on what keeps the snapshot's connection waiting, for
 * g_free; "" if no lock does. */
char *snapshot_blocker(struct pg *other, struct pg *snapshot, struct error *error);

/* Likewise: makes `snapshot_begin` fail if its slot keeps more WAL than that. Returns whether. */
bool snapshot_abandon_past(struct pg *other, struct pg *snapshot, uint64_t bytes);

/* Locks `tables` (of struct source_table, from an inventory in this snapshot). Fails, with
 * ERROR_UNAVAILABLE, if one was changed since in a way that would make it read wrongly. */
bool snapshot_lock(struct pg *pg, const GPtrArray *tables, struct error *error);

/* Begins a COPY, in binary unless table_needs_text, to be read with pg_copy_read. `wanted` has a
 * byte for each column. */
bool snapshot_copy(struct pg *pg, const struct source_table *source, struct slice wanted,
                   struct error *error);
