/* The exchange: requests and replies between nodes, as JSON on their control lanes. Its thread
 * answers the peers' requests, so the handler must never block. */
#pragma once

#include "ctl/node/host.h"

/* Each object in a peer's request gets this member, with that peer's name. */
#define EXCHANGE_SENDER "sent_by"

/* Returns a new reference. Called on the exchange's thread, and on any that asks its own node. */
typedef json_t *(*exchange_handler)(void *context, const json_t *request);

struct exchange;

/* Makes a lane to every other node. The host is borrowed. */
struct exchange *exchange_new(const struct host *host, exchange_handler handler, void *context);
void exchange_start(struct exchange *exchange);

/* As for a source (source.h). Both allow NULL. */
void exchange_stop(struct exchange *exchange);
void exchange_free(struct exchange *exchange);

/* Any thread that may block. Borrows the request. Returns a new reference, or NULL if the node
 * cannot be reached or does not answer in time. */
json_t *exchange_ask(struct exchange *exchange, const struct node_config *node,
                     const json_t *request);
