/* Memory for many small things that die together. Zeroed memory is an empty arena. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_block *newest;
    size_t used; /* Of the newest block. */
};

/* Uninitialised, and aligned for pointers. Valid until the next reset. */
void *arena_allocate(struct arena *arena, size_t size);

/* Keeps one block for the next round. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);
