#include "dataplane/quic/heap.h"

#include <assert.h>
#include <stdalign.h>
#include <stdint.h>
#include <string.h>

struct block {
    alignas(max_align_t) GList link;
    size_t size;
};

void *heap_allocate(size_t size, void *heap)
{
    struct heap *self = heap;
    assert(size < SIZE_MAX / 2);
    struct block *block = g_malloc(sizeof *block + size);
    *block = (struct block){.size = size};
    g_queue_push_head_link(&self->blocks, &block->link);
    self->size += size;
    return block + 1;
}

void *heap_allocate_zeroed(size_t count, size_t size, void *heap)
{
    assert(size == 0 || count <= SIZE_MAX / size);
    return memset(heap_allocate(count * size, heap), 0, count * size);
}

void *heap_resize(void *bytes, size_t size, void *heap)
{
    void *moved = heap_allocate(size, heap);
    if (bytes != NULL)
        memcpy(moved, bytes, MIN(size, ((struct block *)bytes - 1)->size));
    heap_release(bytes, heap);
    return moved;
}

void heap_release(void *bytes, void *heap)
{
    if (bytes == NULL)
        return;
    struct heap *self = heap;
    struct block *block = (struct block *)bytes - 1;
    g_queue_unlink(&self->blocks, &block->link);
    self->size -= block->size;
    g_free(block);
}

void heap_clear(struct heap *heap)
{
    while (heap->blocks.length > 0)
        g_free(g_queue_pop_head_link(&heap->blocks));
    heap->size = 0;
}
