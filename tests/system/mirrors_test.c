/* Mirrored nodes under pgbench. The bank's reader aborts on a copy that is torn. */
#include <signal.h>

#include "dataplane/base/lsn.h"
#include "tests/system/bank.h"
#include "tests/system/company.h"
#include "tests/system/instances.h"
#include "tests/system/relay.h"

struct pair {
    struct bank bank;
    struct cluster *cluster;
    struct cluster_node *active;
    struct cluster_node *mirror;
};

/* Each test takes the source under one log, or the target, and all of them with --full. */
static const struct variant {
    unsigned node;
    const char *log;
    int version;
} variants[] = {{0, "auto", 15}, {1, "auto", 16}, {0, "pgoutput", 17}};

static void vary(void (*play)(struct pair *pair), unsigned usual)
{
    for (unsigned index = 0; index < G_N_ELEMENTS(variants); index++) {
        if (!test_full() && index != usual)
            continue;
        struct pair pair = {0};
        bank_open(&pair.bank, OVER_SOCKETS, variants[index].version);
        pair.cluster = pair.bank.cluster;
        EAST(pair.cluster)->settings = text_of("log = %s", variants[index].log);
        pair.active = &pair.cluster->nodes[variants[index].node];
        pair.mirror = cluster_add_mirror(pair.cluster, pair.active, "spare");
        play(&pair);
        bank_close(&pair.bank, SUMS_BETWEEN_KILLS);
    }
}

static bool is_source(const struct pair *pair)
{
    return pair->active->database == pair->bank.source;
}

static void start(struct pair *pair, const char *state)
{
    cluster_write(pair->cluster);
    cluster_start(pair->cluster, NULL);
    cluster_await_instance(pair->cluster, pair->mirror, state);
    bank_await_new_sums(&pair->bank);
    sql_run(pair->bank.target, "CREATE SCHEMA aside; CREATE TABLE aside.loaded AS"
                               " SELECT aid, xmin AS made FROM pgbench_accounts");
}

static void assert_no_reload(const struct pair *pair)
{
    cluster_wait(pair->cluster);
    assert_value(pair->bank.target, "t",
                 "SELECT count(*) > 50000 FROM pgbench_accounts a JOIN aside.loaded USING (aid)"
                 " WHERE a.xmin = made");
    assert_value(pair->bank.source, "1",
                 "SELECT count(*) FROM pg_replication_slots WHERE NOT temporary");
}

static void expect_takeover(struct pair *pair)
{
    struct cluster_node *heir = pair->mirror;
    pair->mirror = pair->active;
    pair->active = heir;
    cluster_await_instance(pair->cluster, heir, "active");
    bank_await_new_sums(&pair->bank);
}

/* The first has kept its disk, and the second comes back with an empty one. */
static void kill_each(struct pair *pair)
{
    cluster_add_etcd(pair->cluster);
    start(pair, "synchronous");
    for (unsigned turn = 0; turn < 2; turn++) {
        cluster_kill(pair->cluster, pair->active);
        if (turn == 1)
            node_delete_data_dir(pair->active);
        expect_takeover(pair);
        cluster_start(pair->cluster, pair->mirror);
        cluster_await_instance(pair->cluster, pair->mirror, "synchronous");
    }
    cluster_command(pair->cluster, 0, "handover");
    expect_takeover(pair);
    assert_no_reload(pair);
    if (is_source(pair) && strstr(EAST(pair->cluster)->settings, "pgoutput") != NULL)
        assert_value(pair->bank.source, "t", "SELECT bool_and(failover) FROM pg_replication_slots");
}

Test(mirrors, take_over_from_one_that_is_killed_or_loses_its_disk)
{
    vary(kill_each, 0);
}

/* A mirror that needs none of its queue's messages deletes the file, and then writes a new one.
 * This is what a kill or a full disk between the two leaves. */
static void leave_a_blank_queue(struct pair *pair)
{
    cluster_add_etcd(pair->cluster);
    start(pair, "synchronous");
    cluster_command(pair->cluster, 0, "pause", "capture");
    await_empty_send_queue(pair->cluster);
    cluster_kill(pair->cluster, pair->active);
    cluster_kill(pair->cluster, pair->mirror);
    const char *queue = is_source(pair) ? "send" : "receive-orders";
    cr_assert_eq(unlink(node_queue_file(pair->mirror, queue)), 0);
    cluster_start(pair->cluster, pair->mirror);
    cluster_await_instance(pair->cluster, pair->mirror, "active");
    cluster_command(pair->cluster, 0, "resume");
    expect_takeover(pair);
    cluster_start(pair->cluster, pair->mirror);
    cluster_await_instance(pair->cluster, pair->mirror, "synchronous");
    assert_no_reload(pair);
}

Test(mirrors, one_that_died_as_it_began_a_queue_again_takes_over_with_no_reload)
{
    vary(leave_a_blank_queue, 0);
}

static void freeze(struct pair *pair)
{
    cluster_add_etcd(pair->cluster);
    start(pair, "synchronous");
    struct cluster_node *frozen = pair->active;
    child_signal(frozen->process, SIGSTOP);
    node_expect_log(pair->mirror, "[running]");
    bank_await_new_sums(&pair->bank);
    child_signal(frozen->process, SIGCONT);
    node_expect_log(frozen, "[replaced]");
    expect_takeover(pair);
    cluster_await_instance(pair->cluster, frozen, "synchronous");
    assert_no_reload(pair);
}

Test(mirrors, one_that_wakes_after_a_takeover_becomes_the_mirror)
{
    vary(freeze, 1);
}

/* ---- Partitions ---- */

struct paths {
    struct relay mirror;
    struct relay etcd;
};

/* The active one reaches the other two only through the relays. */
static struct paths lay_paths(struct pair *pair)
{
    struct paths paths = {relay_for_udp(pair->mirror->host, pair->mirror->port),
                          relay_for_tcp(SERVICE_HOST, cluster_add_etcd(pair->cluster))};
    pair->active->overrides[0] = text_of("spare.address=%s", paths.mirror.address);
    pair->active->overrides[1] = text_of("etcd=http://%s", paths.etcd.address);
    pair->mirror->overrides[0] =
        text_of("%s.address=%s:%u", pair->active->name, pair->active->host, free_port());
    return paths;
}

static const char *slot_position(const struct pair *pair)
{
    return sql_value(pair->bank.source, "SELECT max(coalesce(confirmed_flush_lsn, restart_lsn))"
                                        " FROM pg_replication_slots WHERE NOT temporary");
}

static const char *queue_start_path(const struct pair *pair)
{
    return is_source(pair) ? "nodes/0/capture/queue/start" : "subscriptions/0/queue/start";
}

static void expect_release(const struct pair *pair)
{
    const char *now = sql_value(pair->bank.source, "SELECT pg_current_wal_lsn()");
    sql_await(
        pair->bank.source,
        "SELECT max(coalesce(confirmed_flush_lsn, restart_lsn)) > '%s' FROM pg_replication_slots",
        now);
    for (gint64 started = g_get_monotonic_time();
         lsn_parse(report_at(cluster_poll_status(pair->cluster), queue_start_path(pair))) <=
         lsn_parse(now);)
        cr_assert(cluster_pause_within(started), "the queue has deleted nothing since %s", now);
}

static void expect_no_takeover(struct pair *pair)
{
    g_usleep(3 * G_USEC_PER_SEC); /* Longer than a lease. */
    cr_assert_null(strstr(node_log(pair->mirror), "[taking_over]"));
}

static void cut_one_and_the_other(struct pair *pair)
{
    struct paths paths = lay_paths(pair);
    start(pair, "synchronous");
    relay_cut(&paths.etcd);
    cluster_await_problem(pair->cluster, "retrying", "cannot use etcd");
    assert_contains(cluster_command(pair->cluster, 0, "-n", "spare", "check", "--set",
                                    pair->active->overrides[1]),
                    "no mirror can take over by itself");
    expect_no_takeover(pair);
    expect_release(pair);
    relay_mend(&paths.etcd);
    cluster_await(pair->cluster, "healthy", "true");

    relay_cut(&paths.mirror);
    node_expect_log(pair->active, "[mirror_stale]");
    expect_release(pair);
    cluster_kill(pair->cluster, pair->active);
    expect_no_takeover(pair);
    assert_contains(cluster_command(pair->cluster, 0, "status"), "`tailrace promote` there");
    assert_contains(cluster_command(pair->cluster, 0, "-n", "spare", "status"),
                    "its copy has all from before");
    assert_contains(cluster_command(pair->cluster, 2, "-n", "spare", "promote"), "may be LOST");
    const char *report = cluster_command(pair->cluster, 0, "promote", "--yes");
    assert_contains(report, is_source(pair) ? "has moved on to" : "sends again");
    assert_contains(report, "No row is DOUBLED");
    expect_takeover(pair);
    relay_mend(&paths.mirror);
    cluster_start(pair->cluster, pair->mirror);
    cluster_await_instance(pair->cluster, pair->mirror, "synchronous");
}

Test(mirrors, losing_etcd_stops_nothing_and_a_stale_mirror_needs_promote)
{
    vary(cut_one_and_the_other, 0);
}

/* While the mirror is frozen too, nobody takes over. */
static void cut_both(struct pair *pair)
{
    struct paths paths = lay_paths(pair);
    start(pair, "synchronous");
    child_signal(pair->mirror->process, SIGSTOP);
    relay_cut(&paths.etcd);
    relay_cut(&paths.mirror);
    cluster_await_problem(pair->cluster, "retrying", "releases no WAL");
    const char *path = queue_start_path(pair);
    const char *start_before = report_at(cluster_json(pair->cluster, 0, "status"), path);
    const char *slot_before = slot_position(pair);
    cr_assert_str_not_empty(start_before);
    bank_await_new_sums(&pair->bank);
    /* This also takes longer than lies between two checkpoints. */
    assert_contains(
        cluster_command(pair->cluster, 1, "-n", pair->active->name, "set", "queue_limit", "20GB"),
        "mirror lacks it");
    cr_assert_str_eq(report_at(cluster_json(pair->cluster, 0, "status"), path), start_before);
    cr_assert(!is_source(pair) || g_str_equal(slot_position(pair), slot_before));

    child_signal(pair->mirror->process, SIGCONT);
    node_expect_log(pair->active, "[replaced]"); /* Only the database can have told it. */
    expect_takeover(pair);
    relay_mend(&paths.etcd);
    relay_mend(&paths.mirror);
    cluster_await_instance(pair->cluster, pair->mirror, "synchronous");
    assert_no_reload(pair);
}

Test(mirrors, one_that_is_cut_off_from_both_releases_nothing)
{
    vary(cut_both, 2);
}

/* ---- Without etcd ---- */

static void promote_by_hand(struct pair *pair)
{
    pair->mirror->settings = "mode = asynchronous";
    start(pair, "asynchronous");
    assert_contains(cluster_command(pair->cluster, 0, "status"), "EXPOSED FOR");
    assert_contains(cluster_command(pair->cluster, 1, "promote", "--yes"), "tailrace handover");
    cluster_command(pair->cluster, 0, "handover", "--to", "spare");
    expect_takeover(pair);
    cluster_await_instance(pair->cluster, pair->mirror, "asynchronous");
    assert_no_reload(pair);

    /* An empty data_dir must not pass for a new node, and wipe the copy. */
    cluster_kill(pair->cluster, pair->active);
    node_delete_data_dir(pair->active);
    child_signal(pair->mirror->process, SIGSTOP);
    cluster_start(pair->cluster, pair->active);
    node_expect_log(pair->active, "[mirroring]");
    cr_assert_not(child_await_text(pair->active->process, "[taking_over]", 1.5));
    child_signal(pair->mirror->process, SIGCONT);
    assert_contains(cluster_command(pair->cluster, 0, "-n", pair->mirror->name, "promote", "--yes"),
                    "Its copy has all from before");
    expect_takeover(pair);
    cluster_await_instance(pair->cluster, pair->mirror, "asynchronous");
}

Test(mirrors, without_etcd_a_takeover_is_by_hand)
{
    vary(promote_by_hand, 1);
}

/* ---- What else is mirrored ---- */

Test(mirrors, keep_the_settings_and_configuration_of_the_active_one)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    struct cluster_node *spare = cluster_add_mirror(cluster, WEST(cluster), "spare");
    const char *older = scratch_write("older.conf", file_text(cluster->config_path));
    shop_configure(&shop, "agents = 3\n");
    assert_contains(cluster_command(cluster, 2, "run", "--yes"), "process of its own");
    cluster_start(cluster, EAST(cluster));
    cluster_start(cluster, WEST(cluster));
    spare->process = cluster_spawn(cluster, "-c", older, "run", "spare", "--yes");
    node_expect_log(spare, "[configuration_adopted]");
    cluster_await_instance(cluster, spare, "synchronous");
    cluster_wait(cluster);
    cluster_command(cluster, 0, "pause", "apply");
    shop_trade(&shop);
    for (gint64 started = g_get_monotonic_time();
         strstr(cluster_command(cluster, 0, "-n", "west", "queue", "show"), "public.orders") ==
         NULL;)
        cr_assert(cluster_pause_within(started), "the trade is never queued");
    cluster_command(cluster, 0, "set", "delay", "1ms");
    cluster_kill(cluster, WEST(cluster));
    cluster_kill(cluster, EAST(cluster));

    assert_contains(cluster_command(cluster, 0, "status"), "Only a mirror runs here");
    assert_contains(cluster_command(cluster, 1, "wait", "--timeout", "0.1"), "only a mirror runs");
    cluster_command(cluster, 0, "promote", "--yes", "--force");
    cluster_await(cluster, "paused/0", "apply");
    const char *settings = cluster_command(cluster, 0, "-n", "west", "set");
    cr_assert(g_regex_match_simple("agents.* 3\\b", settings, 0, 0), "%s", settings);
    assert_contains(settings, "1ms");
    assert_contains(cluster_command(cluster, 0, "-n", "west", "queue", "show"), "public.orders");
    cluster_start(cluster, EAST(cluster));
    cluster_await(cluster, "nodes/0/state", "running");
    cluster_command(cluster, 0, "resume");
    cluster_finish(cluster);
    for (unsigned machine = 0; machine < 2; machine++)
        cluster_command(cluster, 0, "remove", "--yes");
    cr_assert_not(g_file_test(spare->data_dir, G_FILE_TEST_EXISTS) ||
                  g_file_test(WEST(cluster)->data_dir, G_FILE_TEST_EXISTS));
}

/* The old instance returns with its disk, and with no etcd or mirror to tell it what has happened.
 */
Test(mirrors, keep_the_direction_of_a_switchover_against_one_that_has_missed_it)
{
    struct shop shop = shop_between(OVER_SOCKETS, server_new(), server_new());
    struct cluster *cluster = shop.cluster;
    struct cluster_node *spare = cluster_add_mirror(cluster, EAST(cluster), "spare");
    spare->overrides[0] = text_of("east.address=127.0.0.7:%u", free_port());
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    cluster_command(cluster, 0, "switchover", "--to", "west", "--yes");
    cluster_await_instance(cluster, spare, "synchronous");
    cluster_kill(cluster, EAST(cluster));
    cluster_command(cluster, 0, "promote", "--yes", "--force");
    sql_run(shop.target, "INSERT INTO orders VALUES (1000, 1)");
    cluster_converge(cluster);
    cluster_command(cluster, 0, "switchback", "--yes");
    sql_await(shop.target, "SELECT count(*) = 0 FROM pg_replication_slots");

    static const char slots[] = "SELECT slot_name FROM pg_replication_slots WHERE NOT temporary";
    const char *slot = sql_value(shop.source, slots);
    EAST(cluster)->overrides[0] = text_of("spare.address=127.0.0.7:%u", free_port());
    cluster_start(cluster, EAST(cluster));
    node_expect_log(EAST(cluster), "[mirroring]");
    cr_assert_null(strstr(node_log(spare), "[slot_remade]"));
    cr_assert_str_eq(sql_value(shop.source, slots), slot);
    shop_trade(&shop);
    cluster_finish(cluster);
}

Test(mirrors, two_are_added_and_removed_and_one_takes_over_from_a_failing_disk)
{
    struct shop shop = shop_running(OVER_SOCKETS);
    struct cluster *cluster = shop.cluster;
    cluster_add_etcd(cluster);
    struct cluster_node *spares[] = {cluster_add_mirror(cluster, EAST(cluster), "one"),
                                     cluster_add_mirror(cluster, EAST(cluster), "two")};
    cluster_start(cluster, spares[0]);
    node_expect_log(spares[0], "[mirroring]");
    cluster_command(cluster, 0, "reconfigure", "--yes");
    cluster_start(cluster, spares[1]);
    cluster_wait(cluster);
    const char *copy = shop_copy_number(&shop);
    for (unsigned index = 0; index < 2; index++)
        cluster_await_instance(cluster, spares[index], "synchronous");
    cr_assert_eq(truncate(text_of("%s/state/data.mdb", EAST(cluster)->data_dir), 0), 0);
    shop_trade(&shop);
    node_expect_log(EAST(cluster), "[replaced]");
    cluster_await_instance(cluster, EAST(cluster), "synchronous");
    cluster_command(cluster, 0, "handover", "--to", "east");

    cluster->node_count = 2;
    cluster_write(cluster);
    assert_contains(cluster_command(cluster, 1, "reconfigure", "--yes"), "has been stopped");
    cluster->node_count = 4;
    cluster_stop(cluster, spares[0]);
    cluster_stop(cluster, spares[1]);
    cluster->node_count = 2;
    for (gint64 started = g_get_monotonic_time();
         child_wait(cluster_spawn(cluster, "reconfigure", "--yes"), TEST_PATIENCE_SECONDS) != 0;)
        cr_assert(cluster_pause_within(started), "the mirrors cannot be removed");
    shop_trade(&shop);
    cluster_finish(cluster);
    cr_assert_str_eq(shop_copy_number(&shop), copy);
    assert_contains(cluster_command(cluster, 1, "run", "east", "--set",
                                    text_of("east.data_dir=%s", spares[0]->data_dir)),
                    "a mirror's copy");
}

Test(mirrors, of_a_peer_take_over_among_conflicts)
{
    struct company company = company_new(
        OVER_SOCKETS, 2, "tables = public.*\nmode = peer-to-peer\n",
        .tables = "CREATE TABLE marks (id int PRIMARY KEY, value float8)", .apart = true);
    struct cluster *cluster = company.cluster;
    cluster_add_etcd(cluster);
    struct cluster_node *spare = cluster_add_mirror(cluster, WEST(cluster), "spare");
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    struct child *writers[2];
    for (unsigned side = 0; side < 2; side++)
        writers[side] = shop_keep_writing(company.servers[side], company.databases[side], 20,
                                          "INSERT INTO marks VALUES (:n, random()) ON CONFLICT "
                                          "(id) DO UPDATE SET value = excluded.value;");
    cluster_await_instance(cluster, spare, "synchronous");
    sql_await(company.databases[0], "SELECT count(*) = 20 FROM marks");
    cluster_kill(cluster, WEST(cluster));
    cluster_await_instance(cluster, spare, "active");
    for (unsigned side = 0; side < 2; side++)
        pgbench_stop(writers[side], company.databases[side]);
    cluster_finish(cluster);
}
