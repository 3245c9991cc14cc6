/* A pgbouncer in front of a cluster's first two nodes, with the hooks that the manual gives, and
 * pgbench through it. Free of Criterion, so that benchmarks can link it. */
#pragma once

#include "tests/support/server.h"
#include "tests/system/cluster.h"

#define POOLER_PROGRAM "/usr/sbin/pgbouncer"

/* Adds the hooks to the cluster's subscriptions, and writes its file. Returns the connection
 * string, which leads to the first node's database for now. */
const char *pooler_start(const struct server *server, struct cluster *cluster);

/* TPC-B, until it is stopped. It logs each transaction to the file that `log` names. */
struct pooled_load {
    struct child *pgbench;
    const char *log;
};

/* With a rate of 0, as fast as it goes. */
struct pooled_load pooled_load_start(const struct server *server, const char *pooler,
                                     unsigned per_second);

/* Aborts if it has seen any error. Returns the number of its transactions. */
unsigned long pooled_load_stop(const struct pooled_load *load);
