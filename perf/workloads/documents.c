/* Wide rows: each transaction inserts a jsonb of about 4 kB, and changes a member of an old one. */
#include "perf/workloads/workload.h"
#include "perf/workloads/writers.h"
#include "tests/support/sql.h"

static void create(const struct server *server, const char *database)
{
    (void)server;
    sql_run(database, "CREATE TABLE documents (id bigserial PRIMARY KEY, body jsonb NOT NULL)");
}

static void fill(const struct server *server, const char *database, unsigned transactions)
{
    (void)server;
    sql_run(database,
            "INSERT INTO documents (body) SELECT (SELECT jsonb_object_agg('field' || f,"
            " jsonb_build_object('count', f * g, 'code', md5(f || ' ' || g), 'open', f > 20))"
            " FROM generate_series(1, 50) f) FROM generate_series(1, %u) g",
            transactions);
    writers_define(database, transactions, "chosen bigint; changed jsonb;",
                   "chosen := 1 + floor(random() * size);"
                   "UPDATE documents SET body = jsonb_set(body, '{field1,count}', to_jsonb(i))"
                   " WHERE id = chosen RETURNING body INTO changed;"
                   "INSERT INTO documents (body) VALUES (changed);");
}

static const struct step steps[] = {
    {STEP_UPDATE, "documents",
     "SELECT id, jsonb_set(body, '{field1,count}', to_jsonb(random())) AS body FROM documents"
     " WHERE id IN (SELECT 1 + pick(size, lane) FROM batch)"},
    {STEP_COPY, "documents",
     "SELECT size + number, body FROM batch JOIN documents ON id = 1 + number % size"},
    {0},
};

const struct workload documents_workload = {
    .name = "documents",
    .description = "Wide jsonb rows",
    .unit = "tx/s",
    .size = 20000,
    .goal = 2,
    .steps = steps,
    .create = create,
    .fill = fill,
    .write = writers_run,
};
