/* A publication's inlet: the stages that move its tables' changes from the node's send queue into a
 * queue of its own. They are a sender and a receiver as for any target, so the sink has a target's
 * pace and its ways of recovery. And the queue outlives the node's time as a source. */
#pragma once

#include "ctl/node/source.h"
#include "dataplane/channel/receiver.h"

struct inlet;

/* Adds its stages to the source's runner, which is to write the queue. All is borrowed. `owner` is
 * woken when an order has been taken. */
struct inlet *inlet_new(const struct host *host, struct source *source,
                        const struct subscription_config *flow, struct queue *queue,
                        struct waker *owner);

/* Once set-up is done. */
void inlet_start(struct inlet *inlet);

/* After the runners have stopped, and before the source is freed. NULL is allowed. */
void inlet_free(struct inlet *inlet);

/* For the owner, as receiver_start. What lies before `whole_from` is captured again from the WAL.
 */
void inlet_order(struct inlet *inlet, const struct receiver_order *order, uint64_t whole_from);

/* Borrowed. */
struct receiver *inlet_receiver(const struct inlet *inlet);

/* Any thread. Sets "confirmed", as far as the publication's position is known to be of the source's
 * log, and the counts of changes that were withheld. Returns whether it has a problem. */
bool inlet_report(const struct inlet *inlet, json_t *report, json_t *problems);
