/* What bounds a node: its cores, its queues, its link and its target's connections. */
#include <sched.h>

#include "tests/system/shop.h"

static void start(const struct shop *shop)
{
    cluster_write(shop->cluster);
    cluster_start(shop->cluster, NULL);
    cluster_wait(shop->cluster);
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
    start(&shop);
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
    start(&shop);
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
    start(&shop);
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
    start(&shop);
    write_kilobyte_rows(&shop, 12000);
    shop_trade(&shop);
    cluster_finish(shop.cluster);
}

/* Each commit queues behind the lock, and so asks for one more agent. */
Test(limits, agents_leave_the_targets_last_connections_free)
{
    struct server *target = server_new(.settings = STRINGS("max_connections = 14"));
    struct shop shop = shop_between(ONE_PROCESS, server_new(), target);
    shop_configure(&shop, "agents = 32\n");
    start(&shop);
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
