/* Keeps a slow target from holding the others back. They share the send queue, so one that stays
 * behind would fill it and stop capture for all.
 *
 * When that happens, the queue first forgets what the slow one has received, which costs nothing
 * unless it loses its own queue. Then it forgets the rest, and the slow one has that captured again
 * or its tables reloaded, as after any gap. One thread. */
#pragma once

#include "ctl/config/config.h"
#include "dataplane/channel/sender.h"
#include "store/queue/queue.h"

struct laggards;

/* All that these take is borrowed. */
struct laggards *laggards_new(struct queue *queue);
void laggards_watch(struct laggards *laggards, struct sender *sender, const char *reader,
                    struct health *health);

/* NULL is allowed. */
void laggards_free(struct laggards *laggards);

/* About once a second. */
void laggards_tend(struct laggards *laggards);
