/* `tailrace switchover`, and the fence. */
#include "tests/system/journey.h"

#define TO_WEST "switchover", "--to", "west", "--yes"

static struct journey *start_busy(enum layout layout, const char *more)
{
    struct journey *journey = journey_new(layout);
    shop_configure(&journey->shop, more);
    journey_start(journey);
    journey_start_client(journey);
    journey_await_writes(journey, journey->east);
    return journey;
}

static const char *table_file(const char *database)
{
    return sql_value(database, "SELECT pg_relation_filenode('ledger')");
}

Test(switchover, there_and_back_under_load_with_schema_changes)
{
    struct journey *journey = start_busy(OVER_SOCKETS, "");
    struct cluster *cluster = journey->cluster;
    const char *files = text_of("%s %s", table_file(journey->east), table_file(journey->west));
    const char *text = cluster_command(cluster, 0, TO_WEST);
    assert_contains(text, "fence east, which then takes no writes");
    assert_contains(text, "Node west now takes the writes of orders");
    journey_await_writes(journey, journey->west);
    assert_contains(cluster_command(cluster, 0, TO_WEST), "is the source of orders already");
    sql_run(journey->west, "ALTER TABLE orders ADD seen bool DEFAULT true;"
                           "CREATE TABLE later (id serial PRIMARY KEY);"
                           "INSERT INTO later DEFAULT VALUES");
    cluster_wait(cluster);
    await_fence(journey->east);
    assert_fenced(journey->east, "TRUNCATE later");
    cluster_command(cluster, 0, "switchback", "--yes");
    assert_value(journey->east, "2", "INSERT INTO later DEFAULT VALUES RETURNING id");
    journey_finish(journey, EAST(cluster));
    cr_assert_str_eq(text_of("%s %s", table_file(journey->east), table_file(journey->west)), files);
}

Test(switchover, killed_at_every_step)
{
    struct journey *journey = start_busy(OVER_SOCKETS, "");
    cr_assert_str_eq(journey_stumble(journey, 0, TO_WEST),
                     "[set_up][capture][catch_up][pause][fence][drain][point][open][resume][audit]"
                     "[reverse][tidy]");
    journey_finish(journey, WEST(journey->cluster));
}

Test(switchover, is_taken_back_from_any_step_before_the_turn)
{
    static const char *const steps[] = {"set_up", "capture", "catch_up", "pause", "fence", "drain"};
    struct journey *journey = start_busy(ONE_PROCESS, "");
    for (unsigned index = 0; index < G_N_ELEMENTS(steps); index++) {
        if (!test_full() && index % 3 != test_seed() % 3)
            continue;
        journey_kill_after(journey, steps[index], TO_WEST);
        cluster_await(journey->cluster, "warnings", "--abort takes it back");
        journey_stumble(journey, 0, "switchover", "--abort", "--yes");
        journey_await_writes(journey, journey->east);
        assert_value(journey->east, "0", "SELECT count(*) FROM pg_trigger WHERE tgname ~ 'fence'");
    }
    journey_kill_after(journey, "point", TO_WEST);
    assert_contains(cluster_command(journey->cluster, 1, "switchover", "--abort", "--yes"),
                    "past the point of no return");
    cluster_command(journey->cluster, 0, TO_WEST);
    journey_finish(journey, WEST(journey->cluster));
}

Test(switchover, a_hook_that_fails_takes_it_back_unless_it_has_turned)
{
#define HOOK "echo $TAILRACE_HOOK-$TAILRACE_TO >> %1$s/calls && test ! -e %1$s/$TAILRACE_HOOK\n"
    struct journey *journey = journey_new(ONE_PROCESS);
    struct cluster *cluster = journey->cluster;
    shop_configure(
        &journey->shop,
        text_of("[hooks]\npause = " HOOK "point = " HOOK "resume = " HOOK, cluster->folder));
    journey_start(journey);
    journey_start_client(journey);
    const char *point = cluster_path(cluster, "point");
    const char *resume = cluster_path(cluster, "resume");
    file_write(point, "");
    assert_contains(cluster_command(cluster, 1, TO_WEST), "All was taken back");
    journey_await_writes(journey, journey->east);
    cr_assert_eq(rename(point, resume), 0);
    assert_contains(cluster_command(cluster, 1, TO_WEST), "past the point of no return");
    cr_assert_eq(unlink(resume), 0);
    cluster_command(cluster, 0, TO_WEST);
    cr_assert_str_eq(file_text(cluster_path(cluster, "calls")),
                     "pause-west\npoint-west\npoint-east\nresume-east\n"
                     "pause-west\npoint-west\nresume-west\nresume-west\n");
    journey_finish(journey, WEST(cluster));
}

Test(switchover, a_dry_run_changes_nothing_and_finds_what_is_in_the_way)
{
    struct shop shop = shop_running_apart(ONE_PROCESS, "SELECT", "", "");
    struct cluster *cluster = shop.cluster;
    assert_contains(cluster_command(cluster, 0, "switchover", "--to", "west", "--dry-run"),
                    "Nothing stands in the way");
    assert_contains(cluster_command(cluster, 2, "switchover", "--to", "west"), "--yes");
    assert_contains(cluster_command(cluster, 2, "switchover", "--to", "north"), "north");
    sql_run(shop.target, "ALTER TABLE orders ADD CHECK (amount > -5)");
    assert_contains(cluster_command(cluster, 1, TO_WEST), "diff --schema");
    sql_run(shop.target, "ALTER TABLE orders DROP CONSTRAINT orders_amount_check");
    sql_run(shop.target, "SELECT pg_create_physical_replication_slot('s' || g) FROM"
                         " generate_series(1, current_setting('max_replication_slots')::int) g");
    assert_contains(cluster_command(cluster, 1, "switchover", "--to", "west", "--dry-run"),
                    "max_replication_slots");
    assert_value(shop.source, "0", "SELECT count(*) FROM pg_trigger WHERE tgname ~ 'fence'");
    shop_trade(&shop);
    cluster_finish(cluster);
}

Test(switchover, open_and_prepared_transactions_are_waited_for)
{
    struct journey *journey = start_busy(ONE_PROCESS, "");
    struct cluster *cluster = journey->cluster;
    PGconn *writer = sql_connect(journey->east);
    PGconn *reader = sql_connect(journey->east);
    journey_kill_after(journey, "catch_up", TO_WEST);
    sql_session_run(writer, "BEGIN; INSERT INTO orders VALUES (500)");
    struct child *hasty = cluster_spawn(cluster, TO_WEST, "--timeout", "0.2");
    cr_assert(child_await_text(hasty, "[unpause]", TEST_PATIENCE_SECONDS));
    sql_session_run(writer, "COMMIT");
    const char *text = cluster_collect(cluster, hasty, 1);
    assert_contains(text, text_of("process %d on node east", PQbackendPID(writer)));
    assert_contains(text, "All was taken back");
    journey_kill_after(journey, "catch_up", TO_WEST);
    sql_session_run(reader, "PREPARE change AS UPDATE orders SET amount = 0 WHERE id = 3;"
                            "EXECUTE change");
    sql_session_run(reader, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM orders");
    sql_session_run(writer, "BEGIN; INSERT INTO orders VALUES (501)");
    sql_run(journey->east, "BEGIN; INSERT INTO orders VALUES (502); PREPARE TRANSACTION 'late'");
    struct child *command = cluster_spawn(cluster, TO_WEST);
    cr_assert(child_await_text(command, "COMMIT PREPARED 'late'", TEST_PATIENCE_SECONDS));
    PGconn *latecomer = sql_connect(journey->east);
    PQclear(PQexec(latecomer, "DELETE FROM orders"));
    assert_contains(PQerrorMessage(latecomer), "takes them on node west");
    PQfinish(latecomer);
    sql_run(journey->east, "COMMIT PREPARED 'late'");
    sql_session_run(writer, "COMMIT");
    cluster_collect(cluster, command, 0);
    assert_value(journey->west, "2", "SELECT count(*) FROM orders WHERE id > 500");
    PQclear(PQexec(reader, "EXECUTE change"));
    assert_contains(PQerrorMessage(reader), "takes them on node west");
    PQfinish(reader);
    PQfinish(writer);
    journey_finish(journey, WEST(cluster));
}

Test(switchover, an_owner_does_not_write_past_the_fence_unnoticed)
{
    static const char trick[] = "ALTER TABLE orders DISABLE TRIGGER USER;"
                                "UPDATE orders SET amount = amount - 1 WHERE id = 1;"
                                "ALTER TABLE orders ENABLE TRIGGER USER";
    struct journey *journey = start_busy(ONE_PROCESS, "");
    struct cluster *cluster = journey->cluster;
    journey_kill_after(journey, "point", TO_WEST);
    sql_run(journey->east,
            "SET session_replication_role = replica; DELETE FROM orders WHERE id = 2");
    assert_contains(cluster_command(cluster, 1, TO_WEST), "a fence was written past");
    cluster_await(cluster, "subscriptions/0/failover/obstacles", "breach");
    cluster_command(cluster, 0, "repair", "--yes");
    cluster_command(cluster, 0, "diff");
    cluster_await(cluster, "subscriptions/0/failover/safe", "true");
    sql_run(journey->east, trick);
    cluster_await(cluster, "subscriptions/0/failover/obstacles", "breach");
    cluster_command(cluster, 0, "repair", "--yes");
    cluster_command(cluster, 0, "diff");
    cluster_await(cluster, "subscriptions/0/failover/safe", "true");
    cluster_stop(cluster, NULL);
    sql_run(journey->east, "DROP TRIGGER %s ON orders",
            sql_value(journey->east, "SELECT tgname FROM pg_trigger WHERE tgname ~ 'fence'"));
    cluster_start(cluster, NULL);
    cluster_await(cluster, "subscriptions/0/failover/obstacles", "breach");
    journey_finish(journey, WEST(cluster));
}

/* The lock keeps the drain going until there is more in the log than it waits for. */
Test(switchover, what_the_heir_takes_past_the_drain_is_no_gap_behind_the_fence)
{
    struct journey *journey = journey_new(ONE_PROCESS);
    struct cluster *cluster = journey->cluster;
    shop_configure(&journey->shop, "[hooks]\nresume = sleep 2\n");
    journey_start(journey);
    journey_start_client(journey);
    journey_kill_after(journey, "pause", TO_WEST);
    PGconn *lock = sql_connect(journey->west);
    sql_session_run(lock, "BEGIN; LOCK orders IN SHARE MODE");
    sql_run(journey->east, "DELETE FROM orders WHERE id = 2");
    struct child *command = cluster_spawn(cluster, TO_WEST);
    await_fence(journey->east);
    cluster_command(cluster, 1, "wait", "--timeout", "1");
    cluster_command(cluster, 1, "wait", "--timeout", "1");
    PQfinish(lock);
    const char *said = cluster_collect(cluster, command, 0);
    cr_assert_null(strstr(said, "past its fence"), "%s", said);
    journey_finish(journey, WEST(cluster));
}

Test(switchover, a_switched_log_source_holds_again_on_the_way_back)
{
    struct journey *journey = start_busy(ONE_PROCESS, "");
    struct cluster *cluster = journey->cluster;
    cluster_command(cluster, 0, "-n", "east", "switch-log", "pgoutput", "--yes");
    for (int round = 0; round < 2; round++) {
        cluster_command(cluster, 0, TO_WEST);
        cluster_command(cluster, 0, "switchback", "--yes");
        cluster_await(cluster, "nodes/0/capture/log", "pgoutput");
    }
    sql_run(journey->east, "CREATE TABLE names (id int PRIMARY KEY, name regclass);"
                           "INSERT INTO names VALUES (1, 'pg_class')");
    journey_finish(journey, EAST(cluster));
}

Test(switchover, another_target_follows_the_new_source)
{
    struct journey *journey = journey_new(OVER_SOCKETS);
    struct cluster *cluster = journey->cluster;
    cluster_add_node(cluster, "north", server_create_database(server_new(), "third"));
    cluster->subscriptions = "[subscription orders]\nsource = east\ntarget = west, north\n"
                             "tables = public.*\nfence = yes\n";
    journey_start(journey);
    const char *file = table_file(cluster->nodes[2].database);
    journey_start_client(journey);
    cluster_command(cluster, 0, TO_WEST);
    journey_finish(journey, WEST(cluster));
    cr_assert_str_eq(table_file(cluster->nodes[2].database), file);
}

Test(switchover, several_databases_move_together)
{
    struct journey *journey = journey_new(ONE_PROCESS);
    struct cluster *cluster = journey->cluster;
    const char *east = server_create_database(journey->servers[0], "stock");
    const char *west = server_create_database(journey->servers[1], "stock");
    sql_run(east, "CREATE TABLE parts (id serial PRIMARY KEY); INSERT INTO parts DEFAULT VALUES");
    cluster_add_node(cluster, "east2", east);
    cluster_add_node(cluster, "west2", west);
    shop_configure(
        &journey->shop,
        text_of("[subscription stock]\nsource = east2\ntarget = west2\ntables = public.*\n"
                "[hooks]\npause = echo $TAILRACE_SUBSCRIPTIONS >> %s/calls\n",
                cluster->folder));
    journey_start(journey);
    journey_start_client(journey);
    journey_kill_after(journey, "fence", "switchover", "--to", "west,west2", "--yes");
    cluster_command(cluster, 0, TO_WEST);
    cr_assert_str_eq(file_text(cluster_path(cluster, "calls")), "orders,stock\n");
    journey_await_writes(journey, journey->west);
    journey_stop_client(journey);
    assert_fenced(east, "DELETE FROM parts");
    assert_value(west, "2", "INSERT INTO parts DEFAULT VALUES RETURNING id");
    cluster_wait(cluster);
    cluster_require_equal(cluster, east, west);
    cluster_require_equal(cluster, journey->east, journey->west);
    cluster_stop(cluster, NULL);
}

/* The file still names east as the source. */
Test(switchover, outlasts_the_data_dirs_and_remove_takes_the_fence_away)
{
    struct journey *journey = start_busy(ONE_PROCESS, "");
    struct cluster *cluster = journey->cluster;
    cluster_command(cluster, 0, TO_WEST);
    journey_await_writes(journey, journey->west);
    cluster_stop(cluster, NULL);
    node_delete_data_dir(EAST(cluster));
    node_delete_data_dir(WEST(cluster));
    cluster_start(cluster, NULL);
    journey_finish(journey, WEST(cluster));
    cluster_command(cluster, 0, "remove", "--yes");
    for (unsigned index = 0; index < cluster->node_count; index++)
        assert_value(cluster->nodes[index].database, "0",
                     "SELECT (SELECT count(*) FROM pg_replication_slots) + count(*) FROM pg_proc"
                     " WHERE proname ~ 'tailrace'");
}
