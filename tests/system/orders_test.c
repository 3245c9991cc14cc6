/* Stopping, starting and removing tables, by command and by SQL; ignoring transactions; and
 * changing the configuration. */
#include "tests/system/shop.h"

#define ITEMS "CREATE TABLE items (id int PRIMARY KEY)"
#define SIGNAL(text) "SELECT pg_logical_emit_message(true, 'tailrace', '" text "');"

static const char *items_of(const struct shop *shop)
{
    return sql_value(shop->target, "SELECT string_agg(id::text, ' ' ORDER BY id) FROM items");
}

static const char *state_of_items(const struct shop *shop)
{
    return report_at(cluster_json(shop->cluster, 0, "status"),
                     "subscriptions/0/tables/list/public.items");
}

Test(orders, one_table_is_stopped_started_and_removed_while_the_rest_run)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, ITEMS, "", "");
    const char *copy = shop_copy_number(&shop);
    assert_contains(cluster_command(shop.cluster, 2, "stop", "items"), "public.items on west");
    assert_contains(cluster_command(shop.cluster, 1, "stop", "items, nope", "--yes"),
                    "matches nope");
    cluster_command(shop.cluster, 0, "pause", "capture");
    sql_run(shop.source, "INSERT INTO items VALUES (1), (2)");
    cluster_command(shop.cluster, 0, "stop", "items", "--yes");
    sql_run(shop.source, "INSERT INTO items VALUES (3); DELETE FROM items WHERE id = 1");
    cluster_command(shop.cluster, 0, "resume");
    cluster_wait(shop.cluster);
    cluster_kill(shop.cluster, NULL);
    cluster_start(shop.cluster, NULL);
    shop_trade(&shop);
    shop_change(&shop, "INSERT INTO items VALUES (4)");
    cr_assert_str_eq(items_of(&shop), "1 2");
    cr_assert_str_eq(state_of_items(&shop), "inactive");
    assert_same_rows(shop.source, "TABLE orders", shop.target, "TABLE orders");
    assert_contains(cluster_command(shop.cluster, 1, "reload", "items", "--yes"),
                    "`tailrace start` it first");

    const char *row = sql_value(shop.target, "SELECT xmin FROM items WHERE id = 2");
    cluster_command(shop.cluster, 0, "start", "items", "--yes");
    cluster_converge(shop.cluster);
    assert_value(shop.target, row, "SELECT xmin FROM items WHERE id = 2");

    cluster_command(shop.cluster, 0, "remove", "items", "--yes");
    shop_change(&shop,
                "INSERT INTO items VALUES (5);" SIGNAL("repair items") SIGNAL("loaded items"));
    cr_assert_str_eq(items_of(&shop), "2 3 4");
    cr_assert_str_eq(state_of_items(&shop), "");
    cluster_command(shop.cluster, 0, "check");
    cluster_command(shop.cluster, 0, "start", "items", "--yes");
    cluster_await_problem(shop.cluster, "needs_operator", "already holds rows");
    cluster_command(shop.cluster, 0, "loaded", "items", "--yes");
    cluster_finish(shop.cluster);
    cr_assert_str_eq(shop_copy_number(&shop), copy);
}

Test(orders, a_whole_subscription_stops_with_its_future_tables)
{
    struct shop shop = shop_running_apart(ONE_PROCESS, ITEMS, "", "");
    cluster_command(shop.cluster, 0, "stop", "--subscription", "orders", "--yes");
    shop_run_on_both(&shop, "CREATE TABLE later (id int PRIMARY KEY)");
    shop_change(&shop, "INSERT INTO items VALUES (1); INSERT INTO later VALUES (1)");
    assert_value(shop.target, "0", "SELECT count(*) FROM (TABLE items UNION TABLE later) t");
    assert_contains(cluster_command(shop.cluster, 0, "status"), "stopped, until `tailrace start`");
    cluster_command(shop.cluster, 0, "start", "--subscription", "orders", "--yes");
    cluster_finish(shop.cluster);
}

Test(orders, a_removed_subscription_leaves_its_rows_to_the_user)
{
    struct shop shop = shop_running_apart(ONE_PROCESS, ITEMS, "", "");
    sql_run(shop.source, "INSERT INTO items VALUES (1)");
    cluster_command(shop.cluster, 0, "remove", "--subscription", "orders", "--yes");
    shop_change(&shop, "INSERT INTO items VALUES (2)");
    cr_assert_str_eq(items_of(&shop), "1");
    cr_assert_str_eq(state_of_items(&shop), "");
    cr_assert_str_eq(
        report_at(cluster_json(shop.cluster, 0, "status"), "subscriptions/0/tables/halted"),
        "removed");
    sql_run(shop.target, "TRUNCATE orders, items");
    cluster_command(shop.cluster, 0, "start", "--subscription", "orders", "--yes");
    cluster_finish(shop.cluster);
}

Test(orders, now_frees_an_apply_that_one_table_holds_up)
{
    struct shop shop = shop_running_apart(ONE_PROCESS, ITEMS, "", "");
    sql_run(shop.target, "INSERT INTO items VALUES (1)");
    sql_run(shop.source, "INSERT INTO items VALUES (1)");
    shop_trade(&shop);
    cluster_await_problem(shop.cluster, "needs_operator", "items");
    assert_contains(cluster_command(shop.cluster, 1, "stop", "items", "--yes"), "add --now");
    cluster_command(shop.cluster, 0, "stop", "items", "--now", "--yes");
    cluster_wait(shop.cluster);
    cluster_command(shop.cluster, 0, "start", "items", "--yes");
    cluster_finish(shop.cluster);
}

static void signal_by_sql(const char *log)
{
    struct shop shop = shop_running_apart(ONE_PROCESS, ITEMS, log, "");
    sql_run(shop.source, "BEGIN;" SIGNAL("stop items") "ROLLBACK");
    sql_run(shop.source, "BEGIN; SAVEPOINT s;" SIGNAL("stop items") SIGNAL(
                             "ignore") "ROLLBACK TO s; INSERT INTO items VALUES (1); COMMIT");
    sql_run(shop.source, SIGNAL("stop items cluster=other") SIGNAL("stpo items"));
    sql_run(shop.source, "SELECT pg_logical_emit_message(false, 'tailrace', 'ignore'); INSERT INTO "
                         "items VALUES (2)");
    sql_run(shop.source, "INSERT INTO items VALUES (3);" SIGNAL("STOP public.items"));
    shop_change(&shop, "INSERT INTO items VALUES (4)");
    cr_assert_str_eq(items_of(&shop), "1 2", "a signal covers all of its own transaction");
    node_expect_log(EAST(shop.cluster), "true as its first argument");
    assert_contains(cluster_command(shop.cluster, 1, "repair", "items", "--yes"), "it is stopped");
    node_expect_log(WEST(shop.cluster), "it must begin with start, stop");
    sql_run(shop.source, SIGNAL("start items"));
    cluster_converge(shop.cluster);

    sql_run(shop.source, "DELETE FROM items;" SIGNAL(
                             "ignore the yearly purge") "DELETE FROM orders WHERE id < 11");
    shop_change(&shop, "INSERT INTO items VALUES (5)");
    cr_assert_str_eq(items_of(&shop), "1 2 3 4 5");
    assert_value(shop.target, "public.items 4, public.orders 10",
                 "SELECT string_agg(table_name || ' ' || changes, ', ' ORDER BY table_name) FROM "
                 "tailrace.ignored"
                 " WHERE reason LIKE '%%the yearly purge%%'");
    sql_run(shop.source, SIGNAL("repair *"));
    cluster_finish(shop.cluster);
}

Test(orders, sql_sends_signals_and_marks)
{
    signal_by_sql("log = files\n");
}

Test(orders, sql_sends_them_under_pgoutput)
{
    signal_by_sql("log = pgoutput\n");
}

Test(orders, a_runaway_transaction_is_ignored_by_its_id)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, ITEMS, "", "");
    PGconn *job = sql_connect(shop.source);
    sql_session_run(
        job, "BEGIN; SAVEPOINT s; INSERT INTO items SELECT generate_series(1, 5000); RELEASE s");
    const char *xid = sql_session_value(job, "SELECT pg_current_xact_id()");
    assert_contains(cluster_command(shop.cluster, 2, "ignore", xid), "of postgres, since");
    assert_contains(cluster_command(shop.cluster, 1, "ignore", "999999", "--yes"),
                    "is not one that the source knows");
    cluster_command(shop.cluster, 0, "ignore", xid, "--yes");
    cluster_command(shop.cluster, 0, "ignore", "cancel", xid);
    cluster_stop(shop.cluster, EAST(shop.cluster));
    cluster_command(shop.cluster, 0, "ignore", xid, "--yes");
    assert_contains(cluster_command(shop.cluster, 0, "ignore", "list"), xid);
    sql_session_run(job, "COMMIT");
    PQfinish(job);
    cluster_start(shop.cluster, EAST(shop.cluster));
    const char *next = sql_value(shop.source, "INSERT INTO items VALUES (0) RETURNING xmin");
    cluster_wait(shop.cluster);
    cr_assert_str_eq(items_of(&shop), "0");
    assert_value(shop.target, text_of("%s 5000", xid),
                 "SELECT string_agg(source_xid || ' ' || changes, '') FROM tailrace.ignored");
    assert_contains(cluster_command(shop.cluster, 1, "ignore", next, "--yes"),
                    "has been captured already");
    cluster_stop(shop.cluster, NULL);
}

static void reconfigure(enum layout layout)
{
    struct shop shop = shop_running_apart(layout, ITEMS, "", "");
    struct cluster *cluster = shop.cluster;
    const char *copy = shop_copy_number(&shop);
    const char *plain = cluster->subscriptions;
    sql_run(shop.target, "CREATE TABLE twin (LIKE items INCLUDING ALL)");
    shop_change(&shop, "INSERT INTO items SELECT generate_series(1, 4)");
    assert_contains(cluster_command(cluster, 0, "reconfigure"), "have this configuration already");
    shop_configure(&shop, "[table items]\nfilter = nope > 2\n");
    assert_contains(cluster_command(cluster, 1, "reconfigure", "--yes"),
                    "there is no column \"nope\"");
    cluster->subscriptions = plain;
    shop_configure(&shop, "[table items]\nfilter = id > 2\n[subscription twins]\nsource = east\n"
                          "target = west\ntables = items\n[table items]\ninto = twin\n");
    assert_contains(cluster_command(cluster, 0, "status"), "`tailrace reconfigure` applies it");
    assert_contains(cluster_command(cluster, 2, "reconfigure"), "gains `filter = id > 2`");
    if (layout != ONE_PROCESS) {
        cluster_command(cluster, 0, "reconfigure", "-n", "west", "--yes");
        cluster_await(cluster, "warnings/0", "the configurations of nodes east and west differ in");
    }
    cluster_command(cluster, 0, "reconfigure", "--yes");
    shop_change(&shop, "INSERT INTO items VALUES (0), (5)");
    cr_assert_str_eq(items_of(&shop), "3 4 5");
    assert_same_rows(shop.source, "TABLE items", shop.target, "TABLE twin");

    cluster->subscriptions = plain;
    cluster_write(cluster);
    assert_contains(cluster_command(cluster, 0, "reconfigure", "--yes"),
                    "deletes its queue of subscription twins");
    sql_await(shop.target, "SELECT count(*) = 1 FROM tailrace.progress");
    sql_run(shop.target, "DROP TABLE twin");
    cr_assert_str_eq(report_at(cluster_json(cluster, 0, "status"), "warnings"), "[]");
    cluster_finish(cluster);
    cr_assert_str_eq(shop_copy_number(&shop), copy);
}

Test(orders, a_changed_file_is_applied_in_one_process)
{
    reconfigure(ONE_PROCESS);
}

Test(orders, a_changed_file_is_applied_over_dpdk)
{
    reconfigure(OVER_MEMIF);
}
