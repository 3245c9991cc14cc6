#include "apply/ddl/sequences.h"

#include "dataplane/base/embed.h"

EMBED_TEXT(follow_sequences_sql, "apply/ddl/follow_sequences.sql");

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

/* A statement for each rising sequence of the roster, and each column that it fills. */
static const char passing_sql[] =
    "SELECT format('WITH moved AS (SELECT setval(%s, last) FROM (SELECT max(%I) FROM %s) own (last)"
    " WHERE last > coalesce(pg_sequence_last_value(%1$s), %4$s - 1) AND last <= %5$s)"
    " UPDATE tailrace.objects SET contents = setval FROM moved"
    " WHERE (cluster, subscription, key) = (%6$L, %7$L, %8$L)',"
    " seqrelid, attname, attrelid::regclass, seqstart, seqmax, cluster, subscription, key)"
    " FROM tailrace.objects o JOIN pg_class c ON relname = o.name AND relkind = 'S'"
    " JOIN pg_namespace n ON n.oid = relnamespace AND nspname = facts::json ->> 'schema'"
    " JOIN pg_sequence ON seqrelid = c.oid, LATERAL ("
    "  SELECT refobjid, refobjsubid FROM pg_depend WHERE classid = 1259 AND objid = seqrelid"
    "   AND refclassid = 1259"
    "  UNION SELECT adrelid, adnum FROM pg_depend JOIN pg_attrdef d ON d.oid = objid"
    "   WHERE classid = 2604 AND refclassid = 1259 AND refobjid = seqrelid) filled (holder, place)"
    " JOIN pg_attribute ON attrelid = holder AND attnum = place"
    " WHERE cluster = $1 AND subscription = $2 AND seqincrement > 0 AND atttypid IN (20, 21, 23)"
    " AND has_sequence_privilege(seqrelid, 'UPDATE') AND has_sequence_privilege(seqrelid, 'SELECT')"
    " AND has_table_privilege(holder, 'SELECT')"
    " AND EXISTS (SELECT FROM pg_index WHERE indrelid = holder AND indkey[0] = place)";

bool sequences_pass_rows(struct pg *pg, const struct progress_key *key, struct error *error)
{
    g_autoptr(PGresult) statements =
        pg_query(pg, passing_sql, PG_ARGUMENTS(key->cluster, key->subscription), error);
    for (int row = 0; row < PQntuples(statements); row++) {
        if (!pg_run(pg, PQgetvalue(statements, row, 0), NULL, error))
            return false;
    }
    return statements != NULL;
}
