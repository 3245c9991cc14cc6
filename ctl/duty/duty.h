/* Duties: what a node does at the request of a command that moves the writing role (ctl/conduct/),
 * or of `migrate`.
 *
 * A request names the "duty", the "node" and, for a move, the "subscription". Its outcome has
 * "done", or an "error" and whether that "passes", so that asking again may help. Each can be done
 * any number of times, and none waits for longer than a second or two unless it is getting on. */
#pragma once

#include "ctl/node/node.h"

bool duty_is_meant(const json_t *request);

/* Both block, and return the outcome as a new reference. The second has the named node do it. */
json_t *duty_perform(struct node *node, const json_t *request);
json_t *duty_relay(struct node *node, json_t *request);
