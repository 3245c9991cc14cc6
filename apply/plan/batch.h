/* A batch: statements with their parameters, ready for an agent to send. It belongs to one
 * transaction on the target, which a large source transaction spreads over several batches.
 *
 * Its steps may be run in their order, or the early ones first and then the late. */
#pragma once

#include "apply/plan/source_change.h"
#include "apply/plan/statement.h"
#include "dataplane/base/arena.h"

enum {
    ANY_ROW_COUNT = -1,
    /* The server's lock table is of a fixed size, by default about 7,500 tables and indexes for all
     * sessions. At this many tables a batch takes no further transaction, and the line of agents no
     * further batch. */
    BATCH_TABLE_LIMIT = 1200
};

struct step {
    const struct statement *statement; /* Borrowed from the planner, or held by the batch. */
    size_t parameters;                 /* Where its parameters (pg.h) start in the batch's. */
    int64_t expected_rows;
    bool late; /* It must wait until the earlier target transactions have committed. */
    bool asks; /* The agent keeps any rows that it gives, in binary, as `answer`. */
    PGresult *answer;
    uint64_t ordinal;                  /* Of the change that a foreign key is checked for. */
    const struct reference *reference; /* That key. */
    /* For saying what failed. */
    const struct binding *binding;
    enum change_kind kind;
    uint64_t position; /* Its source transaction; 0 for rows folded from several. */
    const struct source_change *change; /* Only in a batch that goes row by row. */
};

/* What is known of the target transaction so far. */
struct batch_span {
    uint64_t first; /* The positions of its first and last source transactions with changes. */
    uint64_t last;
    struct anchor through; /* Where the target stands once it commits. */
    int64_t first_commit_time;
    int64_t last_commit_time;
    uint64_t version; /* Of the last. */
    uint64_t transactions;
    uint64_t rows;
    bool row_by_row;
};

/* Among peers: a write that is right only if no other node has made a later one. */
struct claim {
    struct identity row;
    uint64_t version;
    bool is_of_table; /* Then only a later TRUNCATE counts. */
};

struct batch {
    GArray *steps;
    struct buffer parameters;
    GPtrArray *own_statements;
    struct arena changes;
    GPtrArray *holders; /* The messages that those point into, or NULL. */
    char *origin;       /* The node where the changes first happened. */
    struct batch_span span;
    bool commits;
    unsigned tables; /* How many its target transaction has written so far. */
    bool has_early_steps;
    bool guarded;       /* Its changes may fail, or be skipped, one by one (conflict/arbiter.h). */
    GArray *claims;     /* Or NULL. */
    bool is_doubtful;   /* Among peers: it cannot be written as it is. */
    bool ends_counts;   /* Likewise: it may delete a row that has counters. */
    bool is_wary;       /* Likewise: it has failed row by row. */
    bool is_impatient;  /* It gives way to a lock sooner than the server looks for a deadlock. */
    bool self_checking; /* It is a whole transaction, whose row counts the server checks. */
};

struct batch *batch_new(void);

/* NULL is allowed. */
void batch_free(struct batch *batch);

/* Adds a step, and returns the buffer to append its parameters to. */
struct buffer *batch_add(struct batch *batch, struct step step);

/* The same for a late one that writes no row of the source's, such as a savepoint. */
struct buffer *batch_add_control(struct batch *batch, const struct statement *statement);
/* Adds a step of another batch, with its parameters. */
void batch_copy_step(struct batch *batch, const struct batch *from, unsigned step);

static inline struct step *batch_step(const struct batch *batch, unsigned step)
{
    return &g_array_index(batch->steps, struct step, step);
}

/* An empty one for the same target transaction, which does not commit it. */
struct batch *batch_new_part(const struct batch *whole);

/* Returns a copy that lasts as long as the batch. The holder may be NULL. */
const struct source_change *batch_keep(struct batch *batch, const struct source_change *change,
                                       struct message *holder);

struct slice batch_parameters(const struct batch *batch, unsigned step);
