/* A walk through one table's rows in a snapshot, a few megabytes at a time. It goes in the order of
 * a key where it can, so that a later snapshot can go on from a bookmark. Between steps the table
 * is seldom locked. */
#pragma once

#include "capture/snapshot/inventory.h"

struct walk;

/* Borrows both. The connection has joined a snapshot, and the table has its projection. The
 * bookmark may be NULL, and is ignored if the table has been altered since. */
struct walk *walk_new(struct pg *pg, const struct source_table *source, const char *bookmark,
                      struct error *error);

/* NULL is allowed. Unless the walk was done or had failed, the connection can only be closed. */
void walk_free(struct walk *walk);

/* Where it stands after the last step, for g_free. NULL at the start, and if it has no such key. */
char *walk_bookmark(const struct walk *walk);

/* Reads the next rows, if any. */
bool walk_step(struct walk *walk, bool *is_done, struct error *error);

/* The step's next row, under the projection and borrowed until the next step. */
bool walk_take_row(struct walk *walk, struct slice *row);

typedef struct walk walk_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(walk_handle, walk_free)
