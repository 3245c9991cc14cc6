/* Spans of time, counted in buckets. One thread adds, and any thread reads. */
#pragma once

#include "dataplane/runtime/counter.h"

enum {
    HISTOGRAM_BUCKETS = 22
};

/* The longest span in each bucket, in microseconds. The last has no end. */
extern const int64_t histogram_bounds[HISTOGRAM_BUCKETS];

/* Zeroed memory is an empty one. */
struct histogram {
    struct counter buckets[HISTOGRAM_BUCKETS];
    struct counter sum;
};

/* A span below zero, as two clocks can give, counts as zero. */
void histogram_add(struct histogram *histogram, int64_t microseconds, uint64_t count);
