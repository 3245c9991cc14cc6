/* A bench: an agent as a thread that may block sees it. Steps are added to its part, and then run.
 * Whatever returns false has left the reason in `event`, for the crew. */
#pragma once

#include "apply/agent/agent.h"
#include "apply/conflict/record.h"
#include "apply/peer/seat.h"
#include "apply/plan/route.h"

/* Its owner fills in the first four, all borrowed. */
struct bench {
    struct agent *agent;
    struct seat *seat;
    const struct conflict_policy *policy;
    const struct progress_key *key;

    const struct batch *batch; /* These two: the order that is being carried out. */
    uint64_t position;
    struct batch *part;
    struct batch *done; /* The last that was run, with its answers. */
    struct agent_event event;
    atomic_bool abandoned; /* Any thread, which then wakes the seat's waker. */
    uint64_t patience;     /* With a barrier. */
    GHashTable *buried;    /* The rows that its target transaction has deleted as its own. */

    GHashTable *routes;
    unsigned statement_count;
    struct recorder *recorder;
    struct statement *save;
    struct statement *release;
    struct statement *signal;
};

void bench_init(struct bench *bench);

/* After the agent is freed. */
void bench_clear(struct bench *bench);

void bench_begin(struct bench *bench, const struct batch *batch, uint64_t position);

/* Its own for that binding, since the planner's belong to another thread. */
struct route *bench_route(struct bench *bench, const struct binding *binding);

bool bench_run(struct bench *bench);

enum trial {
    TRIAL_PASSED,
    TRIAL_REFUSED, /* The server has refused a step, and all since the save is undone. */
    TRIAL_FAILED
};

/* Runs what was added before, so that a trial's failure is its own. */
bool bench_save(struct bench *bench);
enum trial bench_try(struct bench *bench);

/* Runs the part, and returns once the index has every local write that had committed by then. */
bool bench_await_barrier(struct bench *bench);

/* For a barrier that was asked for then, and has not come through: whether it is time to give up.
 * If so it fails the order. */
bool bench_gives_up(struct bench *bench, uint64_t asked_at);
void bench_note_barrier(struct bench *bench);

/* Adds a marker (store/control/marker.h), in ASCII. */
void bench_signal(struct bench *bench, const char *marker, const char *rest);

/* The change, the key, the rule and the binding are filled in. */
bool bench_record(struct bench *bench, const struct source_change *change,
                  struct exception exception);

/* Fails the order for that change. Always returns false. */
bool bench_fail(struct bench *bench, const struct source_change *change, const char *sqlstate,
                const char *cause);

/* Records the change that `event` is about, if the policy lets apply go on without it. */
bool bench_excuse(struct bench *bench, const struct source_change *change);
