/* The receiving half of a channel: a stage that moves a log from a lane into a queue, dropping
 * repeats and refusing gaps. sender.h has the protocol. While the queue is full it reads nothing,
 * which pushes back on the sender. */
#pragma once

#include "dataplane/channel/cursor.h"
#include "dataplane/channel/lane.h"
#include "dataplane/message/log_format.h"
#include "dataplane/runtime/health.h"
#include "dataplane/runtime/runner.h"

/* All borrowed, for the receiver's life. */
struct receiver_options {
    struct appender *queue;
    struct lane *lane;
    struct health *health;
    struct waker *waker;    /* Of the thread that runs the stage. */
    struct waker *owner;    /* Woken by a refusal, and when an order is taken. May be NULL. */
    struct log_header last; /* Of the queue's last whole message, or zeroed. */
};

struct receiver;

struct receiver *receiver_new(const struct receiver_options *options);
void receiver_free(struct receiver *receiver);
struct stage receiver_stage(struct receiver *receiver);

/* The rest are for the owner, on any one thread. */

struct receiver_order {
    uint64_t terms;
    uint64_t incarnation; /* With 0, nothing is asked for. */
    uint64_t forebear;
    struct anchor anchor;
    bool refill;    /* The queue lacks something after the anchor, and is to start again. */
    uint64_t ahead; /* Where the foremost of its readers stands. */
};

/* Asks for the stream from the anchor, or from the queue's end if that is later. A queue of another
 * stream starts again. Nothing is received before the first call. Call it again after a refusal, or
 * when the target's position has jumped either way. */
void receiver_start(struct receiver *receiver, const struct receiver_order *order);

/* Whether the stage has taken the last order. Until then the queue may still start again. */
bool receiver_has_started(const struct receiver *receiver);

/* Whether the sender has refused the terms of the last `receiver_start`. */
bool receiver_refused(const struct receiver *receiver);

/* The target has flushed this far. It may be less than the last time. */
void receiver_release(struct receiver *receiver, uint64_t position);
