/* The readers' side of a queue. */
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "store/queue/parts.h"

#define COMMIT_PATIENCE (2 * SECOND) /* The disk may be full. */

static uint64_t first_sequence(const struct queue *queue)
{
    return counter_read(&queue->rewind) >> REWIND_BITS;
}

/* Either fails only until the committer has had its turn, which then wakes the readers. */

static bool find_place(struct queue *queue, uint64_t position, struct ledger_reading *reading,
                       struct error *error)
{
    reading->sequence = first_sequence(queue);
    reading->end = counter_read(&queue->durable_sequence);
    if (ledger_seek(queue->environment, position, &reading->sequence, reading->end, error))
        return true;
    queue_hurry(queue);
    return false;
}

static bool read_stored(struct queue *queue, struct ledger_reading *reading, struct error *error)
{
    uint64_t lost = reading->lost;
    if (!ledger_read(queue->environment, reading, error)) {
        queue_hurry(queue);
        return false;
    }
    if (reading->lost != lost) {
        atomic_fetch_add(&queue->damages, 1);
        log_warning("files_damaged", health_subject(queue->health),
                    "is damaged: the message that ends at " LSN_FORMAT
                    " fails its checksum, and is left out; check the disk",
                    LSN_PARTS(reading->lost));
    }
    size_t size = 0;
    for (const GList *link = reading->messages.head; link != NULL; link = link->next)
        size += ((const struct message *)link->data)->size;
    if (atomic_fetch_add(&queue->touched_bytes, size) >= SHED_AFTER_BYTES)
        waker_wake(queue->when_idle);
    return true;
}

/* A reader may have acted on a message that is not yet on disk, and it must be found all the same.
 */
static void await_commit(struct queue *queue)
{
    uint64_t appended = counter_read(&queue->appended_sequence);
    uint64_t deadline = clock_now() + COMMIT_PATIENCE;
    while (atomic_load(&queue->started) && counter_read(&queue->durable_sequence) < appended &&
           clock_now() < deadline) {
        queue_hurry(queue);
        halt_pause(NULL, MILLISECOND);
    }
}

bool queue_browse(struct queue *queue, uint64_t position, const struct queue_visitor *visitor,
                  struct error *error)
{
    struct ledger_reading reading = {0};
    await_commit(queue);
    bool sound = find_place(queue, position, &reading, error);
    for (bool wanted = true; sound && wanted && reading.sequence < reading.end;) {
        reading.lost = 0;
        sound = read_stored(queue, &reading, error);
        if (reading.lost != 0 && visitor->miss != NULL)
            visitor->miss(visitor->context, reading.lost);
        for (GList *link = reading.messages.head; wanted && link != NULL; link = link->next)
            wanted = visitor->visit(visitor->context, link->data);
        g_queue_clear_full(&reading.messages, message_release);
    }
    return sound;
}

/* ---- Cursors ---- */

static void seek(struct cursor *interface, uint64_t to)
{
    struct queue_cursor *cursor = (struct queue_cursor *)interface;
    g_queue_clear_full(&cursor->reading.messages, message_release);
    cursor->reading.lost = 0;
    cursor->seeking = true;
    cursor->seek_position = to;
}

static struct message *take_live(struct queue_cursor *cursor)
{
    const struct ring_entry *entry;
    while (cursor->live != NULL && (entry = ring_peek(cursor->live)) != NULL &&
           entry->tag <= cursor->reading.sequence) {
        struct ring_entry taken = *entry;
        ring_pop(cursor->live);
        if (taken.tag == cursor->reading.sequence) {
            cursor->reading.sequence++;
            return taken.item;
        }
        message_release(taken.item);
    }
    return NULL;
}

static struct message *next(struct cursor *interface)
{
    struct queue_cursor *cursor = (struct queue_cursor *)interface;
    struct ledger_reading *reading = &cursor->reading;
    struct queue *queue = cursor->queue;
    struct error ignored;
    if (cursor->seeking && !find_place(queue, cursor->seek_position, reading, &ignored))
        return NULL;
    cursor->seeking = false;
    uint64_t appended = counter_read(&queue->appended_sequence);
    while (reading->messages.length == 0) {
        struct message *message = take_live(cursor);
        if (message != NULL)
            return message;
        reading->end = counter_read(&queue->durable_sequence);
        if (reading->sequence >= reading->end || !read_stored(queue, reading, &ignored))
            break;
    }
    if (reading->messages.length == 0 && reading->sequence < appended && !cursor->is_mirror)
        queue_hurry(queue);
    return g_queue_pop_head(&reading->messages);
}

static uint64_t lacks(const struct cursor *interface)
{
    const struct queue_cursor *cursor = (const struct queue_cursor *)interface;
    return MAX(cursor->reading.lost, queue_start_position(cursor->queue));
}

static void release(struct cursor *interface, uint64_t through)
{
    struct queue_cursor *cursor = (struct queue_cursor *)interface;
    if (atomic_exchange(&cursor->released, through) != through)
        waker_wake(cursor->queue->when_idle);
}

static uint64_t stored_release(const struct queue *queue, const char *name)
{
    struct reader reader = reader_of(buffer_slice(&queue->stored_cursors));
    while (reader.left > 0 && !reader.failed) {
        bool found = strcmp(read_string(&reader), name) == 0;
        uint64_t released = read_u64(&reader);
        if (found)
            return released;
    }
    return 0;
}

struct cursor *queue_disk_cursor(struct queue *queue, const char *name, struct waker *reader)
{
    static const struct cursor_operations operations = {seek, next, lacks, release};
    struct queue_cursor *cursor = g_new0(struct queue_cursor, 1);
    cursor->interface.operations = &operations;
    cursor->queue = queue;
    cursor->name = g_strdup(name);
    cursor->reader = reader;
    atomic_init(&cursor->released, stored_release(queue, name));
    g_ptr_array_add(queue->cursors, cursor);
    return &cursor->interface;
}

struct cursor *queue_mirror_cursor(struct queue *queue, const char *name, struct waker *reader)
{
    struct queue_cursor *cursor = (struct queue_cursor *)queue_disk_cursor(queue, name, reader);
    cursor->is_mirror = true;
    return &cursor->interface;
}

struct cursor *queue_cursor(struct queue *queue, const char *name, struct waker *reader)
{
    struct queue_cursor *cursor = (struct queue_cursor *)queue_disk_cursor(queue, name, reader);
    cursor->live = ring_new(QUEUE_RING_CAPACITY, QUEUE_RING_WEIGHT_LIMIT);
    ring_set_reader(cursor->live, reader);
    return &cursor->interface;
}

void queue_cursor_free(void *cursor)
{
    struct queue_cursor *self = cursor;
    if (self->live != NULL)
        ring_free(self->live, message_release);
    g_queue_clear_full(&self->reading.messages, message_release);
    g_free(self->name);
    g_free(self);
}
