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

static const struct step update_steps[] = {
    {STEP_UPDATE, "items",
     "SELECT id, amount + 1 AS amount, now() AS at, note FROM items"
     " WHERE id IN (SELECT 1 + pick(greatest(size / 2, 1), lane) FROM batch)"},
    {0},
};

static const struct step insert_steps[] = {
    {STEP_COPY, "items", "SELECT number, number::int, now(), md5(number::text) FROM batch"},
    {0},
};

const struct workload updates_workload = {
    .name = "updates",
    .description = "One-row updates",
    .unit = "tx/s",
    .size = 1000000,
    .goal = 4,
    .steps = update_steps,
    .create = create,
    .fill = prepare_updates,
    .write = writers_run,
};

const struct workload inserts_workload = {
    .name = "inserts",
    .description = "One-row inserts",
    .unit = "tx/s",
    .size = 1500000,
    .goal = 5,
    .steps = insert_steps,
    .create = create,
    .fill = prepare_inserts,
    .write = writers_run,
};

const struct workload bulk_workload = {
    .name = "bulk",
    .description = "One large insert",
    .unit = "rows/s",
    .size = 3000000,
    .goal = 2.5,
    .one_transaction = true,
    .steps = insert_steps,
    .create = create,
    .write = insert_at_once,
};
