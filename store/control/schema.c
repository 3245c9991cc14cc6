#include "store/control/schema.h"

#include <assert.h>

#include "dataplane/base/embed.h"
#include "store/control/exceptions.h"
#include "store/lmdb/format.h"
#include "store/state/state.h"

/* Of the oldest version. A new schema takes the steps too, so it is the same as a migrated one. */
static const char definitions[] =
    "CREATE TABLE tailrace.format (version integer PRIMARY KEY);\n"
    "CREATE TABLE tailrace.progress (\n"
    "    cluster text, subscription text,\n"
    "    epoch bigint NOT NULL DEFAULT 0,\n"
    "    incarnation bigint NOT NULL DEFAULT 0,\n"
    "    generation bigint NOT NULL DEFAULT 0,\n"
    "    position pg_lsn NOT NULL DEFAULT '0/0',\n"
    "    spill_position pg_lsn NOT NULL DEFAULT '0/0',\n"
    "    anchor bytea NOT NULL DEFAULT '', spill_anchor bytea NOT NULL DEFAULT '',\n"
    "    forebear bigint NOT NULL DEFAULT 0,\n"
    "    source_identity text NOT NULL DEFAULT '', target text NOT NULL DEFAULT '',\n"
    "    paused boolean NOT NULL DEFAULT false, delay_nanoseconds bigint NOT NULL DEFAULT 0,\n"
    "    seal bigint NOT NULL DEFAULT 0, ticket bigint NOT NULL DEFAULT 0,\n"
    "    PRIMARY KEY (cluster, subscription)) WITH (fillfactor = 10);\n"
    "CREATE TABLE tailrace.loads (\n"
    "    cluster text, subscription text,\n"
    "    epoch bigint NOT NULL DEFAULT 0,\n"
    "    edition bigint NOT NULL DEFAULT 0,\n"
    "    PRIMARY KEY (cluster, subscription));\n"
    "CREATE TABLE tailrace.tables (\n"
    "    cluster text, subscription text, table_name text,\n"
    "    state text NOT NULL, phase text NOT NULL, detail text NOT NULL,\n"
    "    contents text NOT NULL,\n"
    "    position pg_lsn NOT NULL,\n"
    /* A dump names a regclass, so in a restored one it is still the same table. */
    "    table_oid regclass NOT NULL,\n"
    "    retry_after timestamptz NOT NULL,\n"
    "    method text NOT NULL, columns text[] NOT NULL DEFAULT '{}',\n"
    "    target_name text NOT NULL DEFAULT '', share text NOT NULL DEFAULT '',\n"
    "    mapping bigint NOT NULL DEFAULT 0, cut jsonb,\n"
    "    PRIMARY KEY (cluster, subscription, table_name));\n"
    "CREATE INDEX writers ON tailrace.tables (target_name);\n"
    "CREATE UNIQUE INDEX one_writer ON tailrace.tables (target_name)\n"
    "    WHERE " CONTROL_OWNED_TABLE " AND share = '';\n"
    "CREATE TABLE tailrace.copies (\n"
    "    cluster text, subscription text, table_name text,\n"
    "    position pg_lsn NOT NULL, fingerprint bigint NOT NULL,\n"
    "    pages int8multirange NOT NULL, stage text NOT NULL, row_count bigint NOT NULL,\n"
    "    PRIMARY KEY (cluster, subscription, table_name));\n"
    "CREATE TABLE tailrace.foreign_keys (\n"
    "    cluster text, table_oid regclass, name text, referenced regclass NOT NULL,\n"
    "    restoration text, validation text,\n"
    "    PRIMARY KEY (cluster, table_oid, name));\n"
    "CREATE TABLE tailrace.objects (\n"
    "    cluster text, subscription text, key text, name text NOT NULL, facts text NOT NULL,\n"
    "    digest bigint NOT NULL, contents text NOT NULL DEFAULT '',\n"
    "    schema_name text NOT NULL DEFAULT '',\n"
    "    PRIMARY KEY (cluster, subscription, key));\n"
    "CREATE INDEX object_names ON tailrace.objects USING hash (name);\n"
    "CREATE TABLE tailrace.ignored (\n"
    "    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,\n"
    "    cluster text NOT NULL, subscription text NOT NULL, table_name text NOT NULL,\n"
    "    source_position pg_lsn NOT NULL, source_time timestamptz NOT NULL,\n"
    "    source_xid bigint NOT NULL, changes bigint NOT NULL, reason text NOT NULL);\n"
    "CREATE TABLE tailrace.exceptions (\n"
    "    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,\n"
    "    recorded_at timestamptz NOT NULL DEFAULT now(),\n"
    "    cluster text NOT NULL, subscription text NOT NULL, table_name text NOT NULL,\n"
    "    source_position pg_lsn NOT NULL, source_time timestamptz NOT NULL,\n"
    "    source_xid bigint NOT NULL,\n"
    "    operation text NOT NULL, reason text NOT NULL, applied boolean NOT NULL,\n"
    "    state text NOT NULL, sqlstate text, message text NOT NULL,\n"
    "    old_row jsonb, new_row jsonb, target_row jsonb, change bytea NOT NULL, rule text);\n"
    "CREATE INDEX open_exceptions ON tailrace.exceptions (state, table_name, source_position)\n"
    "    WHERE " EXCEPTION_IS_OPEN ";\n"
    "CREATE TABLE tailrace.monitor (\n"
    "    cluster text NOT NULL, subscription text NOT NULL,\n"
    "    started_at timestamptz NOT NULL, ended_at timestamptz NOT NULL, state text NOT NULL,\n"
    "    transactions bigint NOT NULL, rows bigint NOT NULL,\n"
    "    peak_lag_seconds float8, peak_queue_bytes bigint,\n"
    "    capture_seconds float8, capture_transaction_seconds float8, queue_seconds float8,\n"
    "    apply_seconds float8, end_to_end_seconds float8, total_seconds float8,\n"
    "    heartbeat_seconds float8, total_buckets bigint[] NOT NULL, capture jsonb, apply jsonb);\n"
    "CREATE INDEX monitor_times ON tailrace.monitor (ended_at);\n"
    "CREATE TABLE tailrace.skips (\n"
    "    cluster text, subscription text, position pg_lsn,\n"
    "    PRIMARY KEY (cluster, subscription, position));\n"
    "CREATE TABLE tailrace.stripes (\n"
    "    cluster text, subscription text, node text, stripe integer NOT NULL,\n"
    "    PRIMARY KEY (cluster, subscription, node), UNIQUE (cluster, subscription, stripe));\n"
    "CREATE TABLE tailrace.courses (\n"
    "    cluster text, subscription text, course jsonb NOT NULL,\n"
    "    PRIMARY KEY (cluster, subscription));\n"
    "CREATE TABLE tailrace.merged (\n"
    "    cluster text, subscription text, xid bigint, position pg_lsn,\n"
    "    PRIMARY KEY (cluster, subscription, xid));\n"
    "CREATE FUNCTION tailrace.empty_tables(tables regclass[]) RETURNS void LANGUAGE plpgsql\n"
    "SET search_path = pg_catalog, pg_temp AS $$\n"
    "DECLARE\n"
    "    names text[] := ARRAY(SELECT CASE WHEN relkind = 'r' THEN 'ONLY ' ELSE '' END\n"
    "        || oid::regclass::text FROM pg_class WHERE oid = ANY (tables::oid[]));\n"
    "    name text;\n"
    "BEGIN\n"
    "    EXECUTE 'TRUNCATE ' || array_to_string(names, ', ');\n"
    "EXCEPTION WHEN feature_not_supported OR insufficient_privilege THEN\n"
    "    -- A foreign key from some other table forbids TRUNCATE, even under the replica role.\n"
    "    FOREACH name IN ARRAY names LOOP EXECUTE 'DELETE FROM ' || name; END LOOP;\n"
    "END $$;\n"
    "CREATE FUNCTION tailrace.drop_unfinished_index(name text) RETURNS void LANGUAGE plpgsql\n"
    "SET search_path = pg_catalog, pg_temp AS $$\n"
    "BEGIN\n"
    "    IF EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass(name) AND NOT indisvalid)\n"
    "    THEN EXECUTE 'DROP INDEX ' || name::regclass; END IF;\n"
    "END $$;\n"
    "CREATE FUNCTION tailrace.key_is_taken() RETURNS boolean LANGUAGE plpgsql AS $$\n"
    "BEGIN\n"
    "    RAISE unique_violation USING MESSAGE = 'its key is that of a row from another source';\n"
    "END $$;\n"
    "CREATE FUNCTION tailrace.wrong_count(bigint) RETURNS void LANGUAGE plpgsql AS $$\n"
    "BEGIN\n"
    "    RAISE 'a change to one row found %', $1\n"
    "        USING ERRCODE = '" CONTROL_WRONG_COUNT_SQLSTATE "';\n"
    "END $$;\n";

EMBED_TEXT(control_comments_sql, "store/control/comments.sql");

/* One for each version after the oldest. They run beside apply, so they must not block its writes.
 */
static const struct {
    const char *purpose;
    const char *sql;
} steps[] = {
    {"its tables get comments that say what they are for", control_comments_sql},
};

static_assert(G_N_ELEMENTS(steps) == CONTROL_SCHEMA_VERSION - CONTROL_SCHEMA_OLDEST,
              "each version needs a step");

/* All but the first have a column `cluster`. */
static const char *const tables[] = {"format",       "monitor", "exceptions", "skips",   "ignored",
                                     "foreign_keys", "copies",  "objects",    "tables",  "loads",
                                     "stripes",      "courses", "merged",     "progress"};
static const char *const functions[] = {"empty_tables", "drop_unfinished_index", "key_is_taken",
                                        "wrong_count"};

/* Appends the statement for each object. */
static void for_all_objects(GString *sql, const char *verb, const char *rest)
{
    for (size_t index = 0; index < G_N_ELEMENTS(tables); index++)
        g_string_append_printf(sql, "%s TABLE tailrace.%s%s;\n", verb, tables[index], rest);
    for (size_t index = 0; index < G_N_ELEMENTS(functions); index++)
        g_string_append_printf(sql, "%s FUNCTION tailrace.%s%s;\n", verb, functions[index], rest);
}

static bool read_version(struct pg *pg, uint32_t *version, struct error *error)
{
    const struct version_range range = {CONTROL_SCHEMA_OLDEST, CONTROL_SCHEMA_VERSION};
    g_autofree char *text =
        pg_value(pg, "SELECT coalesce(max(version), 0) FROM tailrace.format", NULL, error);
    if (text == NULL)
        return fail_within(error, "cannot read the control schema; let the role own the schema "
                                  "tailrace and all that is in it");
    uint64_t found = g_ascii_strtoull(text, NULL, 10);
    if (!version_range_has(range, found))
        return fail(error, ERROR_OPERATOR,
                    "the control schema has format version %s, and this program reads %s; %s", text,
                    version_range_text(range).text, version_range_fix(range, found));
    *version = (uint32_t)found;
    return true;
}

bool control_schema_version(struct pg *pg, uint32_t *version, struct error *error)
{
    *version = 0;
    g_autoptr(PGresult) found =
        pg_query(pg,
                 "SELECT EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid"
                 " AND relname = 'format') FROM pg_namespace n WHERE nspname = 'tailrace'",
                 NULL, error);
    if (found == NULL)
        return false;
    if (PQntuples(found) == 0)
        return true;
    if (!pg_flag(found, 0, 0))
        return fail(error, ERROR_OPERATOR,
                    "the database has a schema named tailrace that Tailrace did not make, and it "
                    "needs the name; rename that one, as in ALTER SCHEMA tailrace RENAME TO other");
    return read_version(pg, version, error);
}

bool control_schema_exists(struct pg *pg, bool *exists, struct error *error)
{
    uint32_t version = 0;
    bool is_known = control_schema_version(pg, &version, error);
    *exists = version != 0;
    return is_known;
}

static void append_steps(GString *sql, uint32_t from, uint32_t to)
{
    for (uint32_t version = from; version < to; version++)
        g_string_append(sql, steps[version - CONTROL_SCHEMA_OLDEST].sql);
}

static char *creation_sql(const char *owner, uint32_t version)
{
    g_autoptr(GString) role = g_string_new(NULL);
    sql_append_identifier(role, owner);
    GString *sql = g_string_new(NULL);
    g_string_printf(sql, "BEGIN;\nCREATE SCHEMA tailrace AUTHORIZATION %s;\n%s", role->str,
                    definitions);
    append_steps(sql, CONTROL_SCHEMA_OLDEST, version);
    g_string_append_printf(sql, "INSERT INTO tailrace.format VALUES (%u);\n", version);
    for_all_objects(sql, "ALTER", g_string_prepend(role, " OWNER TO ")->str);
    g_string_append(sql, "COMMIT;");
    return g_string_free(sql, FALSE);
}

char *control_schema_sql(const char *owner)
{
    return creation_sql(owner, CONTROL_SCHEMA_VERSION);
}

char *control_schema_sql_for(const struct pg *pg)
{
    const struct state *state = pg_database(pg)->state;
    bool is_held_back =
        state != NULL && data_dir_version(state_directory(state)) < STORE_FORMAT_VERSION;
    return creation_sql(pg_identity(pg)->user,
                        is_held_back ? CONTROL_SCHEMA_OLDEST : CONTROL_SCHEMA_VERSION);
}

const char *control_schema_step(uint32_t version)
{
    assert(version > CONTROL_SCHEMA_OLDEST && version <= CONTROL_SCHEMA_VERSION);
    return steps[version - CONTROL_SCHEMA_OLDEST - 1].purpose;
}

/* The lock keeps out only another migration. The timeout outlasts deadlock_timeout, after which an
 * autovacuum gives way. */
static bool take_steps(struct pg *pg, struct error *error)
{
    uint32_t version = 0;
    if (!pg_run(pg,
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '5s';"
                " LOCK tailrace.format IN EXCLUSIVE MODE",
                NULL, error) ||
        !read_version(pg, &version, error))
        return false;
    g_autoptr(GString) sql = g_string_new(NULL);
    append_steps(sql, version, CONTROL_SCHEMA_VERSION);
    g_string_append_printf(sql, "UPDATE tailrace.format SET version = %d; COMMIT",
                           CONTROL_SCHEMA_VERSION);
    return pg_run(pg, sql->str, NULL, error);
}

bool control_schema_migrate(struct pg *pg, struct error *error)
{
    if (take_steps(pg, error))
        return true;
    if (strcmp(pg_sqlstate(pg), "55P03") == 0)
        fail(error, ERROR_UNAVAILABLE,
             "another transaction holds a lock that it needs; let that one end, or end it");
    else if (strcmp(pg_sqlstate(pg), "42501") == 0)
        fail(error, ERROR_OPERATOR,
             "%s; let the role own the schema tailrace and all that is in it", error->text);
    struct error ignored;
    pg_run(pg, "ROLLBACK", NULL, &ignored);
    return fail_within(error, "cannot migrate the control schema");
}

#define CLUSTERS_SQL \
    "SELECT cluster FROM tailrace.progress UNION SELECT cluster FROM tailrace.courses"

char *control_schema_other_clusters(struct pg *pg, const char *cluster, struct error *error)
{
    return pg_value(pg,
                    "SELECT string_agg(cluster, ', ' ORDER BY cluster) FROM (" CLUSTERS_SQL
                    ") users WHERE cluster <> $1",
                    PG_ARGUMENTS(cluster), error);
}

bool control_schema_removal(struct pg *pg, const char *cluster, char **sql, bool *whole,
                            struct error *error)
{
    bool exists = false;
    *sql = NULL;
    if (!control_schema_exists(pg, &exists, error))
        return false;
    if (!exists)
        return true;
    g_autoptr(PGresult) use =
        pg_query(pg,
                 "WITH users AS (" CLUSTERS_SQL ")"
                 " SELECT EXISTS (SELECT FROM users WHERE cluster <> $1),"
                 " EXISTS (SELECT FROM users WHERE cluster = $1), quote_literal($1),"
                 " (SELECT string_agg(format(E'DROP TABLE IF EXISTS tailrace.%I;\\n', stage), '')"
                 " FROM tailrace.copies WHERE cluster = $1 AND stage <> '')",
                 PG_ARGUMENTS(cluster), error);
    if (use == NULL)
        return false;
    *whole = !pg_flag(use, 0, 0);
    GString *text = g_string_new(PQgetvalue(use, 0, 3));
    /* Without CASCADE, so that a user's view on one of them is not lost in silence. */
    if (*whole) {
        for_all_objects(text, "DROP", "");
        g_string_append(text, "DROP SCHEMA tailrace;");
    }
    for (size_t index = 1; !*whole && pg_flag(use, 0, 1) && index < G_N_ELEMENTS(tables); index++)
        g_string_append_printf(text, "DELETE FROM tailrace.%s WHERE cluster = %s;\n", tables[index],
                               PQgetvalue(use, 0, 2));
    *sql = g_string_free(text, text->len == 0);
    return true;
}
