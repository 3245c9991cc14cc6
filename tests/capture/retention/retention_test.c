#include "capture/retention/loss.h"
#include "dataplane/base/clock.h"
#include "tests/capture/rig.h"

TestSuite(retention, .timeout = 300);

enum {
    LIMIT = 2 << 20
};

#define LOST " " REASON_RETAINED_WAL "\n"

static struct rig *start(enum log_source log)
{
    struct rig *rig = rig_new(server_new(), "public.*");
    sql_run(rig->source, "CREATE TABLE a (k text PRIMARY KEY, v text); CREATE TABLE b (LIKE a"
                         " INCLUDING ALL); CREATE TABLE c (LIKE a INCLUDING ALL);"
                         "ALTER TABLE b ALTER v SET STORAGE EXTERNAL");
    rig->plan.source = log;
    rig->retained_limit = LIMIT;
    rig_start(rig);
    rig_catch_up(rig);
    return rig;
}

/* Returns the position after it. */
static const char *write_wal(struct rig *rig, int size)
{
    return sql_value(rig->source, "SELECT pg_logical_emit_message(true, 'other', repeat('w', %d))",
                     size);
}

static void await_slot(struct rig *rig, const char *position)
{
    sql_await(rig->source,
              "SELECT restart_lsn >= '%s' FROM pg_replication_slots WHERE NOT temporary", position);
}

/* The first report that names the holder may be older than the last write. */
static void await_holder(struct rig *rig, const char *text, uint64_t bytes)
{
    for (int step = 0; step < TEST_PATIENCE_SECONDS * 100; step++) {
        struct retention retention = capture_retention(rig->capture);
        if (strstr(retention.holder, text) != NULL && retention.bytes >= bytes)
            return;
        halt_pause(NULL, 10 * MILLISECOND);
    }
    struct retention last = capture_retention(rig->capture);
    test_abort("%" G_GUINT64_FORMAT " bytes of WAL are held by \"%s\"", last.bytes, last.holder);
}

static int compare_lines(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* Sorted, and each only once. */
static const char *distinct(const char *changes)
{
    g_auto(GStrv) lines = g_strsplit(changes, "\n", -1);
    qsort((void *)lines, g_strv_length(lines), sizeof *lines, compare_lines);
    GString *text = g_string_new(NULL);
    for (size_t index = 1; lines[0] != NULL && lines[index] != NULL; index++) {
        if (strcmp(lines[index], lines[index - 1]) != 0)
            g_string_append_printf(text, "%s\n", lines[index]);
    }
    return scratch_keep(g_string_free(text, FALSE));
}

Test(retention, a_long_transaction_is_named_and_costs_a_reload_only_after_a_restart)
{
    struct rig *rig = start(LOG_SOURCE_FILES);
    PGconn *kept = sql_connect(rig->source);
    PGconn *lost = sql_connect(rig->source);
    sql_session_run(kept, "BEGIN; SAVEPOINT s; INSERT INTO a VALUES ('kept')");

    const char *xid = sql_session_value(kept, "SELECT xid(pg_current_xact_id())");
    write_wal(rig, LIMIT / 8);
    g_autofree char *name =
        g_strdup_printf("transaction %s of process %d", xid, PQbackendPID(kept));
    await_holder(rig, name, LIMIT / 8);

    sql_session_run(lost, "BEGIN; ALTER TABLE c ADD w text; INSERT INTO b VALUES ('early',"
                          " repeat('v', 3000000)); SAVEPOINT s; INSERT INTO c VALUES ('undone');"
                          "ROLLBACK TO s");
    const char *written = write_wal(rig, 1);
    write_wal(rig, 2 * LIMIT);
    await_slot(rig, written);
    sql_session_run(kept, "COMMIT; BEGIN; SAVEPOINT s; INSERT INTO a VALUES ('young')");
    cr_expect_str_eq(rig_changes(rig), "insert public.a (kept,~)\n");

    sql_session_run(lost, "INSERT INTO b VALUES ('late')");
    rig_await_checkpoint(rig);
    rig_stop(rig);
    rig_start(rig);
    sql_session_run(lost, "INSERT INTO c VALUES ('whole', 'v', 'w'); COMMIT");
    sql_session_run(kept, "COMMIT");
    cr_expect_str_eq(rig_changes(rig), "insert public.c (whole,v,w)\nreload public.b" LOST
                                       "insert public.a (young,~)\n");
    PQfinish(kept);
    PQfinish(lost);
    rig_free(rig);
}

Test(retention, a_full_queue_costs_a_reload_of_just_the_tables_that_changed)
{
    struct rig *rig = start(LOG_SOURCE_STREAM);
    atomic_store(&rig->full, true);
    sql_run(rig->source, "INSERT INTO a VALUES ('small')");
    const char *position =
        sql_value(rig->source, "INSERT INTO b VALUES ('in pieces', repeat('v', 700000));"
                               "SELECT pg_current_wal_insert_lsn()");
    await_holder(rig, "the full send queue", 700000);
    write_wal(rig, LIMIT);
    await_slot(rig, position);
    cr_expect_eq(rig_await_problem(rig, "send queue: public.a, public.b"), ERROR_UNAVAILABLE);
    rig_stop(rig);
    sql_run(rig->source, "INSERT INTO c VALUES ('spared')");
    cr_expect_str_eq(rig_queued(rig), "");
    atomic_store(&rig->full, false);
    rig_start(rig);
    const char *changes = rig_changes(rig);
    cr_expect(g_str_has_suffix(changes, "insert public.c (spared,~)\n"));
    cr_expect_str_eq(distinct(changes),
                     "insert public.c (spared,~)\nreload public.a" LOST "reload public.b" LOST);

    rig_await_checkpoint(rig);
    rig_stop(rig);
    rig_start(rig);
    cr_expect_str_eq(rig_changes(rig), "", "the debt was paid twice");
    rig_free(rig);
}

Test(retention, a_stopped_capture_gives_up_its_wal_and_reloads_every_table)
{
    struct rig *rig = start(LOG_SOURCE_FILES);
    sql_run(rig->source, "ALTER TABLE c ADD rights aclitem");
    sql_run(rig->source, "INSERT INTO c VALUES ('k', 'v', 'postgres=r/postgres')");
    await_holder(rig, "capture's problem", 1);
    await_slot(rig, write_wal(rig, 2 * LIMIT));
    cr_expect_eq(rig_await_problem(rig, "will be reloaded. The cause: cannot capture"),
                 ERROR_OPERATOR);
    rig_stop(rig);
    sql_run(rig->source, "DROP TABLE c; CREATE TABLE d (k text PRIMARY KEY)");
    rig_start(rig);
    cr_expect_str_eq(
        distinct(rig_changes(rig)),
        "reload public.a" LOST "reload public.a lost changes while capture was stopped\n"
        "reload public.b" LOST "reload public.b lost changes while capture was stopped\n"
        "reload public.c" LOST "reload public.d lost changes while capture was stopped\n"
        "reload tailrace.all_tables" LOST
        "reload tailrace.all_tables lost changes while capture was stopped\n");
    rig_expect(rig, "INSERT INTO d VALUES ('again')", "insert public.d (again)\n");
    rig_free(rig);
}
