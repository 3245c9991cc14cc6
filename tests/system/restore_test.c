/* Sources that lose their data_dir or slot, and databases that go back in time. */
#include "tests/system/shop.h"

static const char tables[] =
    "CREATE TABLE visits (page text); CREATE TABLE notes (id int PRIMARY KEY)";

static void work(const struct shop *shop)
{
    shop_trade(shop);
    sql_run(shop->source, "INSERT INTO visits VALUES (repeat(md5(random()::text), 300));"
                          "INSERT INTO notes (id) SELECT count(*) FROM notes");
}

static void remove_folder(const char *path)
{
    child_check(.arguments = STRINGS("rm", "-r", path));
}

static void copy_folder(const char *from, const char *to)
{
    child_check(.arguments = STRINGS("cp", "-a", from, to));
}

static void drop_slot(const struct shop *shop)
{
    sql_await(shop->source,
              "SELECT pg_drop_replication_slot(slot_name) IS NOT NULL FROM pg_replication_slots");
}

/* ---- A source's own state ---- */

static void lose_source_state(const char *settings)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, tables, settings, "");
    struct cluster *cluster = shop.cluster;
    const char *copy = shop_copy_number(&shop);
    PGconn *open = sql_connect(shop.source);
    sql_session_run(open, "BEGIN; INSERT INTO visits VALUES ('open all along')");
    work(&shop);
    cluster_wait(cluster);
    cluster_stop(cluster, WEST(cluster));
    work(&shop);
    sql_session_run(open, "COMMIT");
    PQfinish(open);
    cluster_kill(cluster, EAST(cluster));
    node_delete_data_dir(EAST(cluster));
    work(&shop);
    cluster_start(cluster, NULL);
    cluster_converge(cluster);
    node_expect_log(WEST(cluster), "has begun a new stream");

    cluster_stop(cluster, EAST(cluster));
    work(&shop);
    drop_slot(&shop);
    cluster_start(cluster, EAST(cluster));
    cluster_converge(cluster);
    node_expect_log(EAST(cluster), "is made again");

    cluster_kill(cluster, EAST(cluster));
    work(&shop);
    cr_assert_eq(truncate(text_of("%s/state/data.mdb", EAST(cluster)->data_dir), 9000), 0);
    const char *verified = cluster_command(cluster, 1, "queue", "verify");
    assert_contains(verified, "is damaged");
    assert_contains(verified, "receive-orders");
    cluster_start(cluster, EAST(cluster));
    cluster_converge(cluster);
    node_expect_log(EAST(cluster), "restart state");
    cr_assert_str_eq(shop_copy_number(&shop), copy);
    cluster_finish(cluster);
}

Test(restore, a_lost_data_dir_slot_or_state_is_rebuilt_from_the_wal_files)
{
    lose_source_state("log = files");
}

Test(restore, and_from_the_wal_stream)
{
    lose_source_state("log = stream");
}

Test(restore, what_cannot_be_proved_is_named_and_reloaded)
{
    struct shop shop = shop_running_apart(ONE_PROCESS, tables, "", "reload = manual\n");
    struct cluster *cluster = shop.cluster;
    const char *copy = shop_copy_number(&shop);
    cluster_stop(cluster, NULL);
    work(&shop);
    shop_run_on_both(&shop, "ALTER TABLE notes ADD line text");
    work(&shop);
    node_delete_data_dir(EAST(cluster));
    cluster_start(cluster, NULL);
    shop_expect_stop(&shop, "public.notes", "tailrace reload 'public.notes'");
    cluster_await(cluster, "subscriptions/0/tables/active", "2");
    cluster_command(cluster, 0, "reload", "notes", "--yes");
    cluster_converge(cluster);
    cr_assert_str_eq(shop_copy_number(&shop), copy);

    cluster_stop(cluster, NULL);
    work(&shop);
    drop_slot(&shop);
    recycle_wal(shop.source);
    cluster_start(cluster, NULL);
    shop_expect_stop(&shop, "3 tables are not being replicated", "tailrace reload");
    cluster_command(cluster, 0, "reload", "public.*", "--yes");
    cluster_finish(cluster);
}

Test(restore, under_pgoutput_a_lost_data_dir_costs_a_reload)
{
    struct shop shop = shop_running_apart(ONE_PROCESS, tables, "log = pgoutput", "");
    cluster_stop(shop.cluster, NULL);
    work(&shop);
    node_delete_data_dir(EAST(shop.cluster));
    shop_start(&shop);
    node_expect_log(EAST(shop.cluster), "every table needs a reload");
    cluster_finish(shop.cluster);
}

/* ---- Targets ---- */

static void back_up(struct server *server, const char *name)
{
    server_stop(server);
    child_check(.arguments = STRINGS("rm", "-rf", scratch_path("%s", name)));
    copy_folder(server_data_folder(server), scratch_path("%s", name));
    server_start(server);
}

static void put_back(struct server *server, const char *name)
{
    server_stop_immediately(server);
    remove_folder(server_data_folder(server));
    copy_folder(scratch_path("%s", name), server_data_folder(server));
    server_start(server);
}

Test(restore, a_restored_target_is_mended_from_the_queues_then_the_wal_then_by_a_reload)
{
    struct server *target = server_new();
    struct shop shop = shop_between(OVER_SOCKETS, server_new(), target);
    struct cluster *cluster = shop.cluster;
    shop_run_on_both(&shop, tables);
    EAST(cluster)->settings = "retain = 1h";
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    const char *copy = shop_copy_number(&shop);
    back_up(target, "backup");
    work(&shop);
    shop_await_release(&shop);
    cluster_stop(cluster, WEST(cluster));
    put_back(target, "backup");
    PGconn *restorer = sql_connect(text_of("%s application_name=pg_restore", shop.target));
    cluster_start(cluster, WEST(cluster));
    cluster_await_problem(cluster, "retrying", "waits for pg_restore");
    assert_value(shop.target, "0", "SELECT count(*) FROM visits");
    PQfinish(restorer);
    cluster_converge(cluster);
    node_expect_log(WEST(cluster), "as when it is restored from a backup");
    cr_assert_null(strstr(node_log(EAST(cluster)), "does not have"));

    cluster_command(cluster, 0, "set", "retain", "0");
    shop_await_release(&shop);
    cluster_await(cluster, "nodes/0/capture/queue", "\"retained_bytes\": 0,");
    put_back(target, "backup");
    cluster_converge(cluster);
    node_expect_log(EAST(cluster), "again, from the WAL");
    cr_assert_str_eq(shop_copy_number(&shop), copy);

    recycle_wal(shop.source);
    const char *end = sql_value(shop.source, "SELECT pg_current_wal_lsn()");
    shop_await_release(&shop);
    sql_await(shop.source, "SELECT restart_lsn >= '%s' FROM pg_replication_slots", end);
    recycle_wal(shop.source);
    put_back(target, "backup");
    cluster_converge(cluster);
    node_expect_log(EAST(cluster), "every table needs a reload");
    cluster_finish(cluster);
}

Test(restore, a_dump_of_the_target_takes_its_place_at_a_start)
{
    struct shop shop = shop_running_apart(ONE_PROCESS, tables, "", "");
    struct cluster *cluster = shop.cluster;
    const char *dump =
        child_check(.arguments = STRINGS(server_program(shop.server, "pg_dump"), shop.target));
    work(&shop);
    cluster_finish(cluster);
    struct server *server = server_new();
    shop.target = WEST(cluster)->database = server_create_database(server, "restored");
    psql_run(shop.server, shop.target, dump);
    const char *copy = shop_copy_number(&shop);
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_converge(cluster);
    node_expect_log(WEST(cluster), "takes its place");
    cr_assert_str_eq(shop_copy_number(&shop), copy);

    const char *beside = server_connection_string(server, "postgres");
    sql_run(beside, "DROP DATABASE restored (FORCE)");
    sql_run(beside, "CREATE DATABASE restored");
    psql_run(shop.server, shop.target, dump);
    shop_expect_stop(&shop, "replaced by a copy", "restart this node");
    cluster_stop(cluster, NULL);
    cluster_start(cluster, NULL);
    cluster_finish(cluster);
}

/* ---- Sources ---- */

static void start_with(struct cluster *cluster, struct cluster_node *node, const char *option)
{
    node->process = cluster_spawn(cluster, "run", node->name, option, "--yes");
}

/* The restored log grows past the target's position before the node sees it. */
static struct shop go_back_in_time(const char *settings, bool with_data_dir, const char **fork)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, tables, settings, "");
    struct cluster *cluster = shop.cluster;
    struct cluster_node *east = EAST(cluster);
    cluster_stop(cluster, east);
    back_up(shop.server, "backup");
    copy_folder(east->data_dir, scratch_path("east"));
    cluster_start(cluster, east);
    sql_run(shop.source, "INSERT INTO visits VALUES ('lost')");
    shop_await_release(&shop);
    cluster_stop(cluster, east);
    put_back(shop.server, "backup");
    if (with_data_dir) {
        node_delete_data_dir(east);
        copy_folder(scratch_path("east"), east->data_dir);
    }
    *fork = sql_value(shop.source, "SELECT pg_current_wal_lsn()");
    for (int round = 0; round < 40; round++)
        work(&shop);
    for (int start = 0; start < 2; start++) {
        cluster_start(cluster, east);
        shop_expect_stop(&shop, "went back in time", "tailrace run --cold");
        cluster_stop(cluster, east);
    }
    assert_value(shop.target, "lost", "SELECT string_agg(page, '') FROM visits");
    return shop;
}

static void start_cold(struct shop shop)
{
    struct cluster *cluster = shop.cluster;
    assert_contains(cluster_command(cluster, 2, "run", "east", "--cold"),
                    "replace the rows of all");
    start_with(cluster, EAST(cluster), "--cold");
    cluster_await(cluster, "healthy", "true");
    work(&shop);
    cluster_finish(cluster);
}

static void realign(struct shop shop)
{
    const char *copy = shop_copy_number(&shop);
    cluster_start(shop.cluster, EAST(shop.cluster));
    shop_expect_stop(&shop, "went back in time", "tailrace realign");
    cluster_command(shop.cluster, 0, "realign", "--yes");
    cluster_finish(shop.cluster);
    cr_assert_str_eq(shop_copy_number(&shop), copy);
}

Test(restore, a_source_that_went_back_stops_until_a_cold_start)
{
    start_cold(go_back_in_time("", false, &(const char *){NULL}));
    if (test_full())
        realign(go_back_in_time("", false, &(const char *){NULL}));
}

Test(restore, or_a_position_is_given_even_if_its_data_dir_went_back_with_it)
{
    const char *position = NULL;
    struct shop shop = go_back_in_time("", true, &position);
    const char *copy = shop_copy_number(&shop);
    sql_run(shop.target, "DELETE FROM visits");
    start_with(shop.cluster, EAST(shop.cluster), text_of("--from-lsn=%s", position));
    cluster_await(shop.cluster, "healthy", "true");
    cluster_finish(shop.cluster);
    cr_assert_str_eq(shop_copy_number(&shop), copy);
}

Test(restore, and_under_pgoutput)
{
    start_cold(go_back_in_time("log = pgoutput", false, &(const char *){NULL}));
}

Test(restore, a_source_can_start_from_a_position_once_and_a_target_alone_cold)
{
    struct server *target = server_new();
    struct shop shop = shop_between(OVER_SOCKETS, server_new(), target);
    struct cluster *cluster = shop.cluster;
    shop_run_on_both(&shop, tables);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    back_up(target, "backup");
    const char *copy = shop_copy_number(&shop);
    cluster_stop(cluster, EAST(cluster));
    shop_run_on_both(&shop, "INSERT INTO visits VALUES ('brought over by hand')");
    const char *position = sql_value(shop.source, "SELECT pg_current_wal_lsn()");
    work(&shop);
    assert_contains(cluster_command(cluster, 1, "run", "east", "--from-lsn=FF/0", "--yes"),
                    "give a position that it has reached");
    start_with(cluster, EAST(cluster), text_of("--from-lsn=%s", position));
    cluster_converge(cluster);
    node_expect_log(WEST(cluster), text_of("goes on from %s, as ordered", position));

    cluster_stop(cluster, EAST(cluster));
    work(&shop);
    start_with(cluster, EAST(cluster), text_of("--from-lsn=%s", position));
    cluster_converge(cluster);
    cr_assert_str_eq(shop_copy_number(&shop), copy);

    cluster_stop(cluster, NULL);
    put_back(target, "backup");
    cluster_start(cluster, NULL);
    shop_expect_stop(&shop, "before node east was started with --from-lsn", "--cold");
    cluster_stop(cluster, WEST(cluster));
    start_with(cluster, WEST(cluster), "--cold");
    cluster_finish(cluster);
}
