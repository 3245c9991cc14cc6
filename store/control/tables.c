#include "store/control/tables.h"

#include "dataplane/base/lsn.h"
#include "store/control/claim.h"
#include "store/control/copies.h"
#include "store/control/schema.h"

bool tables_claim(struct pg *pg, const struct progress_key *key, uint64_t *epoch,
                  struct error *error)
{
    if (!claim_begin(pg, key, CLAIM_LOADS, error))
        return false;
    g_autoptr(PGresult) row =
        pg_query(pg,
                 "INSERT INTO tailrace.loads AS l (cluster, subscription) VALUES ($1, $2)"
                 " ON CONFLICT (cluster, subscription) DO UPDATE SET epoch = l.epoch + 1"
                 " RETURNING epoch",
                 PG_ARGUMENTS(key->cluster, key->subscription), error);
    if (row == NULL)
        return fail_within(error, "cannot take over the row in tailrace.loads");
    *epoch = (uint64_t)pg_number(row, 0, 0);
    return pg_run(pg, "COMMIT", NULL, error);
}

bool tables_join(struct pg *pg, const struct progress_key *key, struct error *error)
{
    return claim_join(pg, key, CLAIM_LOADS, error);
}

bool tables_lock(struct pg *pg, const struct progress_key *key, uint64_t epoch, uint64_t *edition,
                 struct error *error)
{
    g_autoptr(PGresult) row =
        pg_query(pg, "SELECT edition FROM tailrace.loads" OUR_ROWS " AND epoch = $3 FOR UPDATE",
                 PG_ARGUMENTS(key->cluster, key->subscription, number_text(epoch).text), error);
    if (row == NULL)
        return false;
    if (PQntuples(row) == 0)
        return fail(error, ERROR_UNAVAILABLE,
                    "a schema change or another process has taken over the subscription's row in "
                    "tailrace.loads");
    *edition = (uint64_t)pg_number(row, 0, 0);
    return true;
}

bool tables_raise_epoch(struct pg *pg, const struct progress_key *key, struct error *error)
{
    return pg_run(pg, "UPDATE tailrace.loads SET epoch = epoch + 1" OUR_ROWS,
                  PG_ARGUMENTS(key->cluster, key->subscription), error);
}

bool tables_raise_edition(struct pg *pg, const struct progress_key *key, struct error *error)
{
    return pg_run(pg, "UPDATE tailrace.loads SET edition = edition + 1" OUR_ROWS,
                  PG_ARGUMENTS(key->cluster, key->subscription), error);
}

PGresult *tables_read(struct pg *pg, const struct progress_key *key, struct error *error)
{
    return pg_query(pg,
                    "SELECT table_name, phase, contents, position, table_oid::oid, detail,"
                    " (extract(epoch FROM retry_after) * 1e6)::bigint, method, mapping FROM "
                    "tailrace.tables" OUR_ROWS,
                    PG_ARGUMENTS(key->cluster, key->subscription), error);
}

bool tables_store(struct pg *pg, const struct progress_key *key, const char *table,
                  const struct stored_table *stored, struct error *error)
{
    if (stored == NULL)
        return pg_run(pg, "DELETE FROM tailrace.tables" OUR_ROWS " AND table_name = $3",
                      PG_ARGUMENTS(key->cluster, key->subscription, table), error);
    g_autofree char *detail = pg_storable_text(pg, stored->detail);
    return pg_run_often(
        pg,
        "INSERT INTO tailrace.tables"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, to_timestamp($10::bigint / 1e6), $11)"
        " ON CONFLICT (cluster, subscription, table_name)"
        " DO UPDATE SET (state, phase, detail, contents, position, table_oid, retry_after, method)"
        " = ($4, $5, $6, $7, $8, $9, excluded.retry_after, $11)",
        PG_ARGUMENTS(key->cluster, key->subscription, table, stored->state, stored->phase, detail,
                     stored->contents, lsn_text(stored->position).text,
                     number_text(stored->oid).text, number_text((uint64_t)stored->retry_after).text,
                     stored->method),
        error);
}

bool tables_rename(struct pg *pg, const struct progress_key *key, const char *table,
                   const char *label, struct error *error)
{
    return tables_store(pg, key, label, NULL, error) && copies_forget(pg, key, table, error) &&
           pg_run(pg,
                  "UPDATE tailrace.tables SET table_name = $4,"
                  " target_name = CASE target_name WHEN '' THEN '' ELSE $4 END" OUR_ROWS
                  " AND table_name = $3",
                  PG_ARGUMENTS(key->cluster, key->subscription, table, label), error);
}

bool tables_rename_column(struct pg *pg, const struct progress_key *key, const char *table,
                          const char *name, const char *new_name, struct error *error)
{
    return pg_run(pg,
                  "UPDATE tailrace.tables SET columns = array_remove(array_replace("
                  "array_remove(columns, $5), $4, $5), '')" OUR_ROWS " AND table_name = $3",
                  PG_ARGUMENTS(key->cluster, key->subscription, table, name, new_name), error);
}

bool tables_store_columns(struct pg *pg, const struct progress_key *key, const char *table,
                          const char *names, bool more, struct error *error)
{
    return pg_run_often(
        pg,
        "UPDATE tailrace.tables SET columns = ARRAY(SELECT unnest($4::text[])"
        " UNION SELECT unnest(columns) WHERE $5)" OUR_ROWS " AND table_name = $3",
        PG_ARGUMENTS(key->cluster, key->subscription, table, names, more ? "t" : "f"), error);
}

PGresult *tables_new_columns(struct pg *pg, const struct progress_key *key, const char *table,
                             const char *names, struct error *error)
{
    return pg_query_often(
        pg,
        "SELECT place - 1 FROM tailrace.tables, unnest($4::text[]) WITH ORDINALITY"
        " given (name, place)" OUR_ROWS " AND table_name = $3 AND name <> ALL (columns)",
        PG_ARGUMENTS(key->cluster, key->subscription, table, names), error);
}

PGresult *tables_exchanged(struct pg *pg, const struct progress_key *key, struct error *error)
{
    return pg_query(pg,
                    "SELECT table_name FROM tailrace.tables" OUR_ROWS
                    " AND CASE WHEN phase IN ('joining', 'active', 'outdated')"
                    " THEN to_regclass(nullif(target_name, ''))::oid <> table_oid::oid END",
                    PG_ARGUMENTS(key->cluster, key->subscription), error);
}

/* "" for a procedure. A history is anybody's to add to. */
static char *target_name(const struct table *table, const char **share)
{
    const struct destination *destination = &table->shape.destination;
    *share = destination->kind == DESTINATION_HISTORY ? "false" : destination->share;
    return destination->kind == DESTINATION_PROCEDURE ? g_strdup("")
                                                      : qualified_name_text(destination->name);
}

bool tables_store_destination(struct pg *pg, const struct progress_key *key,
                              const struct table *table, bool loaded, struct error *error)
{
    const char *share = NULL;
    g_autofree char *target = target_name(table, &share);
    g_autofree char *label = qualified_name_text(table->shape.name);
    return pg_run_often(
        pg,
        "UPDATE tailrace.tables SET (target_name, share, mapping) = ($4, $5, $6)" OUR_ROWS
        " AND table_name = $3 AND ($7 OR contents <> 'ours')"
        " AND (target_name, share, mapping) <> ($4, $5, $6)",
        PG_ARGUMENTS(key->cluster, key->subscription, label, target, share,
                     number_text(table->shape.destination.mapping).text, loaded ? "t" : "f"),
        error);
}

static bool refuse_writer(const char *target, const PGresult *writers, int row, struct error *error)
{
    const char *cluster = PQgetvalue(writers, row, 0);
    const char *subscription = PQgetvalue(writers, row, 1);
    return fail(
        error, ERROR_OPERATOR,
        "%s is already fed by subscription %s of cluster %s, and a table can have only one "
        "source unless each has a `filter` and `shared = yes`; exclude it from one of them, "
        "or `tailrace remove` it there, before this change is made. If that subscription is gone "
        "for good, run DELETE FROM tailrace.tables WHERE cluster = '%s' AND subscription = '%s' "
        "on the target, and drop its source's slot unless another uses it",
        target, subscription, cluster, cluster, subscription);
}

/* Before a first load all names are empty. If the server analyzes them then, it plans = as a scan
 * of the whole table, while a range still goes by the index. */
bool tables_require_sole_writer(struct pg *pg, const struct progress_key *key,
                                const struct table *table, struct shares *shares,
                                struct error *error)
{
    const char *share = NULL;
    g_autofree char *target = target_name(table, &share);
    g_autofree char *label = qualified_name_text(table->shape.name);
    g_autoptr(PGresult) writers =
        pg_query_often(pg,
                       "SELECT cluster, subscription, share,"
                       " (cluster, subscription, table_name) = ($1, $2, $3) FROM tailrace.tables"
                       " WHERE target_name BETWEEN $4 AND $4 AND " CONTROL_OWNED_TABLE,
                       PG_ARGUMENTS(key->cluster, key->subscription, label, target), error);
    g_autoptr(GString) others = g_string_new("(false");
    const char *former = "false";
    for (int row = 0; row < PQntuples(writers); row++) {
        const char *theirs = PQgetvalue(writers, row, 2);
        if (pg_flag(writers, row, 3))
            former = strcmp(theirs, share) == 0 ? "false" : theirs[0] != '\0' ? theirs : "true";
        else if (theirs[0] == '\0' || share[0] == '\0')
            return refuse_writer(target, writers, row, error);
        else
            g_string_append_printf(others, " OR %s", theirs);
    }
    if (shares != NULL && writers != NULL)
        *shares = (struct shares){g_strconcat(others->str, ")", NULL), g_strdup(former)};
    return writers != NULL;
}

bool tables_forget_subscription(struct pg *pg, const struct progress_key *key, struct error *error)
{
    return pg_run(pg,
                  "WITH t AS (DELETE FROM tailrace.tables" OUR_ROWS "),"
                  " l AS (DELETE FROM tailrace.loads" OUR_ROWS "),"
                  " o AS (DELETE FROM tailrace.objects" OUR_ROWS "),"
                  " s AS (DELETE FROM tailrace.skips" OUR_ROWS ")"
                  " DELETE FROM tailrace.progress" OUR_ROWS,
                  PG_ARGUMENTS(key->cluster, key->subscription), error) &&
           copies_sweep(pg, key, error);
}
