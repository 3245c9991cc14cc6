/* Queues that are full, lost or damaged, and the commands that look into them. */
#include <fcntl.h>

#include "tests/support/volume.h"
#include "tests/system/shop.h"

Test(queues, a_full_one_pushes_back_and_a_transaction_above_its_limit_gets_through)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, BULK_TABLE, "", "");
    struct cluster *cluster = shop.cluster;
    assert_contains(cluster_command(cluster, 2, "set", "queue_limit=1MB"), "as two words");
    assert_contains(cluster_command(cluster, 0, "set", "queue_limit", "1MB"), "32GB");
    add_bulk(shop.source, 5000);
    cluster_converge(cluster);

    cluster_command(cluster, 0, "pause", "apply");
    for (int round = 0; round < 12; round++)
        add_bulk(shop.source, 2000);
    assert_contains(cluster_await_problem(cluster, "retrying", "is full"), "set queue_limit");
    cluster_await(cluster, "nodes/0/capture/queue/full", "true");
    cluster_stop(cluster, EAST(cluster));
    cluster_start(cluster, EAST(cluster));
    cluster_await(cluster, "nodes/0/capture/queue/limit", "1048576");
    cluster_command(cluster, 0, "-n", "east", "set", "queue_limit", "default");
    cluster_await_above(cluster, "nodes/0/capture/rows", 999);
    json_t *status = cluster_poll_status(cluster);
    cr_assert_str_eq(report_at(status, "nodes/0/capture/queue/full"), "false");
    cr_assert_str_eq(report_at(status, "subscriptions/0/queue/limit"), "1048576");
    cluster_command(cluster, 0, "resume");
    cluster_finish(cluster);
}

Test(queues, a_full_disk_pushes_back_and_work_resumes_when_space_returns)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    shop_run_on_both(&shop, BULK_TABLE);
    const char *disks[] = {node_give_disk(EAST(cluster), 200), node_give_disk(WEST(cluster), 200)};
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    const char *copy = shop_copy_number(&shop);
    for (unsigned index = 0; index < 2; index++) {
        cluster_command(cluster, 0, "pause", "apply");
        volume_fill(disks[index]);
        for (int round = 0; round < 20; round++)
            add_bulk(shop.source, 2000);
        assert_contains(cluster_await_problem(cluster, "needs_operator", "No space left"),
                        "goes on by itself");
        cluster_kill(cluster, &cluster->nodes[index]);
        cluster_start(cluster, &cluster->nodes[index]);
        cluster_await_problem(cluster, "needs_operator", "No space left");
        volume_relieve(disks[index]);
        cluster_await(cluster, "healthy", "true");
        cluster_command(cluster, 0, "resume");
        cluster_converge(cluster);
    }
    cr_assert_str_eq(shop_copy_number(&shop), copy);
    cluster_finish(cluster);
}

/* In every copy of the text that the file holds, since some may be in pages that are free. */
static void flip_bit_in(const char *path, const char *text)
{
    g_autofree char *bytes = NULL;
    gsize size = 0;
    unsigned count = 0;
    cr_assert(g_file_get_contents(path, &bytes, &size, NULL));
    int file = open(path, O_WRONLY | O_CLOEXEC);
    for (const char *at = bytes; (at = memmem(at, size - (size_t)(at - bytes), text, strlen(text)));
         at++, count++)
        cr_assert_eq(pwrite(file, &(char){(char)(*at ^ 1)}, 1, at - bytes), 1);
    close(file);
    cr_assert_gt(count, 0);
}

static void queue_up(const struct shop *shop, const char *part, const char *queue, const char *note)
{
    shop_await_release(shop);
    cluster_command(shop->cluster, 0, "pause", part);
    add_bulk(shop->source, 300);
    sql_run(shop->source, "UPDATE orders SET note = '%s' WHERE id = 5", note);
    add_bulk(shop->source, 300);
    const char *show = "";
    for (int look = 0; look < TEST_PATIENCE_SECONDS * 10 && strstr(show, note) == NULL; look++)
        show = cluster_command(shop->cluster, 0, "queue", "show", queue, "--limit", "400");
    assert_contains(show, text_of("update public.orders: id='5', amount='5', note='%s'", note));
}

static void spoil_and_recover(const struct shop *shop, struct cluster_node *node, const char *part,
                              const char *queue)
{
    struct cluster *cluster = shop->cluster;
    queue_up(shop, part, queue, "precious");
    assert_contains(cluster_command(cluster, 0, "queue", "verify"), "sound");
    cluster_stop(cluster, node);
    flip_bit_in(node_queue_file(node, queue), "precious");
    assert_contains(cluster_command(cluster, 1, "queue", "verify"), "DAMAGED in 1 place");
    cluster_start(cluster, node);
    cluster_await(cluster, text_of("nodes/%d/state", node == WEST(cluster)), "running");
    cluster_command(cluster, 0, "resume");
    cluster_converge(cluster);
    node_expect_log(node, "fails its checksum");
    node_expect_log(node, node == EAST(cluster) ? "again, from the WAL" : "is filled again");

    queue_up(shop, part, queue, "dear");
    cluster_kill(cluster, node);
    cr_assert_eq(truncate(node_queue_file(node, queue), 20000), 0);
    assert_contains(cluster_command(cluster, 1, "-n", node->name, "queue", "verify"), "as a whole");
    cluster_command(cluster, 0, "resume");
    cluster_start(cluster, node);
    cluster_converge(cluster);
    node_expect_log(node, "is damaged");

    queue_up(shop, part, queue, "costly");
    assert_contains(cluster_command(cluster, 2, "queue", "purge", queue), "Tailrace will empty");
    cluster_command(cluster, 0, "queue", "purge", queue, "--yes");
    cr_assert_null(strstr(cluster_command(cluster, 0, "queue", "show", queue), "costly"));
    cluster_command(cluster, 0, "resume");
    cluster_converge(cluster);
}

Test(queues, a_damaged_or_purged_receive_queue_is_filled_again_by_the_sender)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, BULK_TABLE, "", "");
    const char *copy = shop_copy_number(&shop);
    spoil_and_recover(&shop, WEST(shop.cluster), "apply", "receive-orders");
    cr_assert_null(strstr(node_log(EAST(shop.cluster)), "does not have"));
    cr_assert_str_eq(shop_copy_number(&shop), copy);
    cluster_finish(shop.cluster);
}

Test(queues, a_damaged_or_purged_send_queue_is_captured_again_from_the_wal)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, BULK_TABLE, "", "");
    const char *copy = shop_copy_number(&shop);
    spoil_and_recover(&shop, EAST(shop.cluster), "link", "send");
    cr_assert_str_eq(shop_copy_number(&shop), copy);
    cluster_finish(shop.cluster);
}

Test(queues, they_are_listed_and_shown_whether_their_nodes_run_or_not)
{
    struct shop shop = shop_running_apart(ONE_PROCESS, BULK_TABLE, "retain = 1 hour", "");
    struct cluster *cluster = shop.cluster;
    sql_run(shop.source,
            "UPDATE orders SET id = -1, note = E'it''s\\n\\033[2J' WHERE id = 1;"
            "DELETE FROM orders WHERE id = 2; INSERT INTO bulk VALUES (1); TRUNCATE bulk");
    add_bulk(shop.source, 70);
    shop_await_release(&shop);
    for (int stopped = 0; stopped < 2; stopped++) {
        const json_t *list = cluster_json(cluster, 0, "queue", "list");
        cr_assert_str_eq(report_at(list, "queues/0/name"), "send");
        cr_assert_str_eq(report_at(list, "queues/0/retain_seconds"), "3600.0");
        cr_assert_gt(report_number_at(list, "queues/0/retained_bytes"), 0);
        cr_assert_str_eq(report_at(list, "queues/1/node"), "west");
        assert_contains(cluster_command(cluster, 0, "queue", "show", "send"), "has no changes");
        const char *shown = cluster_command(cluster, 0, "queue", "show", "send", "--all");
        assert_contains(shown,
                        "update public.orders where id='1': id='-1', amount='1', "
                        "note='it''s\\n\\x1B[2J'\n  delete public.orders where id='2'\n"
                        "  insert public.bulk: n='1', filler=NULL\n  truncate public.bulk\n");
        assert_contains(shown, "xxx…'\n  and 24 more\n");
        assert_contains(cluster_command(cluster, 1, "queue", "show", "sent"), "no such queue");
        if (!stopped)
            cluster_stop(cluster, NULL);
    }
    assert_contains(cluster_command(cluster, 2, "queue", "purge"), "the usage is");
    assert_contains(cluster_command(cluster, 2, "queue", "show", "--after", "7"), "a position");
}

Test(queues, a_data_dir_that_is_deleted_in_use_is_written_again)
{
    struct shop shop = shop_running(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    const char *copy = shop_copy_number(&shop);
    cr_assert_eq(unlink(node_queue_file(EAST(cluster), "send")), 0);
    assert_contains(cluster_command(cluster, 0, "queue", "list", "send"), "east");
    for (unsigned index = 0; index < 2; index++) {
        struct cluster_node *node = &cluster->nodes[index];
        child_check(.arguments = STRINGS("mv", node->data_dir, scratch_path("gone")));
        child_check(.arguments = STRINGS("rm", "-r", scratch_path("gone")));
        shop_trade(&shop);
        node_expect_log(node, "its data_dir was deleted in use");
        cluster_command(cluster, 0, "-n", node->name, "wait", "--timeout", "60");
    }
    cluster_kill(cluster, NULL);
    shop_trade(&shop);
    cluster_start(cluster, NULL);
    cluster_converge(cluster);
    cr_assert_null(strstr(node_log(WEST(cluster)), "new stream"));
    cr_assert_str_eq(shop_copy_number(&shop), copy);
    cluster_finish(cluster);
}
