/* Schema changes that Tailrace is not to make. Each ends with equal copies once the operator has
 * done what the message says. */
#include "tests/system/shop.h"

static void mend_target(const struct shop *shop, const char *sql)
{
    sql_run(shop->target, "%s", sql);
    cluster_converge(shop->cluster);
    shop_trade(shop);
    cluster_converge(shop->cluster);
}

Test(schema, a_new_table_waits_for_the_target_and_is_loaded)
{
    struct shop shop = shop_running_by_hand(OVER_SOCKETS);
    sql_run(shop.source, "CREATE TABLE visits AS SELECT g AS id FROM generate_series(1, 50) g");
    sql_run(shop.source, "INSERT INTO visits VALUES (51)");
    shop_trade(&shop);
    shop_expect_stop(&shop, "public.visits is missing on the target", "create it there");
    mend_target(&shop, "CREATE TABLE visits (id int)");
    sql_run(shop.source,
            "UPDATE visits SET id = -id WHERE id < 9; DELETE FROM visits WHERE id > 40");
    cluster_converge(shop.cluster);

    sql_run(shop.source, "CREATE TABLE still_empty (id int PRIMARY KEY)");
    shop_expect_stop(&shop, "public.still_empty is missing on the target", "create it there");
    mend_target(&shop, "CREATE TABLE still_empty (id int PRIMARY KEY)");
    cluster_finish(shop.cluster);
}

Test(schema, a_subscription_starts_with_no_table)
{
    struct shop shop = shop_new(ONE_PROCESS);
    sql_run(shop.source, "DROP TABLE orders");
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    sql_run(shop.source, "CREATE TABLE orders (id int PRIMARY KEY, amount int, note text);"
                         "INSERT INTO orders VALUES (1, 1)");
    cluster_finish(shop.cluster);
}

Test(schema, added_columns)
{
    struct shop shop = shop_running_by_hand(ONE_PROCESS);
    sql_run(shop.source,
            "ALTER TABLE orders ADD plain int; UPDATE orders SET plain = 5 WHERE id < 9");
    shop_expect_stop(&shop, "has no column \"plain\"", "add it there as it is on the source");
    mend_target(&shop, "ALTER TABLE orders ADD plain int");

    sql_run(shop.source, "ALTER TABLE orders ADD filled int DEFAULT 7");
    shop_trade(&shop);
    shop_expect_stop(&shop, "has no column \"filled\"", "add it there as it is on the source");
    mend_target(&shop, "ALTER TABLE orders ADD filled int DEFAULT 7");

    /* The same statement gives other values there. */
    const char *stamps[] = {"ALTER TABLE orders ADD stamp timestamptz DEFAULT now()",
                            "ALTER TABLE orders ADD luck float8 DEFAULT random()"};
    for (size_t index = 0; index < G_N_ELEMENTS(stamps); index++) {
        sql_run(shop.source, "%s", stamps[index]);
        shop_expect_stop(&shop, index == 0 ? "\"stamp\"" : "\"luck\"", "add it there");
        mend_target(&shop, stamps[index]);
    }
    cluster_finish(shop.cluster);
}

Test(schema, a_dropped_or_renamed_column)
{
    struct shop shop = shop_running_by_hand(ONE_PROCESS);
    sql_run(shop.source, "ALTER TABLE orders RENAME note TO remark");
    shop_trade(&shop);
    shop_expect_stop(&shop, "has no column \"remark\"", "add it there");
    mend_target(&shop, "ALTER TABLE orders ADD remark text, DROP note");

    shop_run_on_both(&shop, "ALTER TABLE orders ADD blank text");
    cluster_converge(shop.cluster);
    sql_run(shop.source, "ALTER TABLE orders RENAME remark TO held;"
                         "ALTER TABLE orders RENAME blank TO remark;"
                         "ALTER TABLE orders RENAME held TO blank");
    cluster_converge(shop.cluster);

    sql_run(shop.source, "ALTER TABLE orders DROP blank");
    sql_run(shop.source, "ALTER TABLE orders ADD blank text");
    cluster_converge(shop.cluster);
    sql_run(shop.source, "ALTER TABLE orders DROP remark");
    shop_trade(&shop);
    mend_target(&shop, "ALTER TABLE orders DROP remark");
    cluster_finish(shop.cluster);
}

Test(schema, a_type_rewrite)
{
    struct shop shop = shop_running_by_hand(ONE_PROCESS);
    sql_run(shop.source, "ALTER TABLE orders ALTER amount TYPE bigint USING amount * 100");
    shop_expect_stop(&shop, "column \"amount\" of public.orders", "alter the target's to match");
    mend_target(&shop, "ALTER TABLE orders ALTER amount TYPE bigint");
    sql_run(shop.source, "ALTER TABLE orders ALTER amount TYPE bigint USING amount + 1");
    cluster_finish(shop.cluster);
}

Test(schema, drop_and_create_again)
{
    struct shop shop = shop_running_by_hand(ONE_PROCESS);
    static const char create[] = "CREATE TABLE orders (id int PRIMARY KEY, amount int, note text);"
                                 "INSERT INTO orders VALUES (1, 1, 'again')";
    sql_run(shop.source, "DROP TABLE orders");
    cluster_wait(shop.cluster);
    assert_contains(node_log(WEST(shop.cluster)), "public.orders is gone");
    assert_value(shop.target, "100", "SELECT count(*) FROM orders");
    sql_run(shop.source, "%s", create);
    cluster_finish(shop.cluster);

    shop_trade(&shop);
    sql_run(shop.source, "DROP TABLE orders; %s", create);
    sql_run(shop.source, "UPDATE orders SET id = 7");
    cluster_start(shop.cluster, NULL);
    cluster_finish(shop.cluster);
}

Test(schema, a_renamed_table)
{
    struct shop shop = shop_running_by_hand(ONE_PROCESS);
    sql_run(shop.source, "ALTER TABLE orders RENAME TO sales; UPDATE sales SET amount = 0");
    shop_expect_stop(&shop, "public.sales is missing on the target", "create it there");
    sql_run(shop.target, "ALTER TABLE orders RENAME TO sales");
    shop_expect_stop(&shop, "public.sales already holds rows", "TRUNCATE public.sales");
    sql_run(shop.target, "TRUNCATE sales");
    cluster_converge(shop.cluster);

    shop_run_on_both(&shop, "CREATE TABLE spare (LIKE sales INCLUDING ALL)");
    cluster_converge(shop.cluster);
    sql_run(shop.source, "ALTER TABLE sales RENAME TO held; ALTER TABLE spare RENAME TO sales;"
                         "ALTER TABLE held RENAME TO spare");
    cluster_finish(shop.cluster);
}

Test(schema, a_dropped_partition)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_run_on_both(&shop, "CREATE TABLE days (id int PRIMARY KEY) PARTITION BY RANGE (id);"
                            "CREATE TABLE early PARTITION OF days FOR VALUES FROM (0) TO (10);"
                            "CREATE TABLE late PARTITION OF days FOR VALUES FROM (10) TO (20)");
    sql_run(shop.source, "INSERT INTO days SELECT generate_series(1, 15)");
    shop_configure(&shop, "ddl = ignore\n");
    shop_start(&shop);
    sql_run(shop.source, "DROP TABLE early; INSERT INTO days VALUES (16)");
    shop_expect_stop(&shop, "partition public.early was dropped", "do the same on the target");
    mend_target(&shop, "DROP TABLE early");
    cluster_finish(shop.cluster);
}

Test(schema, an_undecoded_type_stops_capture)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_run_on_both(&shop, "CREATE TABLE searches (id int PRIMARY KEY, wanted regclass)");
    EAST(shop.cluster)->settings = "log = files";
    cluster_write(shop.cluster);
    const char *text = cluster_command(shop.cluster, 1, "check");
    assert_contains(text, "column \"wanted\" of public.searches");
    shop_run_on_both(&shop, "ALTER TABLE searches DROP wanted");
    shop_start(&shop);

    shop_run_on_both(&shop, "ALTER TABLE searches ADD wanted regclass");
    sql_run(shop.source, "INSERT INTO searches VALUES (1, 'pg_class')");
    shop_trade(&shop);
    shop_expect_stop(&shop, "wanted", "searches");
    cluster_await(shop.cluster, "nodes/0/capture/state", "stopped");
    cluster_stop(shop.cluster, NULL);
    shop_configure(&shop, "exclude = public.searches\n");
    shop_run_on_both(&shop, "TRUNCATE searches");
    cluster_start(shop.cluster, NULL);
    cluster_finish(shop.cluster);
}

Test(schema, a_trigger_that_is_enabled_on_a_running_target_sees_every_change)
{
    struct shop shop = shop_running(ONE_PROCESS);
    shop_trade(&shop);
    cluster_converge(shop.cluster);
    const char *epoch = sql_value(shop.target, "SELECT epoch FROM tailrace.progress");
    sql_run(shop.target,
            "CREATE SEQUENCE seen; CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS"
            " $$ BEGIN PERFORM nextval('seen'); RETURN NULL; END $$;"
            "CREATE TRIGGER note AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION note();"
            "ALTER TABLE orders ENABLE ALWAYS TRIGGER note");
    sql_await(shop.target, "SELECT epoch > %s FROM tailrace.progress", epoch);
    sql_run(shop.source, "UPDATE orders SET amount = 2 WHERE id = 1;"
                         "UPDATE orders SET amount = 3 WHERE id = 1");
    cluster_finish(shop.cluster);
    assert_value(shop.target, "2", "SELECT last_value FROM seen");
}
