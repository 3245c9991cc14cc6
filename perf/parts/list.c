#include "perf/benchmarks/benchmark.h"

const struct benchmark part_benchmarks[] = {
    {0},
};
