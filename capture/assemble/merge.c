#include "capture/assemble/merge.h"

bool merge_add(struct merge *merge, struct pending *pending)
{
    if (pending->merged)
        return false;
    pending->merged = true;
    merge->last = NULL;
    if (pending_next_position(pending) == PENDING_END)
        return true;
    if (merge->count == merge->capacity) {
        merge->capacity = merge->capacity * 2 + 1;
        merge->heap = g_renew(struct pending *, merge->heap, merge->capacity);
    }
    size_t at = merge->count++;
    for (; at > 0 &&
           pending_next_position(pending) < pending_next_position(merge->heap[(at - 1) / 2]);
         at = (at - 1) / 2)
        merge->heap[at] = merge->heap[(at - 1) / 2];
    merge->heap[at] = pending;
    return true;
}

/* Puts `pending` in place of the heap's first. */
static void sink(struct merge *merge, struct pending *pending)
{
    size_t at = 0;
    for (size_t child = 1; child < merge->count; at = child, child = 2 * at + 1) {
        if (child + 1 < merge->count && pending_next_position(merge->heap[child + 1]) <
                                            pending_next_position(merge->heap[child]))
            child++;
        if (pending_next_position(pending) < pending_next_position(merge->heap[child]))
            break;
        merge->heap[at] = merge->heap[child];
    }
    merge->heap[at] = pending;
}

bool merge_next(struct merge *merge, struct pending_change *change, struct error *error)
{
    struct pending *pending = merge->heap[0];
    if (merge->last != NULL && merge->last != pending)
        pending_set_aside(merge->last);
    merge->last = pending;
    if (!pending_read(merge->pendings, pending, change, error))
        return false;
    if (pending_next_position(pending) == PENDING_END)
        pending = merge->heap[--merge->count];
    sink(merge, pending);
    return true;
}

void merge_free(struct merge *merge)
{
    g_free((void *)merge->heap);
    *merge = (struct merge){0};
}
