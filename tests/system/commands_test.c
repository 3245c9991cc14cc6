/* The commands and the command socket, as scripts see them. */
#include <sys/stat.h>

#include "tests/system/shop.h"

static const char untouched[] = "0 d";

/* The slots and the identity of `visits`, which has no key. */
static const char *source_marks(const struct shop *shop)
{
    return sql_value(shop->source,
                     "SELECT concat_ws(' ', (SELECT count(*) FROM pg_replication_slots),"
                     " relreplident, to_regnamespace('tailrace')) FROM pg_class"
                     " WHERE relname = 'visits'");
}

static struct shop shop_with_visits(void)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_run_on_both(&shop, "CREATE TABLE visits (page text)");
    sql_run(shop.source, "INSERT INTO visits VALUES ('home'), ('home')");
    return shop;
}

static void expect_untouched(const struct shop *shop)
{
    cr_assert_str_eq(source_marks(shop), untouched);
    assert_value(shop->target, "", "SELECT to_regnamespace('tailrace')");
}

static unsigned mode_of(const char *path)
{
    struct stat facts;
    cr_assert_eq(stat(path, &facts), 0, "there is no %s", path);
    return facts.st_mode & 0777;
}

Test(commands, help_and_wrong_usage)
{
    struct cluster *cluster = cluster_without_databases();
    const char *help = cluster_command(cluster, 0, "--help");
    const char *names[] = {"check", "setup", "run", "keygen", "wait", "status", "remove"};
    for (size_t index = 0; index < G_N_ELEMENTS(names); index++) {
        assert_contains(help, text_of("\n  %s ", names[index]));
        assert_contains(cluster_command(cluster, 0, names[index], "--help"),
                        text_of("[-n NODE] %s", names[index]));
    }
    assert_contains(cluster_command(cluster, 2, "stauts"), "did you mean `status`");
    assert_contains(cluster_command(cluster, 2, "status", "--loud"), "--loud");
    assert_contains(cluster_command(cluster, 2, "wait", "--timeout", "soon"), "number of seconds");
    assert_contains(cluster_command(cluster, 2, "run", "north"), "north");
    assert_contains(cluster_command(cluster, 2, "run", "--from", "host=/nowhere"), "--to");
    assert_contains(cluster_command(cluster, 2, "-c", "absent.conf", "status"), "absent.conf");
    cr_assert_str_eq(report_at(cluster_json(cluster, 2, "stauts"), "ok"), "false");
    assert_contains(report_at(cluster_json(cluster, 1, "status"), "error"), "tailrace run");
    struct child_result result =
        child_run(.arguments = STRINGS(TAILRACE_PROGRAM, "status"),
                  .environment = STRINGS(text_of("TAILRACE_CONFIG=%s", cluster->config_path)));
    cr_assert_eq(result.status, 1);
    assert_contains(result.errors, cluster->config_path);
}

Test(commands, keygen_writes_a_private_key_and_never_overwrites)
{
    struct cluster *cluster = cluster_without_databases();
    const char *one = scratch_path("one.key");
    const char *other = scratch_path("other.key");
    cluster_command(cluster, 0, "keygen", one);
    cr_assert_str_eq(report_at(cluster_json(cluster, 0, "keygen", other), "ok"), "true");
    cr_assert_eq(mode_of(one), 0600);
    const char *key = file_text(one);
    cr_assert_str_neq(key, file_text(other));
    cluster_command(cluster, 1, "keygen", one);
    cr_assert_str_eq(file_text(one), key);
    cluster_command(cluster, 2, "keygen");
}

Test(commands, nothing_changes_on_a_check_or_without_consent)
{
    struct shop shop = shop_with_visits();
    const char *text = cluster_command(shop.cluster, 0, "check");
    assert_contains(text, "create the replication slot");
    assert_contains(text, "give public.visits a replica identity");
    assert_contains(text, "create the schema tailrace");
    assert_contains(text, "drops included");
    json_t *report =
        cluster_json(shop.cluster, 0, "check", "--from", shop.source, "--to", shop.target);
    cr_assert_eq(json_array_size(json_object_get(report, "changes")), 4);
    cr_assert_str_eq(report_at(report, "problems"), "[]");
    cr_assert_not(g_file_test(EAST(shop.cluster)->data_dir, G_FILE_TEST_EXISTS));
    assert_contains(cluster_command(shop.cluster, 2, "setup"), "--yes");
    assert_contains(cluster_command(shop.cluster, 2, "run"), "create the replication slot");
    expect_untouched(&shop);
}

/* With nothing left to change, `run` needs no consent. */
static void run_unasked(const struct shop *shop)
{
    struct child *run = cluster_start_as(shop->cluster, "run");
    cluster_wait(shop->cluster);
    sql_run(shop->source, "UPDATE visits SET page = page || '!'");
    shop_trade(shop);
    cr_assert_null(strstr(child_errors(run), "[capture_stopped]"), "%s", child_errors(run));
    cluster_finish(shop->cluster);
}

Test(commands, remove_undoes_setup_and_keeps_the_rows)
{
    struct shop shop = shop_with_visits();
    cr_assert_str_eq(report_at(cluster_json(shop.cluster, 0, "setup", "--yes"), "ok"), "true");
    cr_assert_str_eq(source_marks(&shop), "1 f");
    cluster_command(shop.cluster, 0, "setup");
    run_unasked(&shop);
    cr_assert_str_eq(report_at(cluster_json(shop.cluster, 0, "check"), "changes"), "[]");

    assert_contains(cluster_command(shop.cluster, 2, "remove"), "drop the replication slot");
    cr_assert_str_eq(source_marks(&shop), "1 f");
    cr_assert_str_eq(report_at(cluster_json(shop.cluster, 0, "remove", "--yes"), "ok"), "true");
    expect_untouched(&shop);
    cr_assert_not(g_file_test(EAST(shop.cluster)->data_dir, G_FILE_TEST_EXISTS));
    cr_assert_not(g_file_test(WEST(shop.cluster)->data_dir, G_FILE_TEST_EXISTS));
    cluster_require_equal(shop.cluster, shop.source, shop.target);
    assert_contains(cluster_command(shop.cluster, 0, "remove"), "nothing to remove");
}

Test(commands, setup_prints_sql_that_a_dba_can_run)
{
    struct shop shop = shop_with_visits();
    for (unsigned index = 0; index < 2; index++) {
        const struct cluster_node *node = &shop.cluster->nodes[index];
        const char *sql = cluster_command(shop.cluster, 0, "-n", node->name, "setup", "--sql");
        if (index == 0)
            expect_untouched(&shop);
        psql_run(shop.server, node->database, sql);
    }
    run_unasked(&shop);
    cluster_command(shop.cluster, 0, "remove", "--yes");
    expect_untouched(&shop);
}

Test(commands, run_from_to_writes_a_private_file_and_resumes)
{
    struct shop shop = shop_new(ONE_PROCESS);
    struct cluster *cluster = shop.cluster;
    shop_run_on_both(&shop, "CREATE SCHEMA other; CREATE TABLE other.t (id int PRIMARY KEY)");
    assert_contains(cluster_command(cluster, 2, "run", "--from", shop.source, "--to", shop.target),
                    "already here");
    unlink(cluster->config_path);
    cluster_command(cluster, 2, "run", "--from", shop.source, "--to", shop.target);
    cluster_command(cluster, 1, "run", "-y", "--from", shop.source, "--to", shop.source);
    for (int round = 0; round < 2; round++) {
        sql_run(shop.source, "INSERT INTO other.t VALUES (%d)", round);
        struct child *run =
            cluster_start_as(cluster, "run", "--yes", "--from", shop.source, "--to", shop.target);
        cr_assert(child_await_text(run, "running", TEST_PATIENCE_SECONDS), "%s", child_errors(run));
        shop_trade(&shop);
        cluster_converge(cluster);
        cluster_command(cluster, 0, "-n", "target", "status");
        cluster_stop(cluster, NULL);
        cr_assert_eq(strstr(child_errors(run), "loading") != NULL, round == 0);
    }
    cr_assert_eq(mode_of(cluster->config_path), 0600);
    assert_value(shop.target, "2", "SELECT count(*) FROM other.t");
    cluster_command(cluster, 0, "remove", "--yes");
    assert_value(shop.source, "0", "SELECT count(*) FROM pg_replication_slots");
}

Test(commands, wait_outlasts_nodes_that_are_still_to_start)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    assert_contains(report_at(cluster_json(shop.cluster, 1, "wait", "--timeout", "0.2"), "error"),
                    "timed out");
    struct child *waiting = cluster_spawn(shop.cluster, "wait");
    cluster_start(shop.cluster, WEST(shop.cluster));
    cluster_await(shop.cluster, "nodes/1/state", "running");
    cr_assert_eq(child_wait(waiting, 0), CHILD_RUNNING);
    cluster_start(shop.cluster, EAST(shop.cluster));
    cluster_collect(shop.cluster, waiting, 0);
    cluster_require_equal(shop.cluster, shop.source, shop.target);
    cluster_finish(shop.cluster);
}

Test(commands, wait_covers_commits_that_are_not_yet_flushed)
{
    struct server *server =
        server_new(.settings = STRINGS("synchronous_commit = off", "wal_writer_delay = 10s"));
    struct shop shop = shop_between(ONE_PROCESS, server, server);
    cluster_start(shop.cluster, NULL);
    for (int round = 0; round < 10; round++) {
        shop_trade(&shop);
        cluster_converge(shop.cluster);
    }
    cluster_stop(shop.cluster, NULL);
}

Test(commands, wait_times_out_on_a_slow_target_and_fails_on_a_stopped_one)
{
    struct shop shop = shop_running(ONE_PROCESS);
    PGconn *holder = sql_connect(shop.target);
    sql_session_run(holder, "BEGIN; INSERT INTO orders VALUES (101)");
    shop_trade(&shop);
    assert_contains(cluster_command(shop.cluster, 1, "wait", "--timeout", "0.5"), "timed out");
    json_t *status = cluster_json(shop.cluster, 0, "status");
    cr_assert_gt(report_number_at(status, "subscriptions/0/lag_bytes"), 0);
    sql_session_run(holder, "COMMIT");
    PQfinish(holder);
    json_t *report = cluster_json(shop.cluster, 1, "wait");
    cr_assert_str_eq(report_at(report, "error_kind"), "needs_operator");
    sql_run(shop.target, "DELETE FROM orders WHERE id = 101");
    cluster_finish(shop.cluster);
}

Test(commands, status_tells_the_same_at_either_node)
{
    struct shop shop = shop_running(OVER_MEMIF);
    shop_trade(&shop);
    cluster_wait(shop.cluster);
    cluster_await(shop.cluster, "healthy", "true");
    static const char *const expected[][2] = {
        {"nodes/0/capture/state", "capturing"},
        {"nodes/1/state", "running"},
        {"links/0/state", "up"},
        {"links/1/port", "dpdk"},
        {"subscriptions/0/state", "replicating"},
        {"subscriptions/0/rows", "2"},
        {"subscriptions/0/tables/list/public.orders", "active"},
    };
    for (unsigned node = 0; node < 2; node++) {
        const char *name = shop.cluster->nodes[node].name;
        json_t *status = cluster_json(shop.cluster, 0, "-n", name, "status");
        for (size_t index = 0; index < G_N_ELEMENTS(expected); index++)
            cr_assert_str_eq(report_at(status, expected[index][0]), expected[index][1], "%s in %s",
                             expected[index][0], report_at(status, ""));
        assert_contains(report_at(status, "subscriptions/0/position"), "/");
        assert_contains(report_at(status, "subscriptions/0/queue"), "bytes");
        assert_contains(cluster_command(shop.cluster, 0, "-n", name, "status"), "replicating");
    }
    cluster_finish(shop.cluster);
}

Test(commands, the_socket_answers_each_line_with_a_line_of_json)
{
    struct shop shop = shop_running(ONE_PROCESS);
    shop_trade(&shop);
    const char *path = text_of("%s/ctl.sock", WEST(shop.cluster)->data_dir);
    cr_assert_eq(mode_of(path), 0600);
    const char *output = child_check(
            .arguments = STRINGS("socat", "-t", "60", "-", text_of("UNIX-CONNECT:%s", path)),
            .input = "wait --timeout 60\nstatus\ncheck\nstauts\nremove --yes\nwait 'open\n\xff\n");
    g_auto(GStrv) lines = g_strsplit(output, "\n", -1);
    cr_assert_eq(g_strv_length(lines), 8, "%s", output);
    for (int index = 0; index < 7; index++)
        cr_assert_str_eq(report_at(report_parse(lines[index]), "ok"), index < 3 ? "true" : "false",
                         "%s", lines[index]);
    cr_assert_str_eq(report_at(report_parse(lines[1]), "subscriptions/0/rows"), "2");
    cluster_finish(shop.cluster);
    cr_assert_not(g_file_test(path, G_FILE_TEST_EXISTS));
}

Test(commands, sigterm_stops_a_node_whatever_it_waits_for)
{
    struct shop shop = shop_new(ONE_PROCESS);
    server_stop(shop.server);
    cluster_start(shop.cluster, NULL);
    cluster_await_problem(shop.cluster, "retrying", "cannot connect");
    cluster_stop(shop.cluster, NULL);
    server_start(shop.server);
    /* First the load is held up, and then apply. */
    for (int round = 0; round < 2; round++) {
        PGconn *holder = sql_connect(shop.target);
        sql_session_run(holder, "BEGIN; LOCK orders IN SHARE MODE");
        shop_trade(&shop);
        cluster_start(shop.cluster, NULL);
        await_lock_wait(shop.target);
        cluster_stop(shop.cluster, NULL);
        PQfinish(holder);
        cluster_start(shop.cluster, NULL);
        cluster_finish(shop.cluster);
    }
}

/* The writer queues up behind the ALTER, and so gets through only if that gives way. */
Test(commands, setting_an_identity_gives_way_to_the_application)
{
    struct shop shop = shop_with_visits();
    PGconn *reader = sql_connect(shop.source);
    sql_session_run(reader, "BEGIN; SELECT FROM visits");
    cluster_start(shop.cluster, NULL);
    await_lock_wait(shop.source);
    sql_run(shop.source, "SET lock_timeout = '30s'; INSERT INTO visits VALUES ('meanwhile')");
    cluster_await_problem(shop.cluster, "retrying", "public.visits");
    PQfinish(reader);
    cluster_wait(shop.cluster);
    sql_run(shop.source, "DELETE FROM visits WHERE page = 'home'");
    cluster_finish(shop.cluster);
}
