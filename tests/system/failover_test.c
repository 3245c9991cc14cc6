/* `tailrace failover`, and the ways back from it. */
#include "tests/system/journey.h"

#define TO_WEST "failover", "--to", "west", "--yes"

/* Row 1 is changed on both sides, rows 2 and 3 and 601 on the primary, and rows 4 and 701 on the
 * secondary. */
#define ROWS                                                                               \
    "SELECT string_agg(id || ':' || note, ' ' ORDER BY id) FROM orders WHERE id < 5 OR id" \
    " > 600"
#define MERGED_ROWS "1:west 2:it's east 4:west 601:east 701:west"

static void lose_east(struct journey *journey)
{
    cluster_kill(journey->cluster, EAST(journey->cluster));
    server_stop_immediately(journey->servers[0]);
}

static void regain_east(struct journey *journey)
{
    server_start(journey->servers[0]);
    cluster_start(journey->cluster, EAST(journey->cluster));
    await_fence(journey->east);
    cluster_await(journey->cluster, "nodes/0/capture/state", "capturing");
}

/* Of the stranded transactions, one is in its queue, and one only in its WAL. */
static struct journey *strand_east(const char *log)
{
    struct journey *journey = journey_new(OVER_SOCKETS);
    struct cluster *cluster = journey->cluster;
    EAST(cluster)->settings = WEST(cluster)->settings = text_of("log = %s", log);
    sql_run(journey->east, "CREATE TABLE items (parent int PRIMARY KEY REFERENCES orders)");
    journey_start(journey);
    cluster_stop(cluster, WEST(cluster));
    sql_run(journey->east, "UPDATE orders SET note = 'east' WHERE id = 1;"
                           "UPDATE orders SET note = 'it''s east' WHERE id = 2");
    cluster_stop(cluster, EAST(cluster));
    sql_run(journey->east, "DELETE FROM orders WHERE id = 3; INSERT INTO ledger (n) VALUES (-1);"
                           "INSERT INTO orders VALUES (601, 0, 'east')");
    server_stop(journey->servers[0]);
    cluster_start(cluster, WEST(cluster));
    cluster_await(cluster, "subscriptions/0/failover/safe", "true");
    return journey;
}

/* East is back and fenced, and the client writes to west. */
static struct journey *fail_over(const char *log)
{
    struct journey *journey = strand_east(log);
    cluster_command(journey->cluster, 0, TO_WEST);
    sql_run(journey->west, "UPDATE orders SET note = 'west' WHERE id IN (1, 4);"
                           "INSERT INTO orders VALUES (701, 0, 'west')");
    regain_east(journey);
    journey_start_client(journey);
    journey_await_writes(journey, journey->west);
    return journey;
}

Test(failover, under_load_keeps_whole_transactions_and_strands_the_rest)
{
    struct journey *journey = journey_new(OVER_SOCKETS);
    struct cluster *cluster = journey->cluster;
    journey_start(journey);
    journey_start_client(journey);
    assert_contains(cluster_command(cluster, 0, "status"), "to west is safe now");
    assert_contains(cluster_command(cluster, 1, TO_WEST), "`tailrace switchover` loses nothing");
    cluster_command(cluster, 0, "pause", "apply");
    journey_await_writes(journey, journey->east);
    const char *received = sql_value(journey->east, "SELECT n FROM tally");
    journey_await_writes(journey, journey->east);
    const char *position = sql_value(journey->east, "SELECT pg_current_wal_lsn()");
    for (const char *queued = "0/0";
         sql_value(journey->west, "SELECT '%s'::pg_lsn < '%s'", queued, position)[0] == 't';)
        queued = report_at(cluster_json(cluster, 0, "status"), "subscriptions/0/queue/position");
    cluster_kill(cluster, EAST(cluster));
    journey_await_writes(journey, journey->east);
    journey_stop_client(journey);
    const char *written = sql_value(journey->east, "SELECT n FROM tally");
    server_stop(journey->servers[0]);
    json_t *report = cluster_json(cluster, 0, TO_WEST);
    assert_contains(report_at(report, "moves/0/last_commit/time"), "T");
    assert_value(journey->west, "t",
                 "SELECT n >= %s AND n = (SELECT count(*) FROM ledger) FROM tally", received);
    const char *lacking = sql_value(journey->west, "SELECT %s - n FROM tally", written);
    assert_value(journey->west, "t", "SELECT nextval('ledger_id_seq') > %s", written);
    regain_east(journey);
    assert_fenced(journey->east, "UPDATE tally SET n = 0");
    cr_assert_str_eq(report_at(cluster_json(cluster, 0, "stranded"), "stranded/0/transactions"),
                     lacking);
    cluster_command(cluster, 0, "switchback", "--yes");
    assert_value(journey->east, written, "SELECT n FROM tally");
    journey_finish(journey, EAST(cluster));
}

Test(failover, killed_at_every_step_and_the_stranded_are_exported)
{
    struct journey *journey = strand_east("auto");
    struct cluster *cluster = journey->cluster;
    journey_start_client(journey);
    /* Each run waits for the lost node to answer, so only the full run has them all. */
    if (!test_full()) {
        journey_kill_after(journey, test_seed() % 2 == 0 ? "point" : "empty", TO_WEST);
        cluster_command(cluster, 0, TO_WEST);
    } else
        cr_assert_str_eq(journey_stumble(journey, 0, TO_WEST),
                         "[set_up][capture][pause][fence][empty][cut][point][open][resume][reverse]"
                         "[tidy]");
    journey_await_writes(journey, journey->west);
    assert_contains(cluster_command(cluster, 1, "stranded"), "start it");
    regain_east(journey);
    assert_contains(cluster_command(cluster, 0, "stranded"), "2 transactions, with 5 changes");
    struct child *export = cluster_spawn(cluster, "stranded", "--sql");
    cluster_collect(cluster, export, 0);
    sql_run(journey->west, "%s", child_output(export));
    assert_value(journey->west, "1:east 2:it's east 4:first 601:east", ROWS);
    cluster_command(cluster, 0, "switchback", "--discard", "--stay", "--yes");
    journey_finish(journey, WEST(cluster));
}

Test(failover, with_tables_still_loading_needs_an_override)
{
    struct journey *journey = journey_new(OVER_SOCKETS);
    struct cluster *cluster = journey->cluster;
    shop_configure(&journey->shop, "load = manual\n");
    cluster_start(cluster, NULL);
    cluster_await(cluster, "subscriptions/0/tables/awaited", "3");
    lose_east(journey);
    assert_contains(cluster_command(cluster, 0, "status"), "NOT safe");
    const char *text = cluster_command(cluster, 1, TO_WEST);
    assert_contains(text, "public.orders");
    assert_contains(text, "--force");
    cluster_command(cluster, 0, TO_WEST, "--force");
    sql_run(journey->west, "INSERT INTO orders VALUES (701)");
    regain_east(journey);
    assert_contains(cluster_command(cluster, 1, "switchback", "--yes"), "--merge primary keeps");
    cluster_stop(cluster, NULL);
}

/* West fails over, and is lost in turn before north has heard of that. */
Test(failover, a_second_that_knows_nothing_of_the_first_erases_nothing)
{
    struct server *server = server_new();
    struct shop shop = shop_between(OVER_SOCKETS, server, server);
    struct cluster *cluster = shop.cluster;
    struct cluster_node *north =
        cluster_add_node(cluster, "north", server_create_database(server, "third"));
    cluster->subscriptions =
        "[subscription orders]\nsource = east\ntarget = west, north\ntables = public.*\n";
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    cluster_stop(cluster, EAST(cluster));
    cluster_stop(cluster, north);
    journey_kill_after(&(struct journey){.cluster = cluster}, "cut", TO_WEST);
    assert_fenced(shop.target, "INSERT INTO orders VALUES (701)");
    cluster_command(cluster, 0, TO_WEST);
    sql_run(shop.target, "INSERT INTO orders VALUES (701)");
    cluster_stop(cluster, WEST(cluster));
    const char *hidden = text_of("%s.away", WEST(cluster)->data_dir);
    cr_assert_eq(rename(WEST(cluster)->data_dir, hidden), 0); /* As if on another machine. */
    cluster_start(cluster, north);
    cluster_command(cluster, 0, "failover", "--to", "north", "--force", "--yes");
    cr_assert_eq(rename(hidden, WEST(cluster)->data_dir), 0);
    cluster_start(cluster, WEST(cluster));
    node_expect_log(WEST(cluster), "[two_primaries]");
    await_fence(shop.target);
    cluster_await(cluster, "warnings", "node west is out of orders");
    sql_run(north->database, "INSERT INTO orders VALUES (801)");
    g_usleep(G_USEC_PER_SEC); /* Or a row that was on its way would be missed. */
    assert_value(shop.target, "701", "SELECT max(id) FROM orders");
    cluster_stop(cluster, NULL);
}

Test(failover, a_primary_that_is_lost_is_forgotten_and_replaced)
{
    struct journey *journey = strand_east("auto");
    struct cluster *cluster = journey->cluster;
    cluster_command(cluster, 0, TO_WEST);
    journey_start_client(journey);
    cluster_await(cluster, "subscriptions/0/state", "stranded");
    cluster_command(cluster, 0, "forget", "east", "--yes");
    EAST(cluster)->name = "north";
    EAST(cluster)->data_dir = cluster_path(cluster, "north");
    EAST(cluster)->database = server_create_database(server_new(), "fresh");
    cluster->subscriptions =
        "[subscription orders]\nsource = west\ntarget = north\ntables = public.*\nfence = yes\n";
    cluster_write(cluster);
    cluster_command(cluster, 0, "-n", "west", "reconfigure", "--yes");
    cluster_start(cluster, EAST(cluster));
    cluster_wait(cluster);
    await_fence(EAST(cluster)->database);
    journey_finish(journey, WEST(cluster));
}

/* ---- Switchback ---- */

static void settle(const struct journey *journey, const char *said)
{
    if (strstr(said, "open exceptions") == NULL)
        cluster_show_logs(journey->cluster);
    assert_contains(said, "open exceptions");
    const char *listed = cluster_command(journey->cluster, 0, "exceptions");
    assert_contains(listed, "public.orders");
    assert_fenced(journey->east, "DELETE FROM orders");
    cluster_command(journey->cluster, 0, "exceptions", "dismiss", "all", "--yes");
}

static void merge(const char *where, const char *log)
{
    struct journey *journey = fail_over(log);
    struct cluster *cluster = journey->cluster;
    const char *const *words = STRINGS("switchback", "--merge", where, "--yes");
    if (test_full())
        journey_stumble_with(journey, 1, words);
    settle(journey, cluster_collect(cluster, cluster_spawn_with(cluster, words), 1));
    if (test_full())
        assert_contains(journey_stumble_with(journey, 0, words), "[open]");
    else
        cluster_collect(cluster, cluster_spawn_with(cluster, words), 0);
    assert_value(journey->east, MERGED_ROWS, ROWS);
    assert_value(journey->east, "1", "SELECT count(*) FROM ledger WHERE n = -1");
    journey_finish(journey, EAST(cluster));
    server_discard(journey->servers[0]);
    server_discard(journey->servers[1]);
}

/* The full run has each way, killed at every step. */
Test(switchback, merges_and_the_secondary_wins)
{
    static const char *const places[] = {"both", "primary", "secondary"};
    for (unsigned index = 0; index < G_N_ELEMENTS(places); index++) {
        if (test_full() || index == test_seed() % G_N_ELEMENTS(places))
            merge(places[index], index == 2 ? "pgoutput" : "auto");
    }
}

Test(switchback, stops_at_a_stranded_row_whose_parent_is_gone)
{
    struct journey *journey = strand_east("auto");
    struct cluster *cluster = journey->cluster;
    cluster_command(cluster, 0, TO_WEST);
    sql_run(journey->west, "DELETE FROM orders WHERE id = 9");
    server_start(journey->servers[0]);
    sql_run(journey->east, "INSERT INTO items VALUES (8), (9)");
    server_stop(journey->servers[0]);
    regain_east(journey);
    assert_contains(cluster_command(cluster, 1, "switchback", "--yes"),
                    "break the key items_parent_fkey, such as (9)");
    sql_run(journey->west, "DELETE FROM items WHERE parent = 9");
    cluster_command(cluster, 0, "switchback", "--yes");
    assert_value(journey->east, "8", "SELECT sum(parent) FROM items");
    journey_finish(journey, EAST(cluster));
}

Test(switchback, a_stranded_insert_can_win_and_a_stranded_table_be_saved)
{
    static const char create[] = "CREATE TABLE fresh (id int PRIMARY KEY)";
    struct journey *journey = strand_east("auto");
    struct cluster *cluster = journey->cluster;
    assert_contains(cluster_command(cluster, 0, TO_WEST), "fence east if it can be reached");
    sql_run(journey->west, "INSERT INTO orders VALUES (900, 1, 'west')");
    server_start(journey->servers[0]);
    sql_run(journey->east, "INSERT INTO orders VALUES (900, 2, 'east')");
    sql_run(journey->east, "%s", create);
    sql_run(journey->east, "INSERT INTO fresh VALUES (1), (2)");
    server_stop(journey->servers[0]);
    regain_east(journey);
    assert_contains(cluster_command(cluster, 0, "stranded"),
                    "no rows describe public.fresh: it was created");
    assert_contains(cluster_command(cluster, 1, "switchback", "--force", "--yes"),
                    "open exceptions");
    sql_run(journey->west, "%s", create);
    cluster_command(cluster, 0, "-n", "west", "exceptions", "retry", "all", "--yes");
    cluster_command(cluster, 0, "exceptions", "dismiss", "all", "--yes");
    cluster_await_problem(cluster, "needs_operator", "already holds rows on node east");
    cluster_command(cluster, 0, "loaded", "fresh", "--yes");
    cluster_command(cluster, 0, "switchback", "--yes");
    assert_value(journey->east, "2 east",
                 "SELECT amount || ' ' || note FROM orders WHERE id = 900");
    assert_value(journey->east, "2", "SELECT count(*) FROM fresh");
    journey_finish(journey, EAST(cluster));
}

Test(switchback, is_aborted_and_then_discards)
{
    struct journey *journey = fail_over("auto");
    struct cluster *cluster = journey->cluster;
    journey_kill_after(journey, "rejoin", "switchback", "--merge", "primary", "--yes");
    assert_contains(cluster_command(cluster, 0, "switchback", "--abort", "--yes"),
                    "stays failed over");
    cluster_await(cluster, "subscriptions/0/state", "stranded");
    journey_await_writes(journey, journey->west);
    assert_contains(cluster_command(cluster, 0, "switchback", "--discard", "--dry-run"),
                    "2 stranded transactions, with 5 changes, WHICH ARE DISCARDED");
    if (test_full())
        journey_stumble(journey, 0, "switchback", "--discard", "--yes");
    else
        cluster_command(cluster, 0, "switchback", "--discard", "--yes");
    assert_value(journey->east, "1:west 2:first 3:first 4:west 701:west", ROWS);
    journey_finish(journey, EAST(cluster));
}
