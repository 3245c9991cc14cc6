#include "apply/ddl/sequences.h"

#include "dataplane/base/embed.h"

EMBED_TEXT(follow_sequences_sql, "apply/ddl/follow_sequences.sql");
EMBED_TEXT(leap_sequences_sql, "apply/ddl/leap_sequences.sql");

bool sequences_follow(struct pg *pg, const struct progress_key *key, const json_t *batch,
                      bool may_go_back, json_t *notes, struct error *error)
{
    g_autofree char *text = json_dumps(batch, JSON_COMPACT);
    g_autoptr(PGresult) behind =
        pg_query_often(pg, follow_sequences_sql,
                       PG_ARGUMENTS(key->cluster, key->subscription, text != NULL ? text : "[]",
                                    may_go_back ? "t" : "f"),
                       error);
    for (int row = 0; row < PQntuples(behind); row++)
        json_array_append_new(notes,
                              json_pack("{ss ss ss}", "name", PQgetvalue(behind, row, 0), "kind",
                                        "sequence", "reason", PQgetvalue(behind, row, 1)));
    return behind != NULL;
}

/* For each rising sequence of the roster, and each column that it fills: a query that gives its
 * `name` and the `last` value in use if it is behind that, and its place in the roster. */
static const char passing_sql[] =
    "SELECT format('(SELECT %L name, last FROM (SELECT max(%I) FROM %s) own (last)"
    " WHERE last > coalesce(pg_sequence_last_value(%1$L), %4$s - 1) AND last <= %5$s) behind',"
    " seqrelid::regclass, attname, attrelid::regclass, seqstart, seqmax),"
    " format('(%L, %L, %L)', cluster, subscription, key)"
    " FROM tailrace.objects o JOIN pg_class c ON relname = o.name AND relkind = 'S'"
    " JOIN pg_namespace n ON n.oid = relnamespace AND nspname = o.schema_name"
    " JOIN pg_sequence ON seqrelid = c.oid, LATERAL ("
    "  SELECT refobjid, refobjsubid FROM pg_depend WHERE classid = 1259 AND objid = seqrelid"
    "   AND refclassid = 1259"
    "  UNION SELECT adrelid, adnum FROM pg_depend JOIN pg_attrdef d ON d.oid = objid"
    "   WHERE classid = 2604 AND refclassid = 1259 AND refobjid = seqrelid) filled (holder, place)"
    " JOIN pg_attribute ON attrelid = holder AND attnum = place"
    " WHERE cluster = $1 AND $2 IN (subscription, '') AND seqincrement > 0"
    " AND atttypid IN (20, 21, 23)"
    " AND has_sequence_privilege(seqrelid, 'UPDATE') AND has_sequence_privilege(seqrelid, 'SELECT')"
    " AND has_table_privilege(holder, 'SELECT')"
    " AND EXISTS (SELECT FROM pg_index WHERE indrelid = holder AND indkey[0] = place)";

bool sequences_pass_rows(struct pg *pg, const struct progress_key *key, struct error *error)
{
    g_autoptr(PGresult) statements =
        pg_query(pg, passing_sql, PG_ARGUMENTS(key->cluster, key->subscription), error);
    for (int row = 0; row < PQntuples(statements); row++) {
        g_autofree char *sql = g_strdup_printf(
            "WITH moved AS (SELECT setval(name::regclass, last) FROM %s) UPDATE tailrace.objects"
            " SET contents = setval FROM moved WHERE (cluster, subscription, key) = %s",
            PQgetvalue(statements, row, 0), PQgetvalue(statements, row, 1));
        if (!pg_run(pg, sql, NULL, error))
            return false;
    }
    return statements != NULL;
}

char *sequences_passing(struct pg *pg, const char *cluster, struct error *error)
{
    g_autoptr(PGresult) queries = pg_query(pg, passing_sql, PG_ARGUMENTS(cluster, ""), error);
    g_autoptr(GString) statements = g_string_new(NULL);
    for (int row = 0; row < PQntuples(queries); row++) {
        g_autofree char *sql = g_strconcat("SELECT format('SELECT setval(%L, greatest(%s, "
                                           "pg_sequence_last_value(%1$L)));', name, last) FROM ",
                                           PQgetvalue(queries, row, 0), NULL);
        g_autofree char *statement = pg_value(pg, sql, NULL, error);
        if (statement == NULL)
            return NULL;
        g_string_append(statements, statement);
    }
    return queries != NULL ? g_strdup(statements->str) : NULL;
}

bool sequences_leap(struct pg *pg, const char *oids, unsigned margin, bool only_if_behind,
                    json_t *notes, struct error *error)
{
    g_autoptr(PGresult) rows =
        pg_query(pg, leap_sequences_sql,
                 PG_ARGUMENTS(oids, number_text(margin).text, only_if_behind ? "t" : "f"), error);
    for (int row = 0; row < PQntuples(rows); row++) {
        g_autofree char *name = g_utf8_make_valid(PQgetvalue(rows, row, 0), -1);
        if (PQgetisnull(rows, row, 1))
            json_array_append_new(
                notes, json_sprintf("Tailrace may not move the sequence %s, which may give out "
                                    "numbers that are in use; setval it yourself",
                                    name));
        else if (!pg_run(pg, PQgetvalue(rows, row, 1), NULL, error))
            return fail_within(error, "cannot move the sequence %s", name);
    }
    return rows != NULL;
}
