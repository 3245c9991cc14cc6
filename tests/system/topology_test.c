/* Other shapes of cluster, changes to the file, and limits on a node. */
#include <sched.h>

#include "tests/system/shop.h"

static const char *subscription(const char *name, const char *source, const char *targets,
                                const char *tables)
{
    return text_of("[subscription %s]\nsource = %s\ntarget = %s\ntables = %s\n", name, source,
                   targets, tables);
}

static void resubscribe(struct cluster *cluster, const char *subscriptions)
{
    cluster_stop(cluster, NULL);
    cluster->subscriptions = subscriptions;
    cluster_write(cluster);
    cluster_start(cluster, NULL);
}

static struct cluster_node *add_copy(const struct shop *shop, const char *name)
{
    const char *database = server_create_database(shop->server, name);
    sql_run(database, "CREATE TABLE orders (id int PRIMARY KEY, amount int, note text)");
    return cluster_add_node(shop->cluster, name, database);
}

Test(topology, two_subscriptions_between_two_nodes)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    shop_run_on_both(&shop, "CREATE TABLE visits (page text)");
    resubscribe(shop.cluster, text_of("%s%s", subscription("one", "east", "west", "public.orders"),
                                      subscription("two", "east", "west", "public.visits")));
    for (int round = 0; round < 3; round++) {
        sql_run(shop.source,
                "INSERT INTO visits VALUES ('a'); UPDATE orders SET amount = amount + 1");
        cluster_converge(shop.cluster);
    }
    cluster_stop(shop.cluster, NULL);
}

Test(topology, a_target_that_is_away_holds_up_no_other_and_loses_nothing)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    struct cluster_node *north = add_copy(&shop, "north");
    resubscribe(shop.cluster, subscription("orders", "east", "west, north", "public.*"));
    cluster_converge(shop.cluster);
    cluster_kill(shop.cluster, north);
    shop_trade(&shop);
    sql_await(shop.target, "SELECT count(*) = %d FROM orders", SHOP_FIRST_ROWS + 1);
    cluster_kill(shop.cluster, EAST(shop.cluster));
    cluster_start(shop.cluster, EAST(shop.cluster));
    shop_trade(&shop);
    sql_await(shop.target, "SELECT count(*) = %d FROM orders", SHOP_FIRST_ROWS + 2);
    cluster_start(shop.cluster, north);
    cluster_finish(shop.cluster);
}

static void run_cascade(enum layout layout)
{
    struct shop shop = shop_new(layout);
    add_copy(&shop, "north");
    resubscribe(shop.cluster, text_of("%s%s", subscription("second", "west", "north", "*"),
                                      subscription("first", "east", "west", "*")));
    for (int round = 0; round < 3; round++) {
        cluster_converge(shop.cluster);
        shop_trade(&shop);
    }
    sql_run(shop.source, "TRUNCATE orders; INSERT INTO orders VALUES (1)");
    cluster_finish(shop.cluster);
    cluster_command(shop.cluster, 0, "remove", "--yes");
    assert_value(shop.source, "0", "SELECT count(*) FROM pg_replication_slots");
}

Test(topology, a_cascade_in_one_process)
{
    run_cascade(ONE_PROCESS);
}

Test(topology, a_cascade_in_three_processes)
{
    run_cascade(OVER_SOCKETS);
}

Test(topology, a_target_added_later_is_loaded)
{
    struct shop shop = shop_running(ONE_PROCESS);
    shop_trade(&shop);
    cluster_finish(shop.cluster);
    add_copy(&shop, "north");
    resubscribe(shop.cluster, subscription("orders", "east", "west, north", "public.*"));
    cluster_converge(shop.cluster);
    shop_trade(&shop);
    cluster_finish(shop.cluster);
}

Test(topology, a_changed_pattern_takes_tables_in_and_out)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_run_on_both(&shop, "CREATE TABLE visits (page text)");
    const char *narrow = subscription("orders", "east", "west", "public.orders");
    const char *wide = shop.cluster->subscriptions;
    resubscribe(shop.cluster, narrow);
    sql_run(shop.source, "INSERT INTO visits VALUES ('before')");
    cluster_wait(shop.cluster);
    assert_value(shop.target, "0", "SELECT count(*) FROM visits");

    shop_trade(&shop);
    resubscribe(shop.cluster, wide);
    cluster_converge(shop.cluster);
    sql_run(shop.source, "UPDATE visits SET page = 'within'");
    cluster_converge(shop.cluster);

    resubscribe(shop.cluster, narrow);
    sql_run(shop.source, "UPDATE visits SET page = 'outside'");
    shop_trade(&shop);
    cluster_wait(shop.cluster);
    assert_value(shop.target, "within", "SELECT page FROM visits");

    cluster_stop(shop.cluster, NULL);
    resubscribe(shop.cluster, wide);
    shop_expect_stop(&shop, "public.visits already holds rows", "TRUNCATE");
    sql_run(shop.target, "TRUNCATE visits");
    cluster_finish(shop.cluster);
}

Test(topology, the_stored_direction_overrides_the_file)
{
    struct shop shop = shop_running(OVER_SOCKETS);
    resubscribe(shop.cluster, subscription("orders", "west", "east", "public.*"));
    shop_trade(&shop);
    cluster_converge(shop.cluster);
    assert_value(shop.target, "101", "SELECT count(*) FROM orders");
    json_t *status = cluster_json(shop.cluster, 0, "status");
    cr_assert_str_eq(report_at(status, "subscriptions/0/source"), "east");
    assert_contains(node_log(WEST(shop.cluster)), "stays east");
    cr_assert_str_eq(report_at(cluster_json(shop.cluster, 0, "check"), "changes"), "[]");
    cluster_stop(shop.cluster, NULL);
    cluster_command(shop.cluster, 0, "remove", "--yes");
    assert_value(shop.source, "0", "SELECT count(*) FROM pg_replication_slots");
    assert_value(shop.target, "", "SELECT to_regnamespace('tailrace')");
}

static unsigned count_threads_pinned_to(pid_t process, size_t core)
{
    g_autoptr(GDir) threads = g_dir_open(text_of("/proc/%d/task", process), 0, NULL);
    unsigned count = 0;
    for (const char *name = NULL; (name = g_dir_read_name(threads)) != NULL;) {
        cpu_set_t cores;
        if (sched_getaffinity((pid_t)strtol(name, NULL, 10), sizeof cores, &cores) == 0)
            count += CPU_COUNT(&cores) == 1 && CPU_ISSET(core, &cores);
    }
    return count;
}

Test(limits, cores_pins_the_stages)
{
    cpu_set_t allowed;
    cr_assert_eq(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    size_t core = 0;
    while (!CPU_ISSET(core, &allowed))
        core++;
    struct shop shop = shop_new(OVER_SOCKETS);
    WEST(shop.cluster)->settings = "cores = 1000";
    cluster_write(shop.cluster);
    assert_contains(cluster_command(shop.cluster, 2, "run", "west", "--yes"), "1000");
    WEST(shop.cluster)->settings = text_of("cores = %zu", core);
    resubscribe(shop.cluster, shop.cluster->subscriptions);
    cluster_wait(shop.cluster);
    shop_trade(&shop);
    cr_assert_geq(count_threads_pinned_to(child_pid(WEST(shop.cluster)->process), core), 1);
    cluster_finish(shop.cluster);
}

static void write_kilobyte_rows(const struct shop *shop, int count)
{
    sql_run(shop->source,
            "INSERT INTO orders SELECT (SELECT max(id) FROM orders) + g, 0,"
            " repeat(md5(g::text), 32) FROM generate_series(1, %d) g",
            count);
}

Test(limits, a_full_receive_queue_pushes_back)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    WEST(shop.cluster)->settings = "queue_limit = 1MB";
    resubscribe(shop.cluster, shop.cluster->subscriptions);
    cluster_wait(shop.cluster);
    PGconn *holder = sql_connect(shop.target);
    sql_session_run(holder, "BEGIN; LOCK orders IN SHARE MODE");
    for (int round = 0; round < 60; round++)
        write_kilobyte_rows(&shop, 200);
    cluster_await(shop.cluster, "nodes/0/capture/rows", "12000");
    json_t *status = cluster_await(shop.cluster, "subscriptions/0/queue/full", "true");
    cr_assert_lt(report_number_at(status, "subscriptions/0/queue/bytes"), 4 << 20);
    PQfinish(holder);
    cluster_finish(shop.cluster);
}

Test(limits, compression_at_one_end_shrinks_what_the_other_sends)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    WEST(shop.cluster)->settings = "compression = lz4";
    resubscribe(shop.cluster, shop.cluster->subscriptions);
    cluster_wait(shop.cluster);
    write_kilobyte_rows(&shop, 2000);
    cluster_wait(shop.cluster);
    json_t *status = cluster_await(shop.cluster, "nodes/0/capture/rows", "2000");
    cr_assert_lt(report_number_at(status, "links/0/bytes_sent"), 500 << 10);
    cr_assert_lt(report_number_at(status, "links/0/bytes_received"), 500 << 10);
    cluster_finish(shop.cluster);
}

Test(limits, a_transaction_larger_than_the_queues_gets_through)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    EAST(shop.cluster)->settings = WEST(shop.cluster)->settings = "queue_limit = 1MB";
    resubscribe(shop.cluster, shop.cluster->subscriptions);
    cluster_wait(shop.cluster);
    write_kilobyte_rows(&shop, 12000);
    shop_trade(&shop);
    cluster_finish(shop.cluster);
}

/* Each commit queues behind the lock, and so asks for one more agent. */
Test(limits, agents_leave_the_targets_last_connections_free)
{
    struct server *target = server_new(.settings = STRINGS("max_connections = 14"));
    struct shop shop = shop_between(ONE_PROCESS, server_new(), target);
    resubscribe(shop.cluster, text_of("%sagents = 32\n", shop.cluster->subscriptions));
    cluster_wait(shop.cluster);
    PGconn *holder = sql_connect(shop.target);
    sql_session_run(holder, "BEGIN; SELECT FROM orders FOR UPDATE");
    const struct child *node = WEST(shop.cluster)->process;
    for (int turn = 0; strstr(child_errors(node), "fewer connections") == NULL; turn++) {
        cr_assert_lt(turn, TEST_PATIENCE_SECONDS * 20);
        sql_run(shop.source, "UPDATE orders SET amount = amount + 1");
        g_usleep(50000);
    }
    assert_contains(child_errors(node), "are left to others");
    assert_value(shop.target, "t",
                 "SELECT count(*) BETWEEN 2 AND 4 FROM pg_stat_activity"
                 " WHERE application_name LIKE '%%apply'");
    PQfinish(holder);
    cluster_finish(shop.cluster);
}
