/* Gathering: reads the log, and decides which source transactions share a target transaction. It
 * knows nothing of the agents; run.c takes what it has gathered, and rewinds it after a failure. */
#pragma once

#include "apply/apply.h"
#include "apply/plan/planner.h"

/* How to read after a rewind. */
struct caution {
    uint64_t row_by_row_until; /* Transactions up to here are not folded. */
    uint64_t barrier;          /* This transaction must be the first of its batch. */
};

enum gathered {
    GATHERED_SOME,      /* Call again. */
    GATHERED_ALL,       /* The log has no more for now. */
    GATHERED_EARLY,     /* The next transaction is beyond the horizon. */
    GATHERED_ENOUGH,    /* Nothing more is read until the batch is taken. */
    GATHERED_QUESTION,  /* Or until the question is answered. */
    GATHERED_OBSTACLE,  /* Or until a rewind: see the outcome. */
    GATHERED_ABANDONED, /* Likewise. The pieces read so far will never be completed. */
};

/* A transaction that is later in either way has to wait. */
struct horizon {
    int64_t time;
    uint64_t position;
};

struct gatherer;

/* All but the terms are borrowed. */
struct gatherer *gatherer_new(struct planner *planner, struct stopwatch *stopwatch,
                              const struct apply_options *options, const struct apply_terms *terms);
void gatherer_free(struct gatherer *gatherer);

/* Reads at most one message. `*obstacle` is built up over the calls, and is complete on
 * GATHERED_OBSTACLE. Clear it at a rewind. */
enum gathered gatherer_read(struct gatherer *gatherer, struct horizon horizon,
                            struct apply_outcome *obstacle);

/* From now on, a batch with so many rows takes no further transaction. */
void gatherer_limit(struct gatherer *gatherer, uint64_t rows);

/* After GATHERED_EARLY. */
const struct transaction *gatherer_next(const struct gatherer *gatherer);

struct table *gatherer_question(const struct gatherer *gatherer);
void gatherer_answer(struct gatherer *gatherer, struct apply_answer answer);

/* The target transaction so far, batches already taken included. */
const struct batch_span *gatherer_span(const struct gatherer *gatherer);

/* Whether the span ends with a whole transaction. */
bool gatherer_can_commit(const struct gatherer *gatherer);

/* For the caller to free. It commits if it can, and then a new span begins. */
struct batch *gatherer_take(struct gatherer *gatherer);

/* Drops what is gathered, and reads again from there. */
void gatherer_rewind(struct gatherer *gatherer, struct anchor anchor, struct caution caution);
