#include "store/control/progress.h"

#include <inttypes.h>

#include "dataplane/base/lsn.h"
#include "store/control/marker.h"
#include "store/control/schema.h"

/* Every connection that writes for a subscription holds a shared advisory lock on these two keys,
 * which is how a later claim finds it. */
#define LOCK_KEYS "hashtext('tailrace ' || $1), hashtext($2)"
#define OUR_ROWS " WHERE cluster = $1 AND subscription = $2"

struct number_text {
    char text[24];
};

static struct number_text number_text(uint64_t number)
{
    struct number_text result;
    g_snprintf(result.text, sizeof result.text, "%" PRId64, (int64_t)number);
    return result;
}

bool progress_join(struct pg *pg, const struct progress_key *key, struct error *error)
{
    return pg_run(pg, "SELECT pg_advisory_lock_shared(" LOCK_KEYS ")",
                  PG_ARGUMENTS(key->cluster, key->subscription), error);
}

static bool end_earlier_claims(struct pg *pg, const struct progress_key *key, struct error *error)
{
    return pg_run(pg,
                  "SELECT pg_terminate_backend(pid) FROM pg_locks"
                  " WHERE locktype = 'advisory' AND objsubid = 2 AND pid <> pg_backend_pid()"
                  " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
                  " AND (classid::int4, objid::int4) = (" LOCK_KEYS ")",
                  PG_ARGUMENTS(key->cluster, key->subscription), error);
}

bool progress_claim(struct pg *pg, const struct progress_key *key, struct progress *progress,
                    struct error *error)
{
    if (!progress_join(pg, key, error) || !end_earlier_claims(pg, key, error) ||
        !pg_run(pg, "BEGIN; SET LOCAL lock_timeout = '2s'", NULL, error))
        return false;
    g_autoptr(PGresult) row =
        pg_query(pg,
                 "INSERT INTO tailrace.progress AS p (cluster, subscription) VALUES ($1, $2)"
                 " ON CONFLICT (cluster, subscription) DO UPDATE SET epoch = p.epoch + 1"
                 " RETURNING epoch, incarnation, generation, position",
                 PG_ARGUMENTS(key->cluster, key->subscription), error);
    if (row == NULL)
        return fail_within(error, "cannot take over the row in tailrace.progress");
    *progress = (struct progress){
        .epoch = (uint64_t)pg_number(row, 0, 0),
        .incarnation = (uint64_t)pg_number(row, 0, 1),
        .generation = (uint64_t)pg_number(row, 0, 2),
        .position = lsn_parse(PQgetvalue(row, 0, 3)),
    };
    return pg_run(pg, "COMMIT", NULL, error);
}

bool progress_store(struct pg *pg, const struct progress_key *key, const struct progress *progress,
                    struct error *error)
{
    g_autofree char *stored = pg_value(
        pg,
        "UPDATE tailrace.progress SET incarnation = $4, generation = $5, position = $6" OUR_ROWS
        " AND epoch = $3 RETURNING true",
        PG_ARGUMENTS(key->cluster, key->subscription, number_text(progress->epoch).text,
                     number_text(progress->incarnation).text,
                     number_text(progress->generation).text, lsn_text(progress->position).text),
        error);
    if (stored != NULL && stored[0] == '\0')
        return fail(error, ERROR_UNAVAILABLE,
                    "another process has taken over the subscription's row in tailrace.progress");
    return stored != NULL;
}

bool progress_flush(struct pg *pg, const struct progress_key *key, uint64_t *flushed,
                    struct error *error)
{
    /* The message makes this a writing transaction, whose commit flushes all before it. */
    g_autofree char *position = pg_value(pg,
                                         "SELECT position, pg_logical_emit_message(true, "
                                         "'" MARKER_PREFIX "', '') FROM tailrace.progress" OUR_ROWS,
                                         PG_ARGUMENTS(key->cluster, key->subscription), error);
    if (position != NULL)
        *flushed = lsn_parse(position);
    return position != NULL;
}

PGresult *progress_tables(struct pg *pg, const struct progress_key *key, struct error *error)
{
    return pg_query(pg,
                    "SELECT table_name, state, position, table_oid FROM tailrace.tables" OUR_ROWS,
                    PG_ARGUMENTS(key->cluster, key->subscription), error);
}

bool progress_store_table(struct pg *pg, const struct progress_key *key, const char *table,
                          const char *state, uint64_t position, uint32_t oid, struct error *error)
{
    if (state == NULL)
        return pg_run(pg, "DELETE FROM tailrace.tables" OUR_ROWS " AND table_name = $3",
                      PG_ARGUMENTS(key->cluster, key->subscription, table), error);
    return pg_run(pg,
                  "INSERT INTO tailrace.tables VALUES ($1, $2, $3, $4, $5, $6)"
                  " ON CONFLICT (cluster, subscription, table_name)"
                  " DO UPDATE SET state = excluded.state, position = excluded.position,"
                  " table_oid = excluded.table_oid",
                  PG_ARGUMENTS(key->cluster, key->subscription, table, state,
                               lsn_text(position).text, number_text(oid).text),
                  error);
}

PGresult *progress_exchanged_tables(struct pg *pg, const struct progress_key *key,
                                    struct error *error)
{
    return pg_query(pg,
                    "SELECT table_name FROM tailrace.tables" OUR_ROWS
                    " AND CASE WHEN state = 'active'"
                    " THEN to_regclass(table_name)::oid <> table_oid END",
                    PG_ARGUMENTS(key->cluster, key->subscription), error);
}

bool progress_require_sole_writer(struct pg *pg, const struct progress_key *key, const char *table,
                                  struct error *error)
{
    g_autoptr(PGresult) other =
        pg_query(pg,
                 "SELECT cluster, subscription FROM tailrace.tables WHERE table_name = $3"
                 " AND " CONTROL_OWNED_TABLE " AND (cluster, subscription) <> ($1, $2)",
                 PG_ARGUMENTS(key->cluster, key->subscription, table), error);
    if (PQntuples(other) == 0)
        return other != NULL;
    const char *cluster = PQgetvalue(other, 0, 0);
    const char *subscription = PQgetvalue(other, 0, 1);
    return fail(
        error, ERROR_OPERATOR,
        "%s is already fed by subscription %s of cluster %s, and a table can have only one; "
        "exclude it from one of them, or resume or `tailrace remove` that cluster with its "
        "own configuration file. If that subscription is gone for good, run DELETE FROM "
        "tailrace.tables WHERE cluster = '%s' AND subscription = '%s' on the target, and "
        "drop its source's slot unless another uses it",
        table, subscription, cluster, cluster, subscription);
}

bool progress_record_exception(struct pg *pg, const struct progress_key *key,
                               const struct exception *exception, struct error *error)
{
    g_autofree char *message = pg_storable_text(pg, exception->message);
    return pg_run(
        pg,
        "INSERT INTO tailrace.exceptions"
        " (cluster, subscription, table_name, source_position, operation, reason, applied, message)"
        " SELECT $1, $2, $3, $4, $5, $6, false, $7 WHERE NOT EXISTS"
        " (SELECT FROM tailrace.exceptions" OUR_ROWS " AND table_name = $3"
        " AND source_position = $4::pg_lsn AND operation = $5 AND reason = $6)",
        PG_ARGUMENTS(key->cluster, key->subscription, exception->table,
                     lsn_text(exception->position).text, exception->operation, exception->reason,
                     message),
        error);
}
