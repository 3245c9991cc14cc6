#include "capture/snapshot/snapshot.h"

#include "capture/snapshot/reading.h"
#include "dataplane/base/lsn.h"

/* Only a logical slot can tie a snapshot to a position: transactions become visible in another
 * order than that of their commit records. The slot has no further use, and would hold WAL. */
bool snapshot_begin(struct pg *pg, uint64_t *position, struct error *error)
{
    int process = PQbackendPID(pg_connection(pg));
    g_autofree char *create = g_strdup_printf(
        "CREATE_REPLICATION_SLOT tailrace_load_%d TEMPORARY LOGICAL pgoutput (SNAPSHOT 'use')",
        process);
    g_autofree char *drop = g_strdup_printf("DROP_REPLICATION_SLOT tailrace_load_%d", process);
    if (!pg_run(pg, SQL_BEGIN_SNAPSHOT, NULL, error))
        return false;
    g_autoptr(PGresult) slot = pg_query(pg, create, NULL, error);
    if (slot == NULL)
        return fail_within(error, "cannot take a snapshot for the load");
    *position = lsn_parse(PQgetvalue(slot, 0, 1));
    return pg_run(pg, drop, NULL, error);
}

char *snapshot_blocker(struct pg *other, struct pg *snapshot, struct error *error)
{
    g_autofree char *process = g_strdup_printf("%d", PQbackendPID(pg_connection(snapshot)));
    return pg_value(other,
                    "SELECT 'the load waits for ' || CASE WHEN blocker = 0"
                    " THEN 'a prepared transaction on the source; see pg_prepared_xacts, and commit"
                    " it or roll it back' ELSE format('the open transaction of process %s on the"
                    " source; let it end, or run SELECT pg_terminate_backend(%1$s) there', blocker)"
                    " END FROM unnest(pg_blocking_pids($1)) blocker",
                    PG_ARGUMENTS(process), error);
}

bool snapshot_abandon_past(struct pg *other, struct pg *snapshot, uint64_t bytes)
{
    struct error ignored;
    g_autofree char *sql = g_strdup_printf(
        "SELECT pg_cancel_backend(active_pid) FROM pg_replication_slots WHERE active_pid = %d"
        " AND pg_current_wal_lsn() - restart_lsn > %" G_GUINT64_FORMAT,
        PQbackendPID(pg_connection(snapshot)), bytes);
    g_autofree char *cancelled = pg_value(other, sql, NULL, &ignored);
    return cancelled != NULL && cancelled[0] == 't';
}

char *snapshot_export(struct pg *pg, struct error *error)
{
    return pg_value(pg, "SELECT pg_export_snapshot()", NULL, error);
}

struct pg *snapshot_join(const struct database *database, const char *name, const char *purpose,
                         struct error *error)
{
    g_autoptr(pg_handle) pg = pg_connect(database, PG_MODE_SQL, purpose, error);
    g_autoptr(GString) sql = g_string_new(SQL_BEGIN_SNAPSHOT "; ");
    if (name != NULL) {
        g_string_append(sql, "SET TRANSACTION SNAPSHOT ");
        sql_append_literal(sql, name);
    }
    g_string_append(sql, "; " SQL_READ_ALIKE);
    if (pg != NULL && pg_run(pg, sql->str, NULL, error))
        return g_steal_pointer(&pg);
    if (pg != NULL && name != NULL)
        fail(error, ERROR_UNAVAILABLE, "the snapshot has ended: %s", error->text);
    return NULL;
}

/* The catalogs' rows are as of the snapshot, and these functions answer as of now. A rewritten or
 * truncated table would read as empty. */
static const char changed_sql[] =
    "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " WHERE c.oid = ANY ($1::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree($1)))"
    " AND (c.relfilenode <> coalesce(pg_relation_filenode(c.oid), 0)"
    " OR c.oid IS DISTINCT FROM to_regclass(format('%I.%I', n.nspname, c.relname))::oid"
    " OR EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0"
    " AND NOT a.attisdropped AND a.attname::text IS DISTINCT FROM"
    " (pg_identify_object_as_address('pg_class'::regclass, c.oid, a.attnum)).object_names[3]))";

bool snapshot_hold(struct pg *pg, const char *rows, uint32_t oid, bool *changed,
                   struct error *error)
{
    g_autofree char *lock =
        g_strdup_printf("SAVEPOINT hold; LOCK TABLE %s IN ACCESS SHARE MODE", rows);
    g_autofree char *number = g_strdup_printf("%u", oid);
    g_autoptr(PGresult) differences =
        pg_run(pg, lock, NULL, error) ? pg_query_often(pg, changed_sql, PG_ARGUMENTS(number), error)
                                      : NULL;
    *changed = PQntuples(differences) > 0 || strcmp(pg_sqlstate(pg), "42P01") == 0 ||
               strcmp(pg_sqlstate(pg), "3F000") == 0;
    if (*changed)
        return fail(
            error, ERROR_UNAVAILABLE,
            "it was truncated or altered on node %s after the snapshot, so it needs another",
            pg_database(pg)->node);
    return differences != NULL;
}

bool snapshot_release(struct pg *pg, struct error *error)
{
    return pg_run(pg, "ROLLBACK TO hold; RELEASE hold", NULL, error);
}
