/* max_retained_wal, from the source's slot to the target's tables. */
#include "tests/system/shop.h"

#define TABLES "subscriptions/0/tables/"

static struct shop start_shop(const char *tables, const char *node, const char *subscription)
{
    return shop_running_apart(OVER_SOCKETS, tables, text_of("max_retained_wal = 4MB\n%s", node),
                              subscription);
}

/* Writes WAL until no slot keeps what there was before. */
static void push_slots_on(const struct shop *shop)
{
    const char *before = sql_value(shop->source, "SELECT pg_current_wal_insert_lsn()");
    for (int step = 0; step < TEST_PATIENCE_SECONDS * 5; step++) {
        sql_run(shop->source,
                "SELECT pg_logical_emit_message(true, 'filler', repeat('w', 1000000))");
        sql_run(shop->source, "CHECKPOINT"); /* A logical slot moves only to such a point. */
        if (*sql_value(shop->source, "SELECT min(restart_lsn) > '%s' FROM pg_replication_slots",
                       before) == 't')
            return;
        g_usleep(G_USEC_PER_SEC / 5);
    }
    cluster_show_logs(shop->cluster);
    test_abort("a slot stays before %s", before);
}

static void overflow_queue(const char *log)
{
    struct shop shop = start_shop("CREATE TABLE calm (id int PRIMARY KEY)",
                                  text_of("queue_limit = 1MB\nlog = %s", log), "");
    cluster_stop(shop.cluster, WEST(shop.cluster));
    for (int round = 0; round < 4; round++)
        sql_run(shop.source, "UPDATE orders SET note = (SELECT string_agg(md5(random()::text), '')"
                             " FROM generate_series(1, 200))");
    cluster_await(shop.cluster, "nodes/0/capture/retained_wal/held_by", "the full send queue");
    push_slots_on(&shop);
    cluster_await_problem(shop.cluster, "retrying", "send queue: public.orders");
    cluster_start(shop.cluster, WEST(shop.cluster));
    cluster_converge(shop.cluster);
    const char *said = node_log(WEST(shop.cluster));
    assert_contains(said, "public.orders lost changes");
    cr_assert_null(strstr(said, "public.calm"), "%s", said);
    cluster_stop(shop.cluster, NULL);
}

Test(retained_wal, a_full_queue_costs_a_reload_of_the_tables_that_changed)
{
    overflow_queue("files");
}

Test(retained_wal, and_the_same_under_pgoutput)
{
    overflow_queue("pgoutput");
}

Test(retained_wal, a_load_that_waits_for_a_transaction_is_shown_and_bounded)
{
    struct shop shop = start_shop("CREATE TABLE calm (id int PRIMARY KEY)", "", "");
    PGconn *slow = sql_connect(shop.source);
    sql_session_run(slow, "BEGIN; SELECT txid_current()");
    cluster_command(shop.cluster, 0, "reload", "orders", "--yes");
    sql_await(shop.source, "SELECT count(restart_lsn) = 2 FROM pg_replication_slots");
    sql_run(shop.source, "INSERT INTO calm VALUES (1)");
    cluster_await(shop.cluster, "nodes/0/capture/retained_wal/held_by", "a load that waits");
    push_slots_on(&shop);
    PQfinish(slow);
    cluster_finish(shop.cluster);
}

Test(retained_wal, what_was_dropped_while_capture_was_stuck_does_not_stay_active)
{
    struct shop shop = start_shop("CREATE TABLE doomed (id int PRIMARY KEY);"
                                  "CREATE TABLE whole (id int PRIMARY KEY) PARTITION BY LIST (id);"
                                  "CREATE TABLE part PARTITION OF whole DEFAULT",
                                  "log = files", "reload = manual\nddl = ignore\n");
    sql_run(shop.source, "ALTER TABLE doomed ADD rights aclitem");
    sql_run(shop.source, "INSERT INTO doomed VALUES (1, 'postgres=r/postgres')");
    cluster_await(shop.cluster, "nodes/0/capture/state", "stopped");
    sql_run(shop.source, "DROP TABLE part");
    shop_trade(&shop);
    push_slots_on(&shop);
    cluster_stop(shop.cluster, EAST(shop.cluster));
    sql_run(shop.source, "DROP TABLE doomed");
    cluster_start(shop.cluster, EAST(shop.cluster));
    const char *now = sql_value(shop.source, "SELECT pg_current_wal_flush_lsn()");
    sql_await(shop.target, "SELECT position > '%s' FROM tailrace.progress", now);
    cluster_await(shop.cluster, TABLES "outdated", "3");

    cluster_command(shop.cluster, 0, "reload", "doomed", "--yes");
    cluster_await(shop.cluster, TABLES "details/public.doomed", "gone from the source");
    cluster_await(shop.cluster, TABLES "details/public.part",
                  "would linger in the target's parent");
    sql_run(shop.target, "DROP TABLE part, doomed");
    cluster_command(shop.cluster, 0, "reload", "*", "--yes");
    cluster_finish(shop.cluster);
}

/* Runs a second cluster on the source while the first is stopped, and returns whether the first
 * then has to reload. Either way its copy must become right. */
static bool reloads_beside(const char *other_name)
{
    struct shop shop = shop_running(ONE_PROCESS);
    const char *copy_number = shop_copy_number(&shop);
    cluster_stop(shop.cluster, NULL);
    shop_trade(&shop);

    struct cluster *other =
        cluster_new(ONE_PROCESS, shop.source, server_create_database(shop.server, "other"));
    other->name = other_name;
    cluster_write(other);
    recycle_wal(shop.source);
    const char *later = sql_value(shop.source, "SELECT pg_current_wal_flush_lsn()");
    cluster_start(other, NULL);
    cluster_converge(other);
    sql_await(shop.source,
              "SELECT max(restart_lsn) >= '%s' FROM pg_replication_slots WHERE NOT temporary",
              later);
    cluster_stop(other, NULL);
    recycle_wal(shop.source);

    cluster_start(shop.cluster, NULL);
    cluster_finish(shop.cluster);
    return !g_str_equal(shop_copy_number(&shop), copy_number);
}

Test(retained_wal, a_cluster_of_another_name_leaves_our_wal_alone)
{
    cr_assert_not(reloads_beside("annex"));
}

Test(retained_wal, a_cluster_of_the_same_name_costs_a_reload_and_no_row)
{
    cr_assert(reloads_beside("shop"));
}

Test(retained_wal, two_clusters_of_one_name_are_parted_as_the_runbook_says)
{
    struct shop shop = shop_running(ONE_PROCESS);
    cluster_stop(shop.cluster, NULL);
    const char *copy = server_create_database(shop.server, "other");
    struct cluster *other = cluster_new(ONE_PROCESS, shop.source, copy);
    cluster_start(other, NULL);
    cluster_finish(other);
    shop_trade(&shop);

    cluster_command(other, 0, "remove", "--yes");
    other->name = "annex";
    cluster_write(other);
    sql_run(copy, "TRUNCATE orders");
    cluster_start(other, NULL);
    cluster_start(shop.cluster, NULL);
    shop_trade(&shop);
    cluster_finish(other);
    cluster_finish(shop.cluster);
    assert_value(shop.source, "2", "SELECT count(*) FROM pg_replication_slots WHERE NOT temporary");
}
