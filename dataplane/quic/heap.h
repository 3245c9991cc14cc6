/* The memory that the QUIC library takes for one connection, counted, and freed all at once.
 *
 * ngtcp2 0.12 loses track of a small block now and then, when it sends a lost frame of many parts
 * again. On a heap of its own, that can neither outlive the connection nor grow unseen. */
#pragma once

#include <glib.h>

/* Zeroed memory is an empty heap. */
struct heap {
    GQueue blocks;
    size_t size;
};

/* As malloc, calloc, realloc and free, in the form that the library calls. They never fail. */
void *heap_allocate(size_t size, void *heap);
void *heap_allocate_zeroed(size_t count, size_t size, void *heap);
void *heap_resize(void *bytes, size_t size, void *heap);
void heap_release(void *bytes, void *heap);

void heap_clear(struct heap *heap);
