#include "capture/assemble/pending.h"

/* Ended transactions are kept for reuse, so that small ones allocate nothing. */
enum {
    SPARE_LIMIT = 64,
    SPARE_CAPACITY_LIMIT = 128 << 10
};

struct pendings {
    GHashTable *by_xid;
    GQueue open; /* Oldest first. */
    GQueue spare;
    struct pending *recent;
};

struct pendings *pendings_new(void)
{
    struct pendings *pendings = g_new0(struct pendings, 1);
    pendings->by_xid = g_hash_table_new(NULL, NULL);
    return pendings;
}

static void free_pending(struct pending *pending)
{
    buffer_free(&pending->log);
    g_free(pending);
}

void pendings_free(struct pendings *pendings)
{
    while (pendings->open.head != NULL)
        pendings_drop(pendings, pendings->open.head->data);
    while (pendings->spare.head != NULL)
        free_pending(g_queue_pop_head_link(&pendings->spare)->data);
    g_hash_table_unref(pendings->by_xid);
    g_free(pendings);
}

struct pending *pendings_find(struct pendings *pendings, uint32_t xid)
{
    if (pendings->recent == NULL || pendings->recent->xid != xid)
        pendings->recent = g_hash_table_lookup(pendings->by_xid, GUINT_TO_POINTER(xid));
    return pendings->recent;
}

struct pending *pendings_open(struct pendings *pendings, uint32_t xid, uint64_t position)
{
    struct pending *pending = pendings_find(pendings, xid);
    if (pending != NULL)
        return pending;
    GList *spare = g_queue_pop_head_link(&pendings->spare);
    pending = spare != NULL ? spare->data : g_new0(struct pending, 1);
    *pending = (struct pending){
        .xid = xid, .first_position = position, .log = pending->log, .link.data = pending};
    g_queue_push_tail_link(&pendings->open, &pending->link);
    g_hash_table_insert(pendings->by_xid, GUINT_TO_POINTER(xid), pending);
    pendings->recent = pending;
    return pending;
}

void pendings_drop(struct pendings *pendings, struct pending *pending)
{
    pendings->recent = NULL;
    g_hash_table_remove(pendings->by_xid, GUINT_TO_POINTER(pending->xid));
    g_queue_unlink(&pendings->open, &pending->link);
    g_free(pending->origin);
    pending->log.size = 0;
    if (pendings->spare.length < SPARE_LIMIT && pending->log.capacity <= SPARE_CAPACITY_LIMIT)
        g_queue_push_head_link(&pendings->spare, &pending->link);
    else
        free_pending(pending);
}

void pendings_purge(struct pendings *pendings, uint32_t oldest_running,
                    void (*ended)(void *context, uint32_t xid), void *context)
{
    for (GList *link = pendings->open.head; link != NULL;) {
        struct pending *pending = link->data;
        link = link->next;
        /* Xids wrap around. */
        if ((int32_t)(pending->xid - oldest_running) >= 0)
            continue;
        ended(context, pending->xid);
        pendings_drop(pendings, pending);
    }
}

uint64_t pendings_first_position(const struct pendings *pendings, uint64_t otherwise)
{
    const GList *oldest = pendings->open.head;
    return oldest != NULL ? ((const struct pending *)oldest->data)->first_position : otherwise;
}

void pending_append(struct pending *pending, struct pending_head head, struct slice old,
                    struct slice new)
{
    head.old_size = (uint32_t)old.size;
    head.new_size = (uint32_t) new.size;
    if (head.kind == PENDING_SPECULATIVE)
        pending->speculative = pending->log.size + 1;
    put_bytes(&pending->log, &head, sizeof head);
    put_slice(&pending->log, old);
    put_slice(&pending->log, new);
}

void pending_decide(struct pending *pending, uint64_t file, bool confirmed)
{
    if (pending->speculative == 0)
        return;
    uint8_t *head = pending->log.bytes + pending->speculative - 1;
    if (load_u64(head + offsetof(struct pending_head, file)) != file)
        return;
    if (confirmed)
        head[offsetof(struct pending_head, kind)] = PENDING_INSERT;
    pending->speculative = 0;
}

static uint64_t next_position(const struct pending *pending)
{
    return load_u64(pending->log.bytes + pending->read + offsetof(struct pending_head, position));
}

void merge_add(struct merge *merge, struct pending *pending)
{
    if (pending->log.size == 0)
        return;
    if (merge->count == merge->capacity) {
        merge->capacity = merge->capacity * 2 + 1;
        merge->heap = g_renew(struct pending *, merge->heap, merge->capacity);
    }
    size_t at = merge->count++;
    for (; at > 0 && next_position(pending) < next_position(merge->heap[(at - 1) / 2]);
         at = (at - 1) / 2)
        merge->heap[at] = merge->heap[(at - 1) / 2];
    merge->heap[at] = pending;
}

/* Puts `pending` in place of the heap's first. */
static void sink(struct merge *merge, struct pending *pending)
{
    size_t at = 0;
    for (size_t child = 1; child < merge->count; at = child, child = 2 * at + 1) {
        if (child + 1 < merge->count &&
            next_position(merge->heap[child + 1]) < next_position(merge->heap[child]))
            child++;
        if (next_position(pending) < next_position(merge->heap[child]))
            break;
        merge->heap[at] = merge->heap[child];
    }
    merge->heap[at] = pending;
}

bool merge_next(struct merge *merge, struct pending_change *change)
{
    if (merge->count == 0)
        return false;
    struct pending *pending = merge->heap[0];
    const uint8_t *bytes = pending->log.bytes + pending->read;
    memcpy(&change->head, bytes, sizeof change->head);
    change->old = (struct slice){bytes + sizeof change->head, change->head.old_size};
    change->new = (struct slice){change->old.bytes + change->old.size, change->head.new_size};
    pending->read += sizeof change->head + change->old.size + change->new.size;
    if (pending->read == pending->log.size)
        pending = merge->heap[--merge->count];
    sink(merge, pending);
    return true;
}

void merge_free(struct merge *merge)
{
    g_free((void *)merge->heap);
    *merge = (struct merge){0};
}
