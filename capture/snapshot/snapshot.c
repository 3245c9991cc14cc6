#include "capture/snapshot/snapshot.h"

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
    if (!pg_run(pg, "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ", NULL, error))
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

static bool fail_changed(const char *what, struct error *error)
{
    return fail(error, ERROR_UNAVAILABLE,
                "%s was truncated or altered on the source just after the load's snapshot, so the "
                "load starts again",
                what);
}

bool snapshot_lock(struct pg *pg, const GPtrArray *tables, struct error *error)
{
    if (tables->len == 0)
        return true;
    g_autoptr(GString) lock = g_string_new("LOCK TABLE ");
    g_autoptr(GString) oids = g_string_new(NULL);
    for (unsigned index = 0; index < tables->len; index++) {
        const struct source_table *source = tables->pdata[index];
        g_string_append(lock, index > 0 ? ", ONLY " : "ONLY ");
        sql_append_name(lock, source->table->shape.name);
        g_string_append_printf(oids, "%s%u", index > 0 ? "," : "", source->oid);
    }
    g_string_append(lock, " IN ACCESS SHARE MODE");
    if (!pg_run(pg, lock->str, NULL, error)) {
        bool vanished =
            strcmp(pg_sqlstate(pg), "42P01") == 0 || strcmp(pg_sqlstate(pg), "3F000") == 0;
        return vanished
                   ? fail_changed("a table", error)
                   : fail_within(error, "cannot read the tables to load; grant SELECT on them");
    }
    /* The catalogs' rows are as of the snapshot, and these functions answer as of now. A rewritten
     * or truncated table would read as empty. */
    g_autofree char *compare = g_strdup_printf(
        "SELECT c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
        " WHERE c.oid = ANY ('{%s}') AND (c.relfilenode IS DISTINCT FROM "
        "pg_relation_filenode(c.oid)"
        " OR c.oid IS DISTINCT FROM to_regclass(format('%%I.%%I', n.nspname, c.relname))::oid"
        " OR EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0"
        " AND NOT a.attisdropped AND a.attname::text IS DISTINCT FROM"
        " (pg_identify_object_as_address('pg_class'::regclass, c.oid, a.attnum)).object_names[3]))",
        oids->str);
    g_autofree char *changed = pg_value(pg, compare, NULL, error);
    return changed != NULL && (changed[0] == '\0' || fail_changed(changed, error));
}

bool snapshot_copy(struct pg *pg, const struct source_table *source, struct slice wanted,
                   struct error *error)
{
    const struct table_shape *shape = &source->table->shape;
    g_autoptr(GString) sql = g_string_new("COPY (SELECT ");
    bool as_text = table_needs_text(source->table);
    const char *separator = "";
    for (size_t index = 0; index < MIN(shape->column_count, wanted.size); index++) {
        if (wanted.bytes[index] == 0)
            continue;
        g_string_append(sql, separator);
        sql_append_identifier(sql, shape->columns[index].name);
        /* Its output function would rewrite the declaration. */
        struct qualified_name type = shape->columns[index].type;
        if (as_text && strcmp(type.schema, "pg_catalog") == 0 && strcmp(type.name, "xml") == 0)
            g_string_append(sql, "::text");
        separator = ", ";
    }
    g_string_append(sql, " FROM ONLY ");
    sql_append_name(sql, shape->name);
    g_string_append_printf(sql, ") TO STDOUT (FORMAT %s)", as_text ? "text" : "binary");
    return pg_copy_begin(pg, sql->str, shape->encoding, error) ||
           fail_within(error, "cannot read %s for its load", source->label);
}
