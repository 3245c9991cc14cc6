#include "ctl/node/latency.h"

#include <math.h>

const char *const latency_names[LATENCY_COUNT] = {
    "capture", "capture_transaction", "queue", "apply", "end_to_end", "total", "heartbeat"};

static json_t *report_histogram(const struct histogram *histogram)
{
    json_t *buckets = json_array();
    uint64_t count = 0;
    for (size_t index = 0; index < HISTOGRAM_BUCKETS; index++) {
        uint64_t held = counter_read(&histogram->buckets[index]);
        json_array_append_new(buckets, json_integer((json_int_t)held));
        count += held;
    }
    return json_pack("{sI sf so}", "count", (json_int_t)count, "sum_seconds",
                     (double)counter_read(&histogram->sum) / G_USEC_PER_SEC, "buckets", buckets);
}

json_t *latencies_report(const struct latencies *latencies)
{
    json_t *report = json_object();
    for (size_t index = 0; index < LATENCY_COUNT; index++)
        json_object_set_new(report, latency_names[index], report_histogram(&latencies->of[index]));
    return report;
}

struct spread spread_of_buckets(const json_t *buckets)
{
    struct spread spread = {0};
    for (size_t index = 0; index < HISTOGRAM_BUCKETS; index++) {
        spread.buckets[index] = json_number_value(json_array_get(buckets, index));
        spread.count += spread.buckets[index];
    }
    return spread;
}

static struct spread spread_of(const json_t *subscription, enum latency latency)
{
    const json_t *histogram =
        json_object_get(json_object_get(subscription, "latencies"), latency_names[latency]);
    struct spread spread = spread_of_buckets(json_object_get(histogram, "buckets"));
    spread.sum = json_number_value(json_object_get(histogram, "sum_seconds"));
    return spread;
}

struct spread spread_between(const json_t *before, const json_t *after, enum latency latency)
{
    struct spread earlier = spread_of(before, latency);
    struct spread spread = spread_of(after, latency);
    for (size_t index = 0; index < HISTOGRAM_BUCKETS; index++)
        spread.buckets[index] -= earlier.buckets[index];
    spread.count -= earlier.count;
    spread.sum -= earlier.sum;
    return spread;
}

double spread_mean(const struct spread *spread)
{
    return spread->count > 0 ? MAX(spread->sum, 0) / spread->count : NAN;
}

double spread_quantile(const struct spread *spread, double share)
{
    double left = share * spread->count;
    double floor = 0;
    for (size_t index = 0; spread->count > 0 && index + 1 < HISTOGRAM_BUCKETS; index++) {
        double bound = (double)histogram_bounds[index] / G_USEC_PER_SEC;
        if (spread->buckets[index] >= left && spread->buckets[index] > 0)
            return floor + (bound - floor) * left / spread->buckets[index];
        left -= spread->buckets[index];
        floor = bound;
    }
    return spread->count > 0 ? floor : NAN;
}
