/* The rate at which a target alone takes a workload's rows, when they are at hand, folded, sorted
 * and in binary. No replication runs: the batches are made beforehand from the workload's `steps`.
 */
#pragma once

#include "perf/harness/database.h"

struct ceiling {
    const struct workload *workload;
    struct database target;
    unsigned size;    /* Of each backlog. */
    unsigned written; /* Transactions so far. */
};

/* On a server of its own, with the workload's first rows. */
struct ceiling ceiling_new(int version, const struct workload *workload, unsigned size);
void ceiling_end(const struct ceiling *ceiling);

/* Writes the like of one more backlog, and returns the seconds that took. Ends the run if a
 * statement changes other than the number of rows that it was given. */
double ceiling_time(struct ceiling *ceiling);
