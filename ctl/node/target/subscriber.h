/* A node's work as the target of one subscription: a receiver, a receive queue, two writers
 * (writer.h) and a porter for loads, and the thread that owns them.
 *
 * The thread makes one attempt after another. Each claims the progress row, settles the tables'
 * states, starts the writers, and serves them until either halts. Little but the reason for that
 * halt is carried from one attempt to the next, so recovering from an error is the same as
 * starting. A load goes on through any number of attempts. */
#pragma once

#include "ctl/node/target/auditor.h"

struct subscriber;

/* Adds its stages to the host's runners. The host and the subscription are borrowed. */
struct subscriber *subscriber_new(struct host *host, const struct subscription_config *subscription,
                                  struct error *error);

/* As for a source (source.h). */
void subscriber_start(struct subscriber *subscriber);
void subscriber_stop(struct subscriber *subscriber);
void subscriber_free(struct subscriber *subscriber);

/* Any thread that may block; see auditor.h. */
json_t *subscriber_compare(struct subscriber *subscriber, const struct audit_order *order,
                           struct error *error);

json_t *subscriber_compare_schema(struct subscriber *subscriber, char *const *accepted,
                                  struct error *error);

/* The rest are for any thread, and never block. */

const char *subscriber_name(const struct subscriber *subscriber);

/* Adds to `problems`. */
json_t *subscriber_report(struct subscriber *subscriber, bool table_names, json_t *problems);

/* As in ctl/node/latency.h. */
json_t *subscriber_report_latencies(const struct subscriber *subscriber);

/* As in struct latencies. */
void subscriber_set_offsets(struct subscriber *subscriber, int64_t node, int64_t database);

/* As mailbox_ask, with an order of orders.h. */
json_t *subscriber_order(struct subscriber *subscriber, const json_t *request);

void subscriber_obey_dials(struct subscriber *subscriber);

/* While this is on, it applies nothing. */
void subscriber_hold(struct subscriber *subscriber, bool is_held);
bool subscriber_is_holding(const struct subscriber *subscriber);

/* All up to the first is visible on the target, whose progress row has at least the second. */
void subscriber_read_positions(const struct subscriber *subscriber, uint64_t *visible,
                               uint64_t *stored);

/* Whether a pause has taken effect. */
bool subscriber_is_resting(const struct subscriber *subscriber);

/* Has failed tables tried again, and the schema and the sequences looked at, at once. */
void subscriber_hurry(struct subscriber *subscriber);
