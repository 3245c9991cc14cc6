/* In the manner of sysbench's write-only test: each transaction updates an indexed column and an
 * unindexed one, deletes a row, and inserts it again. */
#include <glib.h>

#include "perf/workloads/workload.h"
#include "perf/workloads/writers.h"
#include "tests/support/sql.h"

static void create(const struct server *server, const char *database)
{
    (void)server;
    sql_run(database, "CREATE TABLE records (id int PRIMARY KEY, rank int NOT NULL,"
                      " body char(120) NOT NULL, pad char(60) NOT NULL);"
                      "CREATE INDEX ON records (rank)");
}

/* Each statement has its own third of the rows, so that the writers cannot deadlock. */
static void fill(const struct server *server, const char *database, unsigned transactions)
{
    (void)server;
    sql_run(database,
            "INSERT INTO records SELECT g, g * 7 %% %u, repeat(md5(g::text), 3), md5(g::text)"
            " FROM generate_series(0, 3 * %u - 1) g",
            transactions, transactions);
    writers_define(database, transactions, "chosen int;",
                   "chosen := floor(random() * size);"
                   "UPDATE records SET rank = rank + 1 WHERE id = chosen;"
                   "chosen := size + floor(random() * size);"
                   "UPDATE records SET body = repeat(md5(random()::text), 3) WHERE id = chosen;"
                   "chosen := 2 * size + floor(random() * size);"
                   "DELETE FROM records WHERE id = chosen;"
                   "INSERT INTO records VALUES (chosen, floor(random() * size),"
                   " repeat(md5(random()::text), 3), md5(i::text)) ON CONFLICT DO NOTHING;");
}

/* A delete and an insert of one key fold into an update. */
static const struct step steps[] = {
    {STEP_UPDATE, "records",
     "SELECT id, rank + 1 AS rank, body, pad FROM records"
     " WHERE id IN (SELECT pick(size, lane) FROM batch)"},
    {STEP_UPDATE, "records",
     "SELECT id, rank, repeat(md5(body), 3)::char(120) AS body, pad FROM records"
     " WHERE id IN (SELECT size + pick(size, lane) FROM batch)"},
    {STEP_UPDATE, "records",
     "SELECT id, floor(random() * (SELECT max(size) FROM batch))::int AS rank,"
     " repeat(md5(body), 3)::char(120) AS body, md5(pad)::char(60) AS pad FROM records"
     " WHERE id IN (SELECT 2 * size + pick(size, lane) FROM batch)"},
    {0},
};

const struct workload mixed_workload = {
    .name = "mixed",
    .description = "sysbench-style writes",
    .unit = "tx/s",
    .size = 150000,
    .goal = 2,
    .steps = steps,
    .create = create,
    .fill = fill,
    .write = writers_run,
};
