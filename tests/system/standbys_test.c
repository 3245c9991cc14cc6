/* Sources and targets that have standbys, and a source that is upgraded in place. */
#include <signal.h>

#include "tests/system/instances.h"
#include "tests/system/shop.h"

/* Without a key, a row that is lost or applied twice stays so. */
static const char tables[] = "CREATE TABLE visits (page text)";
static const char writes[] = "INSERT INTO visits VALUES (:n);\n"
                             "UPDATE orders SET amount = amount + 1 WHERE id = :n;";

/* A shop, one of whose databases is that of a primary and its standby. */
struct pair {
    struct shop shop;
    struct server *primary;
    struct server *standby;
    const char *copy;
};

static const char *both_hosts(const struct pair *pair, const char *database)
{
    return text_of("host=%s,%s port=5432 user=postgres dbname=%s",
                   server_socket_folder(pair->primary), server_socket_folder(pair->standby),
                   database);
}

/* For the test's own sessions. Tailrace needs no telling. */
static const char *writable(const char *hosts)
{
    return text_of("%s target_session_attrs=primary", hosts);
}

static void await_streaming(const struct pair *pair)
{
    sql_await(server_connection_string(pair->primary, "postgres"),
              "SELECT true FROM pg_stat_replication WHERE application_name = 'spare'"
              " AND state = 'streaming' AND replay_lsn IS NOT NULL");
}

static struct pair pair_new(int version, bool is_source, const char *settings)
{
    struct server *primary =
        server_new(.version = version, .settings = STRINGS("wal_sender_timeout = 0"));
    struct server *other = server_new();
    struct pair pair = {.primary = primary,
                        .shop = is_source ? shop_between(ONE_PROCESS, primary, other)
                                          : shop_between(ONE_PROCESS, other, primary)};
    shop_run_on_both(&pair.shop, tables);
    pair.standby = server_new_standby(primary, STRINGS("cluster_name = spare"));
    await_streaming(&pair);
    struct cluster_node *node = is_source ? EAST(pair.shop.cluster) : WEST(pair.shop.cluster);
    node->database = both_hosts(&pair, is_source ? "shop" : "copy");
    node->settings = settings;
    *(is_source ? &pair.shop.source : &pair.shop.target) = writable(node->database);
    shop_configure(&pair.shop, "reload = manual\n");
    return pair;
}

static void converge(const struct pair *pair)
{
    cluster_wait(pair->shop.cluster);
    cluster_require_equal(pair->shop.cluster, pair->shop.source, pair->shop.target);
}

static void start(struct pair *pair)
{
    cluster_start(pair->shop.cluster, NULL);
    converge(pair);
    pair->copy = shop_copy_number(&pair->shop);
}

static void finish_without_reload(const struct pair *pair)
{
    shop_trade(&pair->shop);
    converge(pair);
    cr_assert_str_eq(shop_copy_number(&pair->shop), pair->copy);
    cluster_stop(pair->shop.cluster, NULL);
}

static void await_slot_on(const struct server *server)
{
    sql_await(server_connection_string(server, "postgres"),
              "SELECT true FROM pg_replication_slots WHERE slot_name LIKE 'tailrace%%'"
              " AND NOT temporary");
}

static void await_more_visits(const struct pair *pair)
{
    sql_await(pair->shop.target, "SELECT count(*) >= %s + 20 FROM visits",
              sql_value(pair->shop.source, "SELECT count(*) FROM visits"));
}

static struct child *keep_writing(const struct pair *pair)
{
    struct child *writer = shop_keep_writing(pair->shop.server, pair->shop.source, 90, writes);
    await_more_visits(pair);
    return writer;
}

static void fail_over(struct pair *pair)
{
    struct server *old = pair->primary;
    server_kill(old);
    server_promote(pair->standby);
    pair->primary = pair->standby;
    pair->standby = old;
}

Test(standbys, lose_and_regain_their_slot_as_the_log_is_switched)
{
    struct pair pair = pair_new(16, true, "");
    start(&pair);
    await_slot_on(pair.standby);
    cluster_command(pair.shop.cluster, 0, "switch-log", "pgoutput", "--yes");
    assert_value(server_connection_string(pair.standby, "postgres"), "0",
                 "SELECT count(*) FROM pg_replication_slots");
    cluster_command(pair.shop.cluster, 0, "switch-log", "stream", "--yes");
    converge(&pair);
    await_slot_on(pair.standby);
    fail_over(&pair);
    finish_without_reload(&pair);
}

Test(standbys, get_the_slot_of_each_new_epoch_in_place_of_the_old)
{
    struct pair pair = pair_new(16, true, "");
    struct cluster *cluster = pair.shop.cluster;
    cluster->layout = OVER_SOCKETS;
    cluster->key_file = scratch_path("key");
    cluster_command(cluster, 0, "keygen", cluster->key_file);
    struct cluster_node *mirror = cluster_add_mirror(cluster, EAST(cluster), "east2");
    start(&pair);
    await_slot_on(pair.standby);
    cluster_await_instance(cluster, mirror, "synchronous");
    cluster_command(cluster, 0, "handover");
    converge(&pair);
    static const char slots[] = "SELECT string_agg(slot_name, ' ') FROM pg_replication_slots WHERE "
                                "slot_name LIKE 'tailrace_shop%'";
    sql_await(server_connection_string(pair.standby, "postgres"), "SELECT (%s) = '%s'", slots,
              sql_value(pair.shop.source, "%s", slots));
    fail_over(&pair);
    finish_without_reload(&pair);
}

/* It stays connected, and gets nothing more. Returns the process to wake. */
static pid_t freeze_standby(const struct pair *pair)
{
    const char *standby = server_connection_string(pair->standby, "postgres");
    pid_t receiver = (pid_t)g_ascii_strtoll(
        sql_value(standby, "SELECT pid FROM pg_stat_wal_receiver"), NULL, 10);
    cr_assert(receiver > 0 && kill(receiver, SIGSTOP) == 0);
    return receiver;
}

/* What was on its way to the frozen standby is lost. */
static void fail_over_to_frozen(struct pair *pair)
{
    server_kill(pair->primary);
    server_kill(pair->standby);
    server_start(pair->standby);
    fail_over(pair);
}

/* ---- Sources ---- */

Test(standbys, a_source_is_followed_through_promotions_under_load)
{
    struct pair pair = pair_new(SERVER_OLDEST_VERSION, true, "");
    struct cluster *cluster = pair.shop.cluster;
    assert_contains(cluster_command(cluster, 0, "check"),
                    "log source stream, because the source has standbys");
    start(&pair);
    const char *position = sql_value(pair.shop.source, "SELECT pg_current_wal_lsn()");
    struct child *writer = keep_writing(&pair);
    sql_await(server_connection_string(pair.standby, "shop"),
              "SELECT restart_lsn >= '%s' FROM pg_replication_slots", position);
    fail_over(&pair);
    child_kill(writer);
    writer = keep_writing(&pair);
    node_expect_log(EAST(cluster), "from timeline 1 to 2");

    /* And back while the node is away, so that only the standby's slot holds the WAL. */
    server_remake_as_standby(pair.standby, pair.primary, STRINGS("cluster_name = spare"));
    await_slot_on(pair.standby);
    pgbench_stop(writer, pair.shop.source);
    converge(&pair);
    cluster_kill(cluster, NULL);
    sql_run(pair.shop.source, "INSERT INTO visits VALUES ('unseen')");
    sql_await(server_connection_string(pair.standby, "shop"),
              "SELECT true FROM visits WHERE page = 'unseen'");
    fail_over(&pair);
    recycle_wal(pair.shop.source);
    cluster_start(cluster, NULL);
    node_expect_log(EAST(cluster), "from timeline 2 to 3");
    finish_without_reload(&pair);
}

Test(standbys, an_old_primary_that_comes_back_is_refused_until_it_is_stopped)
{
    struct pair pair = pair_new(SERVER_OLDEST_VERSION, true, "");
    struct cluster *cluster = pair.shop.cluster;
    start(&pair);
    fail_over(&pair);
    finish_without_reload(&pair);
    server_start(pair.standby);
    cluster_start(cluster, NULL);
    shop_expect_stop(&pair.shop, "does not go on from timeline 2", "stop it");
    server_stop(pair.standby);
    converge(&pair);
    assert_contains(cluster_command(cluster, 1, "realign", "--yes"), "no source has been");
    finish_without_reload(&pair);
}

Test(standbys, a_node_that_is_lost_with_the_primary_needs_no_reload)
{
    struct pair pair = pair_new(SERVER_OLDEST_VERSION, true, "");
    struct cluster *cluster = pair.shop.cluster;
    start(&pair);
    await_slot_on(pair.standby);
    finish_without_reload(&pair);
    node_delete_data_dir(EAST(cluster));
    sql_run(pair.shop.source, "INSERT INTO visits VALUES ('unseen')");
    sql_await(server_connection_string(pair.standby, "shop"), "SELECT true FROM visits");
    fail_over(&pair);
    shop_trade(&pair.shop);
    cluster_start(cluster, NULL);
    finish_without_reload(&pair);
}

Test(standbys, remove_drops_the_slot_on_a_standby_too)
{
    struct pair pair = pair_new(SERVER_OLDEST_VERSION, true, "");
    start(&pair);
    await_slot_on(pair.standby);
    cluster_stop(pair.shop.cluster, NULL);
    cluster_command(pair.shop.cluster, 0, "remove", "--yes");
    assert_value(server_connection_string(pair.standby, "shop"), "0",
                 "SELECT count(*) FROM pg_replication_slots");
}

static void hold_back(struct pair *pair)
{
    const struct shop *shop = &pair->shop;
    pid_t receiver = freeze_standby(pair);
    sql_run(shop->source, "INSERT INTO visits VALUES ('late')");
    cluster_await_problem(shop->cluster, "retrying", "waits for the standby \"spare\"");
    assert_value(shop->target, "0", "SELECT count(*) FROM visits WHERE page = 'late'");
    cr_assert_eq(kill(receiver, SIGCONT), 0);
    converge(pair);
}

static void lose_a_commit_that_is_held_back(struct pair *pair)
{
    const struct shop *shop = &pair->shop;
    freeze_standby(pair);
    sql_run(shop->source,
            "INSERT INTO visits VALUES ('lost'); CREATE TABLE lost (id int PRIMARY KEY)");
    struct child *wait = cluster_spawn(shop->cluster, "wait");
    cluster_await_problem(shop->cluster, "retrying", "waits for the standby \"spare\"");
    fail_over_to_frozen(pair);
    cluster_collect(shop->cluster, wait, 0);
    finish_without_reload(pair);
    assert_value(shop->target, "0", "SELECT count(*) FROM visits WHERE page = 'lost'");
    assert_value(shop->target, "", "SELECT to_regclass('lost')");
}

Test(standbys, commits_wait_for_a_promotable_standby)
{
    struct pair pair = pair_new(SERVER_OLDEST_VERSION, true, "promotable = other, spare");
    start(&pair);
    await_slot_on(pair.standby);
    if (test_full())
        hold_back(&pair);
    lose_a_commit_that_is_held_back(&pair);
}

/* The standby's copy of a slot is temporary until the slot has moved past where that began. */
static void start_with_failover_slot(struct pair *pair)
{
    const char *standby = server_connection_string(pair->standby, "shop");
    assert_contains(cluster_command(pair->shop.cluster, 0, "check"), "sync_replication_slots");
    start(pair);
    sql_run(pair->shop.source, "SELECT pg_create_physical_replication_slot('spare', true)");
    sql_run(standby, "ALTER SYSTEM SET primary_slot_name = spare");
    sql_run(standby, "ALTER SYSTEM SET hot_standby_feedback = on");
    sql_run(standby, "ALTER SYSTEM SET sync_replication_slots = on");
    server_restart(pair->standby);
    await_streaming(pair);
    struct child *mover =
        shop_keep_writing(pair->primary, pair->shop.source, 1,
                          "SELECT txid_current(); SELECT pg_log_standby_snapshot();");
    /* A reload ends the worker's nap, which doubles with each try. */
    sql_await(standby, "SELECT pg_reload_conf() AND NOT temporary FROM pg_replication_slots");
    pgbench_stop(mover, pair->shop.source);
    converge(pair);
}

static void go_on_from_failover_slot(int version)
{
    struct pair pair = pair_new(version, true, "log = pgoutput");
    start_with_failover_slot(&pair);
    struct child *writer = keep_writing(&pair);
    fail_over(&pair);
    child_kill(writer);
    pgbench_stop(keep_writing(&pair), pair.shop.source);
    finish_without_reload(&pair);
}

static void hold_back_under_pgoutput(int version)
{
    struct pair pair = pair_new(version, true, "log = pgoutput");
    start_with_failover_slot(&pair);
    hold_back(&pair);
    lose_a_commit_that_is_held_back(&pair);
}

static void reload_without_failover_slot(void)
{
    struct pair pair = pair_new(SERVER_OLDEST_VERSION, true, "log = pgoutput");
    struct cluster *cluster = pair.shop.cluster;
    assert_contains(cluster_command(cluster, 0, "check"), "before PostgreSQL 17");
    start(&pair);
    fail_over(&pair);
    shop_trade(&pair.shop);
    shop_expect_stop(&pair.shop, "2 tables are not being replicated", "tailrace reload");
    cluster_command(cluster, 0, "reload", "public.*", "--yes");
    converge(&pair);
    cluster_stop(cluster, NULL);
}

Test(standbys, pgoutput_goes_on_from_a_failover_slot)
{
    require_postgresql(18);
    go_on_from_failover_slot(18);
    if (test_full()) {
        require_postgresql(17);
        go_on_from_failover_slot(17);
        hold_back_under_pgoutput(17);
        reload_without_failover_slot();
    }
}

/* It waits for its readers to confirm all of its WAL, and takes no questions meanwhile. */
static void shut_down_ahead_of_standby(const char *settings)
{
    struct pair pair = pair_new(SERVER_OLDEST_VERSION, true, settings);
    start(&pair);
    server_stop(pair.standby);
    sql_run(server_connection_string(pair.primary, "postgres"), "CREATE TABLE elsewhere ()");
    server_restart(pair.primary);
    server_start(pair.standby);
    finish_without_reload(&pair);
}

Test(standbys, a_primary_can_shut_down_while_its_log_is_held_back)
{
    shut_down_ahead_of_standby("log = pgoutput");
    if (test_full()) {
        shut_down_ahead_of_standby("log = stream");
        shut_down_ahead_of_standby("log = files");
    }
}

static void get_ahead_and_realign(const char *settings)
{
    struct pair pair = pair_new(SERVER_OLDEST_VERSION, true, settings);
    const struct shop *shop = &pair.shop;
    start(&pair);
    assert_contains(cluster_command(shop->cluster, 1, "realign", "--yes"), "no source has been");
    sql_await(server_connection_string(pair.standby, "shop"),
              "SELECT pg_last_wal_replay_lsn() >= '%s'",
              sql_value(shop->source, "SELECT pg_current_wal_flush_lsn()"));
    freeze_standby(&pair);
    sql_run(shop->source, "INSERT INTO visits VALUES ('lost'); DELETE FROM orders WHERE id = 2;"
                          "UPDATE orders SET note = 'lost' WHERE id = 3");
    converge(&pair);
    fail_over_to_frozen(&pair);
    sql_run(shop->source, "INSERT INTO visits VALUES ('new')");
    shop_expect_stop(shop, "may have commits that it has lost", "tailrace realign");
    assert_value(shop->target, "lost", "SELECT string_agg(page, '') FROM visits");
    struct child *writer = shop_keep_writing(shop->server, shop->source, 90, writes);
    cluster_command(shop->cluster, 0, "realign", "--yes");
    cluster_wait(shop->cluster);
    pgbench_stop(writer, shop->source);
    finish_without_reload(&pair);
}

Test(standbys, a_target_that_got_ahead_stops_until_it_is_realigned)
{
    get_ahead_and_realign("promotable = none");
    if (test_full())
        get_ahead_and_realign("promotable = none\nlog = pgoutput");
}

Test(standbys, check_says_what_a_promotion_would_cost)
{
    struct pair pair = pair_new(SERVER_OLDEST_VERSION, true, "promotable = sparse");
    struct cluster *cluster = pair.shop.cluster;
    const char *report = cluster_command(cluster, 0, "check");
    assert_contains(report, "none of the standbys, which are: spare");
    cr_assert_null(strstr(report, "list them all"));
    EAST(cluster)->database = server_connection_string(pair.primary, "shop");
    cluster_write(cluster);
    assert_contains(cluster_command(cluster, 0, "check"), "list them all");
    sql_run(pair.shop.source, "CREATE ROLE plain LOGIN REPLICATION");
    EAST(cluster)->database = text_of("%s user=plain", both_hosts(&pair, "shop"));
    cluster_write(cluster);
    assert_contains(cluster_command(cluster, 1, "check"), "GRANT pg_read_all_stats TO plain");
    server_kill(pair.primary);
    assert_contains(cluster_command(cluster, 1, "check"), "none of 2 hosts is a primary");
}

/* ---- Targets ---- */

/* The source has no WAL left from which to make up for what the queues let go too early. */
Test(standbys, a_promoted_target_gets_what_it_lacks_from_the_queues)
{
    struct pair pair = pair_new(SERVER_OLDEST_VERSION, false, "");
    const struct shop *shop = &pair.shop;
    EAST(shop->cluster)->settings = "log = pgoutput";
    cluster_write(shop->cluster);
    start(&pair);
    shop_await_release(shop);
    struct child *writer = keep_writing(&pair);
    freeze_standby(&pair);
    for (int round = 0; round < 8; round++)
        await_more_visits(&pair);
    fail_over_to_frozen(&pair);
    await_more_visits(&pair);
    pgbench_stop(writer, shop->source);
    shop_await_release(shop);
    finish_without_reload(&pair);
}

/* ---- pg_upgrade ---- */

static void upgrade_in_place(const char *log)
{
    struct shop shop =
        shop_running_apart(ONE_PROCESS, tables, text_of("log = %s", log), "reload = manual\n");
    struct cluster *cluster = shop.cluster;
    const char *copy = shop_copy_number(&shop);
    struct server *old = shop.server;
    struct server *new =
        server_new(.version = 18, .initdb_options = STRINGS("--no-data-checksums"));
    shop_trade(&shop);
    cluster_finish(cluster);
    const char *slot = sql_value(shop.source, "SELECT slot_name FROM pg_replication_slots");
    sql_await(shop.source, "SELECT pg_drop_replication_slot('%s') IS NOT NULL", slot);
    server_stop(old);
    server_stop(new);
    child_check(.arguments = STRINGS(server_program(new, "pg_upgrade"), "--link", "--no-sync",
                                     "--username=postgres", "--old-bindir", server_program(old, ""),
                                     "--old-datadir", server_data_folder(old), "--new-datadir",
                                     server_data_folder(new)),
                .folder = server_socket_folder(new), .as_postgres = true);
    server_start(new);
    shop.source = EAST(cluster)->database = server_connection_string(new, "shop");
    cluster_write(cluster);
    const char *position =
        g_str_equal(log, "pgoutput")
            ? sql_value(shop.source,
                        "SELECT lsn FROM pg_create_logical_replication_slot('%s', 'pgoutput')",
                        slot)
            : sql_value(shop.source, "SELECT pg_current_wal_flush_lsn()");
    shop_trade(&shop);
    assert_contains(cluster_command(cluster, 1, "run", "--yes"), "belongs to another database");
    cluster_start_as(cluster, "run", "--from-lsn", position, "--yes");
    cluster_converge(cluster);
    sql_run(shop.source, "ALTER TABLE visits ADD hits int; INSERT INTO visits VALUES ('new', 1)");
    cluster_finish(cluster);
    cr_assert_str_eq(shop_copy_number(&shop), copy);
}

Test(standbys, a_source_goes_on_after_pg_upgrade_with_no_reload)
{
    require_postgresql(18);
    upgrade_in_place("stream");
    if (test_full()) {
        upgrade_in_place("files");
        upgrade_in_place("pgoutput");
    }
}
