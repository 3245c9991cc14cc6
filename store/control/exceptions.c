#include "store/control/exceptions.h"

#include "dataplane/base/lsn.h"

bool exceptions_have(struct pg *pg, const struct progress_key *key, const char *table,
                     uint64_t position, const char *reason, bool *found, struct error *error)
{
    g_autoptr(PGresult) rows = pg_query(
        pg,
        "SELECT FROM tailrace.exceptions" OUR_ROWS " AND " EXCEPTION_IS_OPEN
        " AND table_name = $3 AND source_position = $4::pg_lsn AND reason = $5",
        PG_ARGUMENTS(key->cluster, key->subscription, table, lsn_text(position).text, reason),
        error);
    *found = PQntuples(rows) > 0;
    return rows != NULL;
}

bool exceptions_first_stop(struct pg *pg, const struct progress_key *key, uint64_t after,
                           uint64_t *position, struct error *error)
{
    return pg_position(pg,
                       "SELECT min(source_position) FROM tailrace.exceptions" OUR_ROWS
                       " AND state = '" EXCEPTION_STOPPED "' AND source_position > $3",
                       PG_ARGUMENTS(key->cluster, key->subscription, lsn_text(after).text),
                       position, error);
}

bool exceptions_note_passed(struct pg *pg, const struct progress_key *key, bool *left,
                            struct error *error)
{
    g_autoptr(PGresult) rest =
        pg_query(pg,
                 "WITH passed AS (UPDATE tailrace.exceptions SET state = 'passed'" OUR_ROWS
                 " AND state = '" EXCEPTION_STOPPED "'"
                 " AND source_position <= (SELECT position FROM tailrace.progress" OUR_ROWS ")"
                 " RETURNING id) SELECT FROM tailrace.exceptions" OUR_ROWS
                 " AND state = '" EXCEPTION_STOPPED "' AND id NOT IN (SELECT id FROM passed)",
                 PG_ARGUMENTS(key->cluster, key->subscription), error);
    *left = rest == NULL || PQntuples(rest) > 0;
    return rest != NULL;
}

bool exceptions_note_reloaded(struct pg *pg, const struct progress_key *key, const char *table,
                              struct error *error)
{
    return pg_run_often(pg,
                        "UPDATE tailrace.exceptions SET state = 'reloaded'" OUR_ROWS
                        " AND table_name = $3 AND state IN ('stopped', 'kept')",
                        PG_ARGUMENTS(key->cluster, key->subscription, table), error);
}

bool skips_add(struct pg *pg, const struct progress_key *key, uint64_t position,
               struct error *error)
{
    return pg_run(pg, "INSERT INTO tailrace.skips VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
                  PG_ARGUMENTS(key->cluster, key->subscription, lsn_text(position).text), error);
}

bool skips_cancel(struct pg *pg, const struct progress_key *key, uint64_t position,
                  struct error *error)
{
    return pg_run(pg, "DELETE FROM tailrace.skips" OUR_ROWS " AND position = $3",
                  PG_ARGUMENTS(key->cluster, key->subscription, lsn_text(position).text), error);
}

GArray *skips_read(struct pg *pg, const struct progress_key *key, struct error *error)
{
    g_autoptr(PGresult) rows =
        pg_query(pg, "SELECT position FROM tailrace.skips" OUR_ROWS " ORDER BY position",
                 PG_ARGUMENTS(key->cluster, key->subscription), error);
    GArray *positions = rows != NULL ? g_array_new(FALSE, FALSE, sizeof(uint64_t)) : NULL;
    for (int row = 0; row < PQntuples(rows); row++) {
        uint64_t position = lsn_parse(PQgetvalue(rows, row, 0));
        g_array_append_val(positions, position);
    }
    return positions;
}

bool skips_forget(struct pg *pg, const struct progress_key *key, uint64_t position,
                  struct error *error)
{
    return pg_run(pg, "DELETE FROM tailrace.skips" OUR_ROWS " AND position <= $3",
                  PG_ARGUMENTS(key->cluster, key->subscription, lsn_text(position).text), error);
}

bool exceptions_count(struct pg *pg, const struct progress_key *key,
                      struct exception_counts *counts, struct error *error)
{
    g_autoptr(PGresult) found = pg_query_often(
        pg,
        "SELECT (SELECT count(*) FROM (SELECT FROM tailrace.exceptions WHERE cluster = $1"
        "  AND subscription = $2 AND " EXCEPTION_IS_OPEN " LIMIT $4) open),"
        " count(*) FILTER (WHERE NOT applied), count(*) FILTER (WHERE reason = 'oksqlstate'),"
        " (SELECT coalesce(max(id), 0) FROM tailrace.exceptions) FROM tailrace.exceptions"
        " WHERE id > nullif($3::bigint, -1) AND cluster = $1 AND subscription = $2",
        PG_ARGUMENTS(key->cluster, key->subscription, number_text((uint64_t)counts->last_id).text,
                     number_text(EXCEPTIONS_COUNT_LIMIT).text),
        error);
    if (found == NULL)
        return false;
    counts->open = (uint64_t)pg_number(found, 0, 0);
    counts->unapplied += (uint64_t)pg_number(found, 0, 1);
    counts->tolerated += (uint64_t)pg_number(found, 0, 2);
    counts->last_id = pg_number(found, 0, 3);
    return true;
}
