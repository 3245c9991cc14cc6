#include "store/control/fence.h"

#include <xxhash.h>

#include "dataplane/base/clock.h"
#include "store/control/marker.h"

#define LOOK_PAUSE MILLISECOND

#define OPEN_BODY "BEGIN RETURN NULL; END"

/* The fences whose names start with $1. */
#define FUNCTIONS                                                               \
    "(SELECT oid FROM pg_proc WHERE pronamespace = to_regnamespace('tailrace')" \
    " AND starts_with(proname, $1))"

#define WANTED                                                                             \
    "WITH RECURSIVE wanted (oid) AS (SELECT oid FROM pg_class WHERE oid = ANY ($2::oid[])" \
    " AND relkind IN ('r', 'p')"                                                           \
    " UNION SELECT inhparent FROM wanted JOIN pg_inherits ON inhrelid = oid)"

/* A trigger's argument is the transaction that made it, so any later change to it shows. */
static const char triggers_sql[] =
    WANTED " SELECT coalesce(w.oid, tgrelid), coalesce(w.oid, tgrelid)::regclass,"
           " w.oid IS NOT NULL, tgrelid IS NOT NULL,"
           " tgenabled = 'O' AND encode(tgargs, 'escape') = t.xmin::text || '\\000'"
           " FROM wanted w FULL JOIN (SELECT xmin, * FROM pg_trigger WHERE tgfoid IN " FUNCTIONS
           ") t ON tgrelid = w.oid";

enum {
    TRIGGER_OID,
    TRIGGER_TABLE,
    TRIGGER_IS_WANTED,
    TRIGGER_EXISTS,
    TRIGGER_IS_INTACT
};

/* Of both the function and the triggers. */
static char *name_of(const struct progress_key *key)
{
    GString *name = g_string_new(NULL);
    g_string_printf(name, "tailrace_fence_%08x_", XXH32(key->cluster, strlen(key->cluster), 0));
    if (key->subscription != NULL)
        g_string_append_printf(name, "%08x",
                               XXH32(key->subscription, strlen(key->subscription), 0));
    return g_string_free(name, FALSE);
}

/* While it waits for a lock, the application's statements wait behind it. */
static bool change(struct pg *pg, const struct progress_key *key, const char *sql, bool flushes,
                   struct error *error)
{
    g_autofree char *origin = marker_origin(key->cluster, FENCE_ORIGIN);
    g_autofree char *whole =
        g_strdup_printf("SET LOCAL lock_timeout = '100ms'; SET LOCAL synchronous_commit = %s;"
                        " SELECT " MARKER_EMIT("'%s'") "; %s",
                        flushes ? "local" : "off", origin, sql);
    return pg_run(pg, whole, NULL, error);
}

/* Names have only letters, digits, _ and -. */
bool fence_set(struct pg *pg, const struct progress_key *key, const char *primary, bool *was_closed,
               struct error *error)
{
    g_autofree char *name = name_of(key);
    g_autofree char *body =
        primary == NULL
            ? g_strdup(OPEN_BODY)
            : g_strdup_printf("BEGIN RAISE read_only_sql_transaction USING MESSAGE = 'Tailrace has "
                              "fenced the table ' || TG_TABLE_NAME || ' against writes', HINT = "
                              "'Subscription %s takes them on node %s.'; END",
                              key->subscription, primary);
    g_autofree char *found = pg_value(pg, "SELECT prosrc FROM pg_proc WHERE oid IN " FUNCTIONS,
                                      PG_ARGUMENTS(name), error);
    if (found == NULL)
        return false;
    *was_closed = g_str_has_prefix(found, "BEGIN RAISE");
    g_autofree char *sql = g_strdup_printf(
        "CREATE OR REPLACE FUNCTION tailrace.%s() RETURNS trigger LANGUAGE plpgsql AS $$%s$$", name,
        body);
    return strcmp(found, body) == 0 || change(pg, key, sql, true, error);
}

static char *trigger_sql(const char *name, const char *table, bool is_wanted)
{
    if (!is_wanted)
        return g_strdup_printf("DROP TRIGGER %s ON %s", name, table);
    g_autoptr(GString) block = g_string_new("BEGIN EXECUTE ");
    g_autofree char *head = g_strdup_printf(
        "CREATE OR REPLACE TRIGGER %s BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s"
        " EXECUTE FUNCTION tailrace.%s(",
        name, table, name);
    sql_append_literal(block, head);
    g_string_append(block, " || quote_literal(pg_current_xact_id()::xid) || ')'; END");
    GString *sql = g_string_new("DO ");
    sql_append_literal(sql, block->str);
    return g_string_free(sql, FALSE);
}

bool fence_cover(struct pg *pg, const struct progress_key *key, const char *tables,
                 GHashTable *covered, char **breached, struct error *error)
{
    g_autofree char *name = name_of(key);
    g_autoptr(PGresult) rows = pg_query(pg, triggers_sql, PG_ARGUMENTS(name, tables), error);
    bool is_whole = rows != NULL;
    bool has_acted = false;
    for (int row = 0; row < PQntuples(rows) && PQstatus(pg_connection(pg)) == CONNECTION_OK;
         row++) {
        void *oid = GUINT_TO_POINTER((uint32_t)pg_number(rows, row, TRIGGER_OID));
        const char *table = PQgetvalue(rows, row, TRIGGER_TABLE);
        bool is_wanted = pg_flag(rows, row, TRIGGER_IS_WANTED);
        bool is_done = is_wanted && pg_flag(rows, row, TRIGGER_IS_INTACT);
        bool was_there = g_hash_table_remove(covered, oid) || pg_flag(rows, row, TRIGGER_EXISTS);
        if (is_wanted && !is_done && was_there && *breached == NULL)
            *breached = g_utf8_make_valid(table, -1);
        g_autofree char *sql = is_done ? NULL : trigger_sql(name, table, is_wanted);
        struct error fault;
        has_acted |= !is_done;
        if (!is_done && !change(pg, key, sql, false, &fault))
            is_whole = fail(error, fault.kind, "cannot %s %s: %s",
                            is_wanted ? "fence" : "take the fence off", table, fault.text);
        else if (is_wanted)
            g_hash_table_add(covered, oid);
    }
    return is_whole && (!has_acted || change(pg, key, "", true, error));
}

bool fence_require_rights(struct pg *pg, const char *tables, struct error *error)
{
    g_autoptr(PGresult) denied = pg_query(
        pg,
        WANTED " SELECT min(oid::regclass::text), count(*), quote_ident(current_user), $1::text"
               " FROM wanted WHERE NOT has_table_privilege(oid, 'TRIGGER')",
        PG_ARGUMENTS("", tables), error);
    return denied != NULL &&
           (pg_number(denied, 0, 1) == 0 ||
            fail(error, ERROR_OPERATOR,
                 "the role may not fence %s (%s in all); run GRANT TRIGGER ON %s TO %s",
                 PQgetvalue(denied, 0, 0), PQgetvalue(denied, 0, 1), PQgetvalue(denied, 0, 0),
                 PQgetvalue(denied, 0, 2)));
}

/* A session sees the new function once it takes a lock, so only those that hold one can write. */
static const char writers_sql[] =
    "SELECT array_agg(DISTINCT virtualtransaction), min(pid) FROM pg_locks"
    " WHERE locktype = 'relation' AND granted AND mode ~ '^(Row|ShareRow|Access)?Exclusive'"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    " AND relation IN (SELECT tgrelid FROM pg_trigger WHERE tgfoid IN " FUNCTIONS ")"
    " AND ($2::text[] = '{}' OR virtualtransaction = ANY ($2))";

bool fence_await_writers(struct pg *pg, const struct progress_key *key, uint64_t deadline,
                         struct error *error)
{
    g_autofree char *name = name_of(key);
    g_autofree char *left = g_strdup("{}");
    for (;;) {
        g_autoptr(PGresult) writers = pg_query(pg, writers_sql, PG_ARGUMENTS(name, left), error);
        if (writers == NULL || !fence_require_none_prepared(pg, error))
            return false;
        if (PQgetisnull(writers, 0, 0))
            return true;
        if (clock_now() >= deadline || !halt_pause(pg_database(pg)->halt, LOOK_PAUSE))
            return fail(error, ERROR_UNAVAILABLE,
                        "process %s on node %s has written in a transaction that is still open; "
                        "end it",
                        PQgetvalue(writers, 0, 1), pg_database(pg)->node);
        g_free(left);
        left = g_strdup(PQgetvalue(writers, 0, 0));
    }
}

bool fence_require_none_prepared(struct pg *pg, struct error *error)
{
    g_autofree char *name = pg_value(
        pg, "SELECT quote_literal(gid) FROM pg_prepared_xacts WHERE database = current_database()",
        NULL, error);
    return name != NULL &&
           (name[0] == '\0' || fail(error, ERROR_UNAVAILABLE,
                                    "node %s has a prepared transaction, which no fence stops; run "
                                    "COMMIT PREPARED %s or ROLLBACK PREPARED there",
                                    pg_database(pg)->node, name));
}

bool fence_count(struct pg *pg, const struct progress_key *key, unsigned *count,
                 struct error *error)
{
    g_autofree char *name = name_of(key);
    g_autoptr(PGresult) functions = pg_query(pg, FUNCTIONS, PG_ARGUMENTS(name), error);
    *count = (unsigned)PQntuples(functions);
    return functions != NULL;
}

/* Table by table, so that no two locks are held at once. The triggers of tables that have another
 * owner can only go with the function. */
bool fence_remove(struct pg *pg, const struct progress_key *key, struct error *error)
{
    g_autofree char *name = name_of(key);
    g_autoptr(PGresult) steps = pg_query(
        pg,
        "SELECT 1, format('CREATE OR REPLACE FUNCTION %s RETURNS trigger LANGUAGE plpgsql AS %L',"
        " oid::regprocedure, '" OPEN_BODY "') FROM " FUNCTIONS " f"
        " UNION ALL SELECT 2, format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass)"
        " FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid"
        " WHERE tgfoid IN " FUNCTIONS " AND pg_has_role(relowner, 'USAGE')"
        " UNION ALL SELECT 3, format('DROP FUNCTION %s CASCADE', oid::regprocedure)"
        " FROM " FUNCTIONS " f ORDER BY 1",
        PG_ARGUMENTS(name), error);
    for (int row = 0; row < PQntuples(steps); row++) {
        if (!change(pg, key, PQgetvalue(steps, row, 1), pg_number(steps, row, 0) != 2, error))
            return fail_within(error, "cannot take the fence's triggers away");
    }
    return steps != NULL;
}
