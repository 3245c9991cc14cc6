/* The contenders of a race, and the source that feeds them all. */
#pragma once

#include "perf/contenders/contender.h"

enum {
    FIELD_LIMIT = 3
};

struct field_plan {
    const struct workload *workload;
    unsigned size; /* Of the backlogs that the first rows should suit. */
    /* By default, Tailrace and built-in replication. The run's `alone` leaves out all but the
     * first. */
    const struct contender_kind *kinds[FIELD_LIMIT];
    int version;                           /* By default, the run's. */
    enum layout layout;                    /* Of Tailrace's nodes. */
    const struct site *sites[NODES_COUNT]; /* Of the source and of the targets, if any. */
};

struct field {
    const struct workload *workload;
    struct database source;
    unsigned count;
    struct contender contenders[FIELD_LIMIT];
};

/* Returns with the first rows copied, and every contender stopped. */
#define field_new(run, ...) field_new_with(run, (struct field_plan){__VA_ARGS__})
struct field *field_new_with(const struct run *run, struct field_plan plan);
void field_free(struct field *field);

/* Lets every contender catch up, and compares its copy with the source. They must be stopped. */
void field_verify(struct field *field);

/* Which of `count` takes that turn of that round. They take turns at going first. */
static inline unsigned field_order(unsigned round, unsigned turn, unsigned count)
{
    return (round + turn) % count;
}
