/* Writes spread over 1,000 tables: each transaction updates a row of one, and inserts another. */
#include <stdlib.h>

#include "perf/workloads/workload.h"
#include "perf/workloads/writers.h"
#include "tests/support/sql.h"

enum {
    TABLES = 1000,
    FEWER_TABLES = 100
};

#define TABLE_COUNT "(SELECT count(*) FROM pg_tables WHERE tablename ~ '^t[0-9]+$')"
#define ANY_TABLE "'t' || 1 + floor(random() * " TABLE_COUNT ") AS relation"

static void create_tables(const char *database, unsigned count)
{
    sql_run(database,
            "DO $$ BEGIN FOR n IN 1..%u LOOP EXECUTE format('CREATE TABLE t%%s"
            " (id bigint PRIMARY KEY, amount int NOT NULL, at timestamptz)', n); END LOOP; END $$",
            count);
}

static void create(const struct server *server, const char *database)
{
    (void)server;
    create_tables(database, TABLES);
}

static void create_fewer(const struct server *server, const char *database)
{
    (void)server;
    create_tables(database, FEWER_TABLES);
}

static void fill(const struct server *server, const char *database, unsigned transactions)
{
    (void)server;
    (void)transactions;
    unsigned tables = (unsigned)strtoul(sql_value(database, "SELECT " TABLE_COUNT), NULL, 10);
    sql_run(database,
            "CREATE SEQUENCE ids START 101; DO $$ BEGIN FOR n IN 1..%u LOOP EXECUTE format("
            "'INSERT INTO t%%s SELECT g, 0 FROM generate_series(1, 100) g', n); END LOOP; END $$",
            tables);
    writers_define(database, tables, "",
                   "EXECUTE format('UPDATE t%1$s SET amount = amount + 1 WHERE id = %2$s;"
                   " INSERT INTO t%1$s VALUES (%3$s, 0, now())',"
                   " 1 + floor(random() * size), 1 + floor(random() * 100), nextval('ids'));");
}

/* A table gets too few rows from a batch for COPY to pay. */
static const struct step steps[] = {
    {STEP_UPDATE, NULL,
     "SELECT DISTINCT 1 + pick(100, lane) AS id, 1 AS amount, NULL::timestamptz AS at, " ANY_TABLE
     " FROM batch"},
    {STEP_INSERT, NULL,
     "SELECT 100 + number AS id, 0 AS amount, now() AS at, " ANY_TABLE " FROM batch"},
    {0},
};

const struct workload spread_workload = {
    .name = "spread",
    .description = "Many tables",
    .unit = "tx/s",
    .size = 200000,
    .goal = 2,
    .steps = steps,
    .create = create,
    .create_fewer = create_fewer,
    .fill = fill,
    .write = writers_run,
};
