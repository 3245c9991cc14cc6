/* What progress.c and tables.c share: how a writer takes over from earlier ones.
 *
 * Every connection that writes under a claim holds a shared advisory lock, which is how the next
 * claim finds it. A subscription has two claims, so that a long load outlasts restarts of apply. */
#pragma once

#include "store/control/progress.h"

#define CLAIM_STREAM "tailrace "
#define CLAIM_LOADS "tailrace loads "

/* These take the cluster, the subscription and the claim. */
#define CLAIM_LOCK_KEYS "hashtext($3 || $1), hashtext($2)"
#define CLAIM_OTHER_HOLDERS                                                                   \
    " FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 AND pid <> pg_backend_pid()" \
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"        \
    " AND (classid::int4, objid::int4) = (" CLAIM_LOCK_KEYS ")"

/* Marks the connection as one that the next claim must end. */
bool claim_join(struct pg *pg, const struct progress_key *key, const char *claim,
                struct error *error);

/* Ends the other connections of the claim, and begins the transaction that raises its epoch. */
bool claim_begin(struct pg *pg, const struct progress_key *key, const char *claim,
                 struct error *error);
