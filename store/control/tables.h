/* The states of a subscription's tables, in its target's control schema.
 *
 * Both the owner of apply and a load change them. The subscription's row in tailrace.loads orders
 * their transactions, and numbers the editions that they leave. */
#pragma once

#include "store/control/progress.h"

/* Ends every earlier load, whose COMMIT may still be on its way, and raises the loads' epoch. */
bool tables_claim(struct pg *pg, const struct progress_key *key, uint64_t *epoch,
                  struct error *error);

/* Marks a load's connection as one that the next claim must end. */
bool tables_join(struct pg *pg, const struct progress_key *key, struct error *error);

/* Makes the caller's transaction the only one that changes the tables. Fails if the epoch has moved
 * on. A reader that knows this edition has missed no change. */
bool tables_lock(struct pg *pg, const struct progress_key *key, uint64_t epoch, uint64_t *edition,
                 struct error *error);

/* Under that lock: keeps a load that is on from committing any more. */
bool tables_raise_epoch(struct pg *pg, const struct progress_key *key, struct error *error);

/* Under that lock, if anything was stored. */
bool tables_raise_edition(struct pg *pg, const struct progress_key *key, struct error *error);

enum {
    STORED_NAME,
    STORED_PHASE,
    STORED_CONTENTS,
    STORED_POSITION,
    STORED_OID,
    STORED_DETAIL,
    STORED_RETRY_AFTER,
    STORED_METHOD,
    STORED_MAPPING
};

/* Rows of those columns, for the caller to clear. */
PGresult *tables_read(struct pg *pg, const struct progress_key *key, struct error *error);

struct stored_table {
    const char *state;
    const char *phase;
    const char *detail;
    const char *contents;
    uint64_t position;
    uint32_t oid;
    int64_t retry_after; /* Microseconds since 1970. */
    const char *method;
};

/* Under the lock. NULL forgets the table. */
bool tables_store(struct pg *pg, const struct progress_key *key, const char *table,
                  const struct stored_table *stored, struct error *error);

/* Under the lock: gives all that is stored of the table to another label. */
bool tables_rename(struct pg *pg, const struct progress_key *key, const char *table,
                   const char *label, struct error *error);

/* The same for one of the columns below. A new name of "" forgets it. */
bool tables_rename_column(struct pg *pg, const struct progress_key *key, const char *table,
                          const char *name, const char *new_name, struct error *error);

/* Under the lock: the columns that hold the source's values, as an array's text. They replace
 * those that are stored, unless `more`. */
bool tables_store_columns(struct pg *pg, const struct progress_key *key, const char *table,
                          const char *names, bool more, struct error *error);

/* Rows of (index): those of the names that are not stored. */
PGresult *tables_new_columns(struct pg *pg, const struct progress_key *key, const char *table,
                             const char *names, struct error *error);

/* Rows of (table_name): the loaded tables whose names now belong to other tables on the target. */
PGresult *tables_exchanged(struct pg *pg, const struct progress_key *key, struct error *error);

/* Under the lock: where its rows go. Until it is `loaded`, a table whose rows are ours keeps its
 * earlier share and mapping, which are those of the rows. */
bool tables_store_destination(struct pg *pg, const struct progress_key *key,
                              const struct table *table, bool loaded, struct error *error);

/* As conditions in SQL, for g_free. Each is "false" if there are no such rows. */
struct shares {
    char *others; /* The rows that other tables' shares cover. */
    char *former; /* Those that this one's did when it was loaded. */
};

/* Fails if another table, of any subscription or cluster, feeds the same one and they do not both
 * have shares: a reload or a TRUNCATE by either would remove the other's rows. `shares` may be
 * NULL. */
bool tables_require_sole_writer(struct pg *pg, const struct progress_key *key,
                                const struct table *table, struct shares *shares,
                                struct error *error);

/* Under no claim: deletes the progress, table states, roster, partial copies and skips of a
 * subscription that is gone. Its exceptions and other records stay. */
bool tables_forget_subscription(struct pg *pg, const struct progress_key *key, struct error *error);
