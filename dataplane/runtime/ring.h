/* A bounded, lock-free queue from one thread to one other (or to itself).
 *
 * It is bounded both in entries and in their weight, so that a ring of large messages holds no
 * more memory than a ring of small ones. Pushing wakes the reader, and popping wakes a writer that
 * had found the ring full. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "dataplane/runtime/waker.h"

struct ring_entry {
    void *item;
    uint64_t tag;  /* The users' own: a sequence number, or a session. */
    size_t weight; /* In bytes. */
};

struct ring;

/* `capacity` is a power of two. The entry that crosses `weight_limit` is still taken. */
struct ring *ring_new(size_t capacity, size_t weight_limit);

/* Gives each item that is left to `release`. */
void ring_free(struct ring *ring, void (*release)(void *item));

/* Before the threads start. The wakers must outlive every push and pop. */
void ring_set_reader(struct ring *ring, struct waker *waker);
void ring_set_writer(struct ring *ring, struct waker *waker);

/* The writer only. Push only after `ring_has_room`. The ring then owns the item. */
bool ring_has_room(struct ring *ring);
void ring_push(struct ring *ring, struct ring_entry entry);

/* The reader only. NULL when empty. The entry is valid until the pop, which passes its item to
 * the reader. */
const struct ring_entry *ring_peek(struct ring *ring);
void ring_pop(struct ring *ring);

/* The reader only. Pops up to `limit` entries at the cost of one, and returns how many. */
size_t ring_pop_burst(struct ring *ring, struct ring_entry *entries, size_t limit);

/* Either side: whether at least half of either bound is used. */
bool ring_half_full(struct ring *ring);
