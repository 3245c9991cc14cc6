/* The owner's and the writer's side of a queue. */
#include <assert.h>

#include "store/queue/parts.h"

void queue_hurry(struct queue *queue)
{
    atomic_store(&queue->hurried, true);
    waker_wake(queue->when_idle);
    waker_wake(queue->when_gathering);
}

/* ---- The writer ---- */

static uint64_t appended_beyond(const struct counter *appended, const struct counter *gone)
{
    uint64_t least = counter_read(gone); /* First, or it could be the greater. */
    return counter_read(appended) - least;
}

/* With no whole unit waiting, nothing could be released to make room: a transaction larger than the
 * quota would wedge the queue. */
bool queue_is_full(const struct queue *queue)
{
    return appended_beyond(&queue->appended_bytes, &queue->deleted_bytes) >=
               atomic_load_explicit(&queue->quota, memory_order_relaxed) &&
           counter_read(&queue->position) > counter_read(&queue->released);
}

static bool has_room(struct appender *appender)
{
    struct queue *queue = (struct queue *)appender;
    return (!queue_is_full(queue) || atomic_load(&queue->overdrawn)) &&
           ring_has_room(queue->unwritten);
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
        queue_hurry(queue);
}

static uint64_t position(const struct appender *appender)
{
    return counter_read(&((const struct queue *)appender)->position);
}

static uint64_t durable_position(const struct appender *appender)
{
    return counter_read(&((const struct queue *)appender)->durable_position);
}

static void rewind_log(struct appender *appender)
{
    struct queue *queue = (struct queue *)appender;
    uint64_t count = (counter_read(&queue->rewind) + 1) % (1U << REWIND_BITS);
    counter_set(&queue->position, 0);
    counter_set(&queue->rewind, counter_read(&queue->appended_sequence) << REWIND_BITS | count);
    queue_hurry(queue);
}

/* ---- The owner ---- */

struct queue *queue_open(const struct queue_options *options, struct error *error)
{
    static const struct appender_operations operations = {has_room, append, position,
                                                          durable_position, rewind_log};
    struct environment *environment = environment_open(options->directory, error);
    if (environment == NULL)
        return NULL;
    struct queue *queue = g_new0(struct queue, 1);
    queue->interface.operations = &operations;
    queue->environment = environment;
    queue->health = health_new("queue", options->subject);
    queue->writer = options->writer;
    queue->cursors = g_ptr_array_new_with_free_func(queue_cursor_free);
    queue->when_idle = waker_new();
    queue->when_gathering = waker_new();
    queue->unwritten = ring_new(QUEUE_RING_CAPACITY, QUEUE_RING_WEIGHT_LIMIT);
    atomic_init(&queue->quota, options->quota);
    ring_set_reader(queue->unwritten, queue->when_idle);
    ring_set_writer(queue->unwritten, queue->writer);
    if (committer_open(queue, error))
        return queue;
    queue_close(queue);
    return NULL;
}

void queue_close(struct queue *queue)
{
    if (queue == NULL)
        return;
    committer_close(queue);
    ring_free(queue->unwritten, message_release);
    g_ptr_array_unref(queue->cursors);
    buffer_free(&queue->stored_cursors);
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

struct slice queue_last_head(const struct queue *queue)
{
    return (struct slice){queue->last_head, sizeof queue->last_head};
}

uint64_t queue_start_position(const struct queue *queue)
{
    bool rewinding = counter_read(&queue->rewind_done) != counter_read(&queue->rewind);
    return rewinding ? 0 : counter_read(&queue->start);
}

struct queue_report queue_report(const struct queue *queue)
{
    return (struct queue_report){
        .messages = appended_beyond(&queue->appended_sequence, &queue->released_messages),
        .bytes = appended_beyond(&queue->appended_bytes, &queue->released_bytes),
        .retained_bytes = appended_beyond(&queue->released_bytes, &queue->deleted_bytes),
        .file_bytes = environment_file_size(queue->environment),
        .quota = atomic_load(&queue->quota),
        .retain = atomic_load(&queue->retain),
        .start = queue_start_position(queue),
        .released = counter_read(&queue->released),
        .position = counter_read(&queue->position),
        .durable_position = counter_read(&queue->durable_position),
        .stored = counter_read(&queue->durable_sequence),
        .rewinds = counter_read(&queue->rewind) % (1U << REWIND_BITS),
        .damages = atomic_load(&queue->damages),
        .full = queue_is_full(queue),
        .is_damaged = environment_damage(queue->environment) != NULL,
    };
}

void queue_keep_when_damaged(struct queue *queue)
{
    queue->keeps_damage = true;
}

struct health *queue_health(struct queue *queue)
{
    return queue->health;
}

void queue_set_quota(struct queue *queue, uint64_t bytes)
{
    atomic_store(&queue->quota, bytes);
    waker_wake(queue->when_idle);
    waker_wake(queue->writer);
}

void queue_overdraw(struct queue *queue, bool overdrawn)
{
    if (atomic_exchange(&queue->overdrawn, overdrawn) != overdrawn)
        waker_wake(queue->writer);
}

void queue_set_retain(struct queue *queue, uint64_t span)
{
    atomic_store(&queue->retain, span);
    waker_wake(queue->when_idle);
}

uint64_t queue_purge(struct queue *queue)
{
    uint64_t ticket = atomic_fetch_add(&queue->purges_asked, 1) + 1;
    queue_hurry(queue);
    return ticket;
}

bool queue_has_purged(const struct queue *queue, uint64_t ticket)
{
    return counter_read(&queue->purges_done) >= ticket;
}

void queue_examine(struct queue *queue)
{
    environment_examine(queue->environment);
}

bool queue_read_extent(struct queue *queue, struct queue_extent *extent, struct error *error)
{
    struct ledger_summary summary;
    struct buffer notes = {0};
    bool is_read = ledger_load(queue->environment, &summary, &notes, error);
    buffer_free(&notes);
    *extent = (struct queue_extent){.start = summary.start, .position = summary.position};
    memcpy(extent->head, summary.head, sizeof extent->head);
    return is_read;
}

bool queue_begin_at(const char *directory, const struct queue_extent *extent, struct error *error)
{
    struct ledger_summary summary = {.start = extent->start};
    if (extent->position == extent->start) {
        summary.position = extent->position;
        memcpy(summary.head, extent->head, sizeof summary.head);
    }
    bool more = false;
    struct environment *environment = environment_open(directory, error);
    bool begun = environment != NULL && environment_renew(environment, error) &&
                 ledger_commit(environment, &(struct ledger_commit){0}, &summary, &more, error);
    environment_close(environment);
    return begun;
}
