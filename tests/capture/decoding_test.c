/* Capture against the server's own decoder. */
#include "tests/capture/oracle.h"
#include "tests/capture/rig.h"

TestSuite(decoding, .timeout = 300);

static const char tables[] =
    "CREATE TYPE tint AS ENUM ('red', 'a b'); CREATE TYPE pair AS (c tint, n numeric[]);"
    "CREATE TYPE span AS RANGE (subtype = float8); CREATE DOMAIN positive AS int CHECK (VALUE > 0);"
    "CREATE TABLE plain (id int PRIMARY KEY, v int);"
    "CREATE TABLE child (id int PRIMARY KEY REFERENCES plain);"
    "CREATE TABLE docs (id int PRIMARY KEY, hits int, raw text, a text COMPRESSION pglz,"
    " b text); ALTER TABLE docs ALTER raw SET STORAGE EXTERNAL;"
    /* Some builds of 16 and 17 lack LZ4. */
    "DO $$ BEGIN ALTER TABLE docs ALTER b SET COMPRESSION lz4;"
    " EXCEPTION WHEN feature_not_supported THEN END $$;"
    "CREATE TABLE aged (id int, gone text, kept int8, doc text);"
    "ALTER TABLE aged REPLICA IDENTITY FULL; INSERT INTO aged VALUES (1, 'x', 5), (2, 'y', 6);"
    "ALTER TABLE aged DROP gone, ADD extra text DEFAULT repeat('d', 5000), ADD n int8 DEFAULT 9;"
    "CREATE TABLE typed (id positive PRIMARY KEY, p pair[], s span, m span_multirange, j jsonb,"
    " at timestamptz, side int, area int GENERATED ALWAYS AS (side * side) STORED);"
    "CREATE TABLE parts (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);"
    "CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10);"
    "CREATE TABLE high (v text, id int NOT NULL);"
    "ALTER TABLE parts ATTACH PARTITION high FOR VALUES FROM (10) TO (20);"
    "CREATE TABLE indexed (a int NOT NULL, b int, c int); CREATE UNIQUE INDEX by_a ON indexed (a)"
    " INCLUDE (b); ALTER TABLE indexed REPLICA IDENTITY USING INDEX by_a; CREATE TABLE bare ();"
    "CREATE FUNCTION noise(n int) RETURNS text LANGUAGE sql AS"
    " 'SELECT string_agg(repeat(md5(g::text), 4), '''') FROM generate_series(1, n) g'";

/* One call each. Those that start with "2: " go through a second session. */
static const char *const workload[] = {
    "INSERT INTO plain SELECT g, 0 FROM generate_series(1, 5000) g",
    "UPDATE plain SET v = 1 WHERE id % 7 = 0; UPDATE plain SET id = -id WHERE id % 11 = 0",
    "CHECKPOINT",
    "DELETE FROM plain WHERE id > 100",
    "COPY plain (id) FROM PROGRAM 'seq 10000 13000'",
    "INSERT INTO docs SELECT g, 0, noise(g), noise(g * 9), noise(g * 9)"
    " FROM generate_series(1, 200, 33) g",
    "UPDATE docs SET hits = 1; UPDATE docs SET a = a || 'x', id = id + 1000 WHERE id > 100",
    "COPY (SELECT id + 2000, 0, raw, a, b FROM docs) TO PROGRAM 'cat > docs.copy'",
    "COPY docs FROM 'docs.copy'",
    "INSERT INTO docs VALUES (5, 0, noise(9000))",
    "INSERT INTO docs VALUES (5, 0, noise(90)), (6, 0, noise(80)) ON CONFLICT (id)"
    " DO UPDATE SET raw = excluded.raw",
    "INSERT INTO plain VALUES (1, 7), (500, 7) ON CONFLICT DO NOTHING",
    "UPDATE aged SET doc = noise(500) WHERE id = 1; UPDATE aged SET kept = 7 WHERE id = 1;"
    " DELETE FROM aged",
    "INSERT INTO typed VALUES (1, ARRAY[('a b', '{1.5,NULL}')::pair, NULL], '[1,2)',"
    " '{[1,2),[5,)}', '{\"a\": [1.10]}', now(), 3)",
    "ALTER TYPE tint ADD VALUE 'new'; ALTER TYPE pair ADD ATTRIBUTE z text",
    "INSERT INTO typed (id, p) VALUES (2, ARRAY[('new', '{}', 'z')::pair])",
    "INSERT INTO parts VALUES (1, 'a'), (12, 'b'); UPDATE parts SET id = 11 WHERE id = 1",
    "INSERT INTO indexed VALUES (1, 2, 3); UPDATE indexed SET b = 5; UPDATE indexed SET a = 2;"
    " DELETE FROM indexed; INSERT INTO bare DEFAULT VALUES",
    "BEGIN; INSERT INTO plain VALUES (601); SAVEPOINT a; INSERT INTO plain VALUES (602);"
    " SAVEPOINT b; UPDATE plain SET v = 9; ALTER TABLE plain ADD never int; RELEASE b;"
    " ROLLBACK TO a; INSERT INTO plain VALUES (603); RELEASE a; INSERT INTO plain VALUES (604);"
    " COMMIT",
    "DO $$ BEGIN FOR i IN 1..1500 LOOP BEGIN INSERT INTO plain VALUES (20000 + i, 1 / (i % 5));"
    " IF i % 5 = 1 THEN RAISE division_by_zero; END IF; EXCEPTION WHEN division_by_zero THEN"
    " INSERT INTO plain VALUES (30000 + i); END; INSERT INTO bare DEFAULT VALUES; END LOOP; END $$",
    "2: BEGIN; INSERT INTO indexed VALUES (7); ALTER TABLE indexed ADD d text, DROP c;"
    " INSERT INTO indexed VALUES (8, 1, 'd')",
    "BEGIN; INSERT INTO plain VALUES (701); SAVEPOINT s; ALTER TABLE high RENAME TO never;"
    " ROLLBACK TO s; INSERT INTO docs VALUES (7, 0, noise(70)); PREPARE TRANSACTION 'early'",
    "BEGIN; INSERT INTO plain VALUES (702); PREPARE TRANSACTION 'never'",
    "INSERT INTO plain VALUES (703)",
    "COMMIT PREPARED 'early'",
    "ROLLBACK PREPARED 'never'",
    "2: UPDATE indexed SET b = 4; ALTER TABLE indexed RENAME b TO e; COMMIT",
    "BEGIN; INSERT INTO child VALUES (1); TRUNCATE plain CASCADE; INSERT INTO plain VALUES (2);"
    " TRUNCATE plain, child, parts; INSERT INTO plain VALUES (3); COMMIT",
    "BEGIN; TRUNCATE plain CASCADE; ROLLBACK",
    "VACUUM FULL docs",
    "UPDATE docs SET raw = noise(60) WHERE id = 1",
    "CLUSTER docs USING docs_pkey; INSERT INTO docs VALUES (8, 0, noise(70))",
    "BEGIN; TRUNCATE docs; SAVEPOINT s; CLUSTER docs; ROLLBACK TO s;"
    " INSERT INTO docs VALUES (1, 0, noise(70)); COMMIT",
    "ALTER TABLE child ADD doc text; INSERT INTO child VALUES (3, noise(2000)); TRUNCATE child;"
    " INSERT INTO child VALUES (3, noise(2001))",
    "CREATE MATERIALIZED VIEW seen AS SELECT * FROM docs",
    "VACUUM (FULL, ANALYZE) pg_class, pg_attribute, pg_type, pg_namespace, pg_index, pg_enum",
    "CHECKPOINT",
    "ALTER TABLE plain ADD late text; INSERT INTO plain VALUES (4, 4, 'late')",
    "CLUSTER pg_class USING pg_class_oid_index",
    "VACUUM ANALYZE",
    "SELECT pg_switch_wal()",
    "SET allow_in_place_tablespaces = on",
    "CREATE TABLESPACE elsewhere LOCATION ''",
    "ALTER TABLE docs SET TABLESPACE elsewhere; UPDATE docs SET b = noise(700) WHERE id = 1",
    "CREATE TEMPORARY TABLE passing AS SELECT 1; CREATE UNLOGGED TABLE unlogged AS SELECT 1",
    "CREATE DATABASE other",
    "DELETE FROM docs; UPDATE plain SET late = 'last'",
};

enum pace {
    LIVE,
    FROM_BEHIND,
    RESTARTING
};

static void run_workload(struct rig *rig, enum pace pace)
{
    PGconn *sessions[] = {sql_connect(rig->source), sql_connect(rig->source)};
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    for (size_t index = 0; index < G_N_ELEMENTS(workload); index++) {
        bool second = g_str_has_prefix(workload[index], "2: ");
        sql_session_run(sessions[second], "%s", workload[index] + (second ? 3 : 0));
        bool all_open = strstr(workload[index], "(703)") != NULL;
        if (pace != RESTARTING || (!all_open && g_rand_int_range(random, 0, 3) > 0))
            continue;
        if (all_open)
            rig_await_checkpoint(rig);
        rig_stop(rig);
        rig_lose_tail(rig);
        rig_start(rig);
        atomic_store(&rig->stalled, index > 26 && g_rand_boolean(random));
    }
    PQfinish(sessions[0]);
    PQfinish(sessions[1]);
}

static void compare(struct server_options options, enum pace pace, enum log_source log)
{
    require_postgresql(options.version);
    struct rig *rig = rig_new(server_new_with(options), "*");
    rig->plan.source = log;
    sql_run(rig->source, "%s", tables);
    oracle_start(rig->source);
    rig_start(rig);
    if (pace == FROM_BEHIND)
        rig_stop(rig);
    run_workload(rig, pace);
    sql_run(server_connection_string(rig->server, "other"),
            "CREATE TABLE plain AS SELECT 1 AS id; TRUNCATE plain");
    if (pace == FROM_BEHIND)
        rig_start(rig);
    /* The oracle knows only rows. */
    g_autoptr(GString) captured = g_string_new(rig_changes(rig));
    cr_assert_eq(g_string_replace(captured, "reload public.indexed had a column renamed\n", "", 0),
                 1);
    const char *reshaped = "reload public.typed holds a composite type whose fields changed\n";
    cr_assert_eq(g_string_replace(captured, reshaped, "", 0), 1);
    assert_same_changes(captured->str, oracle_changes(rig->source));
    rig_free(rig);
}

Test(decoding, live_on_15)
{
    compare((struct server_options){15, STRINGS("wal_compression = pglz"), NULL}, LIVE,
            LOG_SOURCE_FILES);
}

Test(decoding, from_behind_on_18)
{
    compare((struct server_options){18, STRINGS("wal_compression = lz4"), NULL}, FROM_BEHIND,
            LOG_SOURCE_FILES);
}

Test(decoding, restarting_on_15_with_small_segments)
{
    compare((struct server_options){15, STRINGS("wal_compression = zstd"),
                                    STRINGS("--wal-segsize=1", "--data-checksums")},
            RESTARTING, LOG_SOURCE_STREAM);
}

Test(decoding, restarting_on_18_without_page_images)
{
    compare((struct server_options){18, STRINGS("full_page_writes = off"), NULL}, RESTARTING,
            LOG_SOURCE_FILES);
}

Test(decoding, every_version_at_every_pace)
{
    for (int version = SERVER_OLDEST_VERSION; version <= SERVER_NEWEST_VERSION; version++) {
        bool untested = version != SERVER_OLDEST_VERSION && version != SERVER_NEWEST_VERSION;
        for (enum pace pace = LIVE; pace <= RESTARTING; pace++) {
            if (server_version_installed(version) && (test_full() || (untested && pace == LIVE)))
                compare((struct server_options){.version = version}, pace, LOG_SOURCE_STREAM);
            if (server_version_installed(version) && test_full())
                compare((struct server_options){.version = version}, pace, LOG_SOURCE_FILES);
        }
    }
    if (!test_full() && !server_version_installed(16) && !server_version_installed(17))
        skip_test("PostgreSQL 16 and 17 are not installed, and TAILRACE_TEST_FULL is not set");
}

Test(decoding, pgbench_through_restarts)
{
    struct rig *rig = rig_new(server_new(), "*");
    const char *pgbench = server_program(rig->server, "pgbench");
    child_check(.arguments = STRINGS(pgbench, "-iq", rig->source));
    oracle_start(rig->source);
    rig_start(rig);
    struct child *load =
        child_start(.arguments = STRINGS(pgbench, "-c4", "-t1000", "-n", rig->source));
    while (child_wait(load, 0.1) == CHILD_RUNNING) {
        rig_stop(rig);
        rig_start(rig);
    }
    cr_assert_eq(child_wait(load, 0), 0);
    const char *captured = rig_changes(rig);
    assert_same_changes(captured, oracle_changes(rig->source));
    rig_free(rig);
}

Test(decoding, racing_upserts_leave_no_cancelled_rows)
{
    struct rig *rig = rig_new(server_new(), "*");
    /* The slow index comes first, so that the unique one finds rivals after the heap insert. */
    sql_run(rig->source,
            "CREATE FUNCTION slow(id int) RETURNS int IMMUTABLE LANGUAGE sql"
            " AS 'SELECT id FROM pg_sleep(0.002)'; CREATE TABLE t (id int, doc text);"
            "ALTER TABLE t ALTER doc SET STORAGE EXTERNAL; CREATE INDEX ON t (slow(id));"
            "ALTER TABLE t ADD PRIMARY KEY (id)");
    oracle_start(rig->source);
    rig_start(rig);
    const char *script = scratch_write(
        "upsert.sql", "INSERT INTO t SELECT count(*), repeat(random()::text, 200) FROM t"
                      " ON CONFLICT (id) DO UPDATE SET doc = excluded.doc");
    child_check(.arguments = STRINGS(server_program(rig->server, "pgbench"), "-c4", "-t50", "-n",
                                     "-f", script, rig->source));
    const char *captured = rig_changes(rig);
    assert_same_changes(captured, oracle_changes(rig->source));
    rig_free(rig);
}
