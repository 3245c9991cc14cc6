/* Three kinds of thread meet here, and share nothing but rings and counters. The writer numbers
 * each message and offers it to every cursor's ring and to the committer's. A cursor whose ring was
 * full sees a hole in the numbers, and fills it from disk. Only the committer's ring pushes back.
 */
#include "store/queue/queue.h"

#include <assert.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/counter.h"
#include "dataplane/runtime/halt.h"
#include "dataplane/runtime/ring.h"
#include "dataplane/runtime/thread.h"
#include "store/queue/ledger.h"

/* No latency depends on a commit, so they are kept rare: each competes with the database's own. */
#define GATHER_SPAN (50 * MILLISECOND)
#define RETRY_SPAN SECOND

enum {
    RING_CAPACITY = 8192,
    RING_WEIGHT_LIMIT = 16 << 20,
    RING_BURST = 32,
    /* Pages that were read stay resident until the map is renewed. */
    SHED_AFTER_BYTES = 16 << 20,
    /* A mark travels to the committer as a ring's tag: its position, and these two bits. */
    TAG_FIRST = 1,
    TAG_LAST = 2,
    TAG_BITS = 2,
};

struct queue_cursor {
    struct cursor interface;
    struct queue *queue;
    char *name;
    struct waker *reader;
    struct ring *live; /* NULL for one that reads only from disk. */
    _Atomic uint64_t released;
    GQueue fetched;    /* From disk, and not yet given out. */
    uint64_t sequence; /* The next to read after those. */
    bool seeking;
    uint64_t seek_position;
};

struct queue {
    struct appender interface;
    struct environment *environment;
    struct health *health;
    uint64_t quota;
    struct waker *writer;
    GPtrArray *cursors;
    struct ring *unwritten;

    /* The writer's. */
    struct counter appended_sequence;
    struct counter appended_bytes;
    struct counter position;
    atomic_bool full;

    /* The committer's. */
    struct thread committer;
    struct waker *when_idle;
    struct waker *when_gathering;
    GArray *group;
    bool trim_unfinished;
    struct counter durable_sequence;
    struct counter durable_position;
    struct counter released;
    struct counter
        deleted_messages; /* Counted so that `appended_sequence` less this is the depth. */
    struct counter deleted_bytes;
    uint64_t committed_bytes;

    atomic_bool hurried;
    atomic_bool stopping;
    _Atomic uint64_t touched_bytes;
};

static void hurry(struct queue *queue)
{
    atomic_store(&queue->hurried, true);
    waker_wake(queue->when_gathering);
}

/* ---- The writer ---- */

static uint64_t held_bytes(const struct queue *queue)
{
    uint64_t deleted = counter_read(&queue->deleted_bytes);
    return counter_read(&queue->appended_bytes) - deleted;
}

static bool has_room(struct appender *appender)
{
    struct queue *queue = (struct queue *)appender;
    /* With no whole unit waiting, nothing could be released to make room: a transaction larger than
     * the quota would wedge the queue. */
    bool full = held_bytes(queue) >= queue->quota &&
                counter_read(&queue->position) > counter_read(&queue->released);
    atomic_store_explicit(&queue->full, full, memory_order_relaxed);
    return !full && ring_has_room(queue->unwritten);
}

static void append(struct appender *appender, struct message *message, struct log_mark mark)
{
    struct queue *queue = (struct queue *)appender;
    assert(mark.through < UINT64_MAX >> TAG_BITS);
    uint64_t sequence = counter_read(&queue->appended_sequence);
    for (unsigned index = 0; index < queue->cursors->len; index++) {
        struct queue_cursor *cursor = queue->cursors->pdata[index];
        if (cursor->live != NULL && ring_has_room(cursor->live))
            ring_push(cursor->live,
                      (struct ring_entry){message_retain(message), sequence, message->size});
    }
    counter_add(&queue->appended_bytes, message->size);
    counter_add(&queue->appended_sequence, 1);
    if (mark.last)
        counter_set(&queue->position, mark.through);
    uint64_t tag =
        mark.through << TAG_BITS | (mark.first ? TAG_FIRST : 0U) | (mark.last ? TAG_LAST : 0U);
    ring_push(queue->unwritten, (struct ring_entry){message, tag, message->size});
    if (ring_half_full(queue->unwritten))
        hurry(queue);
}

static uint64_t position(const struct appender *appender)
{
    return counter_read(&((const struct queue *)appender)->position);
}

static uint64_t durable_position(const struct appender *appender)
{
    return counter_read(&((const struct queue *)appender)->durable_position);
}

/* ---- The readers ---- */

static void seek(struct cursor *interface, uint64_t to)
{
    struct queue_cursor *cursor = (struct queue_cursor *)interface;
    g_queue_clear_full(&cursor->fetched, message_release);
    cursor->seeking = true;
    cursor->seek_position = to;
}

static struct message *take_live(struct queue_cursor *cursor)
{
    const struct ring_entry *entry;
    while (cursor->live != NULL && (entry = ring_peek(cursor->live)) != NULL &&
           entry->tag <= cursor->sequence) {
        struct ring_entry taken = *entry;
        ring_pop(cursor->live);
        if (taken.tag == cursor->sequence) {
            cursor->sequence++;
            return taken.item;
        }
        message_release(taken.item);
    }
    return NULL;
}

static bool take_stored(struct queue_cursor *cursor, struct message **message, struct error *error)
{
    struct queue *queue = cursor->queue;
    if (!ledger_read(queue->environment, &cursor->sequence, &cursor->fetched, error))
        return false;
    size_t size = 0;
    for (const GList *link = cursor->fetched.head; link != NULL; link = link->next)
        size += ((const struct message *)link->data)->size;
    if (atomic_fetch_add(&queue->touched_bytes, size) >= SHED_AFTER_BYTES)
        waker_wake(queue->when_idle);
    *message = cursor->fetched.length > 0 ? g_queue_pop_head(&cursor->fetched) : take_live(cursor);
    return true;
}

static bool next(struct cursor *interface, struct message **message, struct error *error)
{
    struct queue_cursor *cursor = (struct queue_cursor *)interface;
    struct queue *queue = cursor->queue;
    *message = g_queue_pop_head(&cursor->fetched);
    if (*message != NULL)
        return true;
    if (cursor->seeking &&
        !ledger_seek(queue->environment, cursor->seek_position, &cursor->sequence, error))
        return false;
    cursor->seeking = false;
    uint64_t appended = counter_read(&queue->appended_sequence);
    *message = take_live(cursor);
    if (*message == NULL && cursor->sequence < counter_read(&queue->durable_sequence) &&
        !take_stored(cursor, message, error))
        return false;
    if (*message == NULL && cursor->sequence < appended)
        hurry(queue);
    return true;
}

static void release(struct cursor *interface, uint64_t through)
{
    struct queue_cursor *cursor = (struct queue_cursor *)interface;
    if (through <= atomic_load(&cursor->released))
        return;
    atomic_store(&cursor->released, through);
    waker_wake(cursor->queue->when_idle);
}

/* ---- The committer ---- */

static uint64_t released_by_all(const struct queue *queue)
{
    uint64_t lowest = queue->cursors->len > 0 ? UINT64_MAX : 0;
    for (unsigned index = 0; index < queue->cursors->len; index++) {
        const struct queue_cursor *cursor = queue->cursors->pdata[index];
        lowest = MIN(lowest, atomic_load(&cursor->released));
    }
    return lowest;
}

static bool has_work(struct queue *queue)
{
    return queue->group->len > 0 || ring_peek(queue->unwritten) != NULL || queue->trim_unfinished ||
           released_by_all(queue) > counter_read(&queue->released);
}

/* A group that failed is tried again as it is, so that a full disk pushes back through the ring. */
static void collect_group(struct queue *queue)
{
    if (queue->group->len > 0)
        return;
    size_t weight = 0;
    struct ring_entry burst[RING_BURST];
    for (size_t count = 1; count > 0 && weight < RING_WEIGHT_LIMIT;) {
        count = ring_pop_burst(queue->unwritten, burst, RING_BURST);
        for (const struct ring_entry *entry = burst; entry < burst + count; entry++) {
            struct ledger_entry collected = {
                entry->item,
                {entry->tag >> TAG_BITS, (entry->tag & TAG_FIRST) != 0,
                 (entry->tag & TAG_LAST) != 0},
            };
            weight += entry->weight;
            g_array_append_val(queue->group, collected);
        }
    }
    queue->committed_bytes += weight;
}

static void publish(struct queue *queue, const struct ledger_summary *summary)
{
    uint64_t deleted = queue->committed_bytes - summary->bytes;
    atomic_fetch_add(&queue->touched_bytes, deleted - counter_read(&queue->deleted_bytes));
    counter_set(&queue->deleted_bytes, deleted);
    counter_set(&queue->deleted_messages, summary->next_sequence - summary->messages);
    counter_set(&queue->durable_sequence, summary->next_sequence);
    counter_set(&queue->durable_position, summary->position);
}

static bool commit_group(struct queue *queue, struct error *error)
{
    collect_group(queue);
    uint64_t released = released_by_all(queue);
    g_autofree struct ledger_cursor *cursors = g_new(struct ledger_cursor, queue->cursors->len);
    for (unsigned index = 0; index < queue->cursors->len; index++) {
        const struct queue_cursor *cursor = queue->cursors->pdata[index];
        cursors[index] = (struct ledger_cursor){cursor->name, atomic_load(&cursor->released)};
    }
    const struct ledger_commit commit = {(void *)queue->group->data, queue->group->len, cursors,
                                         queue->cursors->len, released};
    struct ledger_summary summary;
    if (!ledger_commit(queue->environment, &commit, &summary, &queue->trim_unfinished, error))
        return false;
    g_array_set_size(queue->group, 0);
    publish(queue, &summary);
    counter_set(&queue->released, released);
    waker_wake(queue->writer);
    for (unsigned index = 0; index < queue->cursors->len; index++)
        waker_wake(((struct queue_cursor *)queue->cursors->pdata[index])->reader);
    return true;
}

static void gather(struct queue *queue, uint64_t span, bool can_hurry)
{
    uint64_t deadline = clock_now() + span;
    for (;;) {
        waker_arm(queue->when_gathering);
        if (atomic_load(&queue->stopping) || clock_now() >= deadline ||
            (can_hurry && atomic_exchange(&queue->hurried, false)))
            return;
        halt_sleep(NULL, queue->when_gathering, deadline);
    }
}

static bool work_once(struct queue *queue, struct error *error)
{
    waker_arm(queue->when_idle);
    if (atomic_load(&queue->touched_bytes) >= SHED_AFTER_BYTES) {
        atomic_store(&queue->touched_bytes, 0);
        return environment_shed_pages(queue->environment, error);
    }
    if (!has_work(queue)) {
        if (!atomic_load(&queue->stopping))
            halt_sleep(NULL, queue->when_idle, NEVER);
        return true;
    }
    waker_disarm(queue->when_idle);
    gather(queue, queue->trim_unfinished ? 0 : GATHER_SPAN, true);
    return commit_group(queue, error);
}

static void *run_committer(void *argument)
{
    struct queue *queue = argument;
    struct error error;
    while (!atomic_load(&queue->stopping)) {
        if (work_once(queue, &error)) {
            health_clear(queue->health);
        } else {
            health_set(queue->health, &error);
            gather(queue, RETRY_SPAN, false);
        }
    }
    /* What cannot be written now is sent again, as after a kill. */
    while ((queue->group->len > 0 || ring_peek(queue->unwritten) != NULL) &&
           commit_group(queue, &error))
        continue;
    return NULL;
}

/* ---- The owner ---- */

static void free_cursor(void *item)
{
    struct queue_cursor *cursor = item;
    if (cursor->live != NULL)
        ring_free(cursor->live, message_release);
    g_queue_clear_full(&cursor->fetched, message_release);
    g_free(cursor->name);
    g_free(cursor);
}

static void clear_entry(void *entry)
{
    message_release(((struct ledger_entry *)entry)->message);
}

struct queue *queue_open(const struct queue_options *options, struct error *error)
{
    static const struct appender_operations operations = {has_room, append, position,
                                                          durable_position};
    struct ledger_summary summary;
    struct environment *environment = environment_open(options->directory, error);
    if (environment == NULL || !ledger_recover(environment, &summary, error)) {
        environment_close(environment);
        return NULL;
    }
    struct queue *queue = g_new0(struct queue, 1);
    queue->interface.operations = &operations;
    queue->environment = environment;
    queue->health = health_new(options->subject);
    queue->quota = options->quota;
    queue->writer = options->writer;
    queue->cursors = g_ptr_array_new_with_free_func(free_cursor);
    queue->when_idle = waker_new();
    queue->when_gathering = waker_new();
    queue->unwritten = ring_new(RING_CAPACITY, RING_WEIGHT_LIMIT);
    ring_set_reader(queue->unwritten, queue->when_idle);
    ring_set_writer(queue->unwritten, queue->writer);
    queue->group = g_array_new(FALSE, FALSE, sizeof(struct ledger_entry));
    g_array_set_clear_func(queue->group, clear_entry);

    queue->committed_bytes = summary.bytes;
    counter_set(&queue->appended_bytes, summary.bytes);
    counter_set(&queue->appended_sequence, summary.next_sequence);
    counter_set(&queue->position, summary.position);
    publish(queue, &summary);
    return queue;
}

struct cursor *queue_disk_cursor(struct queue *queue, const char *name, struct waker *reader)
{
    static const struct cursor_operations operations = {seek, next, release};
    struct queue_cursor *cursor = g_new0(struct queue_cursor, 1);
    cursor->interface.operations = &operations;
    cursor->queue = queue;
    cursor->name = g_strdup(name);
    cursor->reader = reader;
    g_ptr_array_add(queue->cursors, cursor);

    /* An unreadable position counts as none, which only keeps more. */
    uint64_t released = 0;
    struct error error;
    if (!ledger_released(queue->environment, name, &released, &error))
        health_set(queue->health, &error);
    atomic_init(&cursor->released, released);
    return &cursor->interface;
}

struct cursor *queue_cursor(struct queue *queue, const char *name, struct waker *reader)
{
    struct queue_cursor *cursor = (struct queue_cursor *)queue_disk_cursor(queue, name, reader);
    cursor->live = ring_new(RING_CAPACITY, RING_WEIGHT_LIMIT);
    ring_set_reader(cursor->live, reader);
    return &cursor->interface;
}

void queue_start(struct queue *queue)
{
    thread_start(&queue->committer, "queue", run_committer, queue);
}

void queue_close(struct queue *queue)
{
    if (queue == NULL)
        return;
    atomic_store(&queue->stopping, true);
    waker_wake(queue->when_idle);
    waker_wake(queue->when_gathering);
    thread_join(&queue->committer);
    g_array_unref(queue->group);
    ring_free(queue->unwritten, message_release);
    g_ptr_array_unref(queue->cursors);
    waker_free(queue->when_idle);
    waker_free(queue->when_gathering);
    health_free(queue->health);
    environment_close(queue->environment);
    g_free(queue);
}

struct appender *queue_appender(struct queue *queue)
{
    return &queue->interface;
}

struct queue_report queue_report(const struct queue *queue)
{
    uint64_t deleted = counter_read(&queue->deleted_messages);
    return (struct queue_report){
        .messages = counter_read(&queue->appended_sequence) - deleted,
        .bytes = held_bytes(queue),
        .position = counter_read(&queue->position),
        .durable_position = counter_read(&queue->durable_position),
        .full = atomic_load_explicit(&queue->full, memory_order_relaxed),
    };
}

struct health *queue_health(struct queue *queue)
{
    return queue->health;
}
