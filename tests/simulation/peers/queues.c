/* The part of store/queue/queue.h that a peerage uses. All is durable at once, and a message is
 * gone as soon as every cursor has released it. */
#include "tests/simulation/peers/group.h"

struct memory_cursor {
    struct cursor interface;
    struct queue *queue;
    const char *name;
    uint64_t place;
    uint64_t released;
};

struct queue {
    struct appender interface;
    GPtrArray *messages; /* One for each position. */
    GPtrArray *cursors;
    uint64_t released;
};

static void seek(struct cursor *cursor, uint64_t position)
{
    ((struct memory_cursor *)cursor)->place = position;
}

static struct message *next(struct cursor *cursor)
{
    struct memory_cursor *self = (struct memory_cursor *)cursor;
    const struct queue *queue = self->queue;
    uint64_t place = MAX(self->place, queue->released);
    if (place - FIRST_POSITION + 1 == queue->messages->len)
        return NULL;
    self->place = place + 1;
    return message_retain(queue->messages->pdata[self->place - FIRST_POSITION]);
}

static uint64_t lacks(const struct cursor *cursor)
{
    return ((const struct memory_cursor *)cursor)->queue->released;
}

static void release(struct cursor *cursor, uint64_t position)
{
    struct queue *queue = ((struct memory_cursor *)cursor)->queue;
    ((struct memory_cursor *)cursor)->released = position;
    for (unsigned index = 0; index < queue->cursors->len; index++)
        position = MIN(position, ((struct memory_cursor *)queue->cursors->pdata[index])->released);
    group.events.dropped_messages += MAX(position, queue->released) - queue->released;
    queue->released = MAX(position, queue->released);
}

/* One of a name that it knows is the same cursor, after a restart. */
struct cursor *queue_cursor(struct queue *queue, const char *name, struct waker *reader)
{
    static const struct cursor_operations operations = {seek, next, lacks, release};
    (void)reader;
    for (unsigned index = 0; index < queue->cursors->len; index++) {
        struct memory_cursor *cursor = queue->cursors->pdata[index];
        if (strcmp(cursor->name, name) == 0) {
            cursor->released = queue->released;
            return &cursor->interface;
        }
    }
    const struct memory_cursor cursor = {{&operations}, queue, name, 0, 0};
    g_ptr_array_add(queue->cursors, g_memdup2(&cursor, sizeof cursor));
    return queue->cursors->pdata[queue->cursors->len - 1];
}

static bool has_room(struct appender *appender)
{
    (void)appender;
    return true;
}

static void append(struct appender *appender, struct message *message, struct log_mark mark)
{
    struct queue *queue = (struct queue *)appender;
    if (mark.through != queue->messages->len + FIRST_POSITION)
        group_fail("a stream has a gap");
    g_ptr_array_add(queue->messages, message);
}

static uint64_t position_of(const struct appender *appender)
{
    unsigned count = ((const struct queue *)appender)->messages->len;
    return count > 0 ? count + FIRST_POSITION - 1 : 0;
}

struct appender *queue_appender(struct queue *queue)
{
    return &queue->interface;
}

struct queue_report queue_report(const struct queue *queue)
{
    return (struct queue_report){.messages =
                                     queue->messages->len + FIRST_POSITION - 1 - queue->released,
                                 .released = queue->released};
}

struct slice queue_last_head(const struct queue *queue)
{
    const GPtrArray *messages = queue->messages;
    const struct message *last = messages->len > 0 ? messages->pdata[messages->len - 1] : NULL;
    return last != NULL ? (struct slice){last->bytes, last->size} : (struct slice){0};
}

struct queue *memory_queue_new(void)
{
    static const struct appender_operations operations = {has_room, append, position_of,
                                                          position_of, NULL};
    struct queue *queue = g_new0(struct queue, 1);
    queue->interface.operations = &operations;
    queue->messages = g_ptr_array_new_with_free_func((GDestroyNotify)message_release);
    queue->released = FIRST_POSITION - 1;
    queue->cursors = g_ptr_array_new_with_free_func(g_free);
    return queue;
}

void memory_queue_free(struct queue *queue)
{
    g_ptr_array_unref(queue->messages);
    g_ptr_array_unref(queue->cursors);
    g_free(queue);
}
