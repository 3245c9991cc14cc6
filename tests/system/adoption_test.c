/* Loads that the user makes, or does without, and the target's foreign keys. */
#include "tests/system/shop.h"

static const char lines_sql[] =
    "CREATE TABLE lines (id int PRIMARY KEY, parent int REFERENCES orders)";
#define KEY_STATE \
    "SELECT string_agg(convalidated::text, ' ') FROM pg_constraint WHERE contype = 'f'"

Test(adoption, foreign_keys_step_aside_for_the_users_load)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_run_on_both(&shop, lines_sql);
    sql_run(shop.source, "INSERT INTO lines SELECT g, g FROM generate_series(1, 50) g");
    shop_configure(&shop, "load = manual\n");
    assert_contains(cluster_command(shop.cluster, 0, "check"), "lines_parent_fkey of");
    cluster_start(shop.cluster, NULL);
    cluster_await(shop.cluster, "subscriptions/0/tables/awaited", "2");
    assert_contains(cluster_command(shop.cluster, 1, "wait", "--timeout", "0.5"),
                    "`tailrace loaded`");
    sql_run(shop.target, "INSERT INTO lines SELECT g, g FROM generate_series(1, 50) g");
    sql_run(shop.target, "INSERT INTO orders SELECT g, g, 'first' FROM generate_series(1, 100) g");
    const char *copy = shop_copy_number(&shop);
    shop_trade(&shop);
    sql_run(shop.source, "DELETE FROM lines WHERE id = 7");
    cluster_kill(shop.cluster, NULL);
    cluster_start(shop.cluster, NULL);
    cluster_await(shop.cluster, "subscriptions/0/tables/awaited", "2");
    cluster_command(shop.cluster, 0, "loaded", "*", "--yes");
    shop_trade(&shop);
    cluster_converge(shop.cluster);
    node_expect_log(WEST(shop.cluster), "public.lines is verified at");
    cr_assert_str_eq(shop_copy_number(&shop), copy);
    assert_value(shop.target, "true", KEY_STATE);
    cluster_stop(shop.cluster, NULL);
}

Test(adoption, remove_puts_back_the_keys_that_were_set_aside)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_run_on_both(&shop, lines_sql);
    shop_configure(&shop, "load = manual\n");
    cluster_start(shop.cluster, NULL);
    cluster_await(shop.cluster, "subscriptions/0/tables/awaited", "2");
    sql_await(shop.target, "SELECT (" KEY_STATE ") IS NULL");
    cluster_stop(shop.cluster, NULL);
    cluster_command(shop.cluster, 0, "remove", "--yes");
    assert_value(shop.target, "false", KEY_STATE);
}

Test(adoption, a_key_that_a_filter_breaks_is_reported)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_run_on_both(&shop, lines_sql);
    sql_run(shop.source, "INSERT INTO lines VALUES (1, 1), (2, 99)");
    shop_configure(&shop, "[table orders]\nfilter = id < 50\n");
    cluster_start(shop.cluster, NULL);
    cluster_await_problem(shop.cluster, "needs_operator", "lines_parent_fkey");
    sql_run(shop.source, "DELETE FROM lines WHERE id = 2");
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, NULL);
}

Test(adoption, with_no_load_only_later_changes_come)
{
    struct shop shop = shop_new(ONE_PROCESS);
    sql_run(shop.target, "INSERT INTO orders VALUES (1, 0, 'theirs'), (-1, 0, 'theirs')");
    shop_configure(&shop, "load = none\n");
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    shop_trade(&shop);
    cluster_wait(shop.cluster);
    assert_value(shop.target, "(-1,0,theirs)(1,2,first)(101,0,)",
                 "SELECT string_agg(o::text, '' ORDER BY id) FROM orders o");
    cluster_stop(shop.cluster, NULL);
}

/* It lacks what came after its promotion, and has been written to since. */
Test(adoption, a_promoted_standby_becomes_the_load)
{
    struct shop shop = shop_new(ONE_PROCESS);
    struct child *writer = shop_keep_writing(
        shop.server, shop.source, 90, "UPDATE orders SET amount = amount + 1 WHERE id = :n;");
    WEST(shop.cluster)->database = shop.target =
        server_connection_string(server_new_standby(shop.server, NULL), "shop");
    cluster_write(shop.cluster);
    assert_contains(cluster_command(shop.cluster, 1, "check"), "the target is a standby");
    sql_run(shop.target, "SELECT pg_promote()");
    sql_run(shop.target, "INSERT INTO orders VALUES (-1)");
    assert_contains(cluster_command(shop.cluster, 1, "check"), "`load = manual`");
    const char *copy = shop_copy_number(&shop);
    shop_configure(&shop, "load = manual\n");
    cluster_start(shop.cluster, NULL);
    cluster_await(shop.cluster, "subscriptions/0/tables/awaited", "1");
    cluster_command(shop.cluster, 0, "loaded", "--subscription", "orders", "--yes");
    node_expect_log(WEST(shop.cluster), "0 rows were missing, 1 extra");
    pgbench_stop(writer, shop.source);
    cluster_finish(shop.cluster);
    cr_assert_str_eq(shop_copy_number(&shop), copy);
}

Test(adoption, an_old_dump_becomes_the_load)
{
    struct shop shop = shop_new(ONE_PROCESS);
    const char *dump = cluster_path(shop.cluster, "shop.dump");
    child_check(.arguments = STRINGS(server_program(shop.server, "pg_dump"), "--format=custom",
                                     "--file", dump, shop.source));
    sql_run(shop.source,
            "DELETE FROM orders WHERE id < 4; UPDATE orders SET amount = 0 WHERE id = 9;"
            "INSERT INTO orders VALUES (500), (501)");
    child_check(.arguments = STRINGS(server_program(shop.server, "pg_restore"), "--clean",
                                     "--dbname", shop.target, dump));
    const char *copy = shop_copy_number(&shop);
    shop_configure(&shop, "load = manual\n");
    cluster_start(shop.cluster, NULL);
    cluster_await(shop.cluster, "subscriptions/0/tables/awaited", "1");
    cluster_command(shop.cluster, 0, "loaded", "orders", "--yes");
    node_expect_log(WEST(shop.cluster), "2 rows were missing, 3 extra and 1 changed");
    shop_trade(&shop);
    cluster_finish(shop.cluster);
    cr_assert_str_eq(shop_copy_number(&shop), copy);
}
