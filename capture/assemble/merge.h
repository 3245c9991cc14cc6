/* A commit's walk through the logs of its transaction and subtransactions, by position. It uses
 * them up. One thread. */
#pragma once

#include "capture/assemble/pending.h"

/* Zeroed memory, with `pendings` set, is an empty merge. */
struct merge {
    struct pendings *pendings;
    struct pending **heap; /* By the position of their next change. */
    size_t count;
    size_t capacity;
    struct pending *last; /* Lends the last change. */
};

/* False if it was added before. */
bool merge_add(struct merge *merge, struct pending *pending);

static inline bool merge_is_empty(const struct merge *merge)
{
    return merge->count == 0;
}

/* Not when it is empty. The tuples are borrowed until the next call. */
bool merge_next(struct merge *merge, struct pending_change *change, struct error *error);
void merge_free(struct merge *merge);
