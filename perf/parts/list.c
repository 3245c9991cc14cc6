#include "perf/parts/parts.h"

const struct benchmark part_benchmarks[] = {
    {"capture", "Capture alone, beside pgoutput through pg_recvlogical", benchmark_capture},
    {"transit", "From reading the WAL to handing over to apply, pinned", benchmark_transit},
    {"queues", "Durable queue to durable queue, beside bare LMDB", benchmark_queues},
    {0},
};
