/* How far a subscription has applied, in its target's control schema. The
 * position commits with the rows that it describes, which is what makes every transaction apply
 * exactly once. */
#pragma once

#include "dataplane/message/log_format.h"
#include "store/pg/pg.h"

/* Borrowed. */
struct progress_key {
    const char *cluster;
    const char *subscription;
};

/* The condition for a key's rows, in a statement whose first two arguments are that key. */
#define OUR_ROWS " WHERE cluster = $1 AND subscription = $2"

enum {
    PROGRESS_IDENTITY_SIZE = 64
};

/* What the operator has ordered, in case the data_dir is lost. */
struct holds {
    bool paused;
    uint64_t delay;
};

struct progress {
    uint64_t epoch;          /* Raised by each claim. Writes under an older one fail. */
    uint64_t incarnation;    /* Of the source's stream; 0 before the first survey. */
    uint64_t generation;     /* Of the subscription's definition at the source. */
    uint64_t position;       /* Of the main stream; 0 before the first load. */
    uint64_t spill_position; /* Of the tables that are catching up after a load, if any are. */
    uint64_t forebear;       /* The incarnation that this one continues, or 0. */
    char source_identity[PROGRESS_IDENTITY_SIZE];
    struct holds holds;
    uint64_t seal; /* These two are tickets, as moves.h has them. */
    uint64_t ticket;
    /* As last read. Each is of use only while it has its position. */
    struct anchor anchor;
    struct anchor spill_anchor;
};

/* As much as is known about that position. */
struct anchor progress_anchor(const struct progress *progress, uint64_t position);

/* Moves a position, or fails on the server, by way of the column's NOT NULL, if the row is not as
 * expected. Takes cluster, subscription, epoch, expected position, new position and its anchor. */
#define PROGRESS_ADVANCE_SQL(prefix)                                                     \
    "UPDATE tailrace.progress SET " prefix "position = CASE WHEN epoch = $3 AND " prefix \
    "position = $4 THEN $5 END, " prefix "anchor = $6 WHERE cluster = $1 AND subscription = $2"

/* Takes the subscription over: ends the connections of every earlier claim, raises the epoch and
 * only then reads the position. A killed process's COMMIT may still be on its way, and a frozen
 * one holds the row's lock. */
bool progress_claim(struct pg *pg, const struct progress_key *key, struct progress *progress,
                    struct error *error);

/* Fails while a process that has claimed the subscription since `epoch` is connected, or two would
 * take it from each other for ever. With 0, for a process that has just started, it passes. */
bool progress_require_no_successor(struct pg *pg, const struct progress_key *key, uint64_t epoch,
                                   struct error *error);

/* Whether the connection's node has been a target in this database, or in the one it is a copy of.
 */
bool progress_names_node(struct pg *pg, const char *cluster);

/* Marks a further connection as one that the next claim must end. */
bool progress_join(struct pg *pg, const struct progress_key *key, struct error *error);

/* Stores the terms, the holds and the spill's position, in the caller's transaction. Fails if the
 * epoch has moved on. */
bool progress_store(struct pg *pg, const struct progress_key *key, const struct progress *progress,
                    struct error *error);

/* After that, in the same transaction: moves the main stream, which apply has not started. */
bool progress_move(struct pg *pg, const struct progress_key *key, uint64_t position,
                   struct error *error);

/* In a load's transaction: starts the main stream at the snapshot, if it has not started. Fails
 * unless the incarnation and the generation are as in `terms`; the caller's tables_lock() keeps
 * them so. It does not lock the row of a started stream, whose agent may hold it while it waits. */
bool progress_note_load(struct pg *pg, const struct progress_key *key, const struct progress *terms,
                        uint64_t snapshot, struct error *error);

/* Reads both positions and their stream, and makes the target flush them, since apply commits
 * asynchronously. */
bool progress_flush(struct pg *pg, const struct progress_key *key, struct progress *flushed,
                    struct error *error);

/* The latest epoch (store/mirror/tenure.h) of any instance of this node that has claimed a row; or
 * 0.
 */
bool progress_latest_instance(struct pg *pg, const char *cluster, uint32_t *epoch,
                              struct error *error);
