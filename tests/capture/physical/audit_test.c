#include "dataplane/base/clock.h"
#include "tests/capture/rig.h"

TestSuite(audit, .timeout = 300);

static uint64_t passed(struct rig *rig)
{
    return counter_read(&capture_counters(rig->capture)->audits);
}

static struct rig *start(int version)
{
    require_postgresql(version);
    struct rig *rig = rig_new(server_new(.version = version), "public.t");
    sql_run(rig->source, "CREATE TABLE t (k text, unmistakable text)");
    rig->audit_interval = 20 * MILLISECOND;
    rig_start(rig);
    return rig;
}

Test(audit, passes_among_changes_to_every_catalog)
{
    struct rig *rig = start(SERVER_NEWEST_VERSION);
    PGconn *session = sql_connect(rig->source);
    uint64_t since = clock_now();
    for (unsigned round = 0; passed(rig) < 2; round++) {
        struct error problem;
        cr_assert_not(health_read(capture_health(rig->capture), &problem), "%s", problem.text);
        cr_assert_lt(clock_now() - since, TEST_PATIENCE_SECONDS * SECOND);
        sql_session_run(session,
                        "INSERT INTO t VALUES ('k'); CREATE SCHEMA \"é%1$u\";"
                        "SET search_path = \"é%1$u\", public; CREATE TYPE e AS ENUM ('a');"
                        "CREATE TYPE r AS RANGE (subtype = e);"
                        "CREATE TABLE p (k e PRIMARY KEY) PARTITION BY LIST (k);"
                        "CREATE TABLE q PARTITION OF p DEFAULT; CREATE TEMP TABLE brief (k text)",
                        round);
        sql_session_run(session, "ALTER TABLE q RENAME TO other; ANALYZE p");
        sql_session_run(session, "ALTER TABLE other RENAME TO q; DROP TABLE brief");
        if (round % 4 != 0)
            sql_session_run(session, "SET client_min_messages = error; DROP SCHEMA \"é%u\" CASCADE",
                            round);
        halt_pause(NULL, 20 * MILLISECOND);
    }
    PQfinish(session);
    rig_free(rig);
}

/* Behind the WAL's back. */
static void rename_column_on_disk(struct rig *rig)
{
    g_autofree char *path = g_build_filename(
        server_data_folder(rig->server),
        sql_value(rig->source, "SELECT pg_relation_filepath('pg_attribute')"), NULL);
    server_stop(rig->server);
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, FALSE, NULL);
    const char *bytes = g_mapped_file_get_contents(file);
    const char *name = memmem(bytes, g_mapped_file_get_length(file), "unmistakable", 12);
    FILE *stream = fopen(path, "r+e");
    cr_assert(name != NULL && fseek(stream, name - bytes, SEEK_SET) == 0);
    cr_assert(fputc('i', stream) == 'i' && fclose(stream) == 0);
    server_start(rig->server);
}

Test(audit, a_mirror_that_differs_stops_capture_and_is_copied_afresh)
{
    struct rig *rig = start(SERVER_OLDEST_VERSION);
    rename_column_on_disk(rig);
    sql_run(rig->source, "INSERT INTO t VALUES ('before')");
    const char *oid = sql_value(rig->source, "SELECT 't'::regclass::oid");
    g_autofree char *text = g_strconcat(
        "mirror of pg_attribute differs from the source in the row of the object ", oid, NULL);
    cr_expect_eq(rig_await_problem(rig, text), ERROR_OPERATOR);
    sql_run(rig->source, "INSERT INTO t VALUES ('after')");
    sql_await(rig->source, "SELECT sent_lsn = pg_current_wal_flush_lsn() FROM pg_stat_replication");
    rig_stop(rig);
    cr_expect_str_eq(rig_queued(rig), "insert public.t (before,~)\n");
    rig_start(rig);
    cr_expect_str_eq(rig_changes(rig),
                     "reload tailrace.all_tables lost changes while capture was stopped\n"
                     "reload public.t lost changes while capture was stopped\n");
    assert_contains(rig_descriptor(rig, "t"), "inmistakable");
    rig_free(rig);
}
