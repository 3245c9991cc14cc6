/* What benchmarks add to tests/system/cluster.h. */
#pragma once

#include "perf/harness/database.h"
#include "perf/harness/run.h"
#include "tests/system/cluster.h"

enum {
    NODES_SOURCE,
    NODES_TARGET,
    NODES_COUNT
};

/* Two processes with default settings, but for those of the run. Starts nothing. */
struct cluster *nodes_configure(const struct run *run, const struct database *source,
                                const struct database *target, enum layout layout);

/* The same, started. Returns once the rows are loaded. */
struct cluster *nodes_new(const struct run *run, const struct database *source,
                          const struct database *target, enum layout layout);

/* Aborts if a running node has told of one. */
void nodes_require_no_reload(const struct cluster *cluster);

/* Waits until the target has everything, and stops both. */
void nodes_stop(struct cluster *cluster);

/* The same, and then verifies the copy and ends both databases. */
void nodes_finish(struct cluster *cluster, const struct database *source,
                  const struct database *target);

/* Words for the names of figures. */
const char *nodes_port(enum layout layout);
const char *nodes_role(unsigned node);
