/* An agent applies batches to a target, without ever blocking. This is the seam at which tests
 * replace the target. */
#pragma once

#include "apply/plan/batch.h"
#include "dataplane/runtime/waker.h"

enum agent_event_kind {
    AGENT_NOTHING,
    AGENT_WORKED,
    AGENT_COMMITTED,
    /* The target transaction is lost. Nothing further commits until `abort` has finished. */
    AGENT_FAILED,
    AGENT_DISCONNECTED,
    /* Nothing is open, and a new agent would need less memory than this one holds. */
    AGENT_SPENT,
};

struct agent_event {
    enum agent_event_kind kind;
    struct batch_span span;
    /* For a failure. The step's binding is NULL if it was none of the batch's own. */
    struct step step;
    struct slice parameters; /* The step's. Like its statement, valid until the next poll. */
    bool wrong_count;        /* The statement ran, but not on as many rows as expected. */
    char sqlstate[6];
    struct error error;
};

struct agent {
    const struct agent_operations *operations;
};

struct agent_operations {
    /* Whether it can take a batch. It can while the last one's COMMIT is still on its way. */
    bool (*is_ready)(const struct agent *agent);
    /* Whether it waits for no answer at all. */
    bool (*is_quiet)(const struct agent *agent);
    /* Takes over the batch. The first after a commit or an abort begins a transaction. */
    void (*submit)(struct agent *agent, struct batch *batch);
    /* Only while quiet: rolls back whatever is open. Finished once it is quiet again. */
    void (*abort)(struct agent *agent);
    void (*poll)(struct agent *agent, struct agent_event *event);
    void (*rest)(struct agent *agent, struct rest *rest);
    void (*free)(struct agent *agent);
};
