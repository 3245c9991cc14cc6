/* Other shapes of cluster, and changes to the file. */
#include "tests/system/shop.h"

static const char *subscription(const char *name, const char *source, const char *targets,
                                const char *tables)
{
    return text_of("[subscription %s]\nsource = %s\ntarget = %s\ntables = %s\n", name, source,
                   targets, tables);
}

static void resubscribe(struct cluster *cluster, const char *subscriptions)
{
    cluster_stop(cluster, NULL);
    cluster->subscriptions = subscriptions;
    cluster_write(cluster);
    cluster_start(cluster, NULL);
}

static struct cluster_node *add_copy(const struct shop *shop, const char *name)
{
    const char *database = server_create_database(shop->server, name);
    sql_run(database, "CREATE TABLE orders (id int PRIMARY KEY, amount int, note text)");
    return cluster_add_node(shop->cluster, name, database);
}

Test(topology, two_subscriptions_between_two_nodes)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    shop_run_on_both(&shop, "CREATE TABLE visits (page text)");
    resubscribe(shop.cluster, text_of("%s%s", subscription("one", "east", "west", "public.orders"),
                                      subscription("two", "east", "west", "public.visits")));
    for (int round = 0; round < 3; round++) {
        sql_run(shop.source,
                "INSERT INTO visits VALUES ('a'); UPDATE orders SET amount = amount + 1");
        cluster_converge(shop.cluster);
    }
    cluster_stop(shop.cluster, NULL);
}

Test(topology, a_target_that_is_away_holds_up_no_other_and_loses_nothing)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    struct cluster_node *north = add_copy(&shop, "north");
    resubscribe(shop.cluster, subscription("orders", "east", "west, north", "public.*"));
    cluster_converge(shop.cluster);
    cluster_kill(shop.cluster, north);
    shop_trade(&shop);
    sql_await(shop.target, "SELECT count(*) = %d FROM orders", SHOP_FIRST_ROWS + 1);
    cluster_kill(shop.cluster, EAST(shop.cluster));
    cluster_start(shop.cluster, EAST(shop.cluster));
    shop_trade(&shop);
    sql_await(shop.target, "SELECT count(*) = %d FROM orders", SHOP_FIRST_ROWS + 2);
    cluster_start(shop.cluster, north);
    cluster_finish(shop.cluster);
}

static void run_cascade(enum layout layout)
{
    struct shop shop = shop_new(layout);
    add_copy(&shop, "north");
    resubscribe(shop.cluster, text_of("%s%s", subscription("second", "west", "north", "*"),
                                      subscription("first", "east", "west", "*")));
    for (int round = 0; round < 3; round++) {
        cluster_converge(shop.cluster);
        shop_trade(&shop);
    }
    sql_run(shop.source, "TRUNCATE orders; INSERT INTO orders VALUES (1)");
    cluster_finish(shop.cluster);
    cluster_command(shop.cluster, 0, "remove", "--yes");
    assert_value(shop.source, "0", "SELECT count(*) FROM pg_replication_slots");
}

Test(topology, a_cascade_in_one_process)
{
    run_cascade(ONE_PROCESS);
}

Test(topology, a_cascade_in_three_processes)
{
    run_cascade(OVER_SOCKETS);
}

Test(topology, a_target_added_later_is_loaded)
{
    struct shop shop = shop_running(ONE_PROCESS);
    shop_trade(&shop);
    cluster_finish(shop.cluster);
    add_copy(&shop, "north");
    resubscribe(shop.cluster, subscription("orders", "east", "west, north", "public.*"));
    cluster_converge(shop.cluster);
    shop_trade(&shop);
    cluster_finish(shop.cluster);
}

Test(topology, a_changed_pattern_takes_tables_in_and_out)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_run_on_both(&shop, "CREATE TABLE visits (page text)");
    const char *narrow = subscription("orders", "east", "west", "public.orders");
    const char *wide = shop.cluster->subscriptions;
    resubscribe(shop.cluster, narrow);
    sql_run(shop.source, "INSERT INTO visits VALUES ('before')");
    cluster_wait(shop.cluster);
    assert_value(shop.target, "0", "SELECT count(*) FROM visits");

    shop_trade(&shop);
    resubscribe(shop.cluster, wide);
    cluster_converge(shop.cluster);
    sql_run(shop.source, "UPDATE visits SET page = 'within'");
    cluster_converge(shop.cluster);

    resubscribe(shop.cluster, narrow);
    sql_run(shop.source, "UPDATE visits SET page = 'outside'");
    shop_trade(&shop);
    cluster_wait(shop.cluster);
    assert_value(shop.target, "within", "SELECT page FROM visits");

    cluster_stop(shop.cluster, NULL);
    resubscribe(shop.cluster, wide);
    shop_expect_stop(&shop, "public.visits already holds rows", "TRUNCATE");
    sql_run(shop.target, "TRUNCATE visits");
    cluster_finish(shop.cluster);
}

Test(topology, the_stored_direction_overrides_the_file)
{
    struct shop shop = shop_running(OVER_SOCKETS);
    resubscribe(shop.cluster, subscription("orders", "west", "east", "public.*"));
    shop_trade(&shop);
    cluster_converge(shop.cluster);
    assert_value(shop.target, "101", "SELECT count(*) FROM orders");
    json_t *status = cluster_json(shop.cluster, 0, "status");
    cr_assert_str_eq(report_at(status, "subscriptions/0/source"), "east");
    assert_contains(node_log(WEST(shop.cluster)), "stays east");
    cr_assert_str_eq(report_at(cluster_json(shop.cluster, 0, "check"), "changes"), "[]");
    cluster_stop(shop.cluster, NULL);
    cluster_command(shop.cluster, 0, "remove", "--yes");
    assert_value(shop.source, "0", "SELECT count(*) FROM pg_replication_slots");
    assert_value(shop.target, "", "SELECT to_regnamespace('tailrace')");
}
