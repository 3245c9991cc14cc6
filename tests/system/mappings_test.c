/* What [table] sections do, and what `check` says of them. */
#include "tests/system/shop.h"

static void start(const struct shop *shop, const char *lines)
{
    shop_configure(shop, lines);
    cluster_start(shop->cluster, NULL);
    cluster_wait(shop->cluster);
}

static void finish(const struct shop *shop)
{
    cluster_command(shop->cluster, 0, "diff");
    cluster_stop(shop->cluster, NULL);
}

Test(mappings, columns_names_a_key_and_kept_rows)
{
    struct shop shop = shop_new(ONE_PROCESS);
    sql_run(
        shop.source,
        "CREATE TABLE people (id serial PRIMARY KEY, mail text NOT NULL, name text, secret text);"
        "INSERT INTO people (mail, name, secret) VALUES ('a@x', 'Ann', 's'), ('b@x', 'Bo', 's')");
    sql_run(shop.target,
            "CREATE SCHEMA \"Old\"; ALTER TABLE orders SET SCHEMA \"Old\";"
            "CREATE TABLE contacts (\"E-Mail\" text PRIMARY KEY, name text, seen int DEFAULT 7)");
    start(&shop, "[table people]\ncolumns = mail AS \"E-Mail\", name\nkey = mail\ninto = contacts\n"
                 "[table public.*]\ninto = \"Old\".*\ndeletes = suppress\n");
    shop_change(&shop,
                "UPDATE people SET mail = 'c@x' WHERE id = 1; DELETE FROM people WHERE id = 2;"
                "INSERT INTO people (mail) VALUES ('b@x');"
                "DELETE FROM orders WHERE id > 10; INSERT INTO orders VALUES (11, 0, 'again')");
    assert_value(shop.target, "(b@x,,7)(c@x,Ann,7)",
                 "SELECT string_agg(c::text, '' ORDER BY c) FROM contacts c");
    shop_change(&shop, "TRUNCATE orders");
    assert_value(shop.target, "100 again",
                 "SELECT count(*) || ' ' || min(note) FROM \"Old\".orders");
    cluster_command(shop.cluster, 0, "reload", "orders", "--yes");
    cluster_wait(shop.cluster);
    assert_value(shop.target, "100", "SELECT count(*) FROM \"Old\".orders");
    finish(&shop);
}

static double count_of(const struct shop *shop, const char *path)
{
    return report_number_at(cluster_json(shop->cluster, 0, "status"), path);
}

Test(mappings, an_update_sends_only_what_changed)
{
    struct shop shop = shop_new(ONE_PROCESS);
    sql_run(shop.source, "ALTER TABLE orders ADD visits int, REPLICA IDENTITY FULL;"
                         "UPDATE orders SET note = (SELECT string_agg(md5(id || '.' || g), '') "
                         "FROM generate_series(1, 30) g)");
    start(&shop, "[table orders]\nomit = visits\n");
    const char *copy = shop_copy_number(&shop);
    shop_change(&shop, "UPDATE orders SET visits = 1; UPDATE orders SET amount = amount");
    cr_assert_str_eq(shop_copy_number(&shop), copy);
    double before = count_of(&shop, "nodes/0/capture/sending/0/bytes");
    shop_change(&shop, "UPDATE orders SET amount = -amount");
    cr_assert_lt(count_of(&shop, "nodes/0/capture/sending/0/bytes") - before, 10000,
                 "the notes are 96 kB");
    assert_same_rows(shop.source, "SELECT id, amount, note FROM orders", shop.target,
                     "TABLE orders");
    finish(&shop);
}

Test(mappings, a_copy_in_the_same_database_has_no_echo)
{
    struct shop shop = shop_new(ONE_PROCESS);
    sql_run(
        shop.source,
        "CREATE TABLE orders_copy (LIKE orders INCLUDING ALL); CREATE TABLE third (LIKE orders)");
    shop.cluster->node_count = 1;
    shop.cluster->subscriptions =
        "[subscription twin]\nsource = east\ntarget = east\ntables = orders*\n";
    start(&shop, "[table orders]\ninto = orders_copy\n");
    shop_trade(&shop);
    cluster_wait(shop.cluster);
    assert_same_rows(shop.source, "TABLE orders", shop.source, "TABLE orders_copy");
    cluster_wait(shop.cluster);
    cr_assert_eq(count_of(&shop, "subscriptions/0/rows"), 2);
    finish(&shop);
    shop_configure(&shop, "[subscription next]\nsource = east\ntarget = east\ntables = "
                          "orders_copy\n[table *]\ninto = third\n");
    assert_contains(cluster_command(shop.cluster, 1, "check"),
                    "would not pass on what subscription twin writes");
}

#define EVENT_COLUMNS                                                                           \
    "tailrace_operation text, tailrace_position pg_lsn, tailrace_sequence int8, tailrace_time " \
    "timestamptz"
#define FEED(name, lines)                                                                      \
    "[subscription " name "]\nsource = east\ntarget = west\ntables = orders\n[table orders]\n" \
    "filter = id < 4\nomit = note\ninto = " name "\n" lines

static const char *events(const struct shop *shop, const char *table, const char *columns)
{
    return sql_value(shop->target,
                     "SELECT string_agg(concat_ws(':', tailrace_operation, %s), ' '"
                     " ORDER BY tailrace_position, tailrace_sequence, id) FROM %s",
                     columns, table);
}

Test(mappings, histories_and_procedures_get_each_change_once)
{
    struct shop shop = shop_new(ONE_PROCESS);
    sql_run(shop.source, "DELETE FROM orders WHERE id = 3");
    sql_run(
        shop.target,
        "CREATE TABLE whole (id int, amount int, before_id int, before_amount int, " EVENT_COLUMNS
        ");"
        "CREATE TABLE recent (id int, amount int, " EVENT_COLUMNS
        "); CREATE TABLE calls (LIKE recent);"
        "CREATE TABLE latest (LIKE recent, PRIMARY KEY (id)); CREATE TABLE touched (LIKE latest "
        "INCLUDING ALL);"
        "CREATE PROCEDURE notice(id int, amount int, " EVENT_COLUMNS ") LANGUAGE sql"
        " AS 'INSERT INTO calls VALUES ($1, $2, $3, $4, $5, $6)'");
    shop.cluster->subscriptions = "";
    start(&shop, FEED("whole", "kind = history\nbefore_values = yes\n")
                     FEED("recent", "kind = history\ncomplete = no\n")
                         FEED("latest", "kind = history\ncondensed = yes\nkey = id\n")
                             FEED("touched", "kind = history\ncondensed = yes\ncomplete = no\n")
                                 FEED("notice", "kind = procedure\n"));
    const char *before =
        sql_value(shop.source,
                  "SELECT format('(%%L::pg_lsn, %%L::timestamptz)', pg_current_wal_lsn(), now())");
    sql_run(shop.source,
            "INSERT INTO orders VALUES (3, 0); UPDATE orders SET amount = 5 WHERE id = 3");
    cluster_kill(shop.cluster, NULL);
    cluster_start(shop.cluster, NULL);
    shop_change(&shop, "DELETE FROM orders WHERE id = 2");
    static const char changes[] = "insert:3:0 update:3:5 delete:2:2";
    cr_assert_str_eq(events(&shop, "whole", "id, amount, before_amount"),
                     "load:1:1 load:2:2 insert:3:0 update:3:5:0 delete:2:2:2");
    cr_assert_str_eq(events(&shop, "recent", "id, amount"), changes);
    cr_assert_str_eq(events(&shop, "calls", "id, amount"), changes);
    cr_assert_str_eq(events(&shop, "latest", "id, amount"), "load:1:1 update:3:5 delete:2:2");
    cr_assert_str_eq(events(&shop, "touched", "id, amount"), "update:3:5 delete:2:2");
    assert_value(shop.target, "3 2",
                 "SELECT count(*) || ' ' || count(DISTINCT tailrace_position) FROM recent, (VALUES "
                 "%s) v (at, since)"
                 " WHERE tailrace_position > at AND tailrace_time BETWEEN since AND now()",
                 before);
    assert_contains(cluster_command(shop.cluster, 0, "reload", "--subscription", "whole", "--yes"),
                    "never gets the changes that are still waiting");
    cluster_wait(shop.cluster);
    assert_contains(events(&shop, "whole", "id"), "delete:2 truncate load:1 load:3");
    shop_change(&shop, "TRUNCATE orders");
    cr_assert_str_eq(events(&shop, "calls", "id, amount"), text_of("%s truncate", changes));
    assert_value(shop.target, "3",
                 "SELECT count(*) FROM latest WHERE tailrace_operation = 'delete'");
    assert_contains(cluster_command(shop.cluster, 0, "diff"),
                    "was not compared: it feeds a history");
    cluster_stop(shop.cluster, NULL);
}

Test(mappings, check_refuses_what_cannot_work_before_anything_changes)
{
    static const struct {
        const char *lines;
        int status;
        const char *message;
    } cases[] = {
        {"filter = amount >", 2, "syntax error"},
        {"filter = lower(note) = 'a'", 2, "`filter`"},
        {"filter = true) OR (true", 2, "`filter`"},
        {"filter =", 2, "`filter` is empty"},
        {"filter = id > 1\n  AND amount = 2", 2, "on one line"},
        {"omit = word\n[table public.orders]\nomit = id", 1, "one above it matches first"},
        {"omit = word\n[table parts]\ninto = flat", 1, "partitions cannot be merged"},
        {"filter = price > 1", 1, "there is no column \"price\""},
        {"filter = amount = 'many'", 1, "cannot be compared with many"},
        {"filter = word < 'b'\nomit = word", 1, "COLLATE \"C\""},
        {"columns = id, price", 1, "\"price\""},
        {"columns = id, amount AS total", 1, "total"},
        {"columns = id, note AS amount", 1, "integer"},
        {"columns = amount\nkey = id", 1, "`key`"},
        {"omit = word\nkey = amount", 1, "needs a primary key on just those columns"},
        {"omit = word\nkey = amount\ndeletes = suppress", 1, "a unique index on the source"},
        {"omit = word\ninto = nowhere", 1, "public.nowhere"},
        {"omit = word\nkind = history", 1, "tailrace_operation"},
        {"omit = word\nkind = procedure\ninto = absent", 1, "procedure named public.absent"},
    };
    struct shop shop = shop_new(ONE_PROCESS);
    sql_run(shop.source, "ALTER TABLE orders ADD word text COLLATE \"und-x-icu\"");
    shop_run_on_both(&shop, "CREATE TABLE parts (id int) PARTITION BY LIST (id); CREATE TABLE "
                            "parts_1 PARTITION OF parts DEFAULT");
    const char *subscription = shop.cluster->subscriptions;
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        shop.cluster->subscriptions = subscription;
        shop_configure(&shop, text_of("[table orders]\n%s\n", cases[index].lines));
        assert_contains(cluster_command(shop.cluster, cases[index].status, "check"),
                        cases[index].message);
    }
    assert_contains(cluster_command(shop.cluster, 1, "run", "--yes"), "nothing was changed");
    assert_value(shop.source, "0", "SELECT count(*) FROM pg_replication_slots");
    assert_value(shop.target, "", "SELECT to_regnamespace('tailrace')");
}

Test(mappings, check_warns_and_estimates)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_run_on_both(&shop, "CREATE TABLE events (at int, what text)");
    sql_run(
        shop.source,
        "INSERT INTO events SELECT g, repeat('x', 70) FROM generate_series(1, 100000) g; ANALYZE");
    shop_configure(
        &shop,
        "load_rate = 1MB\n[table events]\nfilter = at <= 50000\n[table ordres]\nomit = note\n");
    const char *text = cluster_command(shop.cluster, 0, "check");
    assert_contains(text, "no usable index finds the rows of public.events");
    assert_contains(text, "of subscription orders holds for no table");
    assert_contains(text, "of the target's disk");
    cr_assert_null(strstr(text, "can send signals"));
    sql_run(shop.source, "CREATE ROLE anybody LOGIN");
    const char *fix = strstr(cluster_command(shop.cluster, 0, "check"), "REVOKE EXECUTE");
    cr_assert_not_null(fix);
    sql_run(shop.source, "%.*s", (int)strcspn(fix, "\n"), fix);
    cr_assert_null(strstr(cluster_command(shop.cluster, 0, "check"), "can send signals"));
    sql_run(shop.target, "CREATE INDEX ON events (at)");
    const json_t *report = cluster_json(shop.cluster, 0, "check");
    cr_assert_null(strstr(report_at(report, "warnings"), "no usable index"));
    cr_assert_float_eq(report_number_at(report, "loads/0/rows"), 50100, 5000);
    cr_assert_float_eq(report_number_at(report, "loads/0/disk_bytes"), 5.5e6, 1e6);
    cr_assert_gt(report_number_at(report, "loads/0/seconds"), 4);
}

Test(mappings, an_index_on_a_column_with_nulls_finds_keyless_rows)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_run_on_both(&shop, "CREATE TABLE events (at int, what text); CREATE INDEX ON events (at)");
    sql_run(shop.source,
            "INSERT INTO events SELECT nullif(g, 5), 'a' FROM generate_series(1, 20000) g");
    start(&shop, "");
    shop_change(&shop, "UPDATE events SET what = 'b' WHERE at IS NULL OR at > 19990");
    cluster_finish(shop.cluster);
    sql_await(shop.target,
              "SELECT idx_scan >= 11 FROM pg_stat_user_tables WHERE relname = 'events'");
}

Test(mappings, a_shared_table_keeps_its_sources_rows_apart)
{
    struct shop shop = shop_running(ONE_PROCESS);
    cluster_stop(shop.cluster, NULL);
    const char *plain = shop.cluster->subscriptions;
    shop_configure(&shop, "[table orders]\nomit = note\n");
    assert_contains(cluster_command(shop.cluster, 1, "check"), "would lose the values of column");
    shop.cluster->subscriptions = plain;
    start(&shop, "[table orders]\nfilter = amount < 10\nshared = yes\n");
    assert_value(shop.target, "9", "SELECT count(*) FROM orders");
    sql_run(shop.target, "UPDATE orders SET amount = 500 WHERE id = 1");
    sql_run(shop.source, "DELETE FROM orders WHERE id = 1");
    cluster_await_problem(shop.cluster, "needs_operator", "a delete from public.orders");
    cluster_command(shop.cluster, 0, "skip", "--yes");
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, NULL);

    shop.cluster->subscriptions = plain;
    start(&shop, "[table orders]\nfilter = amount < 10\nshared = yes\ndeletes = suppress\n");
    shop_change(&shop, "DELETE FROM orders WHERE id = 2; INSERT INTO orders VALUES (2, 0)");
    sql_run(shop.source, "INSERT INTO orders VALUES (1, 1)");
    cluster_await_problem(shop.cluster, "needs_operator", "a row from another source");
    assert_value(shop.target, "500 0",
                 "SELECT string_agg(amount::text, ' ' ORDER BY id) FROM orders WHERE id < 3");
    cluster_stop(shop.cluster, NULL);
}

Test(mappings, new_tables_that_want_one_target_hold_up_no_other)
{
    struct shop shop = shop_new(ONE_PROCESS);
    sql_run(shop.target,
            "CREATE TABLE merged (id int PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY)");
    start(&shop, "[table part_*]\ninto = merged\n");
    sql_run(shop.source,
            "CREATE TABLE part_1 (id int PRIMARY KEY); CREATE TABLE part_2 (id int PRIMARY KEY);"
            "CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1)");
    cluster_await(shop.cluster, "subscriptions/0/tables/list/public.part_2", "failed");
    cluster_await(shop.cluster, "subscriptions/0/tables/list", "\"public.other\": \"active\"");
    cluster_stop(shop.cluster, NULL);
}
