#include "store/schema/facts.h"

#include <pthread.h>

#include "dataplane/base/embed.h"

EMBED_TEXT(facts_listing_sql, "store/schema/listing.sql");
EMBED_TEXT(facts_details_sql, "store/schema/details.sql");

static const char names_sql[] =
    " SELECT key, json_strip_nulls(json_build_object('kind', kind, 'schema', schema, 'name', name,"
    " 'arguments', arguments, 'parent', (SELECT '1259:' || inhparent FROM pg_inherits"
    "  JOIN pg_class c ON c.oid = inhrelid"
    "  WHERE class = 1259 AND inhrelid = o.oid AND relispartition))) FROM objects o";

/* Of the one whose OID is `oid`, piece by piece. Its size is found by seeking. */
#define LARGE_OBJECT_SUM                                                                          \
    "(SELECT md5(string_agg(md5(lo_get(oid, place, 8388608)), '' ORDER BY place))"                \
    " FROM (SELECT lo_lseek64(handle, 0, 2) + lo_close(handle) FROM lo_open(oid, 262144) handle)" \
    " whole (size), generate_series(0, size, 8388608) place)"

#define MAY_READ_LARGE_OBJECT                                                   \
    "(pg_has_role(lomowner, 'USAGE') OR EXISTS (SELECT FROM aclexplode(lomacl)" \
    " WHERE privilege_type = 'SELECT' AND (grantee = 0 OR pg_has_role(grantee, 'USAGE'))))"

#define MAY_READ(catalog) "has_table_privilege('" catalog "', 'SELECT')"

/* Queries that not every role may run. Each gives keys, and more members for those objects. A role
 * that is no superuser sees only its own jobs. */
static const struct {
    const char *condition;
    const char *sql;
    bool of_source; /* A target has no use for it. */
    bool adds;      /* Its objects are in no listing. */
    bool has_policy;
} further[] = {
    {MAY_READ("pg_authid"),
     "SELECT '1260:' || oid, json_build_object('secret', quote_literal(rolpassword), 'set',"
     " json_build_object('password', encode(sha256(rolpassword::bytea), 'hex')))"
     " FROM pg_authid WHERE rolpassword IS NOT NULL ORDER BY oid",
     false, false, false},
    {"NOT " MAY_READ("pg_authid"),
     "SELECT '1260:' || oid, '{\"hides_password\": true}' FROM pg_roles WHERE rolcanlogin"
     " ORDER BY oid",
     true, false, false},
    {MAY_READ("pg_largeobject"),
     "SELECT '2613:' || loid, json_build_object('contents', count(*) || ' ' ||"
     " sum(hashtext(concat(xmin, ' ', pageno)))) FROM pg_largeobject GROUP BY loid ORDER BY loid",
     true, false, false},
    {"NOT " MAY_READ("pg_largeobject"),
     "SELECT '2613:' || oid, CASE WHEN " MAY_READ_LARGE_OBJECT
     " THEN json_build_object('contents', " LARGE_OBJECT_SUM ") ELSE json_build_object('note',"
     " 'has contents that Tailrace may not read on the source; GRANT SELECT on it there') END"
     " FROM pg_largeobject_metadata ORDER BY oid",
     true, false, false},
    {"EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
     " WHERE (nspname, relname) = ('cron', 'job') AND has_schema_privilege(n.oid, 'USAGE')"
     " AND has_table_privilege(c.oid, 'SELECT'))",
     "SELECT '0:' || jobid, json_build_object('kind', 'JOB', 'schema', '', 'name',"
     " coalesce(jobname, 'job ' || jobid), 'parts', '{}'::json, 'set', '{}'::json,"
     " 'runs', active, 'definition', format('%L, %L, %s, nullif(%L, current_user::text)',"
     " schedule, command,"
     " CASE database WHEN current_database() THEN 'current_database()::text'"
     " ELSE quote_literal(database) END, coalesce(map ->> username, username)))"
     " FROM cron.job, owners ORDER BY jobid",
     false, true, true},
};

/* A name in an SQL_ASCII database may be no UTF-8. Such an object gets only a note. */
static json_t *parse_row(const PGresult *rows, int row)
{
    const char *text = PQgetvalue(rows, row, 1);
    json_t *object = json_loads(text, 0, NULL);
    if (object != NULL)
        return object;
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    object = json_loads(valid, 0, NULL);
    json_object_set_new(object, "unreadable", json_true());
    json_object_set_new(object, "note", json_string("has text that is not UTF-8, and is left out"));
    return object;
}

/* GLib has a lock of its own here, which TSan cannot see. */
static const char *keep_for_ever(const char *text)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    const char *kept = g_intern_string(text);
    pthread_mutex_unlock(&lock);
    return kept;
}

static json_t *ask(struct pg *pg, const struct facts_query *query, const char *tail,
                   struct error *error)
{
    json_auto_t *options =
        json_pack("{so* so* so* sO*}", "whole", query->whole ? json_true() : NULL, "outline",
                  query->outline ? json_true() : NULL, "of_target",
                  query->of_target ? json_true() : NULL, "owners", query->owners);
    g_autofree char *options_text = json_dumps(options, JSON_COMPACT);
    g_autofree char *sql = g_strconcat(facts_listing_sql, tail, NULL);
    g_autoptr(PGresult) rows = pg_query_often(
        pg, keep_for_ever(sql),
        PG_ARGUMENTS(options_text, query->wanted != NULL ? query->wanted : "{}"), error);
    json_t *facts = rows != NULL ? json_object() : NULL;
    for (int row = 0; row < PQntuples(rows); row++)
        json_object_set_new(facts, PQgetvalue(rows, row, 0), parse_row(rows, row));
    return facts;
}

json_t *facts_list(struct pg *pg, const struct facts_query *query, struct error *error)
{
    return ask(pg, query, names_sql, error);
}

/* No rows, if the role may not. `head` and `tail` go around the query. */
static PGresult *ask_further(struct pg *pg, size_t index, const json_t *owners, const char *head,
                             const char *tail, struct error *error)
{
    g_autofree char *probe = g_strconcat("SELECT WHERE ", further[index].condition, NULL);
    g_autoptr(PGresult) allowed = pg_query(pg, probe, NULL, error);
    if (PQntuples(allowed) == 0)
        return g_steal_pointer(&allowed);
    g_autofree char *sql = g_strconcat("WITH owners (map) AS (SELECT $1::jsonb) ", head,
                                       further[index].sql, tail, NULL);
    g_autofree char *map = json_dumps(owners, JSON_COMPACT);
    bool has_policy = further[index].has_policy;
    if (has_policy && !pg_run(pg, "SET row_security = on", NULL, error))
        return NULL;
    g_autoptr(PGresult) rows = pg_query(pg, sql, PG_ARGUMENTS(map != NULL ? map : "{}"), error);
    struct error later;
    bool is_reset =
        !has_policy || pg_run(pg, "SET row_security = off", NULL, rows != NULL ? error : &later);
    return is_reset ? g_steal_pointer(&rows) : NULL;
}

static void merge_rows(json_t *facts, const PGresult *rows, bool adds)
{
    for (int row = 0; row < PQntuples(rows); row++) {
        json_t *object = json_object_get(facts, PQgetvalue(rows, row, 0));
        json_auto_t *more = parse_row(rows, row);
        if (object != NULL)
            json_object_update_recursive(object, more);
        else if (adds)
            json_object_set(facts, PQgetvalue(rows, row, 0), more);
    }
}

json_t *facts_read(struct pg *pg, const struct facts_query *query, struct error *error)
{
    json_auto_t *facts = ask(pg, query, facts_details_sql, error);
    for (size_t index = 0; facts != NULL && query->whole && index < G_N_ELEMENTS(further);
         index++) {
        if (further[index].of_source && (query->of_target || query->outline))
            continue;
        g_autoptr(PGresult) rows = ask_further(pg, index, query->owners, "", "", error);
        if (rows == NULL)
            return NULL;
        merge_rows(facts, rows, further[index].adds);
    }
    return json_incref(facts);
}

bool facts_digest_hidden(struct pg *pg, GString *digest, struct error *error)
{
    for (size_t index = 0; index < G_N_ELEMENTS(further); index++) {
        g_autoptr(PGresult) sum =
            ask_further(pg, index, NULL, "SELECT sum(hashtextextended(found::text, 0)) FROM (",
                        ") found", error);
        if (sum == NULL)
            return false;
        g_string_append_printf(digest, " %s", PQntuples(sum) > 0 ? PQgetvalue(sum, 0, 0) : "");
    }
    return true;
}

bool facts_add_sums(struct pg *pg, json_t *facts, struct error *error)
{
    g_autoptr(PGresult) rows =
        pg_query(pg,
                 "SELECT '2613:' || oid, json_build_object('set', "
                 "json_build_object('contents', " LARGE_OBJECT_SUM
                 ")) FROM pg_largeobject_metadata WHERE " MAY_READ_LARGE_OBJECT,
                 NULL, error);
    merge_rows(facts, rows, false);
    return rows != NULL;
}
