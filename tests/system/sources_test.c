/* The choice among the log sources, and what `check` and `setup` say and do around it. */
#include "tests/support/seccomp.h"
#include "tests/system/shop.h"

static void configure(const struct shop *shop, const char *settings)
{
    EAST(shop->cluster)->settings = settings;
    cluster_write(shop->cluster);
}

static void expect_choice(const struct shop *shop, const char *log, const char *reason)
{
    json_t *report = cluster_json(shop->cluster, 0, "check");
    cr_assert_str_eq(report_at(report, "sources/0/log"), log, "%s", report_at(report, "sources"));
    assert_contains(report_at(report, "sources/0/log_reason"), reason);
    cr_assert_str_neq(report_at(report, "sources/0/log_limits/0"), "");
}

static void replicate_by(const struct shop *shop, const char *log, const char *reason)
{
    cluster_start(shop->cluster, NULL);
    cluster_wait(shop->cluster);
    shop_trade(shop);
    cluster_await(shop->cluster, "nodes/0/capture/log", log);
    const char *sentence = text_of("Node east has the log source %s, because %s", log, reason);
    assert_contains(cluster_command(shop->cluster, 0, "status"), sentence);
    assert_contains(cluster_command(shop->cluster, 0, "check"), sentence);
    cluster_finish(shop->cluster);
}

static void expect_choices_by_server(const struct shop *shop)
{
    shop_run_on_both(shop, "CREATE TABLE searches (id int PRIMARY KEY, wanted regclass)");
    expect_choice(shop, "pgoutput", "column \"wanted\" of public.searches");
    shop_run_on_both(shop, "DROP TABLE searches");

    PGconn *standby = sql_connect(text_of("%s replication=true", shop->source));
    expect_choice(shop, "stream", "has standbys");
    PQfinish(standby);
    sql_await(shop->source, "SELECT count(*) = 0 FROM pg_stat_replication");

    /* As from another machine. The server works from inside its folder, and misses only `global`.
     */
    const char *folder = server_data_folder(shop->server);
    const char *link = text_of("%s/global", folder);
    cr_assert_eq(rename(folder, scratch_path("far")), 0);
    child_make_postgres_folder(folder);
    cr_assert_eq(symlink(scratch_path("far/global"), link), 0);
    expect_choice(shop, "stream", "cannot read the WAL files");
    cr_assert(unlink(link) == 0 && rename(scratch_path("far"), folder) == 0);

    const char *rules = text_of("%s/pg_hba.conf", folder);
    const char *allowed = file_text(rules);
    file_write(rules, "local all all trust\n");
    server_restart(shop->server);
    expect_choice(shop, "pgoutput", "pg_hba.conf");
    file_write(rules, allowed);
    server_restart(shop->server);
}

Test(sources, auto_takes_the_first_that_works_and_keeps_it)
{
    struct shop shop = shop_new(ONE_PROCESS);
    expect_choice(&shop, "files", "the first that works");
    expect_choices_by_server(&shop);

    sql_run(
        shop.source,
        "CREATE ROLE reader LOGIN REPLICATION IN ROLE pg_read_all_data; GRANT EXECUTE ON FUNCTION"
        " pg_backup_start, pg_backup_stop, pg_read_binary_file(text, bigint, bigint, boolean)"
        " TO reader");
    EAST(shop.cluster)->database = text_of("%s user=reader", shop.source);
    cluster_write(shop.cluster);
    replicate_by(&shop, "stream", "files would not work: the role reader lacks the privilege");
    sql_run(shop.source, "GRANT pg_read_all_settings TO reader");
    expect_choice(&shop, "stream", "files would not work");

    configure(&shop, "log = pgoutput");
    assert_contains(cluster_command(shop.cluster, 0, "check"), "-n east switch-log pgoutput");
    replicate_by(&shop, "stream", "files would not work");
    configure(&shop, "log = files");
    replicate_by(&shop, "files", "the configuration names it");
    configure(&shop, "log = pgoutput");
    cluster_command(shop.cluster, 0, "remove", "--yes");
    assert_value(shop.source, "0", "SELECT count(*) FROM pg_replication_slots");
}

Test(sources, auto_passes_over_files_where_io_uring_is_refused)
{
    struct shop shop = shop_new(ONE_PROCESS);
    refuse_system_call(SYS_io_uring_setup);
    configure(&shop, "log = files");
    assert_contains(cluster_command(shop.cluster, 1, "check"), "the kernel refuses io_uring");
    configure(&shop, "");
    replicate_by(&shop, "stream", "files would not work: the kernel refuses io_uring");
}

/* No such server exists, so a relay changes the version that the newest one announces. */
Test(sources, check_warns_of_a_server_that_is_newer_than_any_tested)
{
    require_postgresql(SERVER_NEWEST_VERSION);
    struct server *server = server_new(.version = SERVER_NEWEST_VERSION);
    struct shop shop = shop_between(ONE_PROCESS, server, server);
    cr_assert_null(strstr(cluster_command(shop.cluster, 0, "check"), "was tested with"));
    scratch_write("relay",
                  text_of("socat - UNIX:%s/.s.PGSQL.5432 | perl -e '$| = 1;"
                          " s/(server_version\\0)%d/${1}%d/, print while sysread STDIN, $_, 65536'",
                          server_socket_folder(server), SERVER_NEWEST_VERSION,
                          SERVER_NEWEST_VERSION + 1));
    struct child *relay =
        child_start(.arguments = STRINGS("socat", "-d", "-d", "UNIX-LISTEN:.s.PGSQL.5432,fork",
                                         "EXEC:sh relay"));
    cr_assert(child_await_text(relay, "listening on", TEST_PATIENCE_SECONDS));
    EAST(shop.cluster)->database = text_of("%s host=%s", shop.source, scratch_folder());
    WEST(shop.cluster)->database = text_of("%s host=%s", shop.target, scratch_folder());
    cluster_write(shop.cluster);
    const char *said = cluster_command(shop.cluster, 0, "check");
    assert_contains(said, "has the log source pgoutput");
    for (const char *const *node = STRINGS("east", "west"); *node != NULL; node++)
        assert_contains(said,
                        text_of("%s: its server is PostgreSQL %d, and this release was tested",
                                *node, SERVER_NEWEST_VERSION + 1));
}

static const char limit_sql[] = "SELECT current_setting('max_slot_wal_keep_size') = '%s'";

/* The role may create nothing, and owns no table. */
Test(sources, a_dba_can_set_up_pgoutput_and_the_wal_limit_by_hand)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_run_on_both(&shop, "CREATE TABLE visits (page text)");
    sql_run(shop.source, "CREATE ROLE reader LOGIN REPLICATION IN ROLE pg_read_all_data");
    EAST(shop.cluster)->database = text_of("%s user=reader", shop.source);
    cluster_write(shop.cluster);
    const char *sql =
        cluster_command(shop.cluster, 0, "-n", "east", "setup", "--sql", "--limit-wal", "1GB");
    psql_run(shop.server, shop.source, sql);
    sql_await(shop.source, limit_sql, "1GB");
    cr_assert_str_eq(report_at(cluster_json(shop.cluster, 0, "-n", "east", "check"), "changes"),
                     "[]");
    sql_run(shop.source, "INSERT INTO visits VALUES ('a'); UPDATE visits SET page = 'b'");
    replicate_by(&shop, "pgoutput", "neither files nor stream would work");

    EAST(shop.cluster)->database = shop.source;
    cluster_write(shop.cluster);
    cluster_command(shop.cluster, 0, "remove", "--yes");
    sql_await(shop.source, limit_sql, "-1");
    assert_value(shop.source, "0", "SELECT count(*) FROM pg_publication");
}

Test(sources, check_warns_of_side_effects_and_yes_leaves_the_server_alone)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_run_on_both(&shop,
                     "CREATE TABLE visits (page text); CREATE PUBLICATION old FOR ALL TABLES;"
                     "CREATE TABLE words (word text NOT NULL UNIQUE)");
    sql_run(shop.source, "SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')");
    const char *text = cluster_command(shop.cluster, 0, "check");
    assert_contains(text, "east: with REPLICA IDENTITY FULL on public.visits, each update");
    assert_contains(text, "east: the publication old also has public.visits and 1 more, whose");
    assert_contains(text, "east: a unique index becomes the replica identity of public.words");
    assert_contains(text, "west: the publication old is FOR ALL TABLES");
    assert_contains(text, "subscriptions do not): theirs");
    assert_contains(text, "--limit-wal");

    cluster_command(shop.cluster, 0, "setup", "--yes");
    assert_value(shop.source, "0",
                 "SELECT count(*) FROM pg_file_settings WHERE name ~ 'keep_size'");
    cluster_command(shop.cluster, 2, "setup", "--limit-wal", "1kB");
    cluster_command(shop.cluster, 0, "setup", "--yes", "--limit-wal", "2GB");
    sql_await(shop.source, limit_sql, "2GB");
    cr_assert_null(strstr(cluster_command(shop.cluster, 0, "check"), "without limit"));
    sql_run(shop.source, "ALTER SYSTEM SET max_slot_wal_keep_size = '3GB'");
    server_restart(shop.server);
    cluster_command(shop.cluster, 0, "remove", "--yes");
    assert_value(shop.source, "3GB",
                 "SELECT setting FROM pg_file_settings WHERE name ~ 'keep_size'");
}
