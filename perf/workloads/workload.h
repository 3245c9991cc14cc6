/* What a benchmark writes to the source. `database` is a connection string, and the tables are in
 * the schema `public`. */
#pragma once

#include "tests/support/server.h"

struct workload {
    const char *name;
    const char *unit;
    unsigned size; /* Of a full backlog: transactions, or the rows of its only one. */
    double goal;   /* For catching up, as a multiple of built-in replication's rate. */

    /* Makes the tables, empty. Sources and targets both get them. May be NULL. */
    void (*create)(const struct server *server, const char *database);

    /* Gives the source its first rows, as many as suit backlogs of that size. May be NULL. */
    void (*fill)(const struct server *server, const char *database, unsigned size);

    /* Commits a backlog, as fast as it can. It need not be flushed. */
    void (*write)(const char *database, unsigned size);
};

extern const struct workload tpcb_workload, updates_workload, inserts_workload, bulk_workload,
    mixed_workload, spread_workload, documents_workload;

/* All of those, and then NULL. */
extern const struct workload *const workloads[];

/* Has no tables, and writes nothing. */
extern const struct workload empty_workload;

/* NULL if there is none of that name. */
const struct workload *workload_find(const char *name);

/* Starts pgbench's own TPC-B on the tables of tpcb_workload, until it is killed. */
struct child *tpcb_start_steady(const struct server *server, const char *database,
                                unsigned per_second);
