/* Starting on a database of very many tables: for the first time, again, and with an empty target.
 */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/harness/nodes.h"
#include "tests/support/sql.h"

enum {
    TABLES = 10000,
    QUICK_TABLES = 500,
    TABLES_A_TRANSACTION = 500,
    GOAL_SECONDS = 10,
    CREATED_TABLES = 1000,
    QUICK_CREATED_TABLES = 100,
    ROWS_A_TABLE = 1000,
    CREATION_GOAL_SECONDS = 60,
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
    nodes_finish(cluster, &source, &target);
}

/* The time ends when a row that was added to every table after the load has arrived. */
void benchmark_create(const struct run *run)
{
    unsigned tables = run->quick ? QUICK_CREATED_TABLES : CREATED_TABLES;
    report_progress("creating %u tables", tables);
    struct database source = database_new(run->version, &empty_workload);
    struct database target = database_new(run->version, &empty_workload);
    g_autofree char *creation = g_strdup_printf(
        "CREATE TABLE t%%1$s (id serial PRIMARY KEY, amount bigint CHECK (amount > 0), code text,"
        " at timestamptz DEFAULT now()); CREATE INDEX ON t%%1$s (code);"
        " INSERT INTO t%%1$s (amount, code) SELECT g, md5(g::text) FROM generate_series(1, %d) g",
        ROWS_A_TABLE);
    for_each_table(&source, tables, creation);
    database_settle(&source);
    struct cluster *cluster = nodes_configure(run, &source, &target, OVER_MEMIF);
    cluster->subscriptions = "[subscription all]\nsource = east\ntarget = west\ntables = *\n";
    cluster_write(cluster);
    g_autoptr(GTimer) timer = g_timer_new();
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    for_each_table(&source, tables, "INSERT INTO t%s (amount) VALUES (1)");
    cluster_wait(cluster);
    struct figure figure = {.unit = "s", .decimals = 1, .value = g_timer_elapsed(timer, NULL)};
    report_add(run->report, with_goal(figure, GOAL_UNDER, CREATION_GOAL_SECONDS),
               "%u tables: created, loaded, indexed and following", tables);
    cluster_command(cluster, 0, "diff", "--schema");
    nodes_finish(cluster, &source, &target);
}
