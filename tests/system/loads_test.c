/* Loads after the first: what they must not destroy or double, and what they say while they wait.
 */
#include "tests/system/shop.h"

static const char create_orders[] =
    "CREATE TABLE orders (id int PRIMARY KEY, amount int, note text)";
static const char rewrite_orders[] = "ALTER TABLE orders ALTER amount TYPE int USING amount + 1";

static unsigned count_in_log(const struct shop *shop, const char *text)
{
    return text_count(node_log(WEST(shop->cluster)), text);
}

Test(loads, a_table_that_two_subscriptions_cover_is_fed_by_one)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop.cluster->subscriptions =
        "[subscription one]\nsource = east\ntarget = west\ntables = *\n"
        "[subscription two]\nsource = east\ntarget = west\ntables = log\n";
    cluster_write(shop.cluster);
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    sql_run(shop.target, "CREATE TABLE log (line int)");
    sql_run(shop.source, "CREATE TABLE log (line int)");
    shop_expect_stop(&shop, "public.log is already fed by subscription", "exclude it from one");
    sql_run(shop.source, "INSERT INTO log VALUES (1)");
    sql_await(shop.target, "SELECT count(*) > 0 FROM log");
    cluster_command(shop.cluster, 1, "wait");
    assert_value(shop.target, "1", "SELECT count(*) FROM log");
    cluster_stop(shop.cluster, NULL);
}

Test(loads, a_table_made_anew_on_the_target_is_loaded_but_never_overwritten)
{
    struct shop shop = shop_running_by_hand(ONE_PROCESS);
    shop_trade(&shop);
    cluster_wait(shop.cluster);
    sql_run(shop.target, "DROP TABLE orders; %s", create_orders);
    sql_await(shop.target, "SELECT count(*) > %d FROM orders", SHOP_FIRST_ROWS);
    cluster_converge(shop.cluster);

    sql_run(shop.source, "DROP TABLE orders");
    cluster_wait(shop.cluster);
    sql_run(shop.target, "DROP TABLE orders; %s; INSERT INTO orders VALUES (1, 1, 'mine')",
            create_orders);
    sql_run(shop.source, "%s", create_orders);
    shop_expect_stop(&shop, "already holds rows", "TRUNCATE");
    assert_value(shop.target, "mine", "SELECT note FROM orders");
    sql_run(shop.target, "TRUNCATE orders");
    cluster_finish(shop.cluster);
}

Test(loads, a_reload_keeps_the_values_that_only_the_target_has)
{
    struct shop shop = shop_running(ONE_PROCESS);
    sql_run(shop.target,
            "ALTER TABLE orders ADD own text; UPDATE orders SET own = 'x' WHERE id = 1");
    sql_run(shop.source, "%s", rewrite_orders);
    shop_expect_stop(&shop, "would lose the values of column \"own\"", "drop the column");
    assert_value(shop.target, "x", "SELECT max(own) FROM orders");
    sql_run(shop.target, "ALTER TABLE orders DROP own");
    cluster_finish(shop.cluster);
}

Test(loads, a_reloaded_table_is_not_active_while_it_is_ahead_of_the_rest)
{
    struct shop shop = shop_between(ONE_PROCESS, server_new(), server_new());
    shop_run_on_both(&shop, "CREATE TABLE other (id int PRIMARY KEY)");
    shop_configure(&shop, "ddl = ignore\n");
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, NULL);
    sql_run(shop.source, "%s", rewrite_orders);
    sql_run(shop.source, "INSERT INTO other VALUES (1)");
    PGconn *holder = sql_connect(shop.target);
    sql_session_run(holder, "BEGIN; LOCK other IN SHARE MODE");
    cluster_start(shop.cluster, NULL);
    cluster_await(shop.cluster, "subscriptions/0/tables/details/public.orders", "ahead");
    assert_value(shop.target, "loading",
                 "SELECT state FROM tailrace.tables WHERE table_name = 'public.orders'");
    PQfinish(holder);
    cluster_await(shop.cluster, "subscriptions/0/tables/active", "2");
    cluster_finish(shop.cluster);
}

Test(loads, one_halt_serves_all_the_tables_that_a_transaction_drops_or_rewrites)
{
    static const char for_each[] =
        "DO $$ BEGIN FOR n IN 1..40 LOOP EXECUTE format('%s', n); END LOOP; END $$";
    struct shop shop = shop_new(ONE_PROCESS);
    shop_run_on_both(&shop, text_of(for_each, "CREATE TABLE t%s (id int PRIMARY KEY)"));
    sql_run(shop.source, for_each, "INSERT INTO t%s VALUES (1)");
    shop_configure(&shop, "ddl = ignore\n");
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    sql_run(shop.source, for_each, "ALTER TABLE t%s ALTER id TYPE int USING id + 1");
    cluster_wait(shop.cluster);
    cr_assert_eq(count_in_log(&shop, "loading 40 tables"), 1);
    sql_run(shop.source, for_each, "DROP TABLE t%s");
    cluster_wait(shop.cluster);
    cr_assert_eq(count_in_log(&shop, "is gone from the source"), 40);
    assert_value(shop.target, "t", "SELECT epoch < 10 FROM tailrace.progress");
    cluster_stop(shop.cluster, NULL);
}

/* Returns once the target has seen the changes, and then lets the copy run at full speed. */
static struct shop change_during_copy(const char *before, const char *during)
{
    struct shop shop = shop_running(ONE_PROCESS);
    cluster_command(shop.cluster, 0, "set", "load_rate", "1MB/s");
    sql_run(shop.source,
            "CREATE TABLE stock AS SELECT id, 0 AS amount, repeat('x', 500) AS filler"
            " FROM generate_series(1, 20000) id; %s",
            before);
    cluster_await(shop.cluster, "subscriptions/0/tables/details/public.stock", "being copied");
    sql_run(shop.source, "%s; ALTER TABLE orders ADD CONSTRAINT marker CHECK (true)", during);
    sql_await(shop.target, "SELECT count(*) = 1 FROM pg_constraint WHERE conname = 'marker'");
    sql_run(shop.source, "UPDATE stock SET amount = 1 WHERE id > 19800");
    sql_await(shop.target, "SELECT position >= '%s' FROM tailrace.progress",
              sql_value(shop.source, "WITH trade AS (UPDATE orders SET amount = 1 WHERE id = 1)"
                                     " SELECT pg_current_wal_lsn()"));
    cluster_command(shop.cluster, 0, "set", "load_rate", "unlimited");
    return shop;
}

/* With no index, each of the 200 updates would read the whole table. */
static void require_no_searches(struct shop shop)
{
    static const char statistics[] = "SELECT %s FROM pg_stat_user_tables WHERE relname = 'stock'";
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, NULL);
    sql_await(shop.target, statistics, "n_tup_upd >= 200");
    assert_value(shop.target, "t", statistics, "seq_scan < 20");
    cluster_require_equal(shop.cluster, shop.source, shop.target);
}

Test(loads, a_key_that_comes_during_the_copy_serves_the_catching_up)
{
    require_no_searches(change_during_copy("", "ALTER TABLE stock ADD PRIMARY KEY (id)"));
}

Test(loads, a_table_with_no_key_catches_up_by_its_indexes)
{
    require_no_searches(change_during_copy("CREATE INDEX ON stock (id)", ""));
}

Test(loads, a_key_that_the_copy_is_too_old_for_comes_afterwards)
{
    struct shop shop = change_during_copy(
        "INSERT INTO stock VALUES (1, 1)",
        "DELETE FROM stock WHERE id = 1 AND amount = 1; ALTER TABLE stock ADD PRIMARY KEY (id)");
    sql_await(shop.target, "SELECT to_regclass('stock_pkey') IS NOT NULL");
    node_expect_log(WEST(shop.cluster), "could not create unique index");
    cluster_finish(shop.cluster);
}

Test(loads, says_which_transaction_it_waits_for_and_fails_steadily_without_a_slot)
{
    struct shop shop = shop_running(ONE_PROCESS);
    PGconn *writer = sql_connect(shop.source);
    sql_session_run(writer, "BEGIN; SELECT txid_current()");
    sql_run(shop.source, "%s", rewrite_orders);
    cluster_await_problem(shop.cluster, "retrying",
                          text_of("open transaction of process %d", PQbackendPID(writer)));
    sql_session_run(writer, "COMMIT");
    cluster_converge(shop.cluster);

    sql_await(shop.source, "SELECT count(*) = 1 FROM pg_replication_slots");
    sql_session_run(writer,
                    "SELECT pg_create_physical_replication_slot('taken' || n, false, true)"
                    " FROM generate_series(2, current_setting('max_replication_slots')::int) n");
    sql_run(shop.source, "%s", rewrite_orders);
    assert_contains(cluster_command(shop.cluster, 1, "wait"), "max_replication_slots");
    PQfinish(writer);
    cluster_finish(shop.cluster);
}

Test(loads, a_thousand_tables_load_while_one_is_locked)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    shop_run_on_both(&shop, "DO $$ BEGIN FOR n IN 1..1010 LOOP"
                            " EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY)', n);"
                            " END LOOP; END $$");
    sql_run(shop.source, "INSERT INTO t1 VALUES (1); INSERT INTO t1010 VALUES (1)");
    PGconn *holder = sql_connect(shop.target);
    sql_session_run(holder, "BEGIN; LOCK t1 IN SHARE MODE");
    cluster_start(shop.cluster, NULL);
    sql_await(shop.target,
              "SELECT count(*) > 0 FROM pg_locks WHERE relation = 't1'::regclass AND NOT granted");
    sql_run(shop.source, "INSERT INTO t1 VALUES (2); INSERT INTO t1010 VALUES (2)");
    sql_await(shop.target, "SELECT count(*) = 1 FROM t1010");
    PQfinish(holder);
    cluster_wait(shop.cluster);
    cr_assert_eq(count_in_log(&shop, "loading 1011 tables"), 1);
    assert_value(shop.target, "2 2",
                 "SELECT (SELECT count(*) FROM t1) || ' ' || count(*) FROM t1010");
    cluster_stop(shop.cluster, NULL);
}
