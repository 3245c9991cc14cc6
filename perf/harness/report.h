/* The figures of a run. They are kept as a JSON document, from which perf/output makes the table
 * and the charts, so that both can be made again without a run. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "perf/harness/samples.h"

enum goal {
    GOAL_NONE,
    GOAL_UNDER,
    GOAL_OVER
};

/* All its figures must have the same unit. */
struct chart {
    const char *name; /* Of its file: small letters, digits and hyphens. */
    const char *title;
    const char *baseline; /* For ratios, what 1 stands for. Else NULL. */
};

struct bar {
    const struct chart *chart; /* NULL if the figure is in none. */
    const char *group;
    const char *series;
};

struct figure {
    const char *unit;
    int decimals;
    double value;                  /* If it is not finite, the figure has none and meets no goal. */
    const struct samples *samples; /* What the value was drawn from, if there are several. */
    enum goal goal;
    double bound;
    struct bar bar;
};

/* A figure that is the median of its samples. */
static inline struct figure median_figure(const struct samples *samples, const char *unit,
                                          int decimals)
{
    return (struct figure){
        .unit = unit, .decimals = decimals, .value = samples_median(samples), .samples = samples};
}

static inline struct figure with_goal(struct figure figure, enum goal goal, double bound)
{
    figure.goal = goal;
    figure.bound = bound;
    return figure;
}

static inline struct figure ratio_figure(double value, double other)
{
    return (struct figure){.unit = "x", .decimals = 2, .value = value / other};
}

struct report;

struct report *report_new(int postgresql_version, bool quick);
void report_free(struct report *report);

/* The figure's name is a printf format. Copies all that it is given. */
void report_add(struct report *report, struct figure figure, const char *name, ...)
    __attribute__((format(printf, 3, 4)));

/* What a reader of the figures must know, such as why some are missing. */
void report_note(struct report *report, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Borrowed. */
const json_t *report_document(const struct report *report);

/* A line on standard error, for whoever waits. */
void report_progress(const char *format, ...) __attribute__((format(printf, 1, 2)));
