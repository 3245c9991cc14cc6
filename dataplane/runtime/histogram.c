#include "dataplane/runtime/histogram.h"

const int64_t histogram_bounds[HISTOGRAM_BUCKETS] = {
    100,      250,      500,       1000,      2500,       5000,     10000,   25000,
    50000,    100000,   250000,    500000,    1000000,    2500000,  5000000, 10000000,
    30000000, 60000000, 300000000, 900000000, 3600000000, INT64_MAX};

void histogram_add(struct histogram *histogram, int64_t microseconds, uint64_t count)
{
    unsigned bucket = 0;
    while (microseconds > histogram_bounds[bucket])
        bucket++;
    counter_add(&histogram->buckets[bucket], count);
    counter_add(&histogram->sum, microseconds > 0 ? (uint64_t)microseconds * count : 0);
}
