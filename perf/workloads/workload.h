/* What a benchmark writes to the source. `database` is a connection string, and the tables are in
 * the schema `public`. */
#pragma once

#include "tests/support/server.h"

enum step_verb {
    STEP_COPY,
    STEP_INSERT,
    STEP_UPDATE
};

/* One kind of change that a batch of the workload's transactions comes to, for the target's
 * ceiling.
 *
 * `rows` is a query for whole rows, as a log has them: each once, with the key first, and with the
 * table's names and types. It reads `batch`, which has a row for each transaction: its `number`,
 * which no other has, the backlog's `size`, and the connection's `lane`. pick(n, lane) draws a
 * number below n that the other connection never does, unless n is 1. */
struct step {
    enum step_verb verb;
    const char *table; /* If NULL, the last column of `rows`, called `relation`, names it. */
    const char *rows;
};

struct workload {
    const char *name;
    const char *description; /* For charts. */
    const char *unit;
    unsigned size; /* Of a full backlog: transactions, or the rows of its only one. */
    double goal;   /* For catching up, as a multiple of built-in replication's rate. */
    bool one_transaction;
    const struct step *steps; /* They end with an empty one. */

    /* Makes the tables, empty. Sources and targets both get them. May be NULL. */
    void (*create)(const struct server *server, const char *database);

    /* Serves a quick run in its place, where that is slow. May be NULL. */
    void (*create_fewer)(const struct server *server, const char *database);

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

struct pgbench_result {
    double transactions;
    double per_second;
};

/* Runs it as fast as it goes, with four clients and synchronous commits. */
struct pgbench_result tpcb_run_pgbench(const struct server *server, const char *database,
                                       unsigned seconds);
