/* A node's work as the target of one subscription: a receiver, a receive queue and apply, and the
 * thread that owns them.
 *
 * The thread makes one attempt after another. Each claims the progress row, loads what needs
 * loading, starts apply, and serves it until it halts. Nothing but the reason for that halt is
 * carried from one attempt to the next, so recovering from an error is the same as starting. */
#pragma once

#include "ctl/node/host.h"

struct subscriber;

/* Adds its stages to the host's runners. The host and the subscription are borrowed. */
struct subscriber *subscriber_new(struct host *host, const struct subscription_config *subscription,
                                  struct error *error);

/* As for a source (source.h). */
void subscriber_start(struct subscriber *subscriber);
void subscriber_stop(struct subscriber *subscriber);
void subscriber_free(struct subscriber *subscriber);

/* Any thread. Adds to `problems`. */
json_t *subscriber_report(struct subscriber *subscriber, bool table_names, json_t *problems);
