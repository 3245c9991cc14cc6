#include "dataplane/runtime/ring.h"

#include <assert.h>
#include <glib.h>
#include <stdalign.h>
#include <stdatomic.h>

enum {
    CACHE_LINE = 64
};

/* Totals since the start, written by one side. */
struct ring_side {
    alignas(CACHE_LINE) _Atomic size_t count;
    _Atomic size_t weight;
};

struct ring {
    struct ring_side pushed;
    struct ring_side popped;
    alignas(CACHE_LINE) atomic_bool writer_blocked;
    size_t capacity;
    size_t weight_limit;
    struct waker *reader;
    struct waker *writer;
    struct ring_entry *entries;
};

struct ring *ring_new(size_t capacity, size_t weight_limit)
{
    assert(capacity > 0 && (capacity & (capacity - 1)) == 0);
    struct ring *ring = g_aligned_alloc0(1, sizeof *ring, CACHE_LINE);
    ring->capacity = capacity;
    ring->weight_limit = weight_limit;
    ring->entries = g_new(struct ring_entry, capacity);
    return ring;
}

void ring_free(struct ring *ring, void (*release)(void *item))
{
    if (ring == NULL)
        return;
    for (size_t index = ring->popped.count; index != ring->pushed.count; index++)
        release(ring->entries[index & (ring->capacity - 1)].item);
    g_free(ring->entries);
    g_aligned_free(ring);
}

void ring_set_reader(struct ring *ring, struct waker *waker)
{
    ring->reader = waker;
}

void ring_set_writer(struct ring *ring, struct waker *waker)
{
    ring->writer = waker;
}

static bool uses_less_than(struct ring *ring, size_t count, size_t weight)
{
    size_t popped_count = ring->popped.count;
    size_t popped_weight = ring->popped.weight;
    return ring->pushed.count - popped_count < count &&
           ring->pushed.weight - popped_weight < weight;
}

bool ring_has_room(struct ring *ring)
{
    if (uses_less_than(ring, ring->capacity, ring->weight_limit))
        return true;
    /* Look again after asking for a wake, or a pop in between would be missed. */
    atomic_store(&ring->writer_blocked, true);
    return uses_less_than(ring, ring->capacity, ring->weight_limit);
}

bool ring_half_full(struct ring *ring)
{
    return !uses_less_than(ring, ring->capacity - ring->capacity / 2,
                           ring->weight_limit - ring->weight_limit / 2);
}

void ring_push(struct ring *ring, struct ring_entry entry)
{
    size_t count = atomic_load_explicit(&ring->pushed.count, memory_order_relaxed);
    assert(count - ring->popped.count < ring->capacity);
    ring->entries[count & (ring->capacity - 1)] = entry;
    atomic_store_explicit(&ring->pushed.weight, ring->pushed.weight + entry.weight,
                          memory_order_relaxed);
    atomic_store_explicit(&ring->pushed.count, count + 1, memory_order_release);
    waker_wake(ring->reader);
}

const struct ring_entry *ring_peek(struct ring *ring)
{
    size_t count = atomic_load_explicit(&ring->popped.count, memory_order_relaxed);
    return count == ring->pushed.count ? NULL : &ring->entries[count & (ring->capacity - 1)];
}

static void give_back(struct ring *ring, size_t count, size_t weight)
{
    atomic_store_explicit(&ring->popped.weight, ring->popped.weight + weight, memory_order_relaxed);
    atomic_fetch_add(&ring->popped.count, count);
    if (atomic_load(&ring->writer_blocked) && atomic_exchange(&ring->writer_blocked, false))
        waker_wake(ring->writer);
}

void ring_pop(struct ring *ring)
{
    const struct ring_entry *entry = ring_peek(ring);
    assert(entry != NULL);
    give_back(ring, 1, entry->weight);
}

size_t ring_pop_burst(struct ring *ring, struct ring_entry *entries, size_t limit)
{
    size_t first = atomic_load_explicit(&ring->popped.count, memory_order_relaxed);
    size_t waiting = ring->pushed.count - first;
    size_t count = MIN(waiting, limit);
    size_t weight = 0;
    for (size_t index = 0; index < count; index++) {
        entries[index] = ring->entries[(first + index) & (ring->capacity - 1)];
        weight += entries[index].weight;
    }
    if (count > 0)
        give_back(ring, count, weight);
    return count;
}
