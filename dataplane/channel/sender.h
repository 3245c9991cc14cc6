/* The sending half of a channel: a stage that moves a log from a cursor onto a lane.
 *
 * The receiver asks with RESUME (u64 number, u64 terms, u64 flushed, an anchor, u64 ahead), at the
 * start of each session and whenever it has to go back. `terms` stands for everything that the two
 * ends must agree on. The answer is REFUSE (u64 number) if they differ. Otherwise it is ACCEPT (u64
 * number), and the log follows from the anchor, with no gap. RELEASE (u64 flushed) says how far the
 * target has flushed, and lets the queue forget that much.
 *
 * Nothing is sent to a receiver whose anchor is not of this log: it has changes that the source
 * has since lost, and would skip those that took their place. */
#pragma once

#include "dataplane/channel/cursor.h"
#include "dataplane/channel/lane.h"
#include "dataplane/channel/mender.h"
#include "dataplane/runtime/counter.h"
#include "dataplane/runtime/health.h"
#include "dataplane/runtime/runner.h"

/* Borrows `message`, and returns one for the same interval with only what the receiver should
 * get, for the caller to release; or NULL on failure. It may make several pieces of one. With NULL
 * for `message` it gives the next of those, or NULL if there is none. */
typedef struct message *(*sender_filter)(void *context, struct message *message,
                                         struct error *error);

/* All borrowed, for the sender's life. */
struct sender_options {
    struct cursor *cursor;
    struct lane *lane;
    struct health *health;
    uint64_t terms;
    sender_filter filter; /* May be NULL. */
    void *filter_context;

    /* These may all be NULL, and then a gap stops it. */
    struct mender *mender;
    const struct appender *log; /* The one that the cursor reads. */
    /* How far the source had flushed when this process first reached it; 0 until then. */
    const struct counter *began_at;

    const atomic_bool *paused; /* May be NULL. Whoever clears it wakes the stage. */
};

enum sender_state {
    SENDER_WAITING, /* For the receiver. */
    SENDER_ANSWERING,
    SENDER_SENDING,
    SENDER_MENDING,
    SENDER_STOPPED, /* Its health says why. */
};

struct sender_counters {
    struct counter state;
    struct counter messages;
    struct counter bytes;
    struct counter released; /* A position. */
    struct counter position; /* The receiver's, once that is known to be of this log; else 0. */
    struct counter forked;   /* 1 once it is known not to be. */
};

struct sender;

struct sender *sender_new(const struct sender_options *options);
void sender_free(struct sender *sender);
struct stage sender_stage(struct sender *sender);
const struct sender_counters *sender_counters(const struct sender *sender);

/* Any thread: lets the queue forget all up to there, though the target may still need it. */
void sender_let_go(struct sender *sender, uint64_t position);

/* For whoever finds that a reader at `position` is not of this log. Always returns false. */
bool sender_fail_forked(uint64_t position, struct error *error);
