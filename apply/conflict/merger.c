#include "apply/conflict/merger.h"

#include <inttypes.h>
#include <xxhash.h>

#include "apply/conflict/policy.h"
#include "apply/conflict/record.h"
#include "apply/conflict/retry.h"
#include "apply/conflict/row_sql.h"
#include "apply/load/loader.h"
#include "dataplane/base/lsn.h"
#include "store/control/exceptions.h"
#include "store/control/moves.h"

struct merger {
    struct merger_options options;
    struct retry *retry;
    struct bindings *bindings;
    GHashTable *recorded; /* Of name_change's texts: what an earlier merger has put on record. */
    GHashTable *inserted; /* For a judge: the hashes of the keys that the backlog has written. */
    struct transaction transaction;
};

/* Why a change is left out. The reason is NULL if it is not. */
struct verdict {
    const char *reason;
    char sqlstate[6];
    struct error cause;
};

static char *name_change(uint64_t position, struct slice change)
{
    g_autofree char *sum =
        g_compute_checksum_for_data(G_CHECKSUM_SHA256, change.bytes, change.size);
    return g_strconcat(lsn_text(position).text, " ", sum, NULL);
}

struct merger *merger_new(const struct merger_options *options, struct error *error)
{
    g_autoptr(PGresult) rows =
        pg_query(options->pg,
                 "SELECT source_position || ' ' || encode(sha256(change), 'hex')"
                 " FROM tailrace.exceptions" OUR_ROWS " AND rule = '" EXCEPTION_MERGE_RULE "'",
                 PG_ARGUMENTS(options->key->cluster, options->key->subscription), error);
    /* The wait for a row is shorter than the server's for a deadlock, so ours is what gives way. */
    if (rows == NULL || !pg_run(options->pg, "SET lock_timeout = '300ms'", NULL, error))
        return NULL;
    struct merger *merger = g_new(struct merger, 1);
    *merger = (struct merger){*options, retry_new(options->pg), bindings_new(options->pg),
                              g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                              .inserted = g_hash_table_new(NULL, NULL)};
    for (int row = 0; row < PQntuples(rows); row++)
        g_hash_table_add(merger->recorded, g_strdup(PQgetvalue(rows, row, 0)));
    return merger;
}

void merger_free(struct merger *merger)
{
    if (merger == NULL)
        return;
    retry_free(merger->retry);
    bindings_free(merger->bindings);
    g_hash_table_unref(merger->recorded);
    g_hash_table_unref(merger->inserted);
    g_free(merger);
}

bool merger_begin(struct merger *merger, const struct transaction *transaction, struct error *error)
{
    const struct merger_options *options = &merger->options;
    merger->transaction = *transaction;
    return loader_begin(options->pg, options->key->cluster, options->origin, error) &&
           pg_run(options->pg, "SET LOCAL synchronous_commit = off", NULL, error);
}

bool merger_end(struct merger *merger, bool commits, struct error *error)
{
    const struct merger_options *options = &merger->options;
    return (!commits || options->only_judges ||
            moves_note_merged(options->pg, options->key, merger->transaction.position, error)) &&
           pg_run(options->pg, commits ? "COMMIT" : "ROLLBACK", NULL, error);
}

/* ---- One change ---- */

/* The names of clusters and subscriptions need no escapes. */
static char *our_rows(const struct merger *merger)
{
    const struct progress_key *key = merger->options.key;
    return g_strdup_printf("'%s', '%s'", key->cluster, key->subscription);
}

/* Gives one row if there is one with that key, which says whether the secondary has written it. The
 * window ends well after the present, and an ancient xid that falls into it only keeps a change
 * back.
 */
static PGresult *find_row(const struct merger *merger, const struct binding *binding,
                          const struct slice *fields, struct error *error)
{
    g_autofree char *ours = our_rows(merger);
    g_autofree char *head = g_strdup_printf(
        "SELECT ((t.xmin::text::int8 - %1$" PRIu64 ") & 4294967295)"
        " < pg_snapshot_xmax(pg_current_snapshot())::text::int8 - %1$" PRIu64 " + 1000000"
        " AND NOT EXISTS (SELECT FROM tailrace.merged m"
        " WHERE (m.cluster, m.subscription, m.xid) = (%2$s, t.xmin::text::int8)) FROM %3$s t",
        merger->options.first_xid, ours, binding->sql_rows);
    return row_query(merger->options.pg, binding, head, fields,
                     merger->options.only_judges ? "" : " FOR UPDATE OF t", error);
}

static bool note_written(const struct merger *merger, const struct binding *binding,
                         const struct slice *fields, struct error *error)
{
    g_autofree char *ours = our_rows(merger);
    g_autofree char *head =
        g_strdup_printf("INSERT INTO tailrace.merged SELECT %s, t.xmin::text::int8 FROM %s t", ours,
                        binding->sql_rows);
    g_autoptr(PGresult) noted =
        row_query(merger->options.pg, binding, head, fields, " ON CONFLICT DO NOTHING", error);
    return noted != NULL;
}

static void *hash_key(const struct binding *binding, const struct slice *fields)
{
    uint64_t hash = binding->oid;
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        if (binding->columns[index].key)
            hash = XXH3_64bits_withSeed(fields[index].bytes, fields[index].size, hash);
    }
    return GSIZE_TO_POINTER(hash);
}

static void reject(struct verdict *verdict, const char *reason, const char *message)
{
    verdict->reason = reason;
    fail(&verdict->cause, ERROR_OPERATOR, "%s", message);
}

/* A judge has made none of the earlier changes, so it lacks the rows that they have inserted. */
static bool judge_by_key(struct merger *merger, const struct binding *binding,
                         const struct source_rows *rows, struct verdict *verdict,
                         struct error *error)
{
    bool only_judges = merger->options.only_judges;
    const struct slice *fields = rows->old_fields != NULL ? rows->old_fields : rows->new_fields;
    if (rows->old_fields == NULL && !only_judges)
        return true;
    g_autoptr(PGresult) found = find_row(merger, binding, fields, error);
    if (found == NULL)
        return false;
    if (PQntuples(found) > 0 && pg_flag(found, 0, 0))
        reject(verdict, rows->old_fields != NULL ? REASON_CHECK_FAILED : REASON_DUPLICATE,
               "the secondary has written this row since the failover");
    else if (PQntuples(found) == 0 && rows->old_fields != NULL &&
             !g_hash_table_contains(merger->inserted, hash_key(binding, fields)))
        reject(verdict, REASON_NOT_FOUND, "the secondary does not have this row");
    if (only_judges && verdict->reason == NULL && rows->new_fields != NULL)
        g_hash_table_add(merger->inserted, hash_key(binding, rows->new_fields));
    return true;
}

static bool write_change(struct merger *merger, const struct source_change *change,
                         struct slice encoded, struct verdict *verdict, struct error *error)
{
    struct pg *pg = merger->options.pg;
    if (!pg_run(pg, "SAVEPOINT merge", NULL, error))
        return false;
    if (retry_change(merger->retry, encoded, &verdict->cause))
        return pg_run(pg, "RELEASE merge", NULL, error);
    *error = verdict->cause;
    bool has_failed = PQtransactionStatus(pg_connection(pg)) != PQTRANS_INTRANS;
    g_strlcpy(verdict->sqlstate, has_failed ? pg_sqlstate(pg) : "", sizeof verdict->sqlstate);
    verdict->reason = policy_reason(change->kind, verdict->sqlstate);
    const struct conflict_policy lenient = {ON_CONFLICT_IGNORE, .on_error = ON_ERROR_RECORD};
    return error->kind != ERROR_UNAVAILABLE &&
           policy_excuse(&lenient, verdict->reason, verdict->sqlstate) != NULL &&
           pg_run(pg, "ROLLBACK TO merge; RELEASE merge", NULL, error);
}

static bool settle(struct merger *merger, const struct source_change *change, struct slice encoded,
                   const struct binding *binding, struct verdict *verdict, struct error *error)
{
    if (change->kind == CHANGE_TRUNCATE) {
        reject(verdict, REASON_CHECK_FAILED, "it would remove the secondary's own rows too");
        return true;
    }
    g_autofree struct source_rows *rows = source_change_rows(change);
    if (rows == NULL)
        return fail(error, ERROR_OPERATOR, "a stranded change to %s is malformed", binding->label);
    if (binding->by_key && !judge_by_key(merger, binding, rows, verdict, error))
        return false;
    if (verdict->reason != NULL || merger->options.only_judges)
        return true;
    return write_change(merger, change, encoded, verdict, error) &&
           (verdict->reason != NULL || !binding->by_key || rows->new_fields == NULL ||
            note_written(merger, binding, rows->new_fields, error));
}

static bool record(const struct merger *merger, const struct source_change *change,
                   struct slice encoded, const struct binding *binding,
                   const struct verdict *verdict, struct error *error)
{
    g_autofree char *name = name_change(change->position, encoded);
    return g_hash_table_contains(merger->recorded, name) ||
           record_within(merger->options.pg,
                         &(struct exception){merger->options.key, change, binding, verdict->reason,
                                             EXCEPTION_KEPT, verdict->sqlstate, verdict->cause.text,
                                             EXCEPTION_MERGE_RULE, NULL},
                         error);
}

bool merger_take(struct merger *merger, struct slice change, struct error *error)
{
    struct source_change kept = {.position = merger->transaction.position,
                                 .xid = merger->transaction.xid,
                                 .commit_time = merger->transaction.commit_time};
    if (!source_change_decode(change, &kept))
        return fail(error, ERROR_OPERATOR, "a stranded change is damaged; try again");
    struct verdict verdict = {0};
    const struct binding *binding = bindings_find(merger->bindings, kept.table, &verdict.cause);
    bool is_settled = true;
    if (binding != NULL)
        is_settled = settle(merger, &kept, change, binding, &verdict, error);
    else if (verdict.cause.kind == ERROR_UNAVAILABLE)
        is_settled = fail(error, ERROR_UNAVAILABLE, "%s", verdict.cause.text);
    else
        verdict.reason = REASON_SQL_ERROR;
    is_settled = is_settled && (verdict.reason == NULL ||
                                record(merger, &kept, change, binding, &verdict, error));
    table_release(kept.table);
    return is_settled;
}
