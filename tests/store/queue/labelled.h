/* Queues for tests, and messages that are told apart by a label. */
#pragma once

#include "dataplane/base/clock.h"
#include "store/queue/queue.h"
#include "tests/support/test.h"

/* Not started, and with no cursor. */
static inline struct queue *open_queue(const char *directory, uint64_t quota)
{
    struct error error;
    struct queue *queue =
        queue_open(&(struct queue_options){directory, "test", quota, NULL}, &error);
    cr_assert_not_null(queue, "%s", error.text);
    return queue;
}

/* Waits for room. The message is its label, padded to the size with the letter p. */
static inline void append_labelled(struct appender *appender, uint64_t label, size_t size,
                                   struct log_mark mark)
{
    struct message *message = message_allocate(size);
    memset(message->bytes, 'p', size);
    store_u64(message->bytes, label);
    while (!appender_has_room(appender))
        halt_pause(NULL, 100 * MICROSECOND);
    appender->operations->append(appender, message, mark);
}
