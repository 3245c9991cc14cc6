/* Writes spread over 1,000 tables: each transaction updates a row of one, and inserts another. */
#include "perf/workloads/workload.h"
#include "perf/workloads/writers.h"
#include "tests/support/sql.h"

enum {
    TABLES = 1000
};

static void create(const struct server *server, const char *database)
{
    (void)server;
    sql_run(database,
            "DO $$ BEGIN FOR n IN 1..%d LOOP EXECUTE format('CREATE TABLE t%%s"
            " (id bigint PRIMARY KEY, amount int NOT NULL, at timestamptz)', n); END LOOP; END $$",
            TABLES);
}

static void fill(const struct server *server, const char *database, unsigned transactions)
{
    (void)server;
    (void)transactions;
    sql_run(database,
            "CREATE SEQUENCE ids START 101; DO $$ BEGIN FOR n IN 1..%d LOOP EXECUTE format("
            "'INSERT INTO t%%s SELECT g, 0 FROM generate_series(1, 100) g', n); END LOOP; END $$",
            TABLES);
    writers_define(database, TABLES, "",
                   "EXECUTE format('UPDATE t%1$s SET amount = amount + 1 WHERE id = %2$s;"
                   " INSERT INTO t%1$s VALUES (%3$s, 0, now())',"
                   " 1 + floor(random() * size), 1 + floor(random() * 100), nextval('ids'));");
}

const struct workload spread_workload = {
    .name = "spread",
    .unit = "tx/s",
    .size = 200000,
    .goal = 2,
    .create = create,
    .fill = fill,
    .write = writers_run,
};
