/* A writer: an apply stage with its cursor on the receive queue, as the subscriber's thread serves
 * it. A subscription has two. The main stream writes the tables that are active. The spill is the
 * part of the queue that it passed over while tables were being copied, and brings those up to it.
 */
#pragma once

#include "apply/apply.h"
#include "ctl/node/target/clerk.h"
#include "store/queue/queue.h"

struct writer {
    bool is_spill;
    struct cursor *cursor;
    struct apply *apply;
    bool running;
    uint64_t epoch;            /* Of the run. */
    uint64_t halted_at;        /* Its stored position then. */
    struct apply_outcome halt; /* Of the last run, until it has been considered. */
};

/* All borrowed. */
struct writer_options {
    struct queue *queue;
    struct runner *runner;
    const struct subscription_config *subscription;
    const struct progress_key *key;
    struct waker *owner;
    struct seat *seat; /* Among peers, who have no spill to run. */
};

/* Adds its stage to the runner. */
void writer_init(struct writer *writer, bool is_spill, const struct writer_options *options);
void writer_clear(struct writer *writer);

/* `skips` is as in struct apply_terms. */
bool writer_start(struct writer *writer, const struct clerk *clerk, const struct progress *progress,
                  GArray *skips, struct error *error);

/* Opens another connection, if it asks for one. It goes on without, if that fails. */
void writer_hire(struct writer *writer, const struct clerk *clerk);

/* Answers its question, if it has one. */
bool writer_answer(struct writer *writer, const struct clerk *clerk, struct error *error);

/* Asks a run, if one is on, to end. */
void writer_interrupt(struct writer *writer);

/* True, once, when the run has ended. */
bool writer_collect(struct writer *writer);

/* After that: records a rejected change, and fails if the run did. What is left in `halt` is for
 * the clerk to consider. */
bool writer_conclude(struct writer *writer, const struct clerk *clerk, struct error *error);

/* After a claim: forgets a halt that would move the position, obey a signal or alter a table,
 * unless the target is just as that run left it. The next run then meets it again. */
void writer_review_halt(struct writer *writer, const struct progress *progress);

/* All up to here is visible on the target. */
uint64_t writer_position(const struct writer *writer);

/* The position in the progress row, as far as is known. */
uint64_t writer_stored(const struct writer *writer);
