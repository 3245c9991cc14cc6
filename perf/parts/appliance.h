/* All that lies between capture and apply, for two nodes in this process: a send queue, a sender,
 * QUIC over memif, a receiver and a receive queue. Each node has one thread for its stages. */
#pragma once

#include "dataplane/channel/receiver.h"
#include "dataplane/channel/sender.h"
#include "dataplane/quic/endpoint.h"
#include "store/queue/queue.h"

struct appliance_options {
    bool pinned;
    uint64_t position;     /* Where the log starts. */
    struct stage producer; /* In place of capture. */
    struct stage consumer; /* In place of apply. */
    sender_filter filter;  /* May be NULL. */
    void *filter_context;
};

struct appliance_node {
    struct runner *runner;
    struct port *port;
    struct endpoint *endpoint;
    struct link *link;
    struct lane *lane;
    struct queue *queue;
    struct health *health;
};

struct appliance {
    const char *folder;
    struct appliance_node source;
    struct appliance_node target;
    struct sender *sender;
    struct receiver *receiver;
    struct appender *input; /* For the producer. */
    struct cursor *output;  /* For the consumer. */
};

/* Whether this process has the two cores that `pinned` needs. */
bool appliance_can_pin(void);

/* Runs no stage yet. */
struct appliance *appliance_new(const struct appliance_options *options);

/* Returns once the link is up. */
void appliance_start(struct appliance *appliance);

/* Wakes the stages, and waits until one of them sets `done`. Any problem ends the run. */
void appliance_await(struct appliance *appliance, const atomic_bool *done);

/* Stops it, and deletes its queues. */
void appliance_free(struct appliance *appliance);
