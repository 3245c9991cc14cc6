/* `switch-log`, between the WAL and pgoutput. */
#include "store/mirror/tenure.h"
#include "tests/system/bank.h"
#include "tests/system/company.h"
#include "tests/system/events.h"
#include "tests/system/schemas.h"

static void switch_to(const struct cluster *cluster, const char *log)
{
    assert_contains(cluster_command(cluster, 0, "-n", "east", "switch-log", log, "--yes"),
                    text_of("Node east now has the log source %s.", log));
}

/* One slot of that kind, and a publication only with a logical one. */
static void assert_only(const char *database, const char *log)
{
    sql_await(database,
              "SELECT (SELECT string_agg(slot_type || (slot_name ~ '_next$'), ' ')"
              " FROM pg_replication_slots) || count(*) = '%s' FROM pg_publication",
              strcmp(log, "pgoutput") == 0 ? "logicalfalse1" : "physicalfalse0");
}

static const char *oldest_row(const struct bank *bank)
{
    return sql_value(bank->target, "SELECT min(xmin::text::int8) FROM pgbench_accounts");
}

static void switch_under_load(int version)
{
    struct bank bank;
    bank_open(&bank, OVER_SOCKETS, version);
    bank.cluster->subscriptions = text_of("%sreload = manual\n", bank.cluster->subscriptions);
    cluster_write(bank.cluster);
    cluster_start(bank.cluster, NULL);
    cluster_wait(bank.cluster);
    const char *loaded_by = oldest_row(&bank);
    for (const char *const *log = STRINGS("pgoutput", "stream", "files", "pgoutput", "files");
         *log != NULL; log++) {
        switch_to(bank.cluster, *log);
        bank_await_new_sums(&bank);
        assert_only(bank.source, *log);
    }
    cluster_wait(bank.cluster);
    cr_assert_str_eq(oldest_row(&bank), loaded_by);
    bank_close(&bank, 5 * SUMS_BETWEEN_KILLS);
}

Test(switch_log, goes_both_ways_under_pgbench_with_no_reload)
{
    for (int version = SERVER_OLDEST_VERSION; version <= SERVER_NEWEST_VERSION; version++) {
        if (test_full() || version == SERVER_OLDEST_VERSION + (int)(test_seed() % 4))
            switch_under_load(version);
    }
}

#define SUNDRY                                                                              \
    "CREATE TYPE mood AS ENUM ('calm', 'cross'); CREATE TABLE keyless (a int, b text);"     \
    "CREATE TABLE sundry (id int PRIMARY KEY, exact numeric, moods mood[], at timestamptz," \
    " document jsonb, large text, twice int GENERATED ALWAYS AS (id * 2) STORED);"          \
    "ALTER TABLE sundry ALTER large SET STORAGE EXTERNAL"

static void write_sundry(const struct shop *shop)
{
    sql_run(shop->source,
            "INSERT INTO sundry SELECT count(*), 1.50, '{calm,cross}', now(), '{\"a\": [1]}',"
            " repeat('x', 9000) FROM sundry; UPDATE sundry SET exact = exact + 1;"
            "INSERT INTO keyless VALUES (1, 'a'); UPDATE keyless SET a = a + 1");
}

static struct shop shop_of_sundries(const char *log)
{
    struct shop shop = shop_running_apart(ONE_PROCESS, SUNDRY, text_of("log = %s", log),
                                          "reload = manual\n" FEED_TO_FILE);
    write_sundry(&shop);
    cluster_wait(shop.cluster);
    return shop;
}

/* A switch that has prepared all, and waits for a target which `lock` holds up. */
struct held {
    struct child *command;
    PGconn *lock;
};

static struct held hold_switch(const struct shop *shop, const char *log)
{
    struct held held = {.lock = sql_connect(shop->target)};
    sql_session_run(held.lock, "BEGIN; LOCK orders");
    sql_run(shop->source, "UPDATE orders SET amount = amount + 1 WHERE id = 1");
    const struct child *node = EAST(shop->cluster)->process;
    size_t logged = strlen(child_errors(node));
    held.command = cluster_spawn(shop->cluster, "switch-log", log, "--yes");
    for (int64_t start = g_get_monotonic_time();
         strstr(child_errors(node) + logged, "[log_switching]") == NULL;)
        cr_assert(cluster_pause_within(start), "%s", child_errors(held.command));
    return held;
}

/* Lets one from pgoutput go on, until just before the new engine starts. */
static PGconn *hold_at_last_step(const struct shop *shop, struct held held)
{
    PGconn *keeper = sql_connect(shop->source);
    sql_session_run(keeper, "BEGIN; COMMENT ON PUBLICATION %s IS 'held'",
                    sql_value(shop->source, "SELECT pubname FROM pg_publication"));
    PQfinish(held.lock);
    sql_await(shop->source, "SELECT true FROM pg_stat_activity WHERE query ~ '^DROP PUBLICATION'");
    return keeper;
}

static void finish_without_reload(const struct shop *shop, const char *copy, const char *log)
{
    write_sundry(shop);
    schemas_converge(shop->cluster);
    cr_assert_str_eq(report_at(cluster_poll_status(shop->cluster), "nodes/0/capture/log"), log);
    cr_assert_str_eq(shop_copy_number(shop), copy);
    assert_only(shop->source, log);
    cluster_stop(shop->cluster, NULL);
}

static const char *const ways[][2] = {{"files", "pgoutput"}, {"pgoutput", "files"}};

Test(switch_log, a_transaction_that_spans_it_comes_once_and_the_file_does_not_undo_it)
{
    for (size_t way = 0; way < G_N_ELEMENTS(ways); way++) {
        struct shop shop = shop_of_sundries(ways[way][0]);
        const char *copy = shop_copy_number(&shop);
        assert_contains(cluster_command(shop.cluster, 2, "switch-log", ways[way][1]),
                        "create the replication slot");
        struct held held = hold_switch(&shop, ways[way][1]);
        assert_contains(cluster_command(shop.cluster, 1, "switch-log", ways[way][1], "--yes"),
                        "under way");
        PGconn *spanning = sql_connect(shop.source);
        sql_session_run(spanning, "BEGIN; INSERT INTO orders VALUES (7001)");
        write_sundry(&shop);
        PQfinish(held.lock);
        assert_contains(cluster_collect(shop.cluster, held.command, 0), "Change `log` in its file");
        sql_session_run(spanning, "INSERT INTO orders VALUES (7002); COMMIT");
        PQfinish(spanning);
        sql_run(shop.source, "ALTER TABLE orders ADD due date; UPDATE orders SET due = now()"
                             " WHERE id = 7001");
        cluster_wait(shop.cluster);
        cluster_stop(shop.cluster, NULL);
        server_restart(shop.server);
        cluster_start(shop.cluster, NULL);
        node_expect_log(EAST(shop.cluster), "[log_kept]");
        cluster_wait(shop.cluster);
        cr_assert_eq(text_count(events_summary(&shop, 0), "c orders"), 2);
        finish_without_reload(&shop, copy, ways[way][1]);
    }
}

Test(switch_log, is_undone_by_a_schema_change_or_a_kill)
{
    for (size_t way = 0; way < G_N_ELEMENTS(ways); way++) {
        struct shop shop = shop_of_sundries(ways[way][0]);
        const char *copy = shop_copy_number(&shop);
        struct held held = hold_switch(&shop, ways[way][1]);
        sql_run(shop.source, "ALTER TABLE sundry ADD due date");
        PQfinish(held.lock);
        assert_contains(cluster_collect(shop.cluster, held.command, 1), "the switch was undone");
        node_expect_log(EAST(shop.cluster), "altered or truncated meanwhile");
        assert_only(shop.source, ways[way][0]);
        cluster_wait(shop.cluster);

        held = hold_switch(&shop, ways[way][1]);
        cluster_kill(shop.cluster, NULL);
        cluster_collect(shop.cluster, held.command, 1);
        PQfinish(held.lock);
        cluster_start(shop.cluster, NULL);
        finish_without_reload(&shop, copy, ways[way][0]);
    }
}

/* Pgoutput dates such a commit by its origin, and the WAL's reader by the server's clock. */
Test(switch_log, a_commit_that_was_replicated_to_the_source_is_no_fork)
{
    struct shop shop = shop_of_sundries("pgoutput");
    const char *copy = shop_copy_number(&shop);
    const char *backup = scratch_path("backup");
    cluster_command(shop.cluster, 0, "backup", backup);
    struct held held = hold_switch(&shop, "files");
    sql_run(shop.source, "SELECT pg_replication_origin_create('upstream')");
    PGconn *worker = sql_connect(shop.source);
    sql_session_run(worker, "SELECT pg_replication_origin_session_setup('upstream')");
    PQfinish(held.lock);
    while (strstr(node_log(EAST(shop.cluster)), "[log_switched]") == NULL)
        sql_session_run(worker, "SELECT pg_replication_origin_xact_setup('0/1', now() - interval"
                                " '1 hour'); UPDATE orders SET amount = amount + 1 WHERE id = 2;"
                                " SELECT pg_sleep(0.005)");
    PQfinish(worker);
    assert_contains(cluster_collect(shop.cluster, held.command, 0), "Take a new backup");
    finish_without_reload(&shop, copy, "files");
    assert_contains(cluster_command(shop.cluster, 1, "-n", "east", "restore", backup, "--yes"),
                    "has been switched since");
}

/* The slot is put back to the switch, and has no commit since by which to know the log. */
Test(switch_log, a_crash_of_the_machine_before_the_next_commit_is_no_fork)
{
    for (size_t way = 0; way < G_N_ELEMENTS(ways); way++) {
        struct shop shop = shop_of_sundries(ways[way][0]);
        const char *copy = shop_copy_number(&shop);
        const char *elsewhere = server_connection_string(shop.server, "postgres");
        struct held held = hold_switch(&shop, ways[way][1]);
        PQfinish(held.lock);
        while (strstr(node_log(EAST(shop.cluster)), "[log_switched]") == NULL)
            sql_run(elsewhere, "CREATE TABLE busy (); DROP TABLE busy");
        cluster_collect(shop.cluster, held.command, 0);
        const char *end =
            sql_value(elsewhere, "CREATE TABLE later (); SELECT pg_current_wal_insert_lsn()");
        sql_await(shop.source,
                  "SELECT coalesce(confirmed_flush_lsn, '%s') >= '%s' FROM pg_replication_slots",
                  end, end);
        cluster_kill(shop.cluster, NULL);
        server_stop_immediately(shop.server);
        server_start(shop.server);
        cluster_start(shop.cluster, NULL);
        finish_without_reload(&shop, copy, ways[way][1]);
    }
}

Test(switch_log, a_slot_that_could_not_be_dropped_goes_once_the_source_is_back)
{
    struct shop shop = shop_of_sundries("files");
    const char *copy = shop_copy_number(&shop);
    struct held held = hold_switch(&shop, "pgoutput");
    cluster_kill(shop.cluster, NULL);
    child_kill(held.command);
    PQfinish(held.lock);
    server_stop(shop.server);
    cluster_start(shop.cluster, NULL);
    node_expect_log(EAST(shop.cluster), "[slot_left]");
    server_start(shop.server);
    finish_without_reload(&shop, copy, "files");
}

Test(switch_log, gets_back_a_table_whose_type_has_stopped_capture)
{
    struct shop shop = shop_running_apart(ONE_PROCESS, SUNDRY, "log = files", "");
    struct cluster *cluster = shop.cluster;
    const char *whole = cluster->subscriptions;
    sql_run(shop.source, "ALTER TABLE sundry ADD kind regclass;"
                         "INSERT INTO sundry (id, kind) VALUES (1, 'pg_class')");
    cluster_await_problem(cluster, "needs_operator", "`tailrace switch-log` while capture works");
    shop_configure(&shop, "exclude = public.sundry\n");
    cluster_command(cluster, 0, "reconfigure", "--yes");
    cluster_wait(cluster);
    switch_to(cluster, "pgoutput");
    sql_run(shop.target, "ALTER TABLE sundry ADD kind regclass");
    cluster->subscriptions = whole;
    cluster_write(cluster);
    cluster_command(cluster, 0, "reconfigure", "--yes");
    cluster_finish(cluster);
}

Test(switch_log, names_the_users_own_slot_that_it_leaves)
{
    struct shop shop = shop_between(ONE_PROCESS, server_new(), server_new());
    sql_run(shop.source, "CREATE PUBLICATION mine FOR ALL TABLES");
    sql_run(shop.source, "SELECT pg_create_logical_replication_slot('mine', 'pgoutput')");
    EAST(shop.cluster)->settings = "publication = mine\nslot = mine";
    cluster_write(shop.cluster);
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    const char *advice = "pg_drop_replication_slot('mine')";
    assert_contains(cluster_command(shop.cluster, 2, "switch-log", "stream"), advice);
    assert_contains(cluster_command(shop.cluster, 0, "switch-log", "stream", "--yes"), advice);
    node_expect_log(EAST(shop.cluster), advice);
    sql_run(shop.source, "SELECT %s; UPDATE orders SET amount = 3", advice);
    cluster_finish(shop.cluster);
}

Test(switch_log, is_finished_after_a_kill_past_the_point_of_no_return)
{
    struct shop shop = shop_of_sundries("pgoutput");
    const char *copy = shop_copy_number(&shop);
    struct held held = hold_switch(&shop, "stream");
    PGconn *keeper = hold_at_last_step(&shop, held);
    cluster_kill(shop.cluster, NULL);
    child_kill(held.command);
    PQfinish(keeper);
    write_sundry(&shop);
    server_stop(shop.server);
    cluster_start(shop.cluster, NULL);
    cluster_await_problem(shop.cluster, "retrying", "cannot finish the switch to stream");
    server_start(shop.server);
    finish_without_reload(&shop, copy, "stream");
}

/* As when its mirrors have been taken out of the file. */
static void give_epoch(const struct cluster_node *node, uint32_t epoch)
{
    struct error error;
    struct state *state = state_open(node->data_dir, &error);
    cr_assert_not_null(state, "%s", error.text);
    struct tenure tenure = {"east", epoch, epoch, .is_active = true, .is_whole = true};
    cr_assert(tenure_save(state, &tenure, &error), "%s", error.text);
    state_close(state);
}

Test(switch_log, keeps_the_epoch_in_the_name_of_the_slot)
{
    struct shop shop = shop_of_sundries("files");
    const char *copy = shop_copy_number(&shop);
    cluster_stop(shop.cluster, NULL);
    give_epoch(EAST(shop.cluster), 0x2a);
    for (size_t way = 0; way < G_N_ELEMENTS(ways); way++) {
        cluster_start(shop.cluster, NULL);
        cluster_wait(shop.cluster);
        switch_to(shop.cluster, ways[way][1]);
        finish_without_reload(&shop, copy, ways[way][1]);
        assert_value(shop.source, "_e0000002a",
                     "SELECT string_agg(right(slot_name, 10), ' ') FROM pg_replication_slots");
    }
}

Test(switch_log, remove_takes_what_one_that_was_cut_short_has_left)
{
    struct shop shop = shop_of_sundries("files");
    struct held held = hold_switch(&shop, "pgoutput");
    cluster_kill(shop.cluster, NULL);
    PQfinish(held.lock);
    for (const char *const *database = STRINGS(shop.source, shop.target); *database; database++)
        sql_await(*database, "SELECT count(*) = 0 FROM pg_stat_activity"
                             " WHERE application_name ~ '^tailrace'");
    cluster_command(shop.cluster, 0, "remove", "--yes");
    assert_value(
        shop.source, "0",
        "SELECT count(*) + (SELECT count(*) FROM pg_publication) FROM pg_replication_slots");
}

/* Pgoutput does not say where the transactions that are open began, so the WAL is no help. */
Test(switch_log, a_target_that_needs_what_pgoutput_has_read_is_reloaded)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, "SELECT", "log = pgoutput", "");
    struct held held = hold_switch(&shop, "files");
    PGconn *spanning = sql_connect(shop.source);
    sql_session_run(spanning, "BEGIN; INSERT INTO orders VALUES (7001)");
    PGconn *keeper = hold_at_last_step(&shop, held);
    cluster_stop(shop.cluster, WEST(shop.cluster));
    PQfinish(keeper);
    cluster_collect(shop.cluster, held.command, 0);
    sql_session_run(spanning, "COMMIT");
    PQfinish(spanning);
    sql_await(shop.source, "SELECT bool_and(restart_lsn > '%s') FROM pg_replication_slots",
              sql_value(shop.source, "SELECT pg_current_wal_lsn() - 1"));
    cluster_command(shop.cluster, 0, "-n", "east", "queue", "purge", "send", "--yes");
    cluster_start(shop.cluster, WEST(shop.cluster));
    node_expect_log(EAST(shop.cluster), "pgoutput has read them");
    cluster_finish(shop.cluster);
}

Test(switch_log, says_what_stands_in_its_way_and_changes_nothing)
{
    struct shop shop = shop_running_apart(
        ONE_PROCESS, "CREATE TABLE searches (id int PRIMARY KEY, wanted regclass)", "", "");
    assert_contains(cluster_command(shop.cluster, 2, "switch-log", "wal"), "choose from: files");
    assert_contains(cluster_command(shop.cluster, 0, "switch-log", "pgoutput"), "already");
    assert_contains(cluster_command(shop.cluster, 1, "switch-log", "stream", "--yes"),
                    "column \"wanted\" of public.searches cannot be captured");
    assert_only(shop.source, "pgoutput");
    cluster_finish(shop.cluster);
}

Test(switch_log, a_peer_goes_both_ways_among_the_others_writes)
{
    struct company company =
        company_running(ONE_PROCESS, 2, "mode = peer-to-peer\n", .apart = true,
                        .tables = "CREATE TABLE visits (id int PRIMARY KEY, page text)");
    assert_contains(cluster_command(company.cluster, 2, "switch-log", "stream"),
                    "name one with -n");
    struct child *writers[2];
    for (unsigned index = 0; index < 2; index++)
        writers[index] =
            shop_keep_writing(company.servers[index], company.databases[index], 50,
                              "INSERT INTO visits VALUES (:n, random()) ON CONFLICT (id)"
                              " DO UPDATE SET page = excluded.page;");
    switch_to(company.cluster, "pgoutput");
    switch_to(company.cluster, "stream");
    for (unsigned index = 0; index < 2; index++)
        pgbench_stop(writers[index], company.databases[index]);
    cluster_finish(company.cluster);
}
