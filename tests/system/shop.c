#include "tests/system/shop.h"

struct shop shop_between(enum layout layout, struct server *source, struct server *target)
{
    struct shop shop = {source, server_create_database(source, "shop"),
                        server_create_database(target, "copy"), NULL};
    shop_run_on_both(&shop, "CREATE TABLE orders (id int PRIMARY KEY, amount int, note text)");
    sql_run(shop.source, "INSERT INTO orders SELECT g, g, 'first' FROM generate_series(1, %d) g",
            SHOP_FIRST_ROWS);
    shop.cluster = cluster_new(layout, shop.source, shop.target);
    return shop;
}

struct shop shop_new(enum layout layout)
{
    struct server *server = server_new();
    return shop_between(layout, server, server);
}

void shop_start(const struct shop *shop)
{
    cluster_start(shop->cluster, NULL);
    cluster_converge(shop->cluster);
}

struct shop shop_running(enum layout layout)
{
    struct shop shop = shop_new(layout);
    shop_start(&shop);
    return shop;
}

struct shop shop_running_by_hand(enum layout layout)
{
    struct shop shop = shop_new(layout);
    shop_configure(&shop, "ddl = ignore\n");
    shop_start(&shop);
    return shop;
}

struct shop shop_running_apart(enum layout layout, const char *tables, const char *node,
                               const char *subscription)
{
    struct shop shop = shop_between(layout, server_new(), server_new());
    shop_run_on_both(&shop, tables);
    EAST(shop.cluster)->settings = node;
    shop_configure(&shop, subscription);
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    return shop;
}

void shop_configure(const struct shop *shop, const char *lines)
{
    shop->cluster->subscriptions = text_of("%s%s", shop->cluster->subscriptions, lines);
    cluster_write(shop->cluster);
}

static const char *digest_of(const char *database, const char *query)
{
    return sql_value(database,
                     "SELECT count(*) || ' rows ' || sum(hashtextextended(r::text, 0)) FROM (%s) r",
                     query);
}

void assert_same_rows(const char *one, const char *query, const char *other,
                      const char *other_query)
{
    const char *expected = digest_of(one, query);
    const char *found = digest_of(other, other_query);
    cr_assert(expected[0] != '\0' && g_str_equal(found, expected), "%s gives %s, but %s gives %s",
              query, expected, other_query, found);
}

struct child *shop_keep_writing(const struct server *server, const char *database, unsigned range,
                                const char *statements)
{
    static unsigned count;
    const char *script = scratch_path("writer%u.sql", count++);
    file_write(script, text_of("\\set n random(1, %u)\n%s\n", range, statements));
    return child_start(.arguments =
                           STRINGS(server_program(server, "pgbench"), "--no-vacuum", "--rate=100",
                                   "--time=3600", "--file", script,
                                   text_of("--random-seed=%u", test_seed() + count), database));
}

void shop_run_on_both(const struct shop *shop, const char *sql)
{
    sql_run(shop->target, "%s", sql);
    sql_run(shop->source, "%s", sql);
}

void shop_change(const struct shop *shop, const char *sql)
{
    sql_run(shop->source, "%s", sql);
    cluster_wait(shop->cluster);
}

void shop_trade(const struct shop *shop)
{
    sql_run(shop->source, "INSERT INTO orders (id, amount) SELECT max(id) + 1, 0 FROM orders;"
                          "UPDATE orders SET amount = amount + 1 WHERE id = 1");
}

void shop_expect_stop(const struct shop *shop, const char *cause, const char *fix)
{
    assert_contains(cluster_await_problem(shop->cluster, "needs_operator", cause), fix);
    assert_contains(cluster_command(shop->cluster, 1, "wait", "--timeout", "0.3"), cause);
}

const char *shop_copy_number(const struct shop *shop)
{
    const char *number =
        sql_value(shop->target, "SELECT xmin FROM orders WHERE id = %d", SHOP_FIRST_ROWS);
    /* Without the row, any two copies would look the same. */
    cr_assert_str_not_empty(number, "the target has no order %d", SHOP_FIRST_ROWS);
    return number;
}

void await_empty_send_queue(const struct cluster *cluster)
{
    for (int look = 0; look < TEST_PATIENCE_SECONDS * 20; look++) {
        const json_t *status = cluster_json(cluster, 0, "status");
        if (g_str_equal(report_at(status, "nodes/0/capture/queue/messages"), "0"))
            return;
        g_usleep(G_USEC_PER_SEC / 20);
    }
    cr_assert_fail("the send queue never emptied");
}

void shop_await_release(const struct shop *shop)
{
    cluster_wait(shop->cluster);
    await_empty_send_queue(shop->cluster);
}

void add_bulk(const char *database, unsigned rows)
{
    sql_run(database, "INSERT INTO bulk SELECT g, repeat('x', 1000) FROM generate_series(1, %u) g",
            rows);
}

void await_slots(const char *database)
{
    const char *end = sql_value(database, "SELECT pg_current_wal_lsn()");
    sql_await(database,
              "SELECT bool_and(coalesce(confirmed_flush_lsn, restart_lsn) >= '%s')"
              " FROM pg_replication_slots WHERE NOT temporary",
              end);
}

void recycle_wal(const char *database)
{
    for (int round = 0; round < 2; round++)
        sql_run(database,
                "SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal(); CHECKPOINT");
}

void await_lock_wait(const char *database)
{
    sql_await(database, "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted");
}
