/* Replica identity: without one, a table's updates and deletes are logged with nothing to find the
 * row by. Each change is noted in the node's state before it is made, so that it can be undone. */
#pragma once

#include "capture/snapshot/inventory.h"
#include "store/state/state.h"

/* For a table whose identity is not usable: its primary key, else a unique index on columns that
 * are never null, else FULL, which is also for one whose mapping needs old rows. The caller frees
 * the statement with g_free. */
char *identity_sql(const struct source_table *source);

/* The relreplident that the table has once that is done, or keeps. */
char identity_to_be(const struct source_table *source);

bool identity_remember(struct state *state, const struct source_table *source, struct error *error);

/* Remembers and sets the identity of the table, if it needs one. */
bool identity_ensure_table(struct pg *pg, struct state *state, const struct source_table *source,
                           const char *log_subject, struct error *error);

/* The statements that restore the tables that are still as we set them, for g_ptr_array_unref:
 * those that the role may run, or with `owned` false, those that it may not. */
GPtrArray *identity_undo_sql(struct pg *pg, struct state *state, bool owned, struct error *error);
