/* Copying and moving a queue's files while it is at work. Any thread may, and both block. */
#pragma once

#include "store/lmdb/copy.h"
#include "store/queue/queue.h"

/* Makes a queue in a new folder, which has at least what was committed before the call. */
bool queue_copy(struct queue *queue, const char *directory, struct copy_interest interest,
                struct error *error);

/* As `relocate` (store/lmdb/relocation.h). */
bool queue_move(struct queue *queue, const char *place, const struct halt *halt,
                struct error *error);
