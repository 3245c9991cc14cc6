/* What a benchmark writes to the source. `database` is a connection string, and the tables are in
 * the schema `public`. */
#pragma once

#include "tests/support/server.h"

struct workload {
    const char *name;
    unsigned transactions; /* The size of a full backlog. */

    /* Makes the tables, empty. Sources and targets both get them. */
    void (*create)(const struct server *server, const char *database);

    /* Gives the source its first rows, as many as suit backlogs of that size. */
    void (*fill)(const struct server *server, const char *database, unsigned transactions);

    /* Commits that many transactions, as fast as it can. They need not be flushed. */
    void (*write)(const char *database, unsigned transactions);
};

extern const struct workload tpcb_workload;

/* Starts pgbench's own TPC-B on the tables of tpcb_workload, until it is killed. */
struct child *tpcb_start_steady(const struct server *server, const char *database,
                                unsigned per_second);
