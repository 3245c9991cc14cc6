/* The contenders take turns at the same backlog, each into a server of its own. */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/contenders/backlog.h"

enum {
    QUICK_DIVISOR = 50
};

static void race(const struct run *run, const struct workload *workload, unsigned size)
{
    g_autofree char *name = g_strdup_printf("catch-up, %s (%u)", workload->name, size);
    report_progress("%s", name);
    struct field *field = field_new(run, .workload = workload, .size = size, .layout = OVER_MEMIF);
    struct samples rates[FIELD_LIMIT] = {0};
    for (unsigned round = 0; round < run->rounds; round++)
        backlog_race(field, size, round, rates);
    backlog_report(run->report, field, name, rates, workload->goal);
    field_free(field);
}

void benchmark_catch_up(const struct run *run)
{
    for (size_t index = 0; workloads[index] != NULL; index++) {
        unsigned usual = workloads[index]->size / (run->quick ? QUICK_DIVISOR : 1);
        if (run->workload == NULL || run->workload == workloads[index])
            race(run, workloads[index], run->backlog != 0 ? run->backlog : usual);
    }
}
