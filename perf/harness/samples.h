/* Repeated measurements, and what is drawn from them. */
#pragma once

#include <stddef.h>

enum {
    SAMPLE_LIMIT = 16
};

struct samples {
    size_t count;
    double values[SAMPLE_LIMIT];
};

void samples_add(struct samples *samples, double value);

/* These need at least one value. */
double samples_median(const struct samples *samples);
double samples_highest(const struct samples *samples);

/* The lowest value that `percent` of all are at or below. Sorts them. */
double percentile_of(double *values, size_t count, unsigned percent);
