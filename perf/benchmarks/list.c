#include "perf/benchmarks/benchmark.h"

const struct benchmark whole_benchmarks[] = {
    {"catch-up", "A backlog, beside built-in replication and the target alone", benchmark_catch_up},
    {"pglogical", "A smaller backlog on PostgreSQL 15, beside pglogical too", benchmark_pglogical},
    {"modes", "A backlog with no conflicts, two-way and among peers", benchmark_modes},
    {"latency", "From commit to visible, beside built-in replication", benchmark_latency},
    {"source-cost", "The pgbench rate that the source loses", benchmark_source_cost},
    {"steady", "The highest load followed with under 1 s of lag", benchmark_steady},
    {"distant", "A backlog at a 50 ms round trip with 1% loss; needs root", benchmark_distant},
    {"growth", "Time and memory at ten times the backlog", benchmark_growth},
    {"deep-backlog", "Queues of 10 GB, built and drained; needs 30 GB of disk",
     benchmark_deep_backlog},
    {"restart", "From starting a killed node until commits arrive again", benchmark_restart},
    {"idle", "Processor time and memory with nothing to do", benchmark_idle},
    {"large-transaction", "Time and heap for 1 and 10 million rows", benchmark_large_transaction},
    {"large-value", "One value of 600 MB", benchmark_large_value},
    {"many-tables", "Starting on 10,000 tables", benchmark_many_tables},
    {"create", "Moving 1,000 tables to an empty database", benchmark_create},
    {"load", "A first load of one large table, beside built-in table sync", benchmark_load},
    {"load-small", "The same for 1,000 small tables", benchmark_load_small},
    {"diff", "Finding one changed byte among 10 million rows", benchmark_diff},
    {0},
};
