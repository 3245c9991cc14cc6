/* A subscription's rows in its target's control schema: how far it has applied, the state of each
 * table, and its exceptions. They commit with the rows that they describe, which is what makes
 * every transaction apply exactly once. */
#pragma once

#include "store/pg/pg.h"

/* Borrowed. */
struct progress_key {
    const char *cluster;
    const char *subscription;
};

struct progress {
    uint64_t epoch;       /* Raised by each claim. Writes under an older one fail. */
    uint64_t incarnation; /* Of the source's stream; 0 before the first survey. */
    uint64_t generation;  /* Of the subscription's definition at the source. */
    uint64_t position;    /* 0 before the first load. */
};

/* Moves the position, or fails on the server, by way of the column's NOT NULL, if the row is not
 * as expected. Takes cluster, subscription, epoch, expected position and new position. */
#define PROGRESS_ADVANCE_SQL                                                                     \
    "UPDATE tailrace.progress SET position = CASE WHEN epoch = $3 AND position = $4 THEN $5 END" \
    " WHERE cluster = $1 AND subscription = $2"

/* Takes the subscription over: ends the connections of every earlier claim, raises the epoch and
 * only then reads the position. A killed process's COMMIT may still be on its way, and a frozen
 * one holds the row's lock. */
bool progress_claim(struct pg *pg, const struct progress_key *key, struct progress *progress,
                    struct error *error);

/* Marks a further connection as one that the next claim must end. */
bool progress_join(struct pg *pg, const struct progress_key *key, struct error *error);

/* Stores all but the epoch, in the caller's transaction. Fails if the epoch has moved on. */
bool progress_store(struct pg *pg, const struct progress_key *key, const struct progress *progress,
                    struct error *error);

/* Reads the position and makes the target flush it, since apply commits asynchronously. */
bool progress_flush(struct pg *pg, const struct progress_key *key, uint64_t *flushed,
                    struct error *error);

/* Rows of (table_name, state, position, table_oid), for the caller to clear. */
PGresult *progress_tables(struct pg *pg, const struct progress_key *key, struct error *error);

/* In the caller's transaction. A NULL `state` forgets the table. */
bool progress_store_table(struct pg *pg, const struct progress_key *key, const char *table,
                          const char *state, uint64_t position, uint32_t oid, struct error *error);

/* Rows of (table_name): the active tables whose names now belong to other tables on the target. */
PGresult *progress_exchanged_tables(struct pg *pg, const struct progress_key *key,
                                    struct error *error);

/* Fails if another subscription, of any cluster, writes the table: two would double its rows, and
 * each one's reload would delete the other's. */
bool progress_require_sole_writer(struct pg *pg, const struct progress_key *key, const char *table,
                                  struct error *error);

struct exception {
    const char *table;
    uint64_t position;
    const char *operation; /* insert, update or delete. */
    const char *reason;    /* duplicate, notfound or sqlerror. */
    const char *message;
};

/* Records a change that was not applied; once, however often it is tried. */
bool progress_record_exception(struct pg *pg, const struct progress_key *key,
                               const struct exception *exception, struct error *error);
