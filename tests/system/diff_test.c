/* diff and repair. */
#include "tests/system/shop.h"

static const char *counts(const json_t *report, const char *table)
{
    const json_t *comparison = json_array_get(json_object_get(report, "comparisons"), 0);
    const json_t *differences = json_object_get(comparison, "differences");
    for (size_t index = 0; index < json_array_size(differences); index++) {
        const json_t *found = json_array_get(differences, index);
        if (g_str_equal(report_at(found, "table"), table))
            return text_of("%s missing, %s extra, %s changed", report_at(found, "missing"),
                           report_at(found, "extra"), report_at(found, "changed"));
    }
    return "equal";
}

Test(diff, lag_makes_no_difference_and_a_repair_stops_no_writer)
{
    struct shop shop = shop_running_apart(
        OVER_SOCKETS, "CREATE TABLE calm (id int PRIMARY KEY, note text)", "", "");
    sql_run(shop.source,
            "INSERT INTO calm SELECT g, md5(g::text) FROM generate_series(1, 50000) g");
    struct child *writer =
        shop_keep_writing(shop.server, shop.source, 90,
                          "UPDATE orders SET amount = amount + 1 WHERE id <= :n;\nINSERT INTO calm "
                          "VALUES (-:n) ON CONFLICT (id) DO UPDATE SET note = now();");
    for (int round = 0; round < (test_full() ? 50 : 5); round++)
        assert_contains(cluster_command(shop.cluster, 0, "diff"), "compared 2 tables");
    sql_run(shop.target, "UPDATE calm SET note = 'x' || substr(note, 2) WHERE id = 4242; DELETE "
                         "FROM calm WHERE id IN (7, 8);"
                         "INSERT INTO orders VALUES (500)");
    const json_t *report = cluster_json(shop.cluster, 1, "diff");
    cr_assert_str_eq(counts(report, "public.calm"), "2 missing, 0 extra, 1 changed");
    cr_assert_str_eq(counts(report, "public.orders"), "0 missing, 1 extra, 0 changed");
    cr_assert_lt(report_number_at(report, "comparisons/0/bytes_received"), 100000,
                 "the rows are 2 MB");
    assert_contains(cluster_command(shop.cluster, 2, "repair", "calm"), "changed id=4242  in note");
    assert_contains(cluster_command(shop.cluster, 1, "diff", "nope"),
                    "no subscribed table matches nope");
    const char *row = sql_value(shop.target, "SELECT xmin FROM calm WHERE id = 9");
    assert_contains(cluster_command(shop.cluster, 0, "repair", "--yes"), "and repaired these");
    assert_contains(cluster_command(shop.cluster, 0, "repair"), "found no difference");
    assert_value(shop.target, row, "SELECT xmin FROM calm WHERE id = 9");
    pgbench_stop(writer, shop.source);
    cluster_finish(shop.cluster);
}

static const char damage[] =
    "DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag WHERE n = 1); INSERT INTO bag SELECT "
    "* FROM bag WHERE n IS NULL;"
    "UPDATE words SET word = 'b' WHERE word = 'B'; UPDATE words SET n = NULL WHERE word LIKE 'it%';"
    "DELETE FROM words WHERE word ~ '\\n'; UPDATE sales SET total = 0 WHERE id = 3; INSERT INTO "
    "sales VALUES (77, 77)";

Test(diff, keyless_tables_collations_and_mappings)
{
    struct shop shop = shop_between(
        ONE_PROCESS, server_new(),
        server_new(.settings = STRINGS("timezone = 'Asia/Tokyo'", "datestyle = 'German'")));
    shop_run_on_both(&shop, "CREATE TABLE bag (n int, at timestamptz, doc json)");
    sql_run(shop.source,
            "CREATE TABLE words (word text PRIMARY KEY, n int); INSERT INTO words SELECT unnest("
            "ARRAY['a', 'B', 'é', '_z', 'it''s; --', E'two\\nlines\\\\']), 1;"
            "INSERT INTO bag SELECT nullif(g %% 3, 0), '2030-01-02 03:04+00', '{\"a\": 1}' FROM "
            "generate_series(1, 9) g");
    sql_run(shop.target,
            "CREATE TABLE words (n int, word text COLLATE \"und-x-icu\" PRIMARY KEY);"
            "CREATE TABLE sales (id int PRIMARY KEY, total int, own text DEFAULT 'new')");
    shop_configure(
        &shop,
        "[table orders]\nfilter = amount < 10\ncolumns = id, amount AS total\ninto = sales\n");
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    sql_run(shop.target, "UPDATE sales SET own = 'kept'");
    cluster_command(shop.cluster, 0, "diff");
    for (int by_sql = 0; by_sql < 2; by_sql++) {
        sql_run(shop.target, "%s", damage);
        const json_t *report = cluster_json(shop.cluster, 1, "diff");
        cr_assert_str_eq(counts(report, "public.bag"), "1 missing, 3 extra, 0 changed");
        cr_assert_str_eq(counts(report, "public.words"), "2 missing, 1 extra, 1 changed");
        cr_assert_str_eq(counts(report, "public.orders"), "0 missing, 1 extra, 1 changed");
        const char *output = cluster_command(shop.cluster, 0, "repair", by_sql ? "--sql" : "--yes");
        if (by_sql) {
            cluster_command(shop.cluster, 1, "diff");
            sql_run(shop.target, "%s", output);
        }
        cluster_command(shop.cluster, 0, "diff");
        assert_same_rows(shop.source, "TABLE words", shop.target, "SELECT word, n FROM words");
        assert_same_rows(shop.source, "SELECT n FROM bag", shop.target, "SELECT n FROM bag");
        assert_same_rows(shop.source, "SELECT id, amount, 'kept' FROM orders WHERE id < 10",
                         shop.target, "TABLE sales");
    }
    cluster_stop(shop.cluster, NULL);
}

Test(diff, a_repair_frees_an_apply_that_a_conflict_has_stopped)
{
    struct shop shop = shop_running(ONE_PROCESS);
    sql_run(shop.target, "DELETE FROM orders WHERE id = 1");
    shop_trade(&shop);
    cluster_await_problem(shop.cluster, "needs_operator", "orders");
    assert_contains(cluster_command(shop.cluster, 0, "repair", "--yes"),
                    "it is not taking changes");
    cluster_converge(shop.cluster);
    cluster_command(shop.cluster, 0, "pause", "apply");
    assert_contains(cluster_command(shop.cluster, 1, "diff"), "apply is paused");
    cluster_stop(shop.cluster, NULL);
}

static void expect_refusals(const struct shop *shop)
{
    assert_contains(cluster_command(shop->cluster, 1, "diff"), "row-level security");
    assert_contains(cluster_command(shop->cluster, 1, "repair", "--yes"), "row-level security");
    assert_contains(cluster_command(shop->cluster, 1, "repair", "--sql"), "row-level security");
    cluster_command(shop->cluster, 0, "reload", "orders", "--yes");
    cluster_await_problem(shop->cluster, "needs_operator", "row-level security");
    assert_value(shop->target, "100", "SELECT count(*) FROM orders");
}

/* The policy hides the same rows at either end. An owner is subject to it only if it is forced. */
Test(diff, row_level_security_hides_nothing_in_silence)
{
    struct shop shop = shop_new(ONE_PROCESS);
    sql_run(shop.source, "CREATE ROLE plain LOGIN REPLICATION; GRANT pg_read_all_data, "
                         "pg_write_all_data, pg_monitor TO plain;"
                         "GRANT SET ON PARAMETER session_replication_role TO plain; GRANT CREATE "
                         "ON DATABASE shop, copy TO plain");
    shop_run_on_both(&shop, "ALTER TABLE orders OWNER TO plain, ENABLE ROW LEVEL SECURITY; CREATE "
                            "POLICY few ON orders USING (id < 10)");
    EAST(shop.cluster)->database = text_of("%s user=plain", shop.source);
    WEST(shop.cluster)->database = text_of("%s user=plain", shop.target);
    cluster_write(shop.cluster);
    shop_start(&shop);
    static const char *const hidings[] = {"FORCE ROW LEVEL SECURITY", "OWNER TO postgres"};
    for (int turn = 0; turn < 4; turn++) {
        const char *database = turn < 2 ? shop.source : shop.target;
        if (!test_full() && turn % 2 != (turn / 2 + (int)(test_seed() % 2)) % 2)
            continue;
        assert_contains(cluster_command(shop.cluster, 0, "diff"), "with 100 rows");
        sql_run(database, "ALTER TABLE orders %s", hidings[turn % 2]);
        expect_refusals(&shop);
        sql_run(database, "ALTER TABLE orders OWNER TO plain, NO FORCE ROW LEVEL SECURITY");
        cluster_converge(shop.cluster);
    }
    cluster_stop(shop.cluster, NULL);
}
