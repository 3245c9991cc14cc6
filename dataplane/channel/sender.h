/* The sending half of a channel: a stage that moves a log from a cursor onto a lane.
 *
 * Each session starts with the receiver's RESUME (u64 terms, u64 position). `terms` stands for
 * everything that the two ends must agree on; if they differ, the answer is REFUSE (u64 terms) and
 * nothing is sent. Otherwise the log follows from that position. RELEASE (u64 position) says how
 * far the target has flushed, and lets the queue forget that much. */
#pragma once

#include "dataplane/channel/cursor.h"
#include "dataplane/channel/lane.h"
#include "dataplane/runtime/counter.h"
#include "dataplane/runtime/health.h"
#include "dataplane/runtime/runner.h"

/* Borrows `message`, and returns one for the same interval with only what the receiver should
 * get, for the caller to release; or NULL on failure. */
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
};

struct sender_counters {
    struct counter messages;
    struct counter bytes;
    struct counter released; /* A position. */
};

struct sender;

struct sender *sender_new(const struct sender_options *options);
void sender_free(struct sender *sender);
struct stage sender_stage(struct sender *sender);
const struct sender_counters *sender_counters(const struct sender *sender);
