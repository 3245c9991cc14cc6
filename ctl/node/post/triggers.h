/* Triggers start the commands that queues name, when messages wait on this node. Each run has a
 * thread, and is killed when the node stops. For the broker's thread. */
#pragma once

#include "ctl/setup/site.h"
#include "store/broker/broker.h"

struct triggers;

/* Both are borrowed. The waker is woken when a run ends. */
struct triggers *triggers_new(const struct site *site, struct waker *waker);

/* Returns when it is next due. */
uint64_t triggers_tend(struct triggers *triggers, const struct broker *broker, uint64_t now);

/* After the halt is raised. */
void triggers_stop(struct triggers *triggers);
void triggers_free(struct triggers *triggers);
