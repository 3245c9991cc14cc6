/* Changes that are captured again while the target's tables are not all at one position. */
#include "tests/system/shop.h"

static const char tables[] =
    "CREATE TABLE visits (page text); CREATE TABLE notes (id int PRIMARY KEY)";

/* Once the slot has let go of them, so that capture itself does not read them again. */
static void lose_both_queues(const struct shop *shop)
{
    struct cluster *cluster = shop->cluster;
    await_slots(shop->source);
    cluster_kill(cluster, NULL);
    for (unsigned index = 0; index < 2; index++)
        child_check(.arguments =
                        STRINGS("rm", "-r", text_of("%s/queues", cluster->nodes[index].data_dir)));
}

Test(recapture, a_table_that_was_loaded_ahead_of_the_stream_and_altered_is_loaded_again)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, tables, "", "ddl = ignore\n");
    struct cluster *cluster = shop.cluster;
    sql_run(shop.target, "ALTER TABLE visits ADD CONSTRAINT none CHECK (false)");
    sql_run(shop.source, "INSERT INTO visits VALUES ('held')");
    cluster_await_problem(cluster, "needs_operator", "cannot be applied");
    sql_run(shop.source, "ALTER TABLE notes SET (fillfactor = 90); INSERT INTO notes VALUES (1)");
    cluster_command(cluster, 0, "reload", "notes", "--yes");
    cluster_await(cluster, "subscriptions/0/tables/details/public.notes", "ahead of the other");
    sql_run(shop.source, "INSERT INTO notes VALUES (2)");
    lose_both_queues(&shop);
    sql_run(shop.target, "ALTER TABLE visits DROP CONSTRAINT none");
    cluster_start(cluster, NULL);
    cluster_converge(cluster);
    node_expect_log(EAST(cluster), "again, from the WAL");
    cluster_finish(cluster);
}

static void await_gate(const struct shop *shop, int id)
{
    sql_await(shop->target, "SELECT count(*) = 1 FROM pg_locks WHERE NOT granted AND objid = %d",
              id);
}

/* The table `notes` has its copy, and its spill is held at a row that the main stream has passed.
 */
static PGconn *hold_spill(const struct shop *shop)
{
    PGconn *gates = sql_connect(shop->target);
    sql_run(shop->target, "CREATE FUNCTION gate(int) RETURNS bool LANGUAGE sql AS"
                          " 'SELECT pg_advisory_xact_lock_shared($1) IS NOT NULL';"
                          "ALTER TABLE notes ADD CHECK (public.gate(id))");
    sql_run(shop->source, "INSERT INTO notes VALUES (1)");
    cluster_wait(shop->cluster);
    sql_session_run(gates, "SELECT pg_advisory_lock(1), pg_advisory_lock(2)");
    cluster_command(shop->cluster, 0, "reload", "notes", "--yes");
    await_gate(shop, 1);
    sql_run(shop->source, "INSERT INTO notes VALUES (2); INSERT INTO visits VALUES ('before')");
    sql_await(shop->target, "SELECT count(*) = 1 FROM visits");
    sql_session_run(gates, "SELECT pg_advisory_unlock(1)");
    await_gate(shop, 2);
    return gates;
}

Test(recapture, the_main_stream_hears_of_an_altered_table_although_the_spill_is_behind)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, tables, "", "reload = manual\n");
    struct cluster *cluster = shop.cluster;
    PGconn *gates = hold_spill(&shop);
    const char *copy = sql_value(shop.target, "SELECT xmin FROM notes WHERE id = 1");
    cluster_command(cluster, 0, "pause", "link");
    sql_run(shop.source, "TRUNCATE visits; INSERT INTO visits VALUES ('after')");
    shop_trade(&shop);
    lose_both_queues(&shop);
    cluster_command(cluster, 0, "resume");
    cluster_start(cluster, NULL);
    shop_expect_stop(&shop, "public.visits", "tailrace reload");
    assert_value(shop.target, "before", "SELECT string_agg(page, '') FROM visits");
    PQfinish(gates);
    cluster_command(cluster, 0, "reload", "visits", "--yes");
    cluster_finish(cluster);
    assert_value(shop.target, copy, "SELECT xmin FROM notes WHERE id = 1");
}

Test(recapture, it_does_not_start_a_delay_anew)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, tables, "", "");
    struct cluster *cluster = shop.cluster;
    cluster_command(cluster, 0, "pause", "apply");
    sql_run(shop.source, "INSERT INTO notes VALUES (1)");
    const char *lost_at = sql_value(shop.source, "SELECT now()");
    lose_both_queues(&shop);
    cluster_start(cluster, NULL);
    node_expect_log(EAST(cluster), "again, from the WAL");
    cluster_await(cluster, "subscriptions/0/queue/position", "/");
    const json_t *queue = cluster_json(cluster, 0, "queue", "show", "receive-orders");
    cr_assert_str_eq(report_at(queue, "queues/0/transactions/0/changes/0/table"), "*");
    assert_value(shop.source, "t", "SELECT '%s'::timestamptz < '%s'",
                 report_at(queue, "queues/0/transactions/0/time"), lost_at);
    cluster_command(cluster, 0, "resume");
    cluster_finish(cluster);
}
