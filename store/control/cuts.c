#include "store/control/cuts.h"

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
    return pg_position(pg, "SELECT max((cut ->> $3)::pg_lsn) FROM tailrace.tables" OUR_ROWS,
                       PG_ARGUMENTS(key->cluster, key->subscription, node), position, error);
}

bool cuts_forget(struct pg *pg, const struct progress_key *key, const char *node,
                 struct error *error)
{
    return pg_run(pg, "UPDATE tailrace.tables SET cut = cut - $3" OUR_ROWS " AND cut ? $3",
                  PG_ARGUMENTS(key->cluster, key->subscription, node), error);
}
