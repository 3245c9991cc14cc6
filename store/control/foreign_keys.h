/* A target's foreign keys around loads. Tailrace's own writes pass them by, and for a user's load
 * they are dropped. Either way they are listed, and checked once their tables are all active. The
 * list is the cluster's, since a key may join the tables of two subscriptions. */
#pragma once

#include "store/pg/pg.h"

/* `tables` is the text of an oid[]. Lists the keys that lead from or to them. */
bool foreign_keys_note(struct pg *pg, const char *cluster, const char *tables, struct error *error);

/* In the caller's transaction: also drops those that the role may, and keeps how to restore them.
 */
bool foreign_keys_set_aside(struct pg *pg, const char *cluster, const char *tables,
                            struct error *error);

/* The same for their checks that are NOT VALID, which older rows may break. */
bool checks_set_aside(struct pg *pg, const char *cluster, const char *tables, struct error *error);

/* Rows of (name, table, whether the role may drop it), for the caller to clear. */
PGresult *foreign_keys_around(struct pg *pg, const char *tables, struct error *error);

/* Whether any is listed, whatever the states of its tables. */
bool foreign_keys_are_listed(struct pg *pg, const char *cluster, bool *listed, struct error *error);

/* Restores and checks those whose tables are active. Fails at the end if one does not hold. */
bool foreign_keys_settle(struct pg *pg, const char *cluster, const char *log_subject,
                         struct error *error);

/* The statements that restore all that were dropped, for g_free; "" if there are none. */
char *foreign_keys_restoration(struct pg *pg, const char *cluster, struct error *error);
