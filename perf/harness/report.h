/* The figures of a run, as a table and as JSON. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    SAMPLE_LIMIT = 16
};

struct samples {
    size_t count;
    double values[SAMPLE_LIMIT];
};

void samples_add(struct samples *samples, double value);
double samples_median(const struct samples *samples);
double samples_highest(const struct samples *samples);

enum goal {
    GOAL_NONE,
    GOAL_UNDER,
    GOAL_OVER
};

struct figure {
    const char *unit;
    int decimals;
    double value;
    const struct samples *samples; /* What the value was drawn from, if there are several. */
    enum goal goal;
    double bound;
};

struct report;

struct report *report_new(int postgresql_version, bool quick);
void report_free(struct report *report);

/* The figure's name is a printf format. Copies all that it is given. */
void report_add(struct report *report, struct figure figure, const char *name, ...)
    __attribute__((format(printf, 3, 4)));

void report_print(const struct report *report);
bool report_write(const struct report *report, const char *path);

/* A line on standard error, for whoever waits. */
void report_progress(const char *format, ...) __attribute__((format(printf, 1, 2)));
