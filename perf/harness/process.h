/* What a running process uses. */
#pragma once

#include <sys/types.h>

/* Of all its threads, in the kernel and out of it. */
double process_seconds(pid_t pid);

/* The same with its children, running or ended, as for a PostgreSQL server. */
double process_family_seconds(pid_t pid);

/* Resident, mapped files included. */
double process_resident_megabytes(pid_t pid);

/* The most that that has been. */
double process_peak_megabytes(pid_t pid);

/* Resident and backed by no file: the heap, with the stacks and DPDK's pools. Its children's are
 * added, and pages that they share are counted for each. */
double process_family_heap_megabytes(pid_t pid);
