#include "store/control/cuts.h"

#include "dataplane/base/lsn.h"
#include "store/control/schema.h"

bool cuts_store(struct pg *pg, const struct progress_key *key, const char *table, const json_t *cut,
                struct error *error)
{
    g_autofree char *text = json_dumps(cut, JSON_COMPACT);
    return pg_run(pg, "UPDATE tailrace.tables SET cut = $4" OUR_ROWS " AND table_name = $3",
                  PG_ARGUMENTS(key->cluster, key->subscription, table, text), error);
}

PGresult *cuts_find(struct pg *pg, const struct progress_key *key, const char *table,
                    const char *node, struct error *error)
{
    return pg_query(pg,
                    "SELECT phase, cut ->> $4 FROM tailrace.tables" OUR_ROWS " AND table_name = $3",
                    PG_ARGUMENTS(key->cluster, key->subscription, table, node), error);
}

bool cuts_highest(struct pg *pg, const struct progress_key *key, const char *node,
                  uint64_t *position, struct error *error)
{
    g_autofree char *highest =
        pg_value(pg, "SELECT max((cut ->> $3)::pg_lsn) FROM tailrace.tables" OUR_ROWS,
                 PG_ARGUMENTS(key->cluster, key->subscription, node), error);
    *position = highest != NULL ? lsn_parse(highest) : 0;
    return highest != NULL;
}

bool cuts_forget(struct pg *pg, const struct progress_key *key, const char *node,
                 struct error *error)
{
    return pg_run(pg, "UPDATE tailrace.tables SET cut = cut - $3" OUR_ROWS " AND cut ? $3",
                  PG_ARGUMENTS(key->cluster, key->subscription, node), error);
}
