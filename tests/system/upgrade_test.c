/* From the oldest version to the newest and back, behind pgbouncer. */
#include "tests/system/pooler.h"
#include "tests/system/shop.h"

enum {
    TRANSACTIONS_PER_SECOND = 60
};

/* With `is_managed`, as a role that has only what a managed service grants. */
static const char *make_database(const struct server *server, bool is_managed)
{
    const char *database = server_create_database(server, "app");
    if (!is_managed)
        return database;
    sql_run(database,
            "CREATE ROLE rds_superuser IN ROLE pg_monitor;"
            "CREATE ROLE chief LOGIN CREATEROLE CREATEDB REPLICATION IN ROLE rds_superuser;"
            "ALTER DATABASE app OWNER TO chief;"
            "GRANT SET ON PARAMETER session_replication_role TO chief");
    return text_of("%s user=chief", database);
}

static void await_writes(const char *pooler, int version)
{
    assert_value(pooler, text_of("%d", version),
                 "SELECT current_setting('server_version_num')::int / 10000");
    sql_await(pooler, "SELECT count(*) > %s + 10 FROM pgbench_history",
              sql_value(pooler, "SELECT count(*) FROM pgbench_history"));
}

static void upgrade_and_return(bool is_managed)
{
    require_postgresql(SERVER_NEWEST_VERSION);
    require_program(POOLER_PROGRAM);
    struct server *old = server_new();
    struct cluster *cluster =
        cluster_new(is_managed ? ONE_PROCESS : OVER_SOCKETS, make_database(old, is_managed),
                    make_database(server_new(.version = SERVER_NEWEST_VERSION), is_managed));
    EAST(cluster)->settings = WEST(cluster)->settings = is_managed ? "log = pgoutput" : "";
    cluster->subscriptions = "[subscription app]\nsource = east\ntarget = west\ntables = *\n";
    child_check(.arguments = STRINGS(server_program(old, "pgbench"), "--initialize",
                                     "--init-steps=dtGp", EAST(cluster)->database));
    const char *pooler = pooler_start(old, cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    const struct pooled_load load = pooled_load_start(old, pooler, TRANSACTIONS_PER_SECOND);
    await_writes(pooler, SERVER_OLDEST_VERSION);
    cluster_command(cluster, 0, "switchover", "--to", "west", "--yes");
    await_writes(pooler, SERVER_NEWEST_VERSION);
    cluster_command(cluster, 0, "switchback", "--yes");
    await_writes(pooler, SERVER_OLDEST_VERSION);
    const char *count = text_of("%lu", pooled_load_stop(&load));
    cluster_finish(cluster);
    assert_value(WEST(cluster)->database, count, "SELECT count(*) FROM pgbench_history");
}

Test(upgrade, and_back_with_no_error_in_pgbench)
{
    upgrade_and_return(false);
}

Test(upgrade, and_back_through_pgoutput_with_no_superuser)
{
    upgrade_and_return(true);
}
