#include "perf/workloads/workload.h"

#include <string.h>

const struct workload *const workloads[] = {
    &tpcb_workload,  &updates_workload, &inserts_workload,   &bulk_workload,
    &mixed_workload, &spread_workload,  &documents_workload, NULL};

const struct workload empty_workload = {.name = "empty"};

const struct workload *workload_find(const char *name)
{
    const struct workload *const *workload = workloads;
    while (*workload != NULL && strcmp((*workload)->name, name) != 0)
        workload++;
    return *workload;
}
