/* Tables' states, and reloading some while the others keep flowing. */
#include "tests/system/shop.h"

#define TABLES "subscriptions/0/tables/"

static struct shop shop_with_other(enum layout layout, const char *settings)
{
    return shop_running_apart(layout, "CREATE TABLE other (id serial PRIMARY KEY)", "", settings);
}

/* Commits a change to both tables, and waits until the other table has its part. */
static void expect_other_flows(const struct shop *shop)
{
    const char *id = sql_value(shop->source, "UPDATE orders SET amount = amount + 1 WHERE id = 1;"
                                             "INSERT INTO other DEFAULT VALUES RETURNING id");
    sql_await(shop->target, "SELECT max(id) = %s FROM other", id);
}

static struct child *start_writing(const struct shop *shop, const char *sql, const char *rate)
{
    return child_start(.arguments = STRINGS(server_program(shop->server, "pgbench"), "-n", "-f",
                                            scratch_write("write.sql", sql), "-R", rate, "-T",
                                            "3000", shop->source));
}

static void await_blocked(const struct shop *shop, const char *statement)
{
    sql_await(shop->target,
              "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
              " AND query ILIKE '%%%s%%'",
              statement);
}

Test(reload, changes_wait_in_the_spill_through_a_kill_while_others_flow)
{
    struct shop shop = shop_with_other(OVER_SOCKETS, "");
    sql_run(shop.target,
            "UPDATE orders SET note = 'spoilt' WHERE id = 2;"
            "CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
            " PERFORM pg_advisory_xact_lock_shared(length(TG_OP || TG_ARGV[0]));"
            " RETURN NULL; END $$;"
            "CREATE TRIGGER copy AFTER INSERT ON orders EXECUTE FUNCTION gate('');"
            "CREATE TRIGGER spill AFTER UPDATE ON orders EXECUTE FUNCTION gate('+');"
            "ALTER TABLE orders ENABLE ALWAYS TRIGGER copy, ENABLE ALWAYS TRIGGER spill");
    PGconn *gates = sql_connect(shop.target);
    sql_session_run(gates, "SELECT pg_advisory_lock(6), pg_advisory_lock(7)");
    assert_contains(cluster_command(shop.cluster, 0, "reload", "orders", "--yes"),
                    "public.orders on west");
    await_blocked(&shop, "COPY");
    expect_other_flows(&shop);
    json_t *status = cluster_await(shop.cluster, TABLES "details/public.orders", "being copied");
    cr_assert_str_eq(report_at(status, TABLES "list/public.orders"), "loading");
    cr_assert_str_eq(report_at(status, TABLES "list/public.other"), "active");
    assert_value(shop.target, "1 spoilt", "SELECT min(amount) || ' ' || max(note) FROM orders");
    assert_contains(cluster_command(shop.cluster, 1, "wait", "--timeout", "0.3"), "is loading");

    sql_session_run(gates, "SELECT pg_advisory_unlock(6)");
    await_blocked(&shop, "UPDATE");
    cluster_await(shop.cluster, TABLES "details/public.orders", "catching up");
    const char *copy = sql_value(shop.target, "SELECT xmin FROM orders WHERE id = 2");
    expect_other_flows(&shop);

    /* The source's queue has kept what the spill needs, so a lost data_dir costs no new copy. */
    g_usleep(G_USEC_PER_SEC / 2);
    cluster_kill(shop.cluster, NULL);
    node_delete_data_dir(WEST(shop.cluster));
    cluster_start(shop.cluster, NULL);
    expect_other_flows(&shop);
    PQfinish(gates);
    cluster_finish(shop.cluster);
    assert_value(shop.target, copy, "SELECT xmin FROM orders WHERE id = 2");
    assert_value(shop.target, "active",
                 "SELECT string_agg(DISTINCT state, '') FROM tailrace.tables");
}

Test(reload, mends_a_table_that_has_stopped_apply)
{
    struct shop shop = shop_running(ONE_PROCESS);
    sql_run(shop.target, "DELETE FROM orders WHERE id = 1");
    shop_trade(&shop);
    shop_expect_stop(&shop, "does not have the row", "tailrace reload");
    cluster_await(shop.cluster, TABLES "list/public.orders", "failed");
    assert_contains(cluster_command(shop.cluster, 0, "status"), "0 active, 1 failed");

    const char *plan = cluster_command(shop.cluster, 2, "reload", "public.ord*");
    assert_contains(plan, "will replace the rows of:\n  public.orders on west");
    assert_contains(plan, "add --yes");
    assert_contains(cluster_command(shop.cluster, 1, "reload", "order", "--yes"),
                    "no subscribed table matches order");
    assert_contains(cluster_command(shop.cluster, 1, "reload", "orders,nope", "--yes"),
                    "no subscribed table matches nope");
    assert_contains(cluster_command(shop.cluster, 2, "reload"), "name the tables");
    assert_contains(cluster_command(shop.cluster, 2, "reload", "orders", "--to", "east"),
                    "target of no subscription");
    assert_value(shop.target, "99", "SELECT count(*) FROM orders");

    json_t *report = cluster_json(shop.cluster, 0, "reload", "orders", "--to", "west", "--yes");
    cr_assert_str_eq(report_at(report, "reloads/0/tables/0"), "public.orders");
    cluster_converge(shop.cluster);
    cluster_await(shop.cluster, TABLES "list", "\"public.orders\": \"active\"");
    cluster_finish(shop.cluster);
}

Test(reload, a_parent_names_its_partitions_and_odd_names_stay_whole)
{
    static const char odd[] = "\"it's; -x\"";
    struct shop shop = shop_new(OVER_SOCKETS);
    shop_run_on_both(&shop, text_of("CREATE TABLE %s (id int PRIMARY KEY) PARTITION BY RANGE (id);"
                                    "CREATE TABLE low PARTITION OF %s FOR VALUES FROM (0) TO (5);"
                                    "CREATE TABLE high PARTITION OF %s DEFAULT",
                                    odd, odd, odd));
    sql_run(shop.source, "INSERT INTO %s VALUES (1), (9)", odd);
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    sql_run(shop.target, "DELETE FROM %s", odd);
    json_t *report = cluster_json(shop.cluster, 0, "-n", "east", "reload", odd, "--yes");
    cr_assert_eq(json_array_size(json_object_get(
                     json_array_get(json_object_get(report, "reloads"), 0), "tables")),
                 2);
    cluster_converge(shop.cluster);
    cluster_stop(shop.cluster, WEST(shop.cluster));
    assert_contains(cluster_command(shop.cluster, 1, "reload", "*", "--yes"),
                    "node west cannot be reached");
    cluster_stop(shop.cluster, NULL);
}

Test(reload, manual_leaves_the_table_inactive_until_the_order)
{
    struct shop shop = shop_with_other(ONE_PROCESS, "reload = manual\n");
    sql_run(shop.source, "ALTER TABLE orders ALTER amount TYPE int USING amount + 1000");
    shop_expect_stop(&shop, "public.orders was rewritten", "tailrace reload 'public.orders'");
    cluster_stop(shop.cluster, NULL);
    cluster_start(shop.cluster, NULL);
    expect_other_flows(&shop);
    cluster_await(shop.cluster, TABLES "list/public.orders", "inactive");
    assert_value(shop.target, "1", "SELECT min(amount) FROM orders");
    cluster_command(shop.cluster, 0, "reload", "orders", "--yes");
    cluster_finish(shop.cluster);
}

Test(reload, a_table_that_cannot_be_loaded_fails_alone)
{
    struct shop shop = shop_with_other(ONE_PROCESS, "ddl = ignore\n");
    sql_run(shop.target, "CREATE TABLE fine (id int); CREATE TABLE picky (id int CHECK (id < 2));"
                         "CREATE TABLE sound (id int)");
    sql_run(shop.source, "CREATE TABLE absent AS SELECT 1 AS id; CREATE TABLE fine AS TABLE absent;"
                         "CREATE TABLE picky AS SELECT 2 AS id; CREATE TABLE sound AS TABLE picky");
    cluster_await(shop.cluster, TABLES "active", "4");
    json_t *status = cluster_await(shop.cluster, TABLES "failed", "2");
    assert_contains(report_at(status, TABLES "details/public.absent"), "missing on the target");
    assert_contains(report_at(status, TABLES "details/public.picky"), "picky_id_check");
    cluster_await_problem(shop.cluster, "needs_operator", "2 tables are not being replicated");
    assert_contains(cluster_command(shop.cluster, 1, "wait"), "create it there");
    sql_run(shop.source, "INSERT INTO picky VALUES (3)");
    expect_other_flows(&shop);

    sql_run(shop.source, "DROP TABLE absent");
    sql_run(shop.target, "ALTER TABLE picky DROP CONSTRAINT picky_id_check");
    cluster_finish(shop.cluster);
}

Test(reload, a_table_that_the_source_cannot_give_fails_alone)
{
    struct shop shop = shop_new(ONE_PROCESS);
    sql_run(shop.source, "CREATE ROLE reader LOGIN REPLICATION; ALTER TABLE orders OWNER TO reader;"
                         "GRANT EXECUTE ON FUNCTION pg_backup_start, pg_backup_stop,"
                         " pg_read_binary_file(text, bigint, bigint, boolean) TO reader");
    EAST(shop.cluster)->database = text_of("%s user=reader", shop.source);
    EAST(shop.cluster)->settings = "log = stream\n";
    cluster_write(shop.cluster);
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    static const char create[] =
        "CREATE TABLE open (id int PRIMARY KEY); CREATE TABLE keyless (id int);"
        "CREATE TABLE secret (id int PRIMARY KEY); GRANT SELECT ON open, keyless TO reader";
    sql_run(shop.target, create);
    sql_run(shop.source, create);
    cluster_await(shop.cluster, TABLES "details/public.secret", "GRANT SELECT ON public.secret TO");
    cluster_await(shop.cluster, TABLES "details/public.keyless", "needs a replica identity");
    cluster_command(shop.cluster, 0, "reload", "orders", "--yes");
    cluster_await(shop.cluster, TABLES "active", "2");
    sql_run(shop.source, "GRANT SELECT ON secret TO reader; ALTER TABLE keyless OWNER TO reader;"
                         "INSERT INTO secret VALUES (1); INSERT INTO keyless VALUES (1)");
    cluster_finish(shop.cluster);
}

Test(reload, a_spill_that_is_slow_for_each_transaction_still_joins)
{
    struct shop shop = shop_with_other(ONE_PROCESS, "");
    sql_run(shop.target,
            "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
            " IF current_setting('test.slept', true) IS DISTINCT FROM 'yes' THEN"
            " PERFORM pg_sleep(0.35), set_config('test.slept', 'yes', true); END IF;"
            " RETURN NULL; END $$;"
            "CREATE TRIGGER slow AFTER INSERT OR UPDATE ON orders EXECUTE FUNCTION dawdle();"
            "ALTER TABLE orders ENABLE ALWAYS TRIGGER slow");
    struct child *writer =
        start_writing(&shop, "UPDATE orders SET amount = amount + 1 WHERE id = 1", "30");
    sql_await(shop.target, "SELECT amount > 1 FROM orders WHERE id = 1");
    cluster_command(shop.cluster, 0, "reload", "orders", "--yes");
    cluster_wait(shop.cluster);
    pgbench_stop(writer, shop.source);
    cluster_finish(shop.cluster);
}

/* Every transaction adds one to each of the three, so those that are active must agree. */
static void require_active_tables_agree(PGconn *reader)
{
    const char *totals = sql_session_value(
        reader, "SELECT array_agg(DISTINCT total) FROM tailrace.tables JOIN (VALUES"
                " ('public.orders', (SELECT amount - 1 FROM orders WHERE id = 1)),"
                " ('public.other', (SELECT count(*) FROM other)),"
                " ('public.keyless', (SELECT count(*) FROM keyless))) AS t (table_name, total)"
                " USING (table_name) WHERE state = 'active'");
    cr_assert_null(strchr(totals, ','), "active tables differ: %s", totals);
}

Test(reload, is_exact_under_steady_writes_and_kills)
{
    static const char *const tables[] = {"orders", "other", "keyless", "orders,keyless"};
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    struct shop shop = shop_with_other(OVER_SOCKETS, "");
    shop_run_on_both(&shop, "CREATE TABLE keyless (zero int)");
    cluster_wait(shop.cluster);
    struct child *writer =
        start_writing(&shop,
                      "WITH a AS (INSERT INTO other DEFAULT VALUES), b AS (INSERT INTO keyless"
                      " VALUES (0)) UPDATE orders SET amount = amount + 1 WHERE id = 1",
                      "400");
    PGconn *reader = sql_connect(shop.target);
    unsigned spills = 0;
    for (unsigned round = 0; spills < (test_full() ? 40U : test_light() ? 3U : 5U); round++) {
        cr_assert_lt(round, 200, "no table ever needed its spill");
        cluster_command(shop.cluster, 0, "reload", tables[round % G_N_ELEMENTS(tables)], "--yes");
        if (round % 3 == 2) {
            g_usleep((gulong)g_rand_int_range(random, 0, 150000));
            struct cluster_node *victim = &shop.cluster->nodes[g_rand_boolean(random)];
            cluster_kill(shop.cluster, victim);
            cluster_start(shop.cluster, victim);
        }
        bool spilled = false;
        for (const char *phases = ""; strcmp(phases, "active") != 0; g_usleep(2000)) {
            require_active_tables_agree(reader);
            phases = sql_session_value(
                reader, "SELECT string_agg(DISTINCT phase, ' ') FROM tailrace.tables");
            spilled |= strstr(phases, "catching_up") != NULL;
        }
        spills += spilled;
        cluster_wait(shop.cluster);
    }
    pgbench_stop(writer, shop.source);
    PQfinish(reader);
    cluster_finish(shop.cluster);
}
