/* A subscriber's parts, and one attempt of its thread. For subscriber.c alone. */
#pragma once

#include "ctl/node/target/orders.h"
#include "ctl/node/target/porter.h"
#include "ctl/node/target/writer.h"
#include "dataplane/channel/receiver.h"
#include "dataplane/runtime/thread.h"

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
    struct orders *orders;
    struct book *book;
    struct surveyor surveyor;
    struct counter applying; /* 1 once the main stream has been started. */
    struct counter flushed;  /* The queues may let go of all up to here. */

    /* The thread's own. */
    uint64_t epoch; /* The highest that it has claimed. */
    uint64_t loads_epoch;
    uint64_t next_audit;
    uint64_t retry_span;
    uint64_t closing; /* How long the next attempt may run the spill alone, if at all. */
};

/* Returns once the writers have stopped, or on the halt. */
bool subscriber_attempt(struct subscriber *subscriber, struct error *error);
