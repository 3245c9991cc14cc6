#include "apply/conflict/orphans.h"

#include "dataplane/base/embed.h"

EMBED_TEXT(orphans_sql, "apply/conflict/orphans.sql");

bool orphans_require_none(struct pg *pg, const char *tables, struct error *error)
{
    g_autoptr(PGresult) keys = pg_query(pg, orphans_sql, PG_ARGUMENTS(tables), error);
    for (int row = 0; row < PQntuples(keys); row++) {
        g_autofree char *orphan = pg_value(pg, PQgetvalue(keys, row, 2), NULL, error);
        if (orphan == NULL)
            return false;
        if (orphan[0] != '\0')
            return fail(
                error, ERROR_OPERATOR,
                "on node %s, the merge has left %s with rows that break the foreign key %s, "
                "such as %.200s",
                pg_database(pg)->node, PQgetvalue(keys, row, 1), PQgetvalue(keys, row, 0), orphan);
    }
    return keys != NULL;
}
