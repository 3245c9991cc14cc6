/* A number that one thread writes and any thread reads, at the cost of a plain store. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct counter {
    _Atomic uint64_t value;
};

static inline uint64_t counter_read(const struct counter *counter)
{
    return atomic_load_explicit(&counter->value, memory_order_acquire);
}

static inline void counter_set(struct counter *counter, uint64_t value)
{
    atomic_store_explicit(&counter->value, value, memory_order_release);
}

static inline void counter_add(struct counter *counter, uint64_t amount)
{
    counter_set(counter, atomic_load_explicit(&counter->value, memory_order_relaxed) + amount);
}
