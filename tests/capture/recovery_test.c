/* Seeds, restarts, crashes, and all that stops capture. */
#include <fcntl.h>

#include "capture/requirements.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"
#include "tests/capture/rig.h"

TestSuite(recovery, .timeout = 300);

static struct rig *prepare(struct server *server)
{
    struct rig *rig = rig_new(server, "*");
    sql_run(rig->source, "CREATE TABLE t (k text PRIMARY KEY)");
    return rig;
}

static struct rig *start_from(enum log_source log)
{
    struct rig *rig = prepare(server_new());
    rig->plan.source = log;
    rig_start(rig);
    return rig;
}

static struct rig *start(void)
{
    return start_from(LOG_SOURCE_FILES);
}

static void expect_refusal(struct rig *rig, const char *text)
{
    rig_launch(rig);
    cr_expect_eq(rig_await_problem(rig, text), ERROR_OPERATOR);
    cr_expect_eq(counter_read(&capture_counters(rig->capture)->ready), 0);
    rig_stop(rig);
}

static void await_ready(struct rig *rig)
{
    while (counter_read(&capture_counters(rig->capture)->ready) == 0)
        halt_pause(NULL, 5 * MILLISECOND);
}

static void await_health(struct rig *rig)
{
    for (struct error problem; health_read(capture_health(rig->capture), &problem);)
        halt_pause(NULL, 5 * MILLISECOND);
}

static const char *slot_position(struct rig *rig)
{
    return sql_value(rig->source, "SELECT restart_lsn FROM pg_replication_slots");
}

Test(recovery, a_seed_names_the_transactions_that_it_waits_for)
{
    struct rig *rig = prepare(server_new());
    sql_run(rig->source, "BEGIN; INSERT INTO t VALUES ('prepared'); PREPARE TRANSACTION 'slow'");
    PGconn *open = sql_connect(rig->source);
    sql_session_run(open, "BEGIN; CREATE TABLE u (k text); INSERT INTO u VALUES ('open')");
    rig_launch(rig);
    cr_expect_eq(rig_await_problem(rig, "waits for the source's open transaction"),
                 ERROR_UNAVAILABLE);
    rig_stop(rig);
    rig_launch(rig);
    sql_session_run(open, "COMMIT");
    PQfinish(open);
    rig_await_problem(rig, "prepared as 'slow'");
    sql_run(rig->source, "VACUUM FULL pg_attribute");
    sql_run(rig->source, "COMMIT PREPARED 'slow'");
    await_ready(rig);
    rig_expect(rig, "INSERT INTO u VALUES ('after')", "insert public.u (after)\n");
    rig_free(rig);
}

static void await_seed_behind(struct rig *rig, PGconn *writer)
{
    sql_await(rig->source,
              "SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND transactionid = '%s'",
              sql_session_value(writer, "SELECT txid_current()"));
}

/* The server waits for two rounds of transactions. Those of a third are open at the snapshot. */
Test(recovery, a_seed_keeps_rows_written_beside_an_open_change_to_their_table)
{
    struct rig *rig = prepare(server_new());
    PGconn *first = sql_connect(rig->source);
    PGconn *second = sql_connect(rig->source);
    sql_session_run(first, "BEGIN; SELECT txid_current()");
    rig_launch(rig);
    await_seed_behind(rig, first);
    sql_session_run(second, "BEGIN; GRANT SELECT ON t TO PUBLIC");
    sql_session_run(first, "COMMIT");
    await_seed_behind(rig, second);
    sql_session_run(first, "BEGIN; INSERT INTO t VALUES ('early')");
    sql_session_run(second, "COMMIT");
    await_ready(rig);
    sql_session_run(first, "INSERT INTO t VALUES ('late'); COMMIT");
    PQfinish(first);
    PQfinish(second);
    cr_expect_str_eq(rig_changes(rig), "insert public.t (early)\ninsert public.t (late)\n");
    rig_free(rig);
}

Test(recovery, a_seed_among_writers_and_ddl_misses_nothing_after_it)
{
    struct rig *rig = prepare(server_new());
    sql_run(rig->source, "CREATE SEQUENCE s");
    const char *script = scratch_write(
        "ddl.sql", "BEGIN; ALTER TABLE t ADD c text; ALTER TABLE t DROP c;\n"
                   "CREATE TEMPORARY TABLE churn (a int) ON COMMIT DROP;\n"
                   "INSERT INTO t VALUES (nextval('s')); SELECT pg_sleep(0.005); COMMIT;");
    struct child *load =
        child_start(.arguments = STRINGS(server_program(rig->server, "pgbench"), "-c3", "-t130",
                                         "-nf", script, rig->source));
    sql_await(rig->source, "SELECT last_value > 10 FROM s");
    rig_start(rig);
    int64_t seen = g_ascii_strtoll(sql_value(rig->source, "SELECT count(*) FROM t"), NULL, 10);
    cr_assert_eq(child_wait(load, TEST_PATIENCE_SECONDS), 0, "%s", child_errors(load));
    sql_run(rig->source, "INSERT INTO t VALUES (nextval('s'))");
    const char *captured = rig_changes(rig);
    int64_t first = g_ascii_strtoll(captured + strlen("insert public.t ("), NULL, 10);
    cr_expect_leq(first, seen + 1);
    assert_same_changes(captured, sql_value(rig->source,
                                            "SELECT string_agg('insert public.t (' || g || E')\\n',"
                                            " '') FROM generate_series(%d, 391) g",
                                            (int)first));
    rig_free(rig);
}

Test(recovery, the_slot_follows_the_durable_queue_and_open_transactions)
{
    struct rig *rig = start();
    PGconn *open = sql_connect(rig->source);
    const char *before = sql_session_value(
        open, "BEGIN; INSERT INTO t VALUES ('open'); SELECT pg_current_wal_insert_lsn()");
    rig_await_checkpoint(rig);
    rig_await_checkpoint(rig);
    cr_expect_lt(lsn_parse(slot_position(rig)), lsn_parse(before));

    atomic_store(&rig->stalled, true);
    sql_session_run(open, "COMMIT");
    PQfinish(open);
    rig_catch_up(rig);
    halt_pause(NULL, 1300 * MILLISECOND); /* Time for a checkpoint that must not happen. */
    cr_expect_lt(lsn_parse(slot_position(rig)), lsn_parse(before));
    rig_stop(rig);
    rig_lose_tail(rig);
    rig_start(rig);
    cr_expect_str_eq(rig_changes(rig), "insert public.t (open)\n");

    const char *other = server_create_database(rig->server, "other");
    const char *idle = sql_value(other, "CREATE TABLE t (); SELECT pg_current_wal_insert_lsn()");
    sql_await(rig->source, "SELECT restart_lsn >= '%s' FROM pg_replication_slots", idle);
    uint64_t position = appender_position(&rig->appender);
    cr_expect_lt(position, lsn_parse(idle), "another database's commit moved the interval");
    rig_free(rig);
}

static void restart_server_while_full(struct rig *rig)
{
    atomic_store(&rig->full, true);
    sql_run(rig->source, "INSERT INTO t SELECT g FROM generate_series(1, 30000) g");
    sql_run(rig->source, "CREATE DATABASE ballast"); /* More WAL than a socket holds. */
    server_restart(rig->server);
    cr_expect_str_eq(rig_queued(rig), "");
    atomic_store(&rig->full, false);
    waker_wake(runner_waker(rig->runner));
    assert_same_changes(rig_changes(rig),
                        sql_value(rig->source, "SELECT string_agg('insert public.t (' || g ||"
                                               " E')\\n', '') FROM generate_series(1, 30000) g"));
    rig_free(rig);
}

Test(recovery, a_full_queue_holds_capture_but_not_the_server)
{
    restart_server_while_full(start());
}

Test(recovery, a_full_queue_ends_a_stream_and_it_resumes)
{
    restart_server_while_full(start_from(LOG_SOURCE_STREAM));
}

Test(recovery, an_idle_capture_lets_a_smart_shutdown_finish)
{
    struct rig *rig = start();
    rig_await_checkpoint(rig);
    child_check(.arguments = STRINGS(server_program(rig->server, "pg_ctl"), "stop", "-m", "smart",
                                     "-D", server_data_folder(rig->server)),
                .as_postgres = true);
    cr_expect_eq(rig_await_problem(rig, "cannot connect"), ERROR_UNAVAILABLE);
    rig_free(rig);
}

Test(recovery, the_doorbell_is_never_a_synchronous_standby)
{
    struct rig *rig = prepare(
        server_new(.settings = STRINGS("synchronous_standby_names = '*'",
                                       "synchronous_commit = local", "wal_sender_timeout = 1s")));
    rig_start(rig);
    sql_await(rig->source, "SELECT write_lsn IS NOT NULL FROM pg_stat_replication");
    cr_expect_str_eq(sql_value(rig->source, "SELECT sync_state FROM pg_stat_replication"), "async");
    rig_free(rig);
}

static const char *wal_file(struct rig *rig, const char *position)
{
    return sql_value(rig->source, "SELECT '%s/pg_wal/' || pg_walfile_name('%s')",
                     server_data_folder(rig->server), position);
}

Test(recovery, a_crash_abandons_a_record_and_a_transaction)
{
    struct rig *rig = prepare(server_new(.initdb_options = STRINGS("--wal-segsize=1")));
    rig_start(rig);
    rig_stop(rig);
    PGconn *open = sql_connect(rig->source);
    sql_session_run(open, "BEGIN; INSERT INTO t VALUES ('never'); ALTER TABLE t ADD never int");
    sql_run(rig->source, "SELECT pg_switch_wal()");
    /* The flush of a record that spans two files, of which the second is then lost. */
    const char *end = sql_value(
        rig->source, "SELECT pg_logical_emit_message(true, 'large', repeat('x', 1500000))");
    const char *lost = wal_file(rig, end);
    server_stop_immediately(rig->server);
    PQfinish(open);
    cr_assert_eq(unlink(lost), 0);
    server_start(rig->server);
    rig_start(rig);
    rig_expect(rig, "INSERT INTO t VALUES ('after')", "insert public.t (after)\n");
    const char *after = sql_value(rig->source, "SELECT pg_current_wal_lsn()");
    sql_run(rig->source, "CHECKPOINT");
    sql_await(rig->source, "SELECT restart_lsn >= '%s' FROM pg_replication_slots", after);
    server_kill(rig->server);
    rig_await_problem(rig, "cannot connect");
    server_start(rig->server);
    rig_expect(rig, "INSERT INTO t VALUES ('again')", "insert public.t (again)\n");
    rig_free(rig);
}

Test(recovery, xids_wrap_around)
{
    struct server *server = server_new();
    const char *folder = server_data_folder(server);
    const char *source = server_connection_string(server, "postgres");
    /* In steps, freezing every database at each, since no xid may be half the circle old. */
    sql_run(source, "ALTER DATABASE template0 ALLOW_CONNECTIONS true");
    const uint32_t steps[] = {0x60000000, 0xC0000000, 0xFFFFFF00};
    for (size_t index = 0; index < G_N_ELEMENTS(steps); index++) {
        child_check(.arguments = STRINGS(server_program(server, "vacuumdb"), "-aFq",
                                         "--maintenance-db", source));
        server_stop(server);
        g_autofree char *next = g_strdup_printf("%u", steps[index]);
        g_autofree char *log = g_strdup_printf("%s/pg_xact/%04X", folder, steps[index] >> 20);
        child_check(.arguments = STRINGS(server_program(server, "pg_resetwal"), "-x", next, folder),
                    .as_postgres = true);
        child_check(.arguments = STRINGS("truncate", "-s", "256K", log), .as_postgres = true);
        server_start(server);
    }
    struct rig *rig = prepare(server);
    rig_start(rig);
    PGconn *early = sql_connect(source);
    PGconn *late = sql_connect(source);
    sql_session_run(early, "BEGIN; INSERT INTO t VALUES ('early')");
    sql_run(source,
            "DO $$ BEGIN FOR i IN 1..300 LOOP PERFORM txid_current(); COMMIT; END LOOP; END $$");
    cr_assert_str_eq(sql_session_value(late, "BEGIN; INSERT INTO t VALUES ('late');"
                                             "SELECT txid_current() >> 32"),
                     "1");
    sql_run(source, "CHECKPOINT");
    sql_session_run(late, "COMMIT");
    sql_session_run(early, "COMMIT");
    PQfinish(early);
    PQfinish(late);
    cr_expect_str_eq(rig_changes(rig), "insert public.t (late)\ninsert public.t (early)\n");
    rig_free(rig);
}

static void flip_bit(const char *path, uint64_t position)
{
    int file = open(path, O_RDWR);
    off_t offset = (off_t)(position % (16 << 20));
    uint8_t byte = 0;
    cr_assert_eq(pread(file, &byte, 1, offset), 1);
    byte ^= 0x10;
    cr_assert_eq(pwrite(file, &byte, 1, offset), 1);
    close(file);
}

static void damage_and_mend(struct rig *rig)
{
    rig_stop(rig);
    sql_run(rig->source, "SELECT pg_switch_wal()");
    sql_run(rig->source, "INSERT INTO t VALUES ('sound')");
    const char *record = sql_value(rig->source, "SELECT pg_current_wal_insert_lsn()");
    sql_run(rig->source, "INSERT INTO t VALUES ('damaged')");
    sql_run(rig->source, "SELECT pg_switch_wal()");
    sql_run(rig->source, "INSERT INTO t VALUES ('later')");
    const char *path = wal_file(rig, record);
    const char *hidden = scratch_path("hidden");
    flip_bit(path, lsn_parse(record) + 40);
    cr_assert_eq(rename(path, hidden), 0);
    rig_start(rig);
    const char *missing = rig->plan.source == LOG_SOURCE_FILES ? "is gone" : "been removed";
    cr_expect_eq(rig_await_problem(rig, missing), ERROR_OPERATOR);
    cr_assert_eq(rename(hidden, path), 0);
    g_autofree char *damage = g_strconcat("the WAL is damaged at ", record, NULL);
    cr_expect_eq(rig_await_problem(rig, damage), ERROR_OPERATOR);
    cr_expect_str_eq(rig_queued(rig), "insert public.t (sound)\n");
    flip_bit(path, lsn_parse(record) + 40);
    await_health(rig);
    cr_expect_str_eq(rig_changes(rig), "insert public.t (damaged)\ninsert public.t (later)\n");
    rig_free(rig);
}

Test(recovery, damaged_or_missing_wal_stops_capture_until_it_is_mended)
{
    damage_and_mend(start());
}

Test(recovery, damaged_or_missing_wal_stops_a_stream_until_it_is_mended)
{
    damage_and_mend(start_from(LOG_SOURCE_STREAM));
}

Test(recovery, state_that_does_not_fit_is_refused)
{
    struct rig *rig = start();
    struct state *state = rig->database.state;
    struct error error;
    rig_await_checkpoint(rig);
    rig_stop(rig);
    cr_assert(
        state_put(state, "capture/checkpoint", (struct slice){(uint8_t[]){9, 0, 0, 0}, 4}, &error));
    expect_refusal(rig, "format version 9");
    cr_assert(state_delete(state, "capture/checkpoint", &error));
    expect_refusal(rig, "no checkpoint");
    rig_free(rig);
}

Test(recovery, a_restored_source_is_refused)
{
    struct rig *rig = start();
    const char *folder = server_data_folder(rig->server);
    const char *backup = scratch_path("backup");
    server_stop(rig->server);
    child_check(.arguments = STRINGS("cp", "-a", folder, backup));
    server_start(rig->server);
    sql_run(rig->source, "INSERT INTO t SELECT g FROM generate_series(1, 1000) g");
    rig_await_checkpoint(rig);
    rig_stop(rig);
    server_stop(rig->server);
    cr_assert(rename(folder, scratch_path("newer")) == 0 && rename(backup, folder) == 0);
    server_start(rig->server);
    expect_refusal(rig, "went back in time");
    rig_free(rig);
}

static void follow_own_promotion(enum log_source log)
{
    struct rig *rig = start_from(log);
    g_autofree char *signal = g_strconcat(server_data_folder(rig->server), "/standby.signal", NULL);
    child_check(.arguments = STRINGS("touch", signal), .as_postgres = true);
    server_restart(rig->server);
    cr_expect_eq(rig_await_problem(rig, "is a standby"), ERROR_OPERATOR);
    sql_run(rig->source, "SELECT pg_promote()");
    await_health(rig);
    rig_expect(rig, "INSERT INTO t VALUES ('promoted')", "insert public.t (promoted)\n");
    rig_stop(rig);
    rig_start(rig);
    rig_expect(rig, "INSERT INTO t VALUES ('restarted')", "insert public.t (restarted)\n");
    rig_free(rig);
}

Test(recovery, a_standby_is_refused_and_its_new_timeline_is_followed)
{
    follow_own_promotion(LOG_SOURCE_FILES);
}

Test(recovery, a_new_timeline_is_followed_by_a_stream_too)
{
    follow_own_promotion(LOG_SOURCE_STREAM);
}

Test(recovery, a_spell_of_low_wal_level_stops_capture)
{
    struct rig *rig = start();
    sql_run(rig->source, "ALTER SYSTEM SET wal_level = replica");
    server_restart(rig->server);
    rig_await_problem(rig, "wal_level is replica");
    sql_run(rig->source, "INSERT INTO t VALUES ('not logged')");
    sql_run(rig->source, "ALTER SYSTEM SET wal_level = logical");
    server_restart(rig->server);
    cr_expect_eq(rig_await_problem(rig, "wal_level was lowered"), ERROR_OPERATOR);
    rig_free(rig);
}

static GPtrArray *list_problems(const struct database *database)
{
    struct error error;
    GPtrArray *problems = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(pg_handle) pg = pg_connect(database, PG_MODE_SQL, "check", &error);
    const struct log_plan plan = {.source = LOG_SOURCE_FILES};
    cr_assert(pg != NULL && capture_check_requirements(pg, &plan, problems, &error), "%s",
              error.text);
    return problems;
}

Test(recovery, the_privileges_that_are_asked_for_are_enough)
{
    for (int version = 15; version <= 18; version += 3) {
        require_postgresql(version);
        struct rig *rig = prepare(server_new(.version = version));
        sql_run(rig->source, "CREATE ROLE \"Plain\" LOGIN");
        g_autofree char *plain = g_strconcat(rig->source, " user=Plain", NULL);
        rig->database.connection_string = plain;
        g_autoptr(GPtrArray) problems = list_problems(&rig->database);
        cr_assert_eq(problems->len, 3);
        rig_launch(rig);
        cr_expect_eq(rig_await_problem(rig, "ALTER ROLE \"Plain\" REPLICATION"), ERROR_OPERATOR);
        for (unsigned index = 0; index < problems->len; index++)
            sql_run(rig->source, "%s", strstr(problems->pdata[index], ", run ") + 6);
        await_ready(rig);
        await_health(rig);
        rig_expect(rig, "INSERT INTO t VALUES ('a')", "insert public.t (a)\n");
        g_autoptr(GPtrArray) left = list_problems(&rig->database);
        cr_expect_eq(left->len, 0, "%s", left->len > 0 ? (char *)left->pdata[0] : "");
        rig_free(rig);
    }
}

Test(recovery, every_unmet_requirement_is_listed)
{
    struct server *server =
        server_new(.settings = STRINGS("wal_level = replica", "max_wal_senders = 1",
                                       "max_replication_slots = 1"));
    struct database database = {.node = "east",
                                .connection_string = server_connection_string(server, "postgres")};
    g_autoptr(GPtrArray) problems = list_problems(&database);
    cr_assert_eq(problems->len, 3);
    assert_contains(problems->pdata[0], "SET wal_level = logical");
    assert_contains(problems->pdata[1], "SET max_replication_slots = 2");
    assert_contains(problems->pdata[2], "SET max_wal_senders = 2");
}
