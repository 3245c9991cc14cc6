/* A benchmark starts its own servers, adds its figures to the report, and verifies its copies. To
 * add one, give it a file here and a line in list.c. */
#pragma once

#include "perf/harness/run.h"

struct benchmark {
    const char *name;
    const char *summary;
    void (*perform)(const struct run *run);
};

/* Of the whole product, and of its parts alone (perf/parts). Each ends with a NULL name. */
extern const struct benchmark whole_benchmarks[], part_benchmarks[];

void benchmark_catch_up(const struct run *run);
void benchmark_pglogical(const struct run *run);
void benchmark_modes(const struct run *run);
void benchmark_events(const struct run *run);
void benchmark_messages(const struct run *run);
void benchmark_latency(const struct run *run);
void benchmark_source_cost(const struct run *run);
void benchmark_steady(const struct run *run);
void benchmark_distant(const struct run *run);
void benchmark_growth(const struct run *run);
void benchmark_deep_backlog(const struct run *run);
void benchmark_restart(const struct run *run);
void benchmark_switchover(const struct run *run);
void benchmark_takeover(const struct run *run);
void benchmark_mirroring(const struct run *run);
void benchmark_tcp(const struct run *run);
void benchmark_idle(const struct run *run);
void benchmark_large_transaction(const struct run *run);
void benchmark_large_value(const struct run *run);
void benchmark_many_tables(const struct run *run);
void benchmark_create(const struct run *run);
void benchmark_load(const struct run *run);
void benchmark_load_small(const struct run *run);
void benchmark_diff(const struct run *run);
