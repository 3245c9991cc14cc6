/* Loads of a large table: interrupted, renewed and throttled. */
#include "tests/system/shop.h"

enum {
    ROWS = 60000 /* Of about 12 MB. */
};

#define COPIED_SHARE "(SELECT count(*) FROM big) / 60000.0"

static const char churn[] =
    "UPDATE big SET id = -id WHERE id = :n;\nUPDATE big SET id = id + 100000 WHERE id = :n + 1;\n"
    "DELETE FROM big WHERE id = :n + 2;\nUPDATE big SET hidden = :n WHERE id = :n + 3;\n"
    "INSERT INTO big VALUES (:n + 200000, 'new') ON CONFLICT DO NOTHING;";

static struct shop big_shop(enum layout layout, const char *lines)
{
    struct shop shop = shop_between(layout, server_new(), server_new());
    shop_run_on_both(&shop, "CREATE TABLE big (id int PRIMARY KEY, filler text)");
    sql_run(shop.source,
            "ALTER TABLE big ADD hidden int;"
            "INSERT INTO big SELECT g, repeat(md5(g::text), 5) FROM generate_series(1, %d) g",
            ROWS);
    shop_configure(
        &shop, text_of("load_workers = 2\nload_rate = 5MB\n%s[table big]\nomit = hidden\n", lines));
    return shop;
}

/* The rate keeps the load from getting much further. */
static void kill_at_sixty_percent(const struct shop *shop)
{
    cluster_start(shop->cluster, NULL);
    sql_await(shop->target, "SELECT " COPIED_SHARE " > 0.3");
    cluster_command(shop->cluster, 0, "set", "load_rate", "3MB");
    sql_await(shop->target, "SELECT " COPIED_SHARE " > 0.55");
    cluster_kill(shop->cluster, NULL);
    sql_await(shop->target, "SELECT count(*) = 0 FROM pg_stat_activity WHERE query LIKE 'COPY%%' "
                            "AND application_name LIKE 'tailrace%%'");
    assert_value(shop->target, "t", "SELECT " COPIED_SHARE " < 0.95");
    sql_run(shop->target,
            "CREATE SCHEMA aside; CREATE TABLE aside.before AS SELECT id, xmin AS made FROM big");
}

static void finish(const struct shop *shop)
{
    cluster_await(shop->cluster, "nodes/1/state", "running");
    cluster_command(shop->cluster, 0, "set", "load_rate", "0", "-n", "west");
    cluster_wait(shop->cluster);
    assert_same_rows(shop->source, "SELECT id, filler FROM big", shop->target, "TABLE big");
    assert_value(shop->target, "0", "SELECT count(*) FROM tailrace.copies");
    assert_value(shop->target, "0", "SELECT count(*) FROM tailrace.exceptions");
}

static void assert_not_recopied(const struct shop *shop)
{
    assert_value(shop->target, "t",
                 "SELECT count(*) > 0.8 * (SELECT count(*) FROM aside.before)"
                 " FROM big JOIN aside.before USING (id) WHERE big.xmin = made");
}

Test(resume, wait_draws_a_bar_on_a_terminal)
{
    struct shop shop = big_shop(ONE_PROCESS, "");
    cluster_start(shop.cluster, NULL);
    cluster_await(shop.cluster, "nodes/1/state", "running");
    cluster_command(shop.cluster, 0, "set", "load_rate", "1MB");
    struct child *terminal =
        child_start(.arguments = STRINGS("script", "--quiet", "--return", "--command",
                                         "\"$TAILRACE\" wait", "/dev/null"),
                    .environment = STRINGS("TAILRACE=" TAILRACE_PROGRAM),
                    .folder = shop.cluster->folder);
    cr_assert(child_await_text(terminal, "orders on west [#", TEST_PATIENCE_SECONDS), "%s",
              child_output(terminal));
    cr_assert(child_await_text(terminal, " left", TEST_PATIENCE_SECONDS), "%s",
              child_output(terminal));
    finish(&shop);
    cr_assert_eq(child_wait(terminal, TEST_PATIENCE_SECONDS), 0);
    cluster_stop(shop.cluster, NULL);
}

Test(resume, a_killed_load_goes_on_under_key_changes_and_short_timeouts)
{
    struct shop shop = big_shop(OVER_SOCKETS, "");
    static const char timeouts[] =
        "CREATE ROLE hasty SUPERUSER LOGIN; ALTER ROLE hasty SET statement_timeout = 20;"
        "ALTER ROLE hasty SET idle_in_transaction_session_timeout = 20; ALTER ROLE hasty SET "
        "idle_session_timeout = 20";
    shop_run_on_both(&shop, timeouts);
    EAST(shop.cluster)->database = text_of("%s user=hasty", shop.source);
    WEST(shop.cluster)->database = text_of("%s user=hasty", shop.target);
    cluster_write(shop.cluster);
    struct child *writer = shop_keep_writing(shop.server, shop.source, ROWS, churn);
    kill_at_sixty_percent(&shop);
    sql_run(
        shop.source,
        "UPDATE big SET id = id + 300000 WHERE id %% 97 = 0; DELETE FROM big WHERE id %% 101 = 0");
    sql_run(shop.source, "VACUUM big");
    sql_run(shop.source,
            "INSERT INTO big SELECT g, 'in a hole' FROM generate_series(500000, 500900) g");
    cluster_start(shop.cluster, NULL);
    node_expect_log(WEST(shop.cluster), "resumes public.big at");
    pgbench_stop(writer, shop.source);
    finish(&shop);
    assert_not_recopied(&shop);
    assert_value(shop.target, "2", "SELECT count(*) FROM pg_stats WHERE tablename = 'big'");
    cluster_stop(shop.cluster, NULL);
}

Test(resume, so_does_one_under_pgoutput_whose_target_crashes)
{
    struct server *target = server_new();
    struct shop shop = shop_between(ONE_PROCESS, server_new(), target);
    shop_run_on_both(&shop, "CREATE TABLE big (id int PRIMARY KEY, filler text)");
    sql_run(shop.source,
            "INSERT INTO big SELECT g, repeat(md5(g::text), 5) FROM generate_series(1, %d) g",
            ROWS);
    EAST(shop.cluster)->settings = "log = pgoutput\n";
    shop_configure(&shop, "load_rate = 5MB\n");
    kill_at_sixty_percent(&shop);
    server_kill(target);
    server_start(target);
    sql_run(shop.source, "UPDATE big SET id = -id WHERE id %% 50 = 0");
    cluster_start(shop.cluster, NULL);
    finish(&shop);
    assert_not_recopied(&shop);
    cluster_stop(shop.cluster, NULL);
}

static void interrupt_with(const char *sql, bool kills)
{
    struct shop shop = big_shop(ONE_PROCESS, "");
    if (kills) {
        kill_at_sixty_percent(&shop);
    } else {
        cluster_start(shop.cluster, NULL);
        sql_await(shop.target, "SELECT " COPIED_SHARE " > 0.2");
    }
    sql_run(shop.source, "DELETE FROM big WHERE id %% 3 = 0");
    sql_run(shop.source, "%s", sql);
    sql_run(shop.source,
            "INSERT INTO big SELECT -g, repeat('after', 30) FROM generate_series(1, 30000) g");
    if (kills)
        cluster_start(shop.cluster, NULL);
    finish(&shop);
    cluster_stop(shop.cluster, NULL);
}

/* The sample has each statement and each way once. */
Test(resume, a_truncate_leaves_it_exact)
{
    interrupt_with("TRUNCATE big", test_seed() % 2 == 0);
    if (test_full())
        interrupt_with("TRUNCATE big", test_seed() % 2 != 0);
}

Test(resume, a_rewrite_leaves_it_exact)
{
    interrupt_with("VACUUM FULL big", test_seed() % 2 != 0);
    if (!test_full())
        return;
    interrupt_with("VACUUM FULL big", test_seed() % 2 == 0);
    interrupt_with("ALTER TABLE big ALTER filler TYPE text USING upper(filler)", true);
    interrupt_with("ALTER TABLE big ALTER filler TYPE text USING upper(filler)", false);
}

Test(resume, a_long_load_shows_its_progress_and_lets_vacuum_on)
{
    struct shop shop = big_shop(ONE_PROCESS, "snapshot_life = 300ms\n");
    struct child *writer = shop_keep_writing(shop.server, shop.source, ROWS, churn);
    cluster_start(shop.cluster, NULL);
    sql_await(shop.target, "SELECT " COPIED_SHARE " > 0.1");
    cluster_command(shop.cluster, 0, "set", "load_rate", "2MB");
    const char *now = sql_value(shop.source, "SELECT pg_current_xact_id()::xid");
    cluster_await(shop.cluster, "subscriptions/0/load/seconds_left", ".");
    const char *status = cluster_command(shop.cluster, 0, "status");
    cr_assert(
        g_regex_match_simple("orders on west \\[#+ +\\] \\d+% of 1\\d.\\d.MB, about \\d+ s left",
                             status, 0, 0),
        "%s", status);
    sql_await(shop.source,
              "SELECT bool_and(age(backend_xmin) < age('%s'::xid)) FROM pg_stat_activity"
              " WHERE application_name LIKE 'tailrace%%'",
              now);
    assert_value(shop.target, "loading",
                 "SELECT state FROM tailrace.tables WHERE table_name = 'public.big'");
    node_expect_log(WEST(shop.cluster), "resumes public.big at");
    pgbench_stop(writer, shop.source);
    finish(&shop);
    cr_assert_null(strstr(node_log(WEST(shop.cluster)), "starts the copy"));
    cluster_stop(shop.cluster, NULL);
}

/* The old rows stay readable until the new ones are all there. */
Test(resume, a_killed_reload_goes_on_too)
{
    struct shop shop = big_shop(ONE_PROCESS, "");
    cluster_start(shop.cluster, NULL);
    finish(&shop);
    cluster_command(shop.cluster, 0, "set", "load_rate", "3MB");
    sql_run(shop.target, "UPDATE big SET filler = 'stale' WHERE id = 1");
    cluster_command(shop.cluster, 0, "reload", "big", "--yes");
    sql_await(shop.target, "SELECT NOT isempty(pages) FROM tailrace.copies");
    cluster_kill(shop.cluster, NULL);
    assert_value(shop.target, "60000 stale", "SELECT count(*) || ' ' || max(filler) FROM big");
    sql_run(shop.source, "UPDATE big SET id = -id WHERE id %% 50 = 0");
    cluster_start(shop.cluster, NULL);
    node_expect_log(WEST(shop.cluster), "resumes public.big at");
    finish(&shop);
    assert_value(shop.target, "",
                 "SELECT relname FROM pg_class WHERE relnamespace = 'tailrace'::regnamespace"
                 " AND pg_relation_size(oid) > 100 * 8192");
    cluster_stop(shop.cluster, NULL);
}

Test(resume, rows_that_vanish_from_the_target_meanwhile_are_copied_again)
{
    struct shop shop = big_shop(ONE_PROCESS, "");
    kill_at_sixty_percent(&shop);
    sql_run(shop.target, "DELETE FROM big WHERE id = 5");
    cluster_start(shop.cluster, NULL);
    finish(&shop);
    node_expect_log(WEST(shop.cluster), "something else has changed its rows");
    cluster_stop(shop.cluster, NULL);
}

Test(resume, a_load_that_an_error_has_failed_goes_on_once_that_is_mended)
{
    struct shop shop = big_shop(ONE_PROCESS, "");
    sql_run(shop.target, "ALTER TABLE big ADD CONSTRAINT narrow CHECK (id <> 30000)");
    cluster_start(shop.cluster, NULL);
    cluster_await_problem(shop.cluster, "needs_operator", "narrow");
    shop_trade(&shop);
    sql_run(shop.source, "UPDATE big SET id = -id WHERE id < 10");
    sql_await(shop.target, "SELECT count(*) = 101 FROM orders");
    g_usleep(G_USEC_PER_SEC); /* For the queues to let go, if they were to. */
    sql_run(shop.target,
            "CREATE SCHEMA aside; CREATE TABLE aside.before AS SELECT id, xmin AS made FROM big;"
            "ALTER TABLE big DROP CONSTRAINT narrow");
    finish(&shop);
    assert_not_recopied(&shop);
    cluster_stop(shop.cluster, NULL);
}

/* Their keys are not in the queue, so no copy can be brought past one. */
Test(resume, ignored_transactions_do_not_keep_a_load_from_ending)
{
    struct shop shop = big_shop(ONE_PROCESS, "snapshot_life = 100ms\n");
    struct child *writer =
        shop_keep_writing(shop.server, shop.source, ROWS,
                          "UPDATE big SET hidden = 1 WHERE id = :n AND "
                          "pg_logical_emit_message(true, 'tailrace', 'ignore') > '0/0';");
    cluster_start(shop.cluster, NULL);
    node_expect_log(WEST(shop.cluster), "starts the copy of public.big again");
    finish(&shop);
    pgbench_stop(writer, shop.source);
    cluster_stop(shop.cluster, NULL);
}

Test(resume, a_table_that_is_stopped_in_its_load_says_so_and_can_be_started)
{
    struct shop shop = big_shop(ONE_PROCESS, "");
    cluster_start(shop.cluster, NULL);
    sql_await(shop.target, "SELECT count(*) > 0 FROM big");
    cluster_command(shop.cluster, 0, "set", "load_rate", "1MB");
    assert_contains(cluster_command(shop.cluster, 0, "stop", "big", "--yes"),
                    "will be left incomplete");
    cluster_await(shop.cluster, "subscriptions/0/tables/details/public.big",
                  "before its load was complete");
    sql_run(shop.source, "DELETE FROM big WHERE id < 100");
    cluster_command(shop.cluster, 0, "start", "big", "--yes");
    finish(&shop);
    cluster_stop(shop.cluster, NULL);
}
