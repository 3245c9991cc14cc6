/* A running node. It can be a source and a target at once, and a process can hold any number.
 *
 * Life: new, listen, start, stop, free. Take all the nodes of a process through each step before
 * the next, since they wake one another's threads; free the network between the last two. */
#pragma once

#include "ctl/monitor/watch.h"
#include "ctl/node/couriers.h"
#include "ctl/node/host.h"

struct node;
struct instance;

/* The site, whose data_dir is open, the network and the waker are borrowed. That is woken for a
 * restart. After a failure `*node` is still to be stopped and freed. */
bool node_new(struct site *site, struct network *network, struct waker *owner, struct node **node,
              struct error *error);

/* For a node with mirrors, before it listens. The instance (ctl/ha/) is borrowed. */
bool node_attach_instance(struct node *node, struct instance *instance, struct error *error);

/* That, or NULL. */
struct instance *node_instance_running(const struct node *node);

/* Begins to run its stages and to answer other nodes, but does not touch its database. The
 * runner's context is the node. */
bool node_listen(struct node *node, errand_runner run_errand, struct error *error);

/* Once set-up is done. */
bool node_start(struct node *node, struct error *error);

/* About once a second, on the thread that started it. Fails if the node must stop. */
bool node_tend(struct node *node, struct error *error);

/* After the site's halt is raised. */
void node_stop(struct node *node);
void node_free(struct node *node);

/* Any thread: asks the process to start again, with the configuration as it is on disk. */
void node_order_restart(struct node *node);

/* The same, but as a standby, so that the one which waits takes over. */
void node_order_handover(struct node *node);
bool node_hands_over(const struct node *node);

/* 0 if it has not. Otherwise the span to wait first. */
uint64_t node_wants_restart(const struct node *node);

/* Borrowed. The second is NULL unless it captures. */
struct steward *node_steward(const struct node *node);
struct source *node_source(const struct node *node);

/* Borrowed. NULL if it is no target of that. */
struct subscriber *node_subscriber(const struct node *node, const char *subscription);

const struct site *node_site(const struct node *node);

struct watch *node_watch(const struct node *node);

/* Any thread: whether node_start has succeeded. */
bool node_has_started(const struct node *node);

/* Any thread: wakes its stages, and says whether they have all run since that time. */
bool node_has_turned(const struct node *node, uint64_t since);

/* For its dials and queues. */
const struct host *node_host(const struct node *node);

/* Any thread: after a dial has been turned. */
void node_obey_dials(struct node *node);

/* Any thread. Whether every apply or publication that is paused has stopped writing. */
bool node_is_resting(const struct node *node);

/* For what keeps it from starting. */
struct health *node_health(struct node *node);

enum node_question {
    NODE_BRIEF_REPORT,
    NODE_FULL_REPORT,  /* With the name of every table, and the latencies. */
    NODE_WATCH_REPORT, /* With the latencies, and what watches tell each other. */
    /* A brief report, with the "ticket" of a new marker (marker.h) if the node is a source. A
     * target tries its failed tables again. */
    NODE_MARK,
};

/* Any thread that may block. Asks any node of the configuration, this one included. Returns a new
 * reference, or NULL if there is no answer. */
json_t *node_ask(struct node *node, const struct node_config *whom, enum node_question question);

/* The same, with a borrowed order (target/orders.h) for the "subscription" that it names. */
json_t *node_order(struct node *node, const struct node_config *whom, json_t *order);

/* Any thread. Fails, and logs that, unless the node that an order or an errand has come from has
 * that right among its `commands`. */
bool node_check_sender(const struct node *node, const json_t *request, const char *right,
                       struct error *error);

/* As node_order, for another node, with a borrowed errand. The reply is as from mailbox_ask. */
json_t *node_send_errand(struct node *node, const struct node_config *whom, json_t *errand);
