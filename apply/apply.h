/* Apply: the stage that takes a subscription's log from its receive queue to the target.
 *
 * Whole source transactions are gathered into one target transaction for as long as the agents are
 * busy, so batches grow with a backlog and shrink to one without. Several are written at once, and
 * commit in order (crew.h). A batch that fails is rolled back and replayed row by row. When
 * something cannot be applied, all that came before it is committed, and then apply halts and tells
 * its owner, who alone decides what becomes of a table.
 *
 * The owner is one thread that may block. It starts a run, answers questions, hires agents, and
 * collects the outcome; it is woken for each. */
#pragma once

#include "apply/agent/agent.h"
#include "apply/conflict/policy.h"
#include "apply/outcome.h"
#include "apply/peer/seat.h"
#include "apply/stopwatch.h"
#include "dataplane/channel/cursor.h"
#include "dataplane/runtime/counter.h"
#include "dataplane/runtime/runner.h"
#include "store/control/progress.h"

enum {
    APPLY_AGENT_LIMIT = 32
};

/* All borrowed, for apply's life. */
struct apply_options {
    struct cursor *cursor;
    const char *source;  /* The origin of transactions that name none. */
    struct waker *waker; /* Of the thread that runs the stage. */
    struct waker *owner;
    unsigned agents; /* The most that it asks for; at least 1. */
    uint64_t memory; /* For its batches. */
    bool eager;      /* Stores its position at once even over an interval with no rows. */
    const struct progress_key *key;
    struct conflict_policy policy;
    struct seat *seat; /* Among peers. */
    /* The cursor's queue, where the target's users write too; otherwise NULL. It is appended to on
     * the stage's thread. */
    struct appender *queue;
};

/* Where a run starts. */
struct apply_terms {
    uint64_t incarnation;
    uint64_t forebear;
    struct anchor anchor;
    /* Of uint64_t: the transactions that are only to be recorded. Retained. May be NULL. */
    GArray *skips;
    uint64_t heard_through; /* The owner has dealt with every notice up to here. */
};

/* What the owner says of a table. */
struct apply_answer {
    struct binding *binding;  /* May be NULL. */
    uint64_t loaded_position; /* All up to here is skipped: the table's load has it. */
    bool passed_over;         /* Its rows are somebody else's to write. Notices still halt. */
};

struct apply_counters {
    struct counter position; /* All up to here is visible on the target. */
    struct counter stored;   /* The progress row, which trails over intervals with no rows. */
    struct counter transactions;
    struct counter rows;
    struct counter batches;
    struct counter replays;
    struct counter overlaps; /* Batches begun before their predecessor had committed. */
    struct counter yields;   /* Those of them that gave way for a lock. */
    struct counter retries;  /* After a deadlock, a serialization failure or failed early steps. */
    struct counter agents;   /* Connected now. */
    struct counter waiting_since; /* The commit time of the oldest change read but not applied. */
    struct counter latency;       /* Of the last change applied, in microseconds. */
    struct counter delay;         /* Set by apply_set_delay. */
    struct counter ceiling;       /* Set by apply_set_ceiling. */
    struct counter next;  /* A transaction that has had to wait, when all before it were visible. */
    struct counter begun; /* No later transaction has been written to. */
    struct counter going; /* 1 once this run has committed, or found nothing to do. */
    struct counter applied_time;     /* Of the last source commit at or before `position`. */
    struct counter serialized;       /* Transactions that went row by row. */
    struct counter oversized;        /* And those that took more than one batch. */
    struct counter key_dependencies; /* These four: rows that waited for an earlier batch. */
    struct counter unique_dependencies;
    struct counter table_dependencies;
    struct counter foreign_key_dependencies;
    struct counter unique_retries; /* These two: batches that were written again. */
    struct counter deadlock_retries;
    struct counter full_span; /* For which it could read no more, since its batches were full. */
    struct latencies latencies;
};

struct apply;

struct apply *apply_new(const struct apply_options *options);

/* After the stage has stopped. NULL is allowed. */
void apply_free(struct apply *apply);

struct stage apply_stage(struct apply *apply);
const struct apply_counters *apply_counters(const struct apply *apply);

/* While no run is on. Takes over the agent, and frees it when the run ends. */
void apply_start(struct apply *apply, struct agent *agent, const struct apply_terms *terms);

/* While no run is on: brings the positions on show back to where the next run starts. What
 * the last run passed over beyond that may be for the next to write. */
void apply_fall_back(struct apply *apply, uint64_t position);

/* While no run is on: in place of the options' own. */
void apply_resize(struct apply *apply, unsigned agents, uint64_t memory);

/* Any thread: as in struct latencies. */
void apply_set_offsets(struct apply *apply, int64_t node, int64_t database);

/* Any thread: applies no transaction until this span has passed since its commit. */
void apply_set_delay(struct apply *apply, uint64_t span);

/* Any thread: begins no transaction that ends after this position, until it is 0 again. */
void apply_set_ceiling(struct apply *apply, uint64_t position);

/* Whether a backlog could use another agent. It is asked for again only after `apply_hire`. */
bool apply_wants_agent(const struct apply *apply);

/* Takes over the agent. With NULL, apply makes do for a while. */
void apply_hire(struct apply *apply, struct agent *agent);

/* The table that apply waits to hear about, or NULL. Borrowed until the answer. */
struct table *apply_question(struct apply *apply);

/* Takes over the binding, which may be NULL. Changes up to `loaded_position` are skipped: the
 * table's load has them. */
void apply_answer(struct apply *apply, struct binding *binding, uint64_t loaded_position);

/* The answer for a table whose rows are all to be skipped. Its notices after `loaded_position`
 * still halt the run. */
void apply_pass_over(struct apply *apply, uint64_t loaded_position);

/* Ends the run soon, dropping whatever has not been committed. An open question needs no answer. */
void apply_interrupt(struct apply *apply);

/* True, once, when the run has ended. Moves its outcome into one that is valid or zeroed. */
bool apply_collect(struct apply *apply, struct apply_outcome *outcome);
