/* One table of short rows: updated or filled a row at a time, or filled by one statement. */
#include <glib.h>

#include "perf/workloads/workload.h"
#include "perf/workloads/writers.h"
#include "tests/support/sql.h"

static void create(const struct server *server, const char *database)
{
    (void)server;
    sql_run(database, "CREATE TABLE items (id bigserial PRIMARY KEY, amount int NOT NULL,"
                      " at timestamptz NOT NULL DEFAULT now(), note text)");
}

static void insert_at_once(const char *database, unsigned rows)
{
    sql_run(database,
            "INSERT INTO items (amount, note) SELECT g, md5(g::text) FROM generate_series(1, %u) g",
            rows);
}

static void prepare_updates(const struct server *server, const char *database,
                            unsigned transactions)
{
    (void)server;
    unsigned rows = MAX(transactions / 2, 1);
    insert_at_once(database, rows);
    writers_define(database, rows, "item bigint;",
                   "item := 1 + floor(random() * size);"
                   "UPDATE items SET amount = amount + 1, at = now() WHERE id = item;");
}

static void prepare_inserts(const struct server *server, const char *database,
                            unsigned transactions)
{
    (void)server;
    writers_define(database, transactions, "",
                   "INSERT INTO items (amount, note) VALUES (i, md5(i::text));");
}

const struct workload updates_workload = {
    .name = "updates",
    .unit = "tx/s",
    .size = 1000000,
    .goal = 4,
    .create = create,
    .fill = prepare_updates,
    .write = writers_run,
};

const struct workload inserts_workload = {
    .name = "inserts",
    .unit = "tx/s",
    .size = 1500000,
    .goal = 5,
    .create = create,
    .fill = prepare_inserts,
    .write = writers_run,
};

const struct workload bulk_workload = {
    .name = "bulk",
    .unit = "rows/s",
    .size = 3000000,
    .goal = 2.5,
    .create = create,
    .write = insert_at_once,
};
