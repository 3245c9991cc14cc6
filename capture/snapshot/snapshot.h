/* A snapshot of a source that holds exactly the commits up to a position, for copying tables while
 * the source keeps writing. It is taken on a PG_MODE_LOGICAL connection, which must stay open for
 * as long as others are to join it. */
#pragma once

#include "capture/snapshot/inventory.h"

/* Waits for the transactions that are writing now. */
bool snapshot_begin(struct pg *pg, uint64_t *position, struct error *error);

/* Asked through another connection: a sentence on what keeps the snapshot's connection waiting, for
 * g_free; "" if no lock does. */
char *snapshot_blocker(struct pg *other, struct pg *snapshot, struct error *error);

/* Likewise: makes `snapshot_begin` fail if its slot keeps more WAL than that. Returns whether. */
bool snapshot_abandon_past(struct pg *other, struct pg *snapshot, uint64_t bytes);

/* The name by which others can join the transaction's snapshot, for g_free. */
char *snapshot_export(struct pg *pg, struct error *error);

/* A new connection that reads that one, or with NULL one of its own. Text reads the same on all. */
struct pg *snapshot_join(const struct database *database, const char *name, const char *purpose,
                         struct error *error);

/* In a snapshot's transaction: locks the table until the release, which also mends a failed
 * transaction. `rows` is its name in SQL. Fails, with ERROR_UNAVAILABLE and `*changed`, if it has
 * changed since in a way that would make it read wrongly. */
bool snapshot_hold(struct pg *pg, const char *rows, uint32_t oid, bool *changed,
                   struct error *error);
bool snapshot_release(struct pg *pg, struct error *error);
