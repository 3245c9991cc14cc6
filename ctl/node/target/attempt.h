/* A subscriber's parts, and one attempt of its thread. For the files of this folder. */
#pragma once

#include "ctl/node/load/porter.h"
#include "ctl/node/mailbox.h"
#include "ctl/node/schema/tailor.h"
#include "ctl/node/target/auditor.h"
#include "ctl/node/target/writer.h"
#include "dataplane/channel/receiver.h"
#include "dataplane/runtime/thread.h"
#include "store/control/exceptions.h"
#include "store/pg/standbys.h"

struct subscriber {
    const struct database *database;
    const struct subscription_config *subscription;
    struct progress_key key;
    struct thread thread;
    struct waker *waker;
    struct health *health;
    struct health *receiver_health;
    struct health *tables_health;
    struct queue *queue;
    struct receiver *receiver;
    struct writer stream;
    struct writer spill;
    struct porter *porter;
    struct tailor *tailor;
    struct circle *circle; /* These two are NULL unless several nodes write. */
    struct inflow *inflow;
    struct seat *seat; /* And this unless they are peers. */
    struct mailbox *orders;
    struct dial *pause;
    struct dial *delay;
    struct dial *agents;
    struct dial *memory;
    struct runner *runner;
    atomic_bool held;    /* By a move of the writing role, as if it were paused. */
    atomic_bool holding; /* It has seen that, and no commit of its own is still on its way. */
    atomic_bool resting; /* It has seen the pause, and writes nothing. */
    struct book *book;
    struct surveyor surveyor;
    struct auditor *auditor;
    struct counter applying; /* 1 once the main stream has been started. */
    struct counter flushed;  /* The queues may let go of all up to here. */
    struct counter has_counted;
    struct counter open_exceptions; /* These three are from `exceptions`. */
    struct counter unapplied_rows;
    struct counter tolerated_errors;

    /* The thread's own. */
    uint64_t epoch; /* The last that it has claimed. */
    uint64_t loads_epoch;
    uint64_t next_audit;
    struct exception_counts exceptions;
    struct standbys standbys;
    uint64_t next_search; /* For standbys, while it has none. */
    /* The queues may let go up to the first, once the standbys have flushed up to the second. */
    uint64_t pending;
    uint64_t pending_end;
    uint64_t replicated; /* The last for which they have. */
    uint64_t retry_span;
    uint64_t stuck_at; /* The transaction that last stopped the main stream. */
    bool refills;      /* A writer has found a gap in the queue. */
    bool has_stops;    /* Some exception may say that apply is stopped. */
    uint64_t closing;  /* How long the next attempt may run the spill alone, if at all. */
};

/* Returns once the writers have stopped, or on the halt. */
bool subscriber_attempt(struct subscriber *subscriber, struct error *error);

static inline bool subscriber_is_paused(const struct subscriber *subscriber)
{
    return atomic_load(&subscriber->pause->paused) || atomic_load(&subscriber->held);
}

void subscriber_recover(struct subscriber *subscriber);

struct attempt {
    struct subscriber *subscriber;
    struct clerk clerk;
    struct progress progress; /* The positions are as flushed. */
    bool over;                /* The writers are to stop. */
    bool held;
    bool awaits_index; /* The spill did, as it began. */
    bool paused;       /* These four: the dials, as it began. */
    uint64_t delay;
    uint64_t agents;
    uint64_t memory;
    uint64_t hold; /* These two: the circle's, likewise. */
    uint64_t edition;
    GArray *skips;
    uint64_t next_flush;
    uint64_t observers; /* Their sum, from before any table was bound. */
    uint64_t spill_goal;
    uint64_t lap_start;
    uint64_t last_lap;
    uint64_t closing; /* As the last attempt left it. */
};

/* Not while a round is on, which may add tables to it, nor while it waits for an index. */
bool attempt_has_spill(const struct attempt *attempt);
/* All up to here is visible on the target; 0 before the first load. */
uint64_t attempt_position(const struct attempt *attempt);

/* Changes with the triggers and the keys that bindings have taken account of. */
bool attempt_sum_observers(const struct attempt *attempt, uint64_t *sum, struct error *error);

bool attempt_count_exceptions(const struct attempt *attempt, struct error *error);
void attempt_show_tables(const struct attempt *attempt);

/* The changes after this are still needed, by the main stream or by a load. */
uint64_t attempt_needed_from(const struct attempt *attempt);

/* Finds out how much of the rest a promotion of one of the target's standbys would not undo. */
bool attempt_mind_standbys(const struct attempt *attempt, struct error *error);

/* Lets the queues go of that. */
void attempt_release(const struct attempt *attempt);

void attempt_start_round_if_due(const struct attempt *attempt);

/* If any foreign key is still to be checked after a load. */
bool attempt_order_key_check(const struct attempt *attempt, struct error *error);

/* Turns the tables active that the main stream has reached at that position. */
bool attempt_note_reached(const struct attempt *attempt, uint64_t position, struct error *error);

/* Until the attempt is over. `sound` is false if a writer could not be started, and the other is
 * only to be stopped. */
bool attempt_serve(struct attempt *attempt, bool sound, struct error *error);

/* Before the claim: takes a copy of the target in place of the one that it had, at a start only. */
bool attempt_accept_database(const struct attempt *attempt, struct error *error);

/* These two are for just after it. */
bool attempt_note_setback(const struct attempt *attempt, struct error *error);
bool attempt_keep_holds(struct attempt *attempt, struct error *error);

/* The rest do nothing unless several nodes write. This tells the circle where the stream stands,
 * while no writer runs. */
bool attempt_stand_in_circle(const struct attempt *attempt, struct error *error);

/* Once the terms are agreed. */
bool attempt_open_circle(const struct attempt *attempt, struct error *error);

/* Those among the notices at which the main stream has halted. */
bool attempt_answer_pleas(const struct attempt *attempt, struct error *error);

/* Whether the main stream must leave the tables to a load. */
bool attempt_is_held(const struct attempt *attempt);

/* For any subscription: takes note of what its bindings rest on, and says whether that still holds.
 */
void attempt_note_footing(struct attempt *attempt);
bool attempt_keeps_footing(const struct attempt *attempt);
