/* An agent writes batches to a target on one connection, without ever blocking. It carries out one
 * order at a time, and each ends in one AGENT_DONE or AGENT_FAILED. This is the seam at which tests
 * replace the target. */
#pragma once

#include "apply/plan/batch.h"
#include "dataplane/runtime/waker.h"

/* Which of a batch's steps to write. */
enum share {
    SHARE_EARLY = 1,
    SHARE_LATE = 2,
    SHARE_ALL = SHARE_EARLY | SHARE_LATE
};

#define AGENT_SAVEPOINT "part"

/* Failures of our own, after which the batch is simply written again. */
#define AGENT_AGAIN_SQLSTATE "TR002"
/* Once the other peers' streams have passed the step's change. */
#define AGENT_LATER_SQLSTATE "TR003"

enum agent_event_kind {
    AGENT_NOTHING,
    AGENT_WORKED,
    AGENT_DONE,
    /* The next order must be to roll back or retreat, unless a check only found a waiter. */
    AGENT_FAILED,
    AGENT_DISCONNECTED,
};

struct agent_event {
    enum agent_event_kind kind;
    bool inflated; /* A new agent would need less memory than this one holds. */
    /* For a failure. The step's binding is NULL if it was none of the batch's own. */
    struct step step;
    struct slice parameters; /* The step's. Like its statement, valid as long as the batch. */
    bool wrong_count;        /* The statement ran, but not on as many rows as expected. */
    const char *reason;      /* As in tailrace.exceptions, if the rest does not tell. Static. */
    char sqlstate[6];
    struct error error;
};

/* Makes the event a failure of no step, which retrying can mend if it has one of those SQLSTATEs.
 */
void agent_fail(struct agent_event *event, const char *sqlstate, const char *cause);

/* Why a step failed, for the operator. Borrowed. */
const char *agent_failure_cause(const struct agent_event *failure);

struct agent {
    const struct agent_operations *operations;
};

struct agent_operations {
    /* Begins a transaction unless one is open. If the share has the late steps and the batch
     * commits, it also moves the target on from `position`, and commits. The batch is borrowed
     * until the order ends. */
    void (*write)(struct agent *agent, const struct batch *batch, enum share share,
                  uint64_t position);
    /* Fails, with `wrong_count`, if any session waits for a lock that this agent holds. */
    void (*check)(struct agent *agent);
    void (*roll_back)(struct agent *agent);

    /* Rolls back only to AGENT_SAVEPOINT, which a step has set. */
    void (*retreat)(struct agent *agent);

    void (*poll)(struct agent *agent, struct agent_event *event);
    void (*rest)(struct agent *agent, struct rest *rest);
    void (*free)(struct agent *agent);
};
