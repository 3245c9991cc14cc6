/* What the command line asks of every benchmark. */
#pragma once

#include "perf/harness/report.h"
#include "perf/workloads/workload.h"

struct run {
    int version;      /* Of PostgreSQL. */
    bool quick;       /* Small and short: shows that all works, but its figures mean little. */
    bool alone;       /* Only Tailrace: no peers, and no ceiling. */
    unsigned rounds;  /* Of each race. */
    unsigned backlog; /* Its size for catching up, or 0 for each workload's own. */
    const struct workload *workload; /* The one to catch up on, or NULL for all. */
    const char *log;                 /* The source node's setting. */
    const char *settings;            /* More lines for the subscription's section. */
    struct report *report;
};

enum {
    RUN_QUICK_DIVISOR = 50
};

/* The size of a backlog of that workload: its own over the divisor, unless the run asks for
 * another. */
static inline unsigned run_backlog(const struct run *run, const struct workload *workload,
                                   unsigned divisor)
{
    return run->backlog != 0 ? run->backlog
                             : workload->size / (run->quick ? RUN_QUICK_DIVISOR : divisor);
}
