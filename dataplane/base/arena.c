#include "dataplane/base/arena.h"

#include <glib.h>
#include <stdint.h>

/* Below the size at which malloc maps fresh pages for every block. */
enum {
    BLOCK_SIZE = 96 << 10,
    ALIGNMENT = 8
};

struct arena_block {
    struct arena_block *older;
    size_t size;
    uint8_t bytes[];
};

void *arena_allocate(struct arena *arena, size_t size)
{
    size = (size + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (arena->newest == NULL || size > arena->newest->size - arena->used) {
        size_t block_size = MAX(size, (size_t)BLOCK_SIZE);
        struct arena_block *block = g_malloc(sizeof *block + block_size);
        block->older = arena->newest;
        block->size = block_size;
        *arena = (struct arena){.newest = block};
    }
    arena->used += size;
    return arena->newest->bytes + arena->used - size;
}

static void free_newest(struct arena *arena)
{
    struct arena_block *older = arena->newest->older;
    g_free(arena->newest);
    arena->newest = older;
}

void arena_reset(struct arena *arena)
{
    while (arena->newest != NULL &&
           (arena->newest->older != NULL || arena->newest->size > BLOCK_SIZE))
        free_newest(arena);
    arena->used = 0;
}

void arena_free(struct arena *arena)
{
    while (arena->newest != NULL)
        free_newest(arena);
    arena->used = 0;
}
