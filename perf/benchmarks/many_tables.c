/* Starting on a database of very many tables: for the first time, and again. */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/harness/nodes.h"
#include "tests/support/sql.h"

enum {
    TABLES = 10000,
    QUICK_TABLES = 500,
    TABLES_A_TRANSACTION = 500,
    GOAL_SECONDS = 10,
};

/* `statement` is for SQL's format(), with the table's number. */
static void for_each_table(const struct database *database, unsigned tables, const char *statement)
{
    sql_run(database->address,
            "DO $$ BEGIN SET synchronous_commit = off; FOR n IN 1..%u LOOP EXECUTE format('%s', n);"
            " IF n %% %d = 0 THEN COMMIT; END IF; END LOOP; END $$",
            tables, statement, TABLES_A_TRANSACTION);
}

static struct database database_of_tables(const struct run *run, unsigned tables)
{
    struct database database = database_new(run->version, &empty_workload);
    for_each_table(&database, tables,
                   "CREATE TABLE t%s (id int PRIMARY KEY, amount bigint, at timestamptz,"
                   " code varchar(20), done boolean)");
    database_settle(&database);
    return database;
}

static void start_nodes(void *cluster)
{
    cluster_start(cluster, NULL);
}

static void add_time(const struct run *run, unsigned tables, const char *name, double seconds,
                     enum goal goal)
{
    struct figure figure = {
        .unit = "s", .decimals = 2, .value = seconds, .goal = goal, .bound = GOAL_SECONDS};
    report_add(run->report, figure, "%u tables: %s", tables, name);
}

void benchmark_many_tables(const struct run *run)
{
    unsigned tables = run->quick ? QUICK_TABLES : TABLES;
    report_progress("%u tables", tables);
    struct database source = database_of_tables(run, tables);
    struct database target = database_of_tables(run, tables);
    struct cluster *cluster = nodes_configure(run, &source, &target, OVER_MEMIF);
    g_autoptr(GTimer) timer = g_timer_new();
    cluster_start(cluster, NULL);
    cluster_await(cluster, "nodes/0/capture/state", "capturing");
    add_time(run, tables, "first start, until capturing", g_timer_elapsed(timer, NULL), GOAL_UNDER);
    cluster_wait(cluster);
    add_time(run, tables, "first start, until all are loaded", g_timer_elapsed(timer, NULL),
             GOAL_NONE);

    nodes_stop(cluster);
    double seconds = database_time_arrival(&target, database_mark(&source), start_nodes, cluster);
    add_time(run, tables, "restart, until a commit arrives", seconds, GOAL_UNDER);
    for_each_table(&source, tables, "INSERT INTO t%1$s (id) VALUES (%1$s)");
    nodes_stop(cluster);
    database_verify(&target, database_digest(&source));
    database_end(&target);
    database_end(&source);
}
