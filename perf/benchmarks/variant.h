/* One backlog through Tailrace as it comes, and with some option, both over kernel sockets. */
#pragma once

#include "perf/contenders/contender.h"

struct variant {
    const char *benchmark;
    const struct contender_kind *kind;
    const char *with; /* These two name the figures. */
    const char *without;
    double goal_percent; /* Of the rate without it; or 0. */

    /* Unless NULL: waits for what is left once the target has the backlog, and returns the seconds.
     */
    double (*time_rest)(const struct cluster *cluster);
};

/* On the run's workload; or else on TPC-B and, unless it is quick, on inserts. */
void variant_race(const struct run *run, const struct variant *variant);
