/* `wait`: marks the log of every source, and follows the marks to every target. */
#pragma once

#include "ctl/node/node.h"

/* Blocks until all is there. Fails with ERROR_OPERATOR as soon as some node needs an operator, and
 * with ERROR_UNAVAILABLE, saying what was still awaited, at the deadline, on the node's halt, or
 * when the socket `client` hangs up. */
bool wait_for_cluster(struct node *node, uint64_t deadline, int client, struct error *error);

/* The same for just the subscriptions that `marks` has as keys. Sets each to the position of its
 * mark.
 */
bool wait_for_subscriptions(struct node *node, json_t *marks, uint64_t deadline,
                            struct error *error);

/* For `run --autostop`: the same, until the targets have also flushed it. A node that is `alone` in
 * its process waits only for its own subscriptions. */
bool wait_to_stop(struct node *node, bool alone, struct error *error);
