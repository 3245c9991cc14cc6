/* The crew: agents that write several target transactions at once, and commit them in order.
 *
 * The agents with work stand in a line. Each writes its batch's early steps at once. The late steps
 * and the commit wait until it is the head, when all before it have committed.
 *
 * Early steps are a bet, and the target's locks make a lost one harmless. If they fail, nothing is
 * concluded: the agent rolls back, and writes the whole batch as the head. While it waits it may
 * hold a lock that the head needs, which is a deadlock that the server cannot see. So it checks,
 * and if it holds anybody up, it yields in the same way. */
#pragma once

#include "apply/apply.h"

enum crew_event_kind {
    CREW_NOTHING,
    CREW_WORKED,
    CREW_COMMITTED,
    CREW_STUMBLED, /* Early steps failed. The crew deals with it. */
    CREW_FAILED,   /* The head did. All in line are dropped; submit nothing until it is quiet. */
    CREW_DISCONNECTED,
};

struct crew_event {
    enum crew_event_kind kind;
    struct batch_span span;
    struct agent_event cause; /* What it points to is valid until the next poll. */
};

struct crew;

/* The counters are borrowed. `position` is where the target stands. */
struct crew *crew_new(struct apply_counters *counters, uint64_t position);
void crew_free(struct crew *crew);

/* Takes over the agent. Up to APPLY_AGENT_LIMIT. */
void crew_add(struct crew *crew, struct agent *agent);
unsigned crew_size(const struct crew *crew);

enum crew_room {
    CREW_AT_THE_HEAD, /* The next batch would start a line. */
    CREW_CONTINUING,  /* It continues the last one's transaction. */
    CREW_IN_LINE,
    CREW_SHORT_HANDED, /* It cannot be taken, for want of an agent. */
    CREW_FULL,         /* Nor would another agent help. */
};

enum crew_room crew_room(const struct crew *crew);

/* Takes over the batch. */
void crew_submit(struct crew *crew, struct batch *batch);

/* The oldest transaction that has not committed, or NULL. */
const struct batch_span *crew_oldest(const struct crew *crew);

/* Whether it has done all that it can without another batch. */
bool crew_is_quiet(const struct crew *crew);

/* Rolls back whatever is open. Finished once it is quiet again. */
void crew_abort(struct crew *crew);

void crew_poll(struct crew *crew, uint64_t now, struct crew_event *event);
void crew_rest(struct crew *crew, struct rest *rest);
