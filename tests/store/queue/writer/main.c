/* Appends to the queue in the given folder until it is killed, and prints each new durable
 * position. A payload starts with its position. */
#include <inttypes.h>
#include <stdio.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/halt.h"
#include "store/queue/queue.h"

enum {
    PAYLOAD_SIZE = 3000
};

int main(int count, char **words)
{
    struct error error = {.text = "name the queue's folder"};
    struct queue *queue =
        count == 2
            ? queue_open(&(struct queue_options){words[1], "writer", UINT64_MAX, NULL}, &error)
            : NULL;
    if (queue == NULL) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    queue_start(queue);
    struct appender *appender = queue_appender(queue);
    for (uint64_t durable = appender_durable_position(appender);;
         halt_pause(NULL, 50 * MICROSECOND)) {
        if (appender_durable_position(appender) > durable) {
            durable = appender_durable_position(appender);
            dprintf(1, "%" PRIu64 "\n", durable);
        }
        if (!appender_has_room(appender))
            continue;
        uint64_t position = appender_position(appender) + 1;
        struct message *message = message_allocate(PAYLOAD_SIZE);
        memset(message->bytes, 'p', PAYLOAD_SIZE);
        store_u64(message->bytes, position);
        appender->operations->append(appender, message, (struct log_mark){position, true, true});
    }
}
