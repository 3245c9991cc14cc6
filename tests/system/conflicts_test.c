/* Changes that the target will not take: the policies, tailrace.exceptions and its commands. */
#include "tests/system/shop.h"

static const char other_table[] = "CREATE TABLE other (id serial PRIMARY KEY)";

static struct shop shop_with(enum layout layout, const char *policy)
{
    struct shop shop = shop_new(layout);
    shop_run_on_both(&shop, other_table);
    shop_configure(&shop, text_of("%s\n", policy));
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    sql_run(shop.target, "ALTER TABLE orders ADD CONSTRAINT small CHECK (amount < 1000)");
    return shop;
}

static void expect_exceptions(const struct shop *shop, const char *expected)
{
    assert_value(shop->target, expected,
                 "SELECT string_agg(concat_ws(' ', operation, reason, state, applied), ', '"
                 " ORDER BY id) FROM tailrace.exceptions");
}

/* The three transactions wait together, so that apply meets them in one batch. */
static void expect_conflict(const char *damage, const char *change, const char *exception,
                            const char *fix, const char *mend)
{
    struct shop shop = shop_running(ONE_PROCESS);
    cluster_stop(shop.cluster, NULL);
    sql_run(shop.target, "%s", damage);
    sql_run(shop.source, "INSERT INTO orders VALUES (201, 0, 'before')");
    sql_run(shop.source, "INSERT INTO orders VALUES (202, 0, 'with'); %s", change);
    sql_run(shop.source, "INSERT INTO orders VALUES (203, 0, 'after')");
    for (int start = 0; start < 2; start++) {
        cluster_stop(shop.cluster, NULL);
        cluster_start(shop.cluster, NULL);
        shop_expect_stop(&shop, "public.orders, committed on the source at", fix);
    }
    cluster_await(shop.cluster, "subscriptions/0/state", "stopped");
    assert_value(shop.target, "before", "SELECT string_agg(note, ' ') FROM orders WHERE id > 200");
    sql_run(shop.target, "%s", mend);
    cluster_finish(shop.cluster);
    assert_value(shop.target, exception,
                 "SELECT string_agg(concat_ws(' ', operation, reason, applied), ', ')"
                 " FROM tailrace.exceptions");
}

Test(conflicts, a_duplicate_row)
{
    expect_conflict("INSERT INTO orders VALUES (150)", "INSERT INTO orders VALUES (150, 1)",
                    "insert duplicate f", "delete the target's conflicting row",
                    "DELETE FROM orders WHERE id = 150");
}

Test(conflicts, an_update_of_a_missing_row)
{
    expect_conflict("DELETE FROM orders WHERE id = 5", "UPDATE orders SET amount = 0 WHERE id = 5",
                    "update notfound f", "put the row back",
                    "INSERT INTO orders VALUES (5, 5, 'first')");
}

Test(conflicts, a_delete_of_a_missing_row)
{
    expect_conflict("DELETE FROM orders WHERE id = 5", "DELETE FROM orders WHERE id = 5",
                    "delete notfound f", "put the row back", "INSERT INTO orders VALUES (5)");
}

Test(conflicts, a_missing_row_is_named_by_its_key)
{
    struct shop shop = shop_running(ONE_PROCESS);
    sql_run(shop.target, "DELETE FROM orders WHERE id = 30");
    sql_run(shop.source, "UPDATE orders SET note = 'changed' WHERE id = 30");
    shop_expect_stop(&shop, "Key (id)=(30)", "SET session_replication_role = replica");
    sql_run(shop.target, "INSERT INTO orders (id) VALUES (30)");
    cluster_finish(shop.cluster);
}

static void cause_conflicts(const struct shop *shop)
{
    sql_run(shop->target, "INSERT INTO orders VALUES (201, 1, 'theirs'), (204, 4, 'theirs');"
                          "DELETE FROM orders WHERE id IN (2, 3)");
    sql_run(shop->source,
            "INSERT INTO orders VALUES (200, 0, 'ours'), (201, 1, 'ours');"
            "UPDATE orders SET note = 'ours' WHERE id IN (2, 5);"
            "DELETE FROM orders WHERE id = 3; UPDATE orders SET id = 204 WHERE id = 4");
    cluster_wait(shop->cluster);
}

Test(conflicts, force_makes_the_target_equal)
{
    struct shop shop = shop_with(ONE_PROCESS, "on_conflict = force");
    cause_conflicts(&shop);
    expect_exceptions(&shop, "insert duplicate forced t, update notfound forced t, "
                             "delete notfound kept f, update duplicate forced t");
    assert_value(shop.target, "ours theirs",
                 "SELECT concat_ws(' ', new_row ->> 'note', target_row ->> 'note')"
                 " FROM tailrace.exceptions ORDER BY id");
    assert_value(shop.target, "{\"id\": 4} 204",
                 "SELECT concat_ws(' ', old_row, new_row -> 'id') FROM tailrace.exceptions"
                 " ORDER BY id DESC");
    cluster_finish(shop.cluster);
}

Test(conflicts, ignore_keeps_them_to_be_listed_retried_or_dismissed)
{
    struct shop shop = shop_with(OVER_SOCKETS, "on_conflict = ignore");
    struct cluster *cluster = shop.cluster;
    cause_conflicts(&shop);
    expect_exceptions(&shop, "insert duplicate kept f, update notfound kept f, "
                             "delete notfound kept f, update duplicate kept f");
    assert_value(shop.target, "5 200",
                 "SELECT string_agg(id::text, ' ' ORDER BY id) FROM orders"
                 " WHERE note = 'ours'");
    const char *list = cluster_command(cluster, 0, "exceptions", "--limit", "1");
    assert_contains(list, "insert public.orders, duplicate, kept");
    assert_contains(list, "says: duplicate key value violates");
    assert_contains(list, "\n   amount  -    '1'     '1'\n*  note    -    'ours'  'theirs'\n");
    assert_contains(list, "has 3 more");
    const json_t *all = cluster_json(cluster, 0, "exceptions");
    const char *first = report_at(all, "exceptions/0/id");
    const char *second = report_at(all, "exceptions/1/id");

    assert_contains(cluster_command(cluster, 2, "exceptions", "retry", "all"),
                    "2 updates in public.orders");
    assert_contains(cluster_command(cluster, 2, "exceptions", "retry", "1-x"), "names no");
    sql_run(shop.target, "DELETE FROM orders WHERE id IN (201, 204)");
    assert_contains(cluster_command(cluster, 1, "exceptions", "retry", "all", "--yes"),
                    text_of("exception %s", second));
    assert_value(shop.target, "0", "SELECT count(*) FROM orders WHERE id = 201");
    cluster_stop(cluster, WEST(cluster));
    sql_run(shop.target, "INSERT INTO orders VALUES (2, 0, '')");
    cluster_command(cluster, 0, "exceptions", "dismiss", report_at(all, "exceptions/2/id"),
                    "--yes");
    /* Put back, to show that a retry never deletes for a row that was already missing. */
    assert_value(shop.target, "delete",
                 "UPDATE tailrace.exceptions SET state = 'kept' WHERE state = 'dismissed'"
                 " RETURNING operation");
    cluster_command(cluster, 0, "exceptions", "retry", text_of("%s-99", first), "--yes");
    expect_exceptions(&shop, "insert duplicate retried t, update notfound retried t, "
                             "delete notfound dismissed f, update duplicate retried t");
    assert_contains(cluster_command(cluster, 0, "exceptions"), "no such exceptions");
    assert_contains(cluster_command(cluster, 0, "exceptions", "--all"), "dismissed");
    cluster_start(cluster, WEST(cluster));
    cluster_finish(cluster);
}

static void insert_with_bad_row(const struct shop *shop)
{
    sql_run(shop->source, "INSERT INTO orders SELECT g, CASE g WHEN 3456 THEN 5000 ELSE 0 END"
                          " FROM generate_series(1001, 5000) g; INSERT INTO other DEFAULT VALUES");
    sql_run(shop->source, "INSERT INTO other DEFAULT VALUES");
}

Test(conflicts, one_bad_row_stops_the_queue_until_its_transaction_is_skipped)
{
    struct shop shop = shop_with(OVER_SOCKETS, "");
    struct cluster *cluster = shop.cluster;
    assert_contains(cluster_command(cluster, 1, "skip", "--yes"), "no such transaction");
    insert_with_bad_row(&shop);
    shop_expect_stop(&shop, "Failing row contains (3456, 5000, null)", "tailrace skip");
    assert_value(
        shop.target, "23514 3456 stopped t",
        "SELECT string_agg(concat_ws(' ', sqlstate, new_row -> 'id', state,"
        " source_time BETWEEN now() - '1h'::interval AND now()), '') FROM tailrace.exceptions");
    assert_value(shop.target, "0", "SELECT count(*) FROM other");
    const char *position =
        sql_value(shop.target, "SELECT source_position FROM tailrace.exceptions");
    assert_contains(cluster_command(cluster, 2, "skip"), position);
    cluster_command(cluster, 0, "skip", "--yes");
    cluster_wait(cluster);
    assert_value(shop.target, "2", "SELECT string_agg(id::text, '') FROM other");
    sql_await(shop.target,
              "SELECT count(*) FILTER (WHERE reason = 'skipped') = 4001"
              " AND count(*) FILTER (WHERE state = 'passed') = 1 FROM tailrace.exceptions");
    assert_contains(cluster_command(cluster, 1, "exceptions", "retry", position, "--yes"), "small");
    sql_run(shop.target, "ALTER TABLE orders DROP CONSTRAINT small");
    assert_contains(cluster_command(cluster, 0, "exceptions", "retry", position, "--yes"),
                    "4001 changes");
    cluster_finish(cluster);
}

Test(conflicts, record_leaves_out_the_row_alone)
{
    struct shop shop = shop_with(ONE_PROCESS, "on_error = record");
    insert_with_bad_row(&shop);
    cluster_wait(shop.cluster);
    expect_exceptions(&shop, "insert sqlerror kept f");
    assert_value(shop.target, "3999", "SELECT count(*) FROM orders WHERE id > 1000");
    sql_run(shop.source, "DELETE FROM orders WHERE id = 3456");
    shop_expect_stop(&shop, "a delete from public.orders", "put the row back");
    sql_run(shop.target, "INSERT INTO orders VALUES (3456)");
    cluster_await(shop.cluster, "healthy", "true");
    cluster_finish(shop.cluster);
}

Test(conflicts, only_the_listed_sqlstates_are_tolerated)
{
    struct shop shop = shop_with(ONE_PROCESS, "ok_sqlstates = 23p01, 23514");
    insert_with_bad_row(&shop);
    cluster_wait(shop.cluster);
    expect_exceptions(&shop, "insert oksqlstate kept f");
    sql_run(shop.target, "ALTER TABLE orders ALTER amount SET NOT NULL");
    sql_run(shop.source, "INSERT INTO orders VALUES (0)");
    shop_expect_stop(&shop, "violates not-null constraint", "mend the cause");
    cluster_stop(shop.cluster, NULL);
}

Test(conflicts, stop_table_lets_the_other_tables_go_on)
{
    struct shop shop = shop_with(ONE_PROCESS, "on_error = stop-table");
    struct cluster *cluster = shop.cluster;
    insert_with_bad_row(&shop);
    shop_expect_stop(&shop, "violates check constraint", "tailrace reload 'public.orders'");
    sql_await(shop.target, "SELECT count(*) = 2 FROM other");
    assert_value(shop.target, "100", "SELECT count(*) FROM orders");
    sql_run(shop.target,
            "ALTER TABLE orders DROP CONSTRAINT small; ALTER TABLE other RENAME id TO x");
    cluster_command(cluster, 0, "reload", "orders", "--yes");
    sql_run(shop.source, "INSERT INTO other DEFAULT VALUES; DELETE FROM orders WHERE id = 1");
    shop_expect_stop(&shop, "public.other was stopped", "tailrace reload 'public.other'");
    sql_await(shop.target, "SELECT count(*) = 4099 FROM orders");
    sql_run(shop.target, "ALTER TABLE other RENAME x TO id");
    cluster_command(cluster, 0, "reload", "other", "--yes");
    cluster_finish(cluster);
    expect_exceptions(&shop, "insert sqlerror reloaded f");
}

Test(conflicts, a_skipped_rewrite_is_not_brought_over_by_a_reload)
{
    struct shop shop = shop_with(ONE_PROCESS, "");
    struct cluster *cluster = shop.cluster;
    cluster_command(cluster, 0, "pause", "apply");
    sql_run(shop.source, "ALTER TABLE orders ALTER amount TYPE int USING 7");
    const char *position = "";
    for (int look = 0; look < TEST_PATIENCE_SECONDS * 10 && position[0] == '\0'; look++)
        position = report_at(cluster_json(cluster, 0, "queue", "show", "receive-orders"),
                             "queues/0/transactions/0/position");
    cluster_command(cluster, 0, "skip", position, "--yes");
    cluster_command(cluster, 0, "resume");
    shop_expect_stop(&shop, "in a transaction that was skipped", "tailrace reload");
    assert_value(shop.target, "100", "SELECT max(amount) FROM orders");
    cluster_stop(cluster, NULL);
}

Test(conflicts, a_transaction_of_many_batches_is_forced_whole)
{
    struct shop shop = shop_with(ONE_PROCESS, "on_conflict = force\napply_memory = 16MB");
    sql_run(shop.target, "INSERT INTO orders SELECT g * 5000 FROM generate_series(1, 4) g");
    sql_run(shop.source,
            "INSERT INTO orders SELECT g, 0, repeat('x', 1000) FROM generate_series(101, 20000) g");
    cluster_finish(shop.cluster);
    assert_value(
        shop.target, "4 1",
        "SELECT count(*) || ' ' || count(DISTINCT source_position) FROM tailrace.exceptions");
}
