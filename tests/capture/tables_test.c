/* What capture says about tables and transactions, beyond their rows. */
#include <malloc.h>

#include "capture/assemble/pending.h"
#include "tests/capture/rig.h"

TestSuite(tables, .timeout = 300);

static struct rig *start(int version, const char *tables, const char *sql)
{
    require_postgresql(version);
    struct rig *rig = rig_new(server_new(.version = version), tables);
    sql_run(rig->source, "%s", sql);
    rig_start(rig);
    return rig;
}

static void check_names(struct rig *rig)
{
    rig_expect(rig, "CREATE TABLE n (k text PRIMARY KEY); INSERT INTO n VALUES ('a')",
               "reload public.n was created\n");
    rig_expect(rig, "INSERT INTO n VALUES ('b')", "insert public.n (b)\n");
    rig_expect(rig, "INSERT INTO n VALUES ('c'); ALTER TABLE n RENAME TO m; DELETE FROM m",
               "insert public.n (c)\ngone public.n was renamed\nreload public.m was renamed\n");
    rig_expect(rig,
               "ALTER TABLE m RENAME TO x; ALTER TABLE t RENAME TO m; ALTER TABLE x RENAME TO t",
               "gone public.m was renamed\ngone public.t was renamed\n"
               "reload public.t was renamed\nreload public.m was renamed\n");
    rig_expect(rig, "DROP TABLE t; CREATE TABLE t AS SELECT 'new'::text AS k",
               "gone public.t was dropped\nreload public.t was created\n");
    rig_expect(rig, "CREATE TABLE brief AS SELECT 1; DROP TABLE brief", "");
    rig_expect(rig, "ALTER TABLE t SET SCHEMA aside; INSERT INTO aside.t VALUES ('unseen')",
               "gone public.t was renamed or moved out of the selection\n");
    rig_expect(rig, "ALTER SCHEMA aside RENAME TO chosen",
               "reload chosen.t came into the selection\n");
    rig_expect(rig, "INSERT INTO chosen.t VALUES ('seen')", "insert chosen.t (seen)\n");
    rig_expect(rig, "ALTER TABLE m SET UNLOGGED", "gone public.m became unlogged\n");
    rig_expect(rig, "ALTER TABLE m SET LOGGED", "reload public.m came into the selection\n");
}

static void check_contents(struct rig *rig)
{
    rig_expect(rig, "INSERT INTO m VALUES ('a'); ALTER TABLE m ADD v text",
               "insert public.m (a)\n");
    rig_expect(rig, "ALTER TABLE m ADD w text DEFAULT 'w'",
               "reload public.m gained a column with a default\n");
    rig_expect(rig, "ALTER TABLE m ALTER v TYPE text USING 'changed'",
               "reload public.m was rewritten\n");
    rig_expect(rig, "VACUUM FULL m", "");
    rig_expect(rig, "UPDATE m SET k = 'b'", "update public.m key(a,~,~) (b,changed,w)\n");
    rig_expect(rig, "UPDATE chosen.t SET k = 'x'; DELETE FROM chosen.t",
               "reload chosen.t had an update or delete without a usable replica identity\n");
    rig_expect(rig, "CREATE TABLE d (k text PRIMARY KEY DEFERRABLE); INSERT INTO d VALUES ('a')",
               "reload public.d was created\n");
    rig_expect(rig, "UPDATE d SET k = 'b'",
               "reload public.d had an update or delete without a usable replica identity\n");
    rig_expect(rig,
               "CREATE TEMPORARY TABLE was AS SELECT relname, relfilenode FROM pg_class;"
               "UPDATE pg_class c SET relfilenode = o.relfilenode FROM was o WHERE c.relname = 't' "
               "AND o.relname = 'd';"
               "UPDATE pg_class c SET relfilenode = o.relfilenode FROM was o WHERE c.relname = 'd' "
               "AND o.relname = 't'",
               "reload chosen.t had its file exchanged for another\n"
               "reload public.d had its file exchanged for another\n");
}

Test(tables, notices_say_what_rows_cannot)
{
    for (int version = 15; version <= 18; version += 3) {
        struct rig *rig = start(version, "public.*, chosen.*",
                                "CREATE TABLE t (k text PRIMARY KEY); CREATE SCHEMA aside");
        check_names(rig);
        check_contents(rig);
        rig_free(rig);
    }
}

Test(tables, partitions_follow_their_parents)
{
    struct rig *rig = start(18, "top, both",
                            "CREATE TABLE top (k text) PARTITION BY LIST (k);"
                            "CREATE TABLE middle (k text) PARTITION BY LIST (k);"
                            "CREATE TABLE leaf PARTITION OF middle FOR VALUES IN ('a');"
                            "CREATE TABLE \"both\" PARTITION OF top FOR VALUES IN ('b')");
    rig_expect(rig, "ALTER TABLE top ATTACH PARTITION middle FOR VALUES IN ('a')",
               "reload public.leaf came into the selection\n");
    rig_expect(rig, "INSERT INTO top VALUES ('a'); TRUNCATE top",
               "insert public.leaf (a)\ntruncate public.both\ntruncate public.leaf\n");
    cr_expect_str_eq(rig_descriptor(rig, "leaf"), "k:pg_catalog.text:-1:0 < middle < top");
    rig_expect(rig, "ALTER TABLE top DETACH PARTITION \"both\" CONCURRENTLY",
               "gone public.both was detached from its parent\n"
               "reload public.both was detached from its parent\n");
    rig_expect(rig, "ALTER TABLE top ATTACH PARTITION \"both\" FOR VALUES IN ('b')",
               "reload public.both was attached to a parent\n");
    rig_expect(rig, "ALTER TABLE top DETACH PARTITION \"both\"",
               "gone public.both was detached from its parent\n"
               "reload public.both was detached from its parent\n");
    rig_expect(rig, "ALTER TABLE middle DETACH PARTITION leaf",
               "gone public.leaf was detached from its parent\n");
    rig_expect(rig, "CREATE TABLE heir () INHERITS (\"both\"); INSERT INTO heir VALUES ('b')", "");
    rig_free(rig);
}

Test(tables, what_is_written_while_a_table_is_briefly_unselected_is_not_lost)
{
    struct rig *rig = start(15, "t, top, chosen.*",
                            "CREATE TABLE t (k text PRIMARY KEY); CREATE SCHEMA chosen;"
                            "CREATE TABLE chosen.c (k text);"
                            "CREATE TABLE top (k text) PARTITION BY LIST (k);"
                            "CREATE TABLE leaf PARTITION OF top DEFAULT");
    const struct {
        const char *table, *sql;
    } cases[] = {
        {"public.t",
         "ALTER TABLE t RENAME TO x; INSERT INTO x VALUES ('a'); ALTER TABLE x RENAME TO t"},
        {"public.t", "ALTER TABLE t RENAME TO x; TRUNCATE x; ALTER TABLE x RENAME TO t"},
        {"chosen.c", "ALTER SCHEMA chosen RENAME TO x; INSERT INTO x.c VALUES ('a');"
                     "ALTER SCHEMA x RENAME TO chosen"},
        {"public.leaf", "ALTER TABLE top DETACH PARTITION leaf; INSERT INTO leaf VALUES ('a');"
                        "ALTER TABLE top ATTACH PARTITION leaf DEFAULT"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        g_autofree char *expected = g_strdup_printf(
            "reload %s was written while it was out of the selection\n", cases[index].table);
        rig_expect(rig, cases[index].sql, expected);
    }
    rig_expect(rig,
               "ALTER TABLE t RENAME TO x; ALTER TABLE x RENAME TO t; INSERT INTO t VALUES ('b')",
               "insert public.t (b)\n");
    rig_free(rig);
}

/* A subscription that names only the parent would filter those rows out. */
Test(tables, a_partition_written_while_briefly_detached_is_reloaded)
{
    struct rig *rig = start(15, "*",
                            "CREATE TABLE top (k text) PARTITION BY LIST (k);"
                            "CREATE TABLE leaf PARTITION OF top DEFAULT");
    rig_expect(rig,
               "ALTER TABLE top DETACH PARTITION leaf; INSERT INTO leaf VALUES ('a');"
               "ALTER TABLE top ATTACH PARTITION leaf DEFAULT",
               "reload public.leaf was written while it was detached from its parent\n");
    rig_free(rig);
}

Test(tables, a_spell_without_logging_reloads_a_table_that_ends_empty)
{
    struct rig *rig = start(15, "*",
                            "CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler;"
                            "CREATE TABLE t AS SELECT 'a' AS k; CREATE TABLE u (k text)");
    rig_expect(rig, "ALTER TABLE t SET UNLOGGED; DELETE FROM t; ALTER TABLE t SET LOGGED",
               "reload public.t was not logged for a while\n");
    rig_expect(rig, "ALTER TABLE u SET ACCESS METHOD other; ALTER TABLE u SET ACCESS METHOD heap",
               "reload public.u was not logged for a while\n");
    rig_free(rig);
}

Test(tables, no_row_is_sent_under_column_names_that_are_briefly_exchanged)
{
    struct rig *rig = start(15, "*", "CREATE TABLE t (a text, b text)");
    const char *exchange =
        "ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b;";
    g_autofree char *sql =
        g_strconcat(exchange, "INSERT INTO t VALUES ('1', '2');", exchange, NULL);
    rig_expect(rig, sql, "reload public.t had a column renamed\n");
    rig_free(rig);
}

#define RELABELLED(table) "reload public." table " holds an enum that had a label renamed\n"
#define RESHAPED(table) "reload public." table " holds a composite type whose fields changed\n"

Test(tables, a_renamed_label_reloads_its_holders_at_any_depth)
{
    for (int version = 15; version <= 18; version += 3) {
        struct rig *rig =
            start(version, "public.*",
                  "CREATE TYPE e AS ENUM ('a', 'b'); CREATE TYPE other AS ENUM ('a');"
                  "CREATE DOMAIN d AS e; CREATE TYPE span AS RANGE (subtype = d, "
                  "multirange_type_name = spans); CREATE TYPE c AS (f spans[]);"
                  "CREATE SCHEMA aside; CREATE TABLE aside.unselected (f c);"
                  "CREATE TABLE plain (k e, twin e); CREATE INDEX ON plain (k);"
                  "CREATE TABLE deep (k aside.unselected[]); CREATE TABLE apart (k other)");
        rig_expect(rig, "ALTER TABLE plain DROP twin", "");
        rig_expect(rig,
                   "ALTER TYPE e RENAME VALUE 'a' TO 'x'; ALTER TYPE e RENAME VALUE 'b' TO 'a';"
                   "INSERT INTO plain VALUES ('a'); INSERT INTO apart VALUES ('a');"
                   "ALTER TYPE e RENAME VALUE 'x' TO 'b'",
                   "insert public.apart (a)\n" RELABELLED("plain") RELABELLED("deep"));
        rig_await_checkpoint(rig);
        rig_stop(rig);
        rig_start(rig);
        rig_expect(rig, "ALTER TYPE e RENAME VALUE 'a' TO 'z'",
                   RELABELLED("plain") RELABELLED("deep"));
        rig_expect(rig, "ALTER TABLE plain DROP k", "");
        rig_expect(rig, "ALTER TYPE e RENAME VALUE 'z' TO 'a'", RELABELLED("deep"));
        rig_free(rig);
    }
}

Test(tables, a_table_that_takes_up_a_type_between_two_renames_is_reloaded)
{
    struct rig *rig =
        start(15, "*", "CREATE TYPE e AS ENUM ('a'); CREATE TABLE t (); CREATE TABLE u ()");
    rig_expect(rig,
               "ALTER TYPE e RENAME VALUE 'a' TO 'b'; ALTER TABLE t ADD k e;"
               "INSERT INTO t VALUES ('b'); ALTER TYPE e RENAME VALUE 'b' TO 'c';"
               "CREATE DOMAIN d AS e; ALTER TABLE u ADD k d; ALTER TYPE e RENAME VALUE 'c' TO 'd'",
               "insert public.t (b)\n" RELABELLED("t") RELABELLED("u"));
    rig_free(rig);
}

Test(tables, changed_fields_reload_the_holders_of_a_composite)
{
    for (int version = 15; version <= 18; version += 3) {
        struct rig *rig = start(version, "*",
                                "CREATE TYPE e AS ENUM (); CREATE TYPE c AS (a text, b text, f e);"
                                "CREATE TABLE t (k c[]); CREATE TABLE shape (a text, b text);"
                                "CREATE TABLE u (k shape)");
        rig_expect(rig, "ALTER TYPE c ADD ATTRIBUTE n text", RESHAPED("t"));
        rig_expect(rig, "ALTER TYPE c RENAME ATTRIBUTE a TO x", RESHAPED("t"));
        rig_expect(rig, "ALTER TYPE c DROP ATTRIBUTE b", RESHAPED("t"));
        rig_expect(rig, "DROP TYPE e CASCADE", RESHAPED("t"));
        rig_expect(rig, "ALTER TABLE shape ADD n text", RESHAPED("u"));
        rig_expect(rig, "ALTER TABLE shape DROP b", RESHAPED("u"));
        rig_expect(rig, "ALTER TABLE shape RENAME a TO x",
                   RESHAPED("u") "reload public.shape had a column renamed\n");
        rig_expect(rig, "ALTER TABLE shape ALTER x SET NOT NULL, ALTER n SET STATISTICS 5", "");
        rig_expect(rig, "VACUUM FULL shape", "");
        rig_expect(rig, "DROP TYPE c CASCADE", "");
        rig_free(rig);
    }
}

Test(tables, type_changes_that_keep_values_reload_nothing)
{
    struct rig *rig = start(18, "*", "CREATE TYPE e AS ENUM ('a', 'b'); CREATE TABLE t (k e)");
    /* So many in one gap that the server renumbers the labels. */
    rig_expect(rig,
               "DO $$ BEGIN FOR i IN 1..40 LOOP "
               "EXECUTE format('ALTER TYPE e ADD VALUE %L BEFORE %L', i, 'b'); END LOOP; END $$",
               "");
    rig_expect(rig, "CREATE TYPE c AS (f e); ALTER TYPE c ADD ATTRIBUTE g e; ALTER TABLE t ADD v c",
               "");
    rig_expect(rig, "CREATE TABLE u (k e, v c)", "reload public.u was created\n");
    rig_expect(rig, "BEGIN; ALTER TYPE e RENAME VALUE 'a' TO 'x'; ROLLBACK", "");
    rig_expect(rig, "CREATE TYPE unused AS (f e); DROP TYPE unused", "");
    rig_expect(rig, "DROP TYPE c, e CASCADE", "");
    rig_free(rig);
}

static void note_ended(void *context, uint32_t xid)
{
    g_string_append_printf(context, "%u ", xid);
}

Test(tables, a_purge_names_each_crashed_transaction)
{
    struct pendings *pendings = pendings_new(scratch_folder(), CAPTURE_USUAL_MEMORY);
    g_autoptr(GString) ended = g_string_new("");
    pendings_open(pendings, UINT32_MAX, 1);
    pendings_open(pendings, 10, 2);
    pendings_open(pendings, 9, 3);
    pendings_purge(pendings, 10, note_ended, ended);
    cr_expect_str_eq(ended->str, "4294967295 9 ");
    cr_expect_null(pendings_find(pendings, 9));
    cr_expect_not_null(pendings_find(pendings, 10));
    pendings_free(pendings);
}

Test(tables, descriptors_mark_keys_and_generated_columns)
{
    struct rig *rig = start(18, "*",
                            "CREATE DOMAIN code AS text; CREATE TABLE t (a varchar(5), gone int,"
                            " b code NOT NULL, s text GENERATED ALWAYS AS (a) STORED,"
                            " v text GENERATED ALWAYS AS (a) VIRTUAL, PRIMARY KEY (a) INCLUDE (b));"
                            "ALTER TABLE t DROP gone; CREATE UNIQUE INDEX by_b ON t (b)");
    const struct {
        const char *identity;
        int a, b;
    } cases[] = {{"DEFAULT", 1, 0}, {"USING INDEX by_b", 0, 1}, {"FULL", 1, 0}, {"NOTHING", 0, 0}};
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        sql_run(rig->source, "ALTER TABLE t REPLICA IDENTITY %s", cases[index].identity);
        rig_expect(rig, "TRUNCATE t; INSERT INTO t VALUES ('a', 'b')",
                   "truncate public.t\ninsert public.t (a,b)\n");
        g_autofree char *expected =
            g_strdup_printf("a:pg_catalog.varchar:9:%d b:public.code:-1:%d s:pg_catalog.text:-1:2 "
                            "v:pg_catalog.text:-1:6",
                            cases[index].a, cases[index].b);
        cr_expect_str_eq(rig_descriptor(rig, "t"), expected);
    }
    rig_free(rig);
}

Test(tables, an_unchanged_large_key_is_sent_whole)
{
    struct rig *rig =
        start(15, "*",
              "CREATE TABLE t (k text PRIMARY KEY, v text, doc text);"
              "ALTER TABLE t ALTER k SET STORAGE EXTERNAL, ALTER doc SET STORAGE "
              "EXTERNAL; INSERT INTO t VALUES (repeat('k', 2500), '', repeat('d', 9000))");
    g_autofree char *key = g_strnfill(2500, 'k');
    g_autofree char *expected = g_strdup_printf("update public.t key(%s,~,~) (%s,v,?)\n", key, key);
    rig_expect(rig, "UPDATE t SET v = 'v'", expected);
    rig_free(rig);
}

Test(tables, only_this_clusters_markers_give_an_origin)
{
    struct rig *rig = start(15, "*", "CREATE TABLE t (k text)");
    const char *const ignored[] = {
        "true, 'tailrace', 'origin other west'",
        "true, 'tailrace', 'origin shop '",
        "true, 'tailrace', 'origin shop'",
        "true, 'tailrace', E'origin shop a\\nb'",
        "true, 'tailraces', 'origin shop west'",
        "false, 'tailrace', 'origin shop west'",
        "true, 'tailrace', ''",
    };
    for (size_t index = 0; index < G_N_ELEMENTS(ignored); index++) {
        g_autofree char *sql = g_strdup_printf(
            "SELECT pg_logical_emit_message(%s); INSERT INTO t VALUES ('a')", ignored[index]);
        rig_expect(rig, sql, "insert public.t (a)\n");
    }
    rig_expect(rig,
               "SELECT pg_logical_emit_message(true, 'tailrace', 'origin shop west');"
               "INSERT INTO t VALUES ('b')",
               "from west\ninsert public.t (b)\n");
    rig_free(rig);
}

Test(tables, an_undecoded_value_stops_before_its_transaction)
{
    struct rig *rig = start(15, "t",
                            "CREATE TABLE t (k text, rights aclitem);"
                            "CREATE TABLE unselected (rights aclitem)");
    rig_expect(rig, "INSERT INTO unselected VALUES ('=r/postgres'); INSERT INTO t VALUES ('a')",
               "insert public.t (a,~)\n");
    rig_stop(rig);
    sql_run(rig->source, "INSERT INTO t VALUES ('before')");
    sql_run(rig->source, "INSERT INTO t SELECT 'with' FROM generate_series(1, 20000);"
                         "INSERT INTO t VALUES ('b', '=r/postgres')");
    sql_run(rig->source, "INSERT INTO t VALUES ('after')");
    rig_start(rig);
    cr_expect_eq(rig_await_problem(rig, "public.t: column \"rights\""), ERROR_OPERATOR);
    /* A stopped capture still lets the server shut down. */
    server_restart(rig->server);
    cr_expect_str_eq(rig_queued(rig), "insert public.t (before,~)\n");
    rig_free(rig);
}

Test(tables, another_access_method_stops_capture)
{
    struct rig *rig = start(15, "t",
                            "CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler;"
                            "CREATE TABLE t (k text); CREATE TABLE unselected () USING other");
    sql_run(rig->source, "ALTER TABLE t SET ACCESS METHOD other");
    rig_await_problem(rig, "public.t has another access method");
    rig_free(rig);
}

Test(tables, much_ddl_compacts_the_checkpoint)
{
    struct rig *rig = start(15, "t", "CREATE TABLE t (k text)");
    PGconn *open = sql_connect(rig->source);
    sql_session_run(open, "BEGIN; ALTER TABLE t ADD v text; INSERT INTO t VALUES ('a', 'b')");
    sql_run(rig->source, "DO $$ BEGIN FOR i IN 1..500 LOOP CREATE TABLE churn (a int, b text);"
                         " DROP TABLE churn; COMMIT; END LOOP; END $$");
    rig_await_checkpoint(rig);
    rig_await_checkpoint(rig);
    rig_stop(rig);
    GBytes *first_part = NULL;
    struct error error;
    cr_assert(
        state_get(rig->database.state, "capture/mirror/0000000000000000", &first_part, &error));
    cr_expect_null(first_part);
    rig_start(rig);
    sql_session_run(open, "COMMIT");
    PQfinish(open);
    cr_expect_str_eq(rig_changes(rig), "insert public.t (a,b)\n");
    rig_free(rig);
}

/* Sanitizers replace the allocator, and then this sees nothing. */
static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

Test(tables, rows_that_will_never_be_sent_are_not_held)
{
    struct rig *rig =
        start(15, "t, fresh",
              "CREATE TABLE t (k text); CREATE TABLE aside (k text);"
              "INSERT INTO t SELECT repeat('x', 1000) FROM generate_series(1, 10000)");
    PGconn *open = sql_connect(rig->source);
    size_t before = heap_in_use();
    sql_session_run(open,
                    "BEGIN; CREATE TABLE fresh AS TABLE t; TRUNCATE aside;"
                    "INSERT INTO aside TABLE t; ALTER TABLE t ALTER k TYPE text USING k || 'y'");
    rig_catch_up(rig);
    cr_expect_lt(heap_in_use(), before + (5 << 20));
    sql_session_run(open, "COMMIT");
    PQfinish(open);
    cr_expect_str_eq(rig_changes(rig),
                     "reload public.fresh was created\nreload public.t was rewritten\n");
    rig_free(rig);
}
