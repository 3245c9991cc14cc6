/* The receiving half of a channel: a stage that moves a log from a lane into a queue, dropping
 * repeats and refusing gaps. sender.h has the protocol. While the queue is full it reads nothing,
 * which pushes back on the sender. */
#pragma once

#include "dataplane/channel/cursor.h"
#include "dataplane/channel/lane.h"
#include "dataplane/runtime/counter.h"
#include "dataplane/runtime/health.h"
#include "dataplane/runtime/runner.h"

/* All borrowed, for the receiver's life. */
struct receiver_options {
    struct appender *queue;
    struct lane *lane;
    struct health *health;
    struct waker *waker; /* Of the thread that runs the stage. */
    struct waker *owner; /* Woken by a refusal. May be NULL. */
};

struct receiver_counters {
    struct counter messages;
    struct counter bytes;
};

struct receiver;

struct receiver *receiver_new(const struct receiver_options *options);
void receiver_free(struct receiver *receiver);
struct stage receiver_stage(struct receiver *receiver);
const struct receiver_counters *receiver_counters(const struct receiver *receiver);

/* The rest are for the owner, on any one thread. */

/* Asks for the stream from `position`, or from the queue's end if that is later. Nothing is
 * received before the first call. Call it again after a refusal, or when the target's position
 * has jumped. */
void receiver_start(struct receiver *receiver, uint64_t terms, uint64_t incarnation,
                    uint64_t position);

/* Whether the sender has refused the terms of the last `receiver_start`. */
bool receiver_refused(const struct receiver *receiver);

/* The target has flushed this far. */
void receiver_release(struct receiver *receiver, uint64_t position);
