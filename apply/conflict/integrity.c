#include "apply/conflict/integrity.h"

#include "dataplane/base/embed.h"

EMBED_TEXT(integrity_sql, "apply/conflict/integrity.sql");

bool integrity_require(struct pg *pg, const char *tables, struct error *error)
{
    g_autoptr(PGresult) keys = pg_query(pg, integrity_sql, PG_ARGUMENTS(tables), error);
    for (int row = 0; row < PQntuples(keys); row++) {
        g_autofree char *culprit = pg_value(pg, PQgetvalue(keys, row, 2), NULL, error);
        if (culprit == NULL)
            return false;
        if (culprit[0] != '\0')
            return fail(error, ERROR_OPERATOR,
                        "on node %s, the merge has left %s with rows that break the key %s, "
                        "such as %.200s",
                        pg_database(pg)->node, PQgetvalue(keys, row, 1), PQgetvalue(keys, row, 0),
                        culprit);
    }
    return keys != NULL;
}
