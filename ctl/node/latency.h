/* Latencies in reports. Each is a histogram under its name, with its "count", its "sum_seconds",
 * and its "buckets" as dataplane/runtime/histogram.h bounds them. */
#pragma once

#include <jansson.h>

#include "apply/stopwatch.h"

extern const char *const latency_names[LATENCY_COUNT];

/* A new reference. */
json_t *latencies_report(const struct latencies *latencies);

struct spread {
    double buckets[HISTOGRAM_BUCKETS];
    double count;
    double sum;
};

/* What one has gained from a subscription's report to a later one. `before` may be NULL. */
struct spread spread_between(const json_t *before, const json_t *after, enum latency latency);

/* From an array of buckets alone. */
struct spread spread_of_buckets(const json_t *buckets);

/* In seconds, and NAN if it is empty. A quantile is estimated within its bucket. */
double spread_mean(const struct spread *spread);
double spread_quantile(const struct spread *spread, double share);
