/* pause, resume, delay and run --autostop. */
#include "tests/system/shop.h"

static const char *count_orders(const struct shop *shop)
{
    return sql_value(shop->target, "SELECT count(*) FROM orders");
}

static void hold_each_part(const char *settings)
{
    static const char *const parts[][2] = {
        {"capture", "nodes/0/capture/state"},
        {"link", "nodes/0/capture/sending/0/state"},
        {"apply", "subscriptions/0/state"},
    };
    struct shop shop = shop_running_apart(OVER_SOCKETS, "SELECT", settings, "");
    struct cluster *cluster = shop.cluster;
    for (size_t index = 0; index < G_N_ELEMENTS(parts); index++) {
        const char *part = parts[index][0];
        struct cluster_node *node = g_str_equal(part, "apply") ? WEST(cluster) : EAST(cluster);
        const char *count = count_orders(&shop);
        assert_contains(cluster_command(cluster, 0, "pause", part), text_of("has paused %s", part));
        shop_trade(&shop);
        cluster_kill(cluster, node);
        cluster_start(cluster, node);
        cluster_await(cluster, parts[index][1], "paused");
        assert_contains(cluster_command(cluster, 1, "wait", "--timeout", "1"),
                        text_of("%s is paused on node %s", part, node->name));
        assert_contains(cluster_command(cluster, 0, "status"), text_of("tailrace resume %s", part));
        cr_assert_str_eq(count_orders(&shop), count);
        cluster_command(cluster, 0, "resume", part);
        cluster_converge(cluster);
    }
    assert_contains(cluster_command(cluster, 0, "resume"), "Nothing was paused");
    assert_contains(cluster_command(cluster, 1, "pause", "apply", "order"), "no such apply");
    assert_contains(cluster_command(cluster, 2, "pause"), "the usage is");
    cluster_finish(cluster);
}

Test(pause, each_part_stays_paused_through_a_kill)
{
    hold_each_part("");
}

Test(pause, and_under_pgoutput)
{
    hold_each_part("log = pgoutput");
}

/* The other node's data_dir is out of the command's sight, as on another machine. */
Test(pause, an_order_reaches_a_node_by_way_of_another)
{
    struct shop shop = shop_running(OVER_SOCKETS);
    struct cluster elsewhere = *shop.cluster;
    elsewhere.config_path = scratch_path("elsewhere.conf");
    WEST(&elsewhere)->data_dir = scratch_path("nowhere");
    cluster_write(&elsewhere);
    const char *config = text_of("--config=%s", elsewhere.config_path);
    cluster_command(&elsewhere, 0, config, "pause", "apply", "orders");
    cluster_await(shop.cluster, "paused/0/node", "west");
    assert_contains(cluster_command(&elsewhere, 0, config, "queue", "list"), "receive-orders");
    cluster_stop(shop.cluster, WEST(shop.cluster));
    assert_contains(cluster_command(shop.cluster, 1, config, "resume"), "no data_dir on this");
    assert_contains(cluster_command(shop.cluster, 0, "resume"), "west has resumed apply orders");
    cluster_start(shop.cluster, WEST(shop.cluster));
    cluster_finish(shop.cluster);
}

Test(pause, a_delay_gives_time_to_skip_a_mistake)
{
    struct shop shop = shop_running(ONE_PROCESS);
    struct cluster *cluster = shop.cluster;
    cluster_command(cluster, 0, "set", "delay", "2s");
    const char *before = sql_value(shop.source, "SELECT now()");
    shop_trade(&shop);
    cluster_converge(cluster);
    assert_value(shop.target, "t", "SELECT now() - '%s' >= '2s'", before);

    cluster_stop(cluster, NULL);
    shop_configure(&shop, "delay = 1h\n");
    sql_run(shop.source, "DELETE FROM orders");
    sql_run(shop.source, "INSERT INTO orders VALUES (0)");
    cluster_start(cluster, NULL);
    cluster_await(cluster, "nodes/0/capture/transactions", "2");
    assert_contains(cluster_command(cluster, 1, "wait", "--timeout", "1"), "with a delay of 1h");
    assert_contains(cluster_command(cluster, 0, "status"), "replicating (delay 1h)");
    const json_t *queue =
        cluster_json(cluster, 0, "queue", "show", "receive-orders", "--limit=200");
    const json_t *all =
        json_object_get(json_array_get(json_object_get(queue, "queues"), 0), "transactions");
    const json_t *mistake = json_array_get(all, json_array_size(all) - 2);
    cr_assert_str_eq(report_at(mistake, "changes/0/operation"), "delete");
    const char *innocent = report_at(json_array_get(all, json_array_size(all) - 1), "position");
    cluster_command(cluster, 0, "skip", innocent, "--yes");
    assert_contains(cluster_command(cluster, 0, "skip", "list"), innocent);
    cluster_command(cluster, 0, "skip", "cancel", innocent);
    cluster_command(cluster, 0, "skip", report_at(mistake, "position"), "--yes");
    cluster_command(cluster, 0, "set", "delay", "0", "orders");
    cluster_wait(cluster);
    cr_assert_str_eq(count_orders(&shop), "102");
    cluster_command(cluster, 0, "exceptions", "retry", "all", "--yes");
    cluster_finish(cluster);
}

Test(pause, autostop_ends_each_process_once_the_target_has_caught_up)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    for (int round = 0; round < 2; round++) {
        struct child *east = cluster_spawn(cluster, "run", "east", "--autostop", "--yes");
        cluster_command(cluster, 0, "run", "west", "--autostop", "--yes");
        cluster_collect(cluster, east, 0);
        cluster_require_equal(cluster, shop.source, shop.target);
        shop_trade(&shop);
    }
    assert_contains(cluster_command(cluster, 0, "run", "--autostop"), "have caught up");
    cluster_require_equal(cluster, shop.source, shop.target);
    sql_run(shop.target, "DELETE FROM orders WHERE id = 1");
    shop_trade(&shop);
    assert_contains(cluster_command(cluster, 1, "run", "--autostop"), "put the row back");
}

Test(pause, a_pause_and_a_delay_outlast_the_targets_data_dir)
{
    struct shop shop = shop_running(ONE_PROCESS);
    struct cluster *cluster = shop.cluster;
    cluster_command(cluster, 0, "set", "delay", "1h");
    cluster_command(cluster, 0, "pause", "apply");
    sql_run(shop.source, "DELETE FROM orders");
    cluster_kill(cluster, NULL);
    node_delete_data_dir(WEST(cluster));
    cluster_start(cluster, NULL);
    node_expect_log(WEST(cluster), "keeps the delay of 1h");
    cluster_await(cluster, "subscriptions/0/state", "paused");
    cluster_stop(cluster, NULL);
    assert_contains(cluster_command(cluster, 1, "run", "--autostop"), "apply is paused");
    cr_assert_str_eq(count_orders(&shop), "100");
    cluster_command(cluster, 0, "resume");
    cluster_command(cluster, 0, "set", "delay", "default");
    cluster_start(cluster, NULL);
    cluster_finish(cluster);
}
