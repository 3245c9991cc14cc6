/* A broker: one node's part in the application queues. docs/architecture.md has the design.
 *
 * It acts on a request at once, in memory and in its journal, and holds back whatever would tell
 * of that until the journal is safe. So a crash undoes only what nobody has seen. It has no thread
 * and no socket. One thread at a time uses it, unless a call says otherwise. */
#pragma once

#include <jansson.h>

#include "dataplane/channel/lane.h"
#include "store/broker/journal.h"
#include "store/broker/rules.h"

/* All borrowed, for the broker's life. */
struct broker_node {
    const char *name;
    const struct grants *grants;
    struct lane *lane; /* NULL for the broker's own. */
};

struct broker_options {
    const struct broker_rules *rules;
    const struct broker_node *nodes; /* The array is copied. */
    unsigned node_count;
    struct journal_options journal;
    struct health *health;
};

struct broker;

struct broker *broker_new(const struct broker_options *options);

/* What its visits hold is not counted as rolled back. */
void broker_free(struct broker *broker);

/* Takes up the journal, once the time is set, and before any other call but the report. Blocks.
 * Damage shows in the health. */
void broker_open(struct broker *broker);

/* Before each batch of requests. `wall` is as from clock_wall. */
void broker_set_time(struct broker *broker, uint64_t now, int64_t wall);

/* After each, and whenever the waker is woken. Returns when it is next due. */
uint64_t broker_poll(struct broker *broker);

/* While it is, give it no requests. */
bool broker_is_crowded(const struct broker *broker);

/* ---- Clients ---- */

/* One connection of a client. dataplane/client/wire.h has what is said. */
struct visit;

/* Copies the user's name and grants. */
struct visit *visit_begin(struct broker *broker, const char *user, const struct grants *grants,
                          void *owner);

/* Borrows the request, which is a frame without its size. */
void visit_hear(struct visit *visit, struct message *request);

/* Rolls its unit back, and frees it. */
void visit_end(struct visit *visit);

/* The owner of a visit that has an answer, or NULL. The caller takes over the frame. If that is
 * empty, it is to hang up and end the visit. */
void *broker_take_answer(struct broker *broker, struct buffer *frame);

/* ---- The operator ---- */

struct queue_gauges {
    uint64_t waiting; /* On this node, for its consumers. */
    uint64_t consumers;
    uint64_t arrivals; /* Rises with each message that comes to wait. */
    uint64_t returns;  /* And with each that can be got again after a rollback. */
};

struct queue_gauges broker_gauges(const struct broker *broker, const struct queue_rules *queue);

/* Any thread. A new array, with an object for each queue. Adds nothing until it is open. */
json_t *broker_report(const struct broker *broker);

/* Each has taken effect once `broker_is_settled` with the mark from after it. Those with a count
 * only set that unless they are `confirmed`. */

bool broker_drain(struct broker *broker, const char *queue, bool is_drained, struct error *error);

/* Deletes its messages on this node, but for those that a consumer or another node may have. */
bool broker_purge(struct broker *broker, const char *queue, bool confirmed, uint64_t *count,
                  struct error *error);

/* For a node that is gone for good: gives its groups to the others, and makes dead letters of what
 * it may or may not have taken. */
bool broker_abandon(struct broker *broker, const char *node, bool confirmed, uint64_t *count,
                    struct error *error);

/* Writes what can be read of a damaged journal again. The node must then start again. */
bool broker_salvage(struct broker *broker, bool confirmed, uint64_t *count, struct error *error);

uint64_t broker_mark(const struct broker *broker);
bool broker_is_settled(const struct broker *broker, uint64_t mark);
