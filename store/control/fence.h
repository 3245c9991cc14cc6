/* A fence keeps a database's users from writing to a subscription's tables.
 *
 * Each table, and each parent through which it can be written, gets a statement trigger. That stops
 * owners and superusers too, leaves readers alone, and lets the replica role through. All of them
 * call one function in the control schema, which either raises an error or does nothing. So closing
 * and opening take one statement and no lock, and every session sees it whatever its snapshot. */
#pragma once

#include "store/control/progress.h"

/* What capture takes for the first node of the transactions that change a fence. */
#define FENCE_ORIGIN "(fence)"

/* Makes the function, with `primary` as the node that it sends writers to; or with NULL, so that it
 * lets them through. `*was_closed` is what it found. */
bool fence_set(struct pg *pg, const struct progress_key *key, const char *primary, bool *was_closed,
               struct error *error);

/* Puts it around just those tables, the text of an oid[]. `covered` is a set of the OIDs that it
 * had after the last call, and is brought up to date. Sets `*breached`, for g_free, to a table
 * whose trigger somebody has touched. Goes on past a table that is locked, and then fails. */
bool fence_cover(struct pg *pg, const struct progress_key *key, const char *tables,
                 GHashTable *covered, char **breached, struct error *error);

/* Fails unless the role could do that. */
bool fence_require_rights(struct pg *pg, const char *tables, struct error *error);

/* Once it is closed: returns when every transaction that has got past it has ended. */
bool fence_await_writers(struct pg *pg, const struct progress_key *key, uint64_t deadline,
                         struct error *error);

/* Fails while the database has a prepared transaction, which could be committed at any time. */
bool fence_require_none_prepared(struct pg *pg, struct error *error);

/* With a NULL subscription, these are for all of the cluster's. */
bool fence_count(struct pg *pg, const struct progress_key *key, unsigned *count,
                 struct error *error);
bool fence_remove(struct pg *pg, const struct progress_key *key, struct error *error);
