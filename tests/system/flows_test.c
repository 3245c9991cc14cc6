/* Fan-out, consolidation and cascades, each through kills. */
#include "tests/system/shop.h"

static void kill_and_start(struct cluster *cluster, struct cluster_node *node)
{
    cluster_kill(cluster, node);
    cluster_start(cluster, node);
}

/* Each node in turn, once rows are seen to flow. */
static void kill_each(struct cluster *cluster, const char *database, const char *measure)
{
    for (unsigned turn = 0; turn < cluster->node_count * (test_full() ? 4 : 1); turn++) {
        sql_await(database, "SELECT (%s)::text <> '%s'", measure,
                  sql_value(database, "%s", measure));
        kill_and_start(cluster, &cluster->nodes[turn % cluster->node_count]);
    }
}

#define REGION(name, node, letter)                                                          \
    "[subscription " name "]\nsource = east\ntarget = " node "\ntables = products, sales\n" \
    "[table sales]\nfilter = region = '" letter "'\nomit = region\ninto = " name "\n"

/* The source is killed with changes queued behind a stopped link, and others not yet captured. */
Test(flows, sales_are_split_by_region)
{
    struct server *server = server_new();
    const char *source = server_create_database(server, "source");
    struct server *targets = server_new();
    const char *eastern = server_create_database(targets, "eastern");
    const char *western = server_create_database(targets, "western");
    static const char products[] = "CREATE TABLE products (id int PRIMARY KEY, name text)";
    sql_run(source,
            "%s; CREATE TABLE sales (id int PRIMARY KEY, product int, region char(1), note text)",
            products);
    sql_run(eastern, "%s; CREATE TABLE east_sales (id int PRIMARY KEY, product int, note text)",
            products);
    sql_run(western, "%s; CREATE TABLE west_sales (id int PRIMARY KEY, product int, note text)",
            products);
    struct cluster *cluster = cluster_new(OVER_SOCKETS, source, western);
    struct cluster_node *coast = cluster_add_node(cluster, "coast", eastern);
    cluster->subscriptions = REGION("east_sales", "coast", "E") REGION("west_sales", "west", "W");
    cluster_write(cluster);
    static const char sell[] = "INSERT INTO products VALUES (%1$d, 'product %1$d');"
                               "INSERT INTO sales SELECT g, %1$d, 'E', (SELECT "
                               "string_agg(md5(n::text), '') FROM generate_series(g, 300) n)"
                               " FROM generate_series(%2$d, %3$d) g";
    sql_run(source, sell, 1, 1, 3);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    sql_run(source, sell, 2, 4, 6);
    cluster_command(cluster, 0, "pause", "link");
    sql_run(source, sell, 3, 7, 9);
    sql_run(source, "UPDATE sales SET region = 'W' WHERE id %% 2 = 1");
    cluster_command(cluster, 0, "pause", "capture");
    sql_run(source, sell, 4, 10, 12);
    cluster_kill(cluster, EAST(cluster));
    server_kill(server);
    server_start(server);
    sql_run(source,
            "INSERT INTO products SELECT generate_series(5, 7); DELETE FROM sales WHERE id = 2;"
            "UPDATE sales SET region = 'W' WHERE id IN (10, 11, 12); UPDATE sales SET region = 'E' "
            "WHERE id = 1");
    cluster_start(cluster, EAST(cluster));
    cluster_await(cluster, "nodes/0/state", "running");
    assert_contains(cluster_command(cluster, 1, "run", "east", "--yes"), "in use");
    cluster_command(cluster, 0, "resume");
    kill_and_start(cluster, coast);
    cluster_wait(cluster);

    assert_value(eastern, "7 4",
                 "SELECT count(*) || ' ' || (SELECT count(*) FROM east_sales) FROM products");
    assert_value(western, "7 7",
                 "SELECT count(*) || ' ' || (SELECT count(*) FROM west_sales) FROM products");
    assert_same_rows(source, "SELECT id, product, note FROM sales WHERE region = 'E'", eastern,
                     "TABLE east_sales");
    assert_same_rows(source, "SELECT id, product, note FROM sales WHERE region = 'W'", western,
                     "TABLE west_sales");
    cluster_command(cluster, 0, "diff");
    cluster_stop(cluster, NULL);
    cluster_command(cluster, 0, "remove", "--yes");
    assert_value(source, "d", "SELECT relreplident FROM pg_class WHERE relname = 'sales'");
}

#define BRANCH(node, number)                                                           \
    "[subscription from_" node "]\nsource = " node "\ntarget = west\ntables = stock\n" \
    "[table stock]\nfilter = branch = " number "\nshared = yes\n"

Test(flows, two_sources_share_a_table)
{
    struct server *server = server_new();
    const char *branches[] = {server_create_database(server, "one"),
                              server_create_database(server, "two")};
    const char *head = server_create_database(server_new(), "head");
    static const char table[] =
        "CREATE TABLE stock (branch int, item int, count int, PRIMARY KEY (branch, item))";
    sql_run(head, "%s; INSERT INTO stock VALUES (9, 1, 1)", table);
    struct child *writers[2];
    for (int index = 0; index < 2; index++) {
        sql_run(branches[index],
                "%s; INSERT INTO stock SELECT %d, g, 0 FROM generate_series(1, 500) g", table,
                index + 1);
        writers[index] =
            shop_keep_writing(server, branches[index], 600,
                              text_of("INSERT INTO stock VALUES (%d, :n, 1) ON CONFLICT (branch, "
                                      "item) DO UPDATE SET count = stock.count + 1;\n"
                                      "DELETE FROM stock WHERE item = :n + 1 AND count %% 3 = 2;",
                                      index + 1));
    }
    struct cluster *cluster = cluster_new(OVER_SOCKETS, branches[0], head);
    cluster_add_node(cluster, "north", branches[1]);
    cluster->subscriptions = BRANCH("east", "1") BRANCH("north", "1");
    cluster_write(cluster);
    assert_contains(cluster_command(cluster, 1, "check"), "would both write public.stock");
    cluster->subscriptions = BRANCH("east", "1") BRANCH("north", "2");
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    kill_each(cluster, head, "SELECT sum(count) FROM stock");
    cluster_wait(cluster);
    cluster_command(cluster, 0, "reload", "--subscription", "from_north", "--yes");
    for (int index = 0; index < 2; index++)
        pgbench_stop(writers[index], branches[index]);
    sql_run(branches[0], "TRUNCATE stock; INSERT INTO stock VALUES (1, 1, 5)");
    cluster_wait(cluster);
    assert_same_rows(branches[0], "TABLE stock", head, "SELECT * FROM stock WHERE branch = 1");
    assert_same_rows(branches[1], "TABLE stock", head, "SELECT * FROM stock WHERE branch = 2");
    assert_value(head, "1", "SELECT count(*) FROM stock WHERE branch = 9");
    cluster_command(cluster, 0, "diff");
    cluster->subscriptions = BRANCH("east", "1 OR branch = 2") BRANCH("north", "2");
    cluster_write(cluster);
    cluster_command(cluster, 0, "reconfigure", "--yes");
    cluster_await_problem(cluster, "needs_operator", "meet both");
    cr_assert_null(strstr(cluster_command(cluster, 1, "repair", "--sql"), "DELETE"));
    cluster_stop(cluster, NULL);
}

static const char trade[] =
    "INSERT INTO orders VALUES (:n, 1) ON CONFLICT (id) DO UPDATE SET amount = orders.amount + 1;\n"
    "DELETE FROM orders WHERE id = :n + 1 AND amount % 4 = 0;";

Test(flows, a_cascade_of_three)
{
    struct shop shop = shop_between(OVER_SOCKETS, server_new(), server_new());
    const char *last = server_create_database(server_new(), "last");
    sql_run(last, "CREATE TABLE sales (id int PRIMARY KEY, total int)");
    cluster_add_node(shop.cluster, "south", last);
    shop_configure(
        &shop,
        "[subscription onward]\nsource = west\ntarget = south\ntables = orders\n"
        "[table orders]\nfilter = amount > 2\ncolumns = id, amount AS total\ninto = sales\n");
    struct child *writer = shop_keep_writing(shop.server, shop.source, 200, trade);
    cluster_start(shop.cluster, NULL);
    kill_each(shop.cluster, last, "SELECT coalesce(sum(total), 0) FROM sales");
    cluster_wait(shop.cluster);
    cluster_command(shop.cluster, 0, "reload", "orders", "--to", "west", "--yes");
    pgbench_stop(writer, shop.source);
    cluster_wait(shop.cluster);
    cluster_require_equal(shop.cluster, shop.source, shop.target);
    assert_same_rows(shop.source, "SELECT id, amount FROM orders WHERE amount > 2", last,
                     "TABLE sales");
    cluster_stop(shop.cluster, NULL);
}

/* It misses more than the send queue can hold. */
Test(flows, a_slow_target_holds_no_other_back)
{
    struct shop shop = shop_between(OVER_SOCKETS, server_new(), server_new());
    const char *other = server_create_database(server_new(), "other");
    sql_run(other, "CREATE TABLE orders (id int PRIMARY KEY, amount int, note text)");
    struct cluster_node *slow = cluster_add_node(shop.cluster, "south", other);
    EAST(shop.cluster)->settings = "queue_limit = 1MB\n";
    shop.cluster->subscriptions =
        "[subscription orders]\nsource = east\ntarget = west, south\ntables = orders\n";
    cluster_write(shop.cluster);
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, slow);
    for (int batch = 1; batch <= 12; batch++)
        sql_run(shop.source,
                "INSERT INTO orders SELECT %d * 10000 + g, g, repeat(md5(g::text), 10)"
                " FROM generate_series(1, 1000) g",
                batch);
    sql_await(shop.target, "SELECT count(*) = 12100 FROM orders");
    cluster_start(shop.cluster, slow);
    cluster_finish(shop.cluster);
}
