/* A sink that puts messages on an application queue, or a topic.
 *
 * Each commit stores the place of its last change as the connection's bookmark, so after a crash
 * the publisher knows exactly what the queue has. A message's group is its topic, and its key if it
 * has one. */
#pragma once

#include "apply/event/style.h"
#include "apply/sink/sink.h"
#include "dataplane/client/client.h"
#include "dataplane/runtime/halt.h"
#include "dataplane/runtime/health.h"

/* All borrowed, for the sink's life. */
struct queue_sink_options {
    const char *queue;
    const char *publication;
    uint64_t stream; /* A place in any other means nothing. */
    struct dialer dialer;
    /* Of the last change whose messages it has been given. */
    struct event_place (*written)(void *context);
    void *context;
    const struct halt *halt;
    struct health *health; /* Says why it waits. */
};

/* Moves `*written` on, if the queue has later changes. */
struct sink *queue_sink_open(const struct queue_sink_options *options, struct event_place *written,
                             struct error *error);
