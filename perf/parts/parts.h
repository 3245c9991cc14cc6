/* Benchmarks of the parts between the WAL and apply, each alone, and what they all use. */
#pragma once

#include "dataplane/base/error.h"
#include "perf/benchmarks/benchmark.h"
#include "tests/support/settings.h"

enum {
    PART_INCARNATION = 7
};

void benchmark_capture(const struct run *run);
void benchmark_transit(const struct run *run);
void benchmark_queues(const struct run *run);

/* Ends the run unless the call that was given `error` succeeded. */
static inline void require(bool succeeded, const struct error *error)
{
    if (!succeeded)
        test_abort("%s", error->text);
}
