#include "perf/harness/samples.h"

#include <glib.h>
#include <stdlib.h>

#include "tests/support/settings.h"

void samples_add(struct samples *samples, double value)
{
    if (samples->count == SAMPLE_LIMIT)
        test_abort("a figure takes at most %d samples", SAMPLE_LIMIT);
    samples->values[samples->count++] = value;
}

static int compare_values(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

static void sort(double *values, size_t count)
{
    g_assert(count > 0);
    qsort(values, count, sizeof *values, compare_values);
}

double samples_median(const struct samples *samples)
{
    struct samples order = *samples;
    sort(order.values, order.count);
    return (order.values[(order.count - 1) / 2] + order.values[order.count / 2]) / 2;
}

double samples_highest(const struct samples *samples)
{
    struct samples order = *samples;
    return percentile_of(order.values, order.count, 100);
}

double percentile_of(double *values, size_t count, unsigned percent)
{
    g_assert(percent > 0 && percent <= 100);
    sort(values, count);
    return values[(count * percent + 99) / 100 - 1];
}
