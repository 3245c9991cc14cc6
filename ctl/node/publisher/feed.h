/* A publication's feed: the stages that move its tables' changes from the node's send queue into a
 * queue of its own. They are a sender and a receiver as for any target, so the sink has a target's
 * pace and its ways of recovery. And the queue outlives the node's time as a source. */
#pragma once

#include "ctl/node/source.h"
#include "dataplane/channel/receiver.h"

struct feed;

/* Adds its stages to the source's runner, which is to write the queue. All is borrowed. `owner` is
 * woken when an order has been taken. */
struct feed *feed_new(const struct host *host, struct source *source,
                      const struct subscription_config *flow, struct queue *queue,
                      struct waker *owner);

/* Once set-up is done. */
void feed_start(struct feed *feed);

/* After the runners have stopped, and before the source is freed. NULL is allowed. */
void feed_free(struct feed *feed);

/* For the owner, as receiver_start. What lies before `whole_from` is captured again from the WAL.
 */
void feed_order(struct feed *feed, const struct receiver_order *order, uint64_t whole_from);

/* Borrowed. */
struct receiver *feed_receiver(const struct feed *feed);

/* Any thread. Sets "confirmed", as far as the publication's position is known to be of the source's
 * log, and the counts of changes that were withheld. Returns whether it has a problem. */
bool feed_report(const struct feed *feed, json_t *report, json_t *problems);
