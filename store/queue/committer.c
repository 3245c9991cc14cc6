/* The committer: all that a queue writes to its disk.
 *
 * The ledger's notes are u64 the position that all have released, u32 size and the deliveries, and
 * for each cursor its name and u64 released position. */
#include <inttypes.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "store/queue/parts.h"

/* No latency depends on a commit, so they are kept rare: each competes with the database's own. */
#define GATHER_SPAN (50 * MILLISECOND)
#define RETRY_SPAN (250 * MILLISECOND)
#define ROUND_SPAN SECOND

enum {
    RING_BURST = 32,
    STEP_LIMIT = 32 << 20,
    LEAST_STEP = 4 << 10,

    /* LMDB never shrinks its file. One that has been this large and this empty for so many rounds
     * is written anew. */
    SPARSE_FILE_SIZE = 64 << 20,
    SPARSE_CONTENT_SIZE = 8 << 20,
    SPARSE_ROUNDS = 5,
};

static uint64_t held_bytes(const struct ledger_summary *summary)
{
    return summary->stored.bytes - summary->deleted.bytes;
}

uint64_t queue_released_by_all(const struct queue *queue)
{
    uint64_t lowest = UINT64_MAX;
    bool has_readers = false;
    for (unsigned index = 0; index < queue->cursors->len; index++) {
        const struct queue_cursor *cursor = queue->cursors->pdata[index];
        lowest = MIN(lowest, atomic_load(&cursor->released));
        has_readers |= !cursor->is_mirror;
    }
    return has_readers ? lowest : MIN(lowest, counter_read(&queue->released));
}

static uint64_t expired(struct queue *queue, uint64_t released)
{
    return deliveries_expired(&queue->committer.deliveries, released, (uint64_t)clock_wall(),
                              atomic_load(&queue->retain) / MICROSECOND);
}

/* Retained messages leave a quarter of the quota free, so that they never hold the writer up. */
static uint64_t retained_limit(const struct queue *queue)
{
    return atomic_load(&queue->quota) / 4 * 3;
}

static void publish(struct queue *queue)
{
    const struct committer *committer = &queue->committer;
    const struct ledger_summary *summary = &committer->summary;
    uint64_t deleted = committer->taken_bytes - held_bytes(summary);
    counter_set(&queue->released_bytes,
                committer->taken_bytes - (summary->stored.bytes - summary->released.bytes));
    counter_set(&queue->released_messages,
                summary->next_sequence - (summary->stored.messages - summary->released.messages));
    counter_set(&queue->deleted_bytes, deleted);
    counter_set(&queue->start, summary->start);
    counter_set(&queue->durable_sequence, summary->next_sequence);
    counter_set(&queue->durable_position, summary->position);
}

static void wake_all(const struct queue *queue)
{
    waker_wake(queue->writer);
    for (unsigned index = 0; index < queue->cursors->len; index++)
        waker_wake(((struct queue_cursor *)queue->cursors->pdata[index])->reader);
}

/* ---- The group ---- */

static struct ledger_entry *group_entries(const struct committer *committer)
{
    return (struct ledger_entry *)(void *)committer->group->data;
}

/* Only an empty group is filled, so that a full disk pushes back through the ring. */
static void collect_group(struct queue *queue)
{
    GArray *group = queue->committer.group;
    size_t weight = group->len > 0 ? SIZE_MAX : 0;
    struct ring_entry burst[RING_BURST];
    for (size_t count = 1; count > 0 && weight < QUEUE_RING_WEIGHT_LIMIT;) {
        count = ring_pop_burst(queue->unwritten, burst, RING_BURST);
        for (const struct ring_entry *entry = burst; entry < burst + count; entry++) {
            struct ledger_entry collected = {
                entry->item,
                {entry->tag >> TAG_BITS, (entry->tag & TAG_FIRST) != 0,
                 (entry->tag & TAG_LAST) != 0},
            };
            weight += entry->weight;
            g_array_append_val(group, collected);
        }
    }
}

static void take_from_group(struct committer *committer, unsigned count)
{
    for (unsigned index = 0; index < count; index++) {
        committer->taken_bytes += group_entries(committer)[index].message->size;
        message_release(group_entries(committer)[index].message);
    }
    g_array_remove_range(committer->group, 0, count);
}

static unsigned count_step(const struct committer *committer)
{
    unsigned count = 0;
    for (uint64_t size = 0; count < committer->group->len && size < committer->step_bytes; count++)
        size += group_entries(committer)[count].message->size;
    return count;
}

/* ---- Starting anew ---- */

static bool is_to_be_replaced(const struct queue *queue)
{
    return environment_damage(queue->environment) != NULL &&
           (!queue->keeps_damage || queue->committer.renewing);
}

static bool is_to_be_cleared(const struct queue *queue)
{
    return is_to_be_replaced(queue) ||
           counter_read(&queue->rewind) != counter_read(&queue->rewind_done) ||
           atomic_load(&queue->purges_asked) != counter_read(&queue->purges_done);
}

static void drop_unwritten(struct queue *queue, uint64_t end)
{
    struct committer *committer = &queue->committer;
    while (committer->summary.next_sequence < end) {
        collect_group(queue);
        unsigned count =
            (unsigned)MIN(committer->group->len, end - committer->summary.next_sequence);
        take_from_group(committer, count);
        committer->summary.next_sequence += count;
    }
}

/* Readers are told first, since the new file may be long in coming. */
static bool clear(struct queue *queue, struct error *error)
{
    struct committer *committer = &queue->committer;
    struct ledger_summary *summary = &committer->summary;
    const char *damage = environment_damage(queue->environment);
    if (damage != NULL && !committer->renewing) {
        atomic_fetch_add(&queue->damages, 1);
        log_warning("files_damaged", health_subject(queue->health),
                    "is damaged (%s), and starts again empty; check the disk", damage);
    }
    uint64_t purges = atomic_load(&queue->purges_asked);
    uint64_t rewind = counter_read(&queue->rewind);
    if (rewind != counter_read(&queue->rewind_done)) {
        drop_unwritten(queue, rewind >> REWIND_BITS);
        *summary = (struct ledger_summary){.next_sequence = summary->next_sequence};
    }
    summary->unit_sequence = summary->next_sequence;
    summary->start = summary->position;
    summary->deleted = summary->stored;
    summary->released = summary->stored;
    publish(queue);
    counter_set(&queue->rewind_done, rewind);
    committer->renewing = !environment_renew(queue->environment, error);
    counter_set(&queue->purges_done, purges);
    wake_all(queue);
    return !committer->renewing;
}

/* ---- Commits ---- */

static struct slice write_notes(struct queue *queue, uint64_t released)
{
    struct buffer *notes = &queue->committer.notes;
    notes->size = 0;
    put_u64(notes, released);
    put_u32(notes, (uint32_t)queue->committer.deliveries.pairs.size);
    put_slice(notes, buffer_slice(&queue->committer.deliveries.pairs));
    for (unsigned index = 0; index < queue->cursors->len; index++) {
        const struct queue_cursor *cursor = queue->cursors->pdata[index];
        put_string(notes, cursor->name);
        put_u64(notes, atomic_load(&cursor->released));
    }
    return buffer_slice(notes);
}

static bool commit(struct queue *queue, unsigned count, uint64_t keep_bytes, struct error *error)
{
    struct committer *committer = &queue->committer;
    struct ledger_commit order = {.entries = group_entries(committer),
                                  .entry_count = count,
                                  .released = queue_released_by_all(queue),
                                  .keep_bytes = keep_bytes,
                                  .step_bytes = committer->step_bytes};
    order.expired = expired(queue, order.released);
    order.notes = write_notes(queue, order.released);
    uint64_t deleted = committer->summary.deleted.bytes;
    if (!ledger_commit(queue->environment, &order, &committer->summary, &committer->more, error))
        return false;
    take_from_group(committer, count);
    committer->expired = order.expired;
    atomic_fetch_add(&queue->touched_bytes, committer->summary.deleted.bytes - deleted);
    publish(queue);
    counter_set(&queue->released, order.released);
    wake_all(queue);
    return true;
}

/* The check follows the collecting, so that a group never holds both sides of a rewind. */
static bool commit_group(struct queue *queue, struct error *error)
{
    struct committer *committer = &queue->committer;
    do
        collect_group(queue);
    while (is_to_be_cleared(queue) && clear(queue, error));
    if (committer->renewing || !commit(queue, count_step(committer), retained_limit(queue), error))
        return false;
    committer->step_bytes = MIN(2 * committer->step_bytes, (uint64_t)STEP_LIMIT);
    return true;
}

/* On a full disk, the file can go on only with the pages that deleting frees in it, two commits
 * later. Deleting needs pages too, so it goes in the smallest of steps. Returns when to try again.
 */
static uint64_t make_room(struct queue *queue, uint64_t now)
{
    struct committer *committer = &queue->committer;
    bool was_larger = committer->step_bytes > LEAST_STEP;
    uint64_t held = held_bytes(&committer->summary);
    struct error ignored;
    committer->step_bytes = LEAST_STEP;
    bool freed = !committer->renewing && commit(queue, 0, 0, &ignored) &&
                 held_bytes(&committer->summary) < held;
    return freed || was_larger ? now : now + RETRY_SPAN;
}

static bool has_work(struct queue *queue)
{
    const struct committer *committer = &queue->committer;
    uint64_t released = queue_released_by_all(queue);
    if (committer->group->len > 0 || ring_peek(queue->unwritten) != NULL || committer->more ||
        released != counter_read(&queue->released) || is_to_be_cleared(queue))
        return true;
    return expired(queue, released) != committer->expired;
}

static void note_failure(struct queue *queue, const struct error *error, uint64_t now)
{
    queue->committer.failed_at = now;
    health_set(queue->health, error);
}

/* Returns when the next try is due, or 0. */
static uint64_t commit_or_make_room(struct queue *queue, uint64_t now)
{
    struct error error;
    if (commit_group(queue, &error))
        return 0;
    if (is_to_be_replaced(queue) && !queue->committer.renewing)
        return now;
    note_failure(queue, &error, now);
    return make_room(queue, now);
}

/* ---- Housekeeping ---- */

static void tend_file(struct queue *queue, uint64_t now)
{
    struct committer *committer = &queue->committer;
    struct error error;
    if (environment_damage(queue->environment) != NULL)
        return;
    if (environment_is_deleted(queue->environment)) {
        if (environment_compact(queue->environment, &error))
            log_warning("files_deleted", health_subject(queue->health),
                        "was deleted in use, and is written again");
        else
            note_failure(queue, &error, now);
    }
    bool sparse = environment_file_size(queue->environment) >= SPARSE_FILE_SIZE &&
                  held_bytes(&committer->summary) < SPARSE_CONTENT_SIZE;
    committer->sparse_rounds = sparse ? committer->sparse_rounds + 1 : 0;
    if (committer->sparse_rounds == SPARSE_ROUNDS) {
        committer->sparse_rounds = 0;
        environment_compact(queue->environment, &error); /* It can do without. */
    }
}

/* A queue that is full and moving is only at work. */
static void show_health(struct queue *queue, uint64_t now)
{
    struct committer *committer = &queue->committer;
    uint64_t stalled_at = queue_is_full(queue) ? counter_read(&queue->deleted_bytes) + 1 : 0;
    bool stalled = stalled_at != 0 && stalled_at == committer->stalled_at;
    committer->stalled_at = stalled_at;
    if (committer->failed_at != 0 && now - committer->failed_at < ROUND_SPAN)
        return;
    committer->failed_at = 0;
    struct error full;
    fail(&full, ERROR_UNAVAILABLE,
         "is full at its queue_limit of %" PRIu64 "MB, and pushes back until the targets take "
         "more; to make room meanwhile, run tailrace set queue_limit SIZE",
         atomic_load(&queue->quota) >> 20);
    if (stalled)
        health_set(queue->health, &full);
    else
        health_clear(queue->health);
}

static void keep_house(struct queue *queue, uint64_t now)
{
    struct committer *committer = &queue->committer;
    committer->next_round = now + ROUND_SPAN;
    committer->more |= held_bytes(&committer->summary) > retained_limit(queue) &&
                       counter_read(&queue->released_bytes) > counter_read(&queue->deleted_bytes);
    tend_file(queue, now);
    show_health(queue, now);
    wake_all(queue); /* A read that failed is tried again. */
}

uint64_t queue_work(struct queue *queue, uint64_t now)
{
    struct committer *committer = &queue->committer;
    struct error ignored; /* The next commit meets it too. */
    if (now >= committer->next_round)
        keep_house(queue, now);
    if (atomic_load(&queue->touched_bytes) >= SHED_AFTER_BYTES) {
        atomic_store(&queue->touched_bytes, 0);
        environment_shed_pages(queue->environment, &ignored);
    }
    if (committer->due == 0) {
        if (!has_work(queue))
            return committer->next_round;
        committer->due = committer->more || committer->group->len > 0 ? now : now + GATHER_SPAN;
        return now;
    }
    if (now < committer->due && (committer->retrying || !atomic_load(&queue->hurried)))
        return MIN(committer->due, committer->next_round);
    atomic_store(&queue->hurried, false);
    committer->due = commit_or_make_room(queue, now);
    committer->retrying = committer->due != 0;
    return now;
}

/* ---- The thread ---- */

static void *run_committer(void *argument)
{
    struct queue *queue = argument;
    for (;;) {
        struct waker *waker = queue->committer.due == 0 ? queue->when_idle : queue->when_gathering;
        waker_arm(waker);
        if (atomic_load(&queue->stopping))
            break;
        uint64_t now = clock_now();
        uint64_t deadline = queue_work(queue, now);
        if (deadline > now)
            halt_sleep(NULL, waker, deadline);
        waker_disarm(waker);
    }
    /* What cannot be written now is sent again, as after a kill. */
    struct error ignored;
    while (has_work(queue) && commit_group(queue, &ignored) &&
           (queue->committer.group->len > 0 || ring_peek(queue->unwritten) != NULL))
        continue;
    return NULL;
}

void queue_start(struct queue *queue)
{
    atomic_store(&queue->started, true);
    thread_start(&queue->committer.thread, "queue", run_committer, queue);
}

static void read_notes(struct queue *queue)
{
    struct committer *committer = &queue->committer;
    struct reader notes = reader_of(buffer_slice(&committer->notes));
    counter_set(&queue->released, read_u64(&notes));
    put_slice(&committer->deliveries.pairs, read_slice(&notes, read_u32(&notes)));
    put_slice(&queue->stored_cursors, read_slice(&notes, notes.left));
}

bool committer_open(struct queue *queue, struct error *error)
{
    struct committer *committer = &queue->committer;
    struct ledger_summary *summary = &committer->summary;
    committer->group = g_array_new(FALSE, FALSE, sizeof(struct ledger_entry));
    committer->step_bytes = STEP_LIMIT;
    if (!ledger_load(queue->environment, summary, &committer->notes, error))
        return environment_damage(queue->environment) != NULL;
    /* On a full disk the pieces stay until the next unit comes, and readers discard them. */
    ledger_recover(queue->environment, summary, error);
    read_notes(queue);
    memcpy(queue->last_head, summary->head, sizeof queue->last_head);
    committer->taken_bytes = held_bytes(summary);
    counter_set(&queue->appended_bytes, committer->taken_bytes);
    counter_set(&queue->appended_sequence, summary->next_sequence);
    counter_set(&queue->position, summary->position);
    publish(queue);
    return true;
}

void committer_close(struct queue *queue)
{
    struct committer *committer = &queue->committer;
    atomic_store(&queue->stopping, true);
    queue_hurry(queue);
    thread_join(&committer->thread);
    take_from_group(committer, committer->group->len);
    g_array_unref(committer->group);
    buffer_free(&committer->deliveries.pairs);
    buffer_free(&committer->notes);
}
