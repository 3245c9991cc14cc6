#include "apply/load/loader.h"

#include "apply/session.h"
#include "store/control/marker.h"
#include "store/control/schema.h"

bool loader_begin(struct pg *pg, const char *cluster, const char *source, struct error *error)
{
    g_autofree char *marker = marker_origin(cluster, source);
    return pg_run(pg, "BEGIN", NULL, error) && session_use_own_path(pg, true, error) &&
           pg_run(pg, MARKER_EMIT_SQL, PG_ARGUMENTS(marker), error);
}

bool loader_truncate(struct pg *pg, const struct binding *binding, struct error *error)
{
    g_autoptr(GString) tables = g_string_new(NULL);
    pg_list_add(tables, binding->sql_name);
    return pg_run(pg, CONTROL_EMPTY_TABLES_SQL, PG_ARGUMENTS(tables->str), error);
}

bool loader_delete_rows(struct pg *pg, const struct binding *binding, struct error *error)
{
    g_autofree char *sql = g_strconcat("DELETE FROM ", binding->sql_rows, NULL);
    return pg_run(pg, sql, NULL, error);
}

void loader_put_wanted(const struct binding *binding, struct buffer *wanted)
{
    for (size_t index = 0; index < binding->table->shape.column_count; index++)
        put_u8(wanted, binding->columns[index].written);
}

bool loader_copy(struct pg *pg, const struct binding *binding, struct error *error)
{
    g_autoptr(GString) sql = g_string_new("COPY ");
    g_string_append(sql, binding->sql_name);
    bool any = false;
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        if (!binding->columns[index].written)
            continue;
        g_string_append(sql, any ? ", " : " (");
        g_string_append(sql, binding->columns[index].sql_name);
        any = true;
    }
    g_string_append_printf(sql, "%s FROM STDIN (FORMAT %s)", any ? ")" : "",
                           table_needs_text(binding->table) ? "text" : "binary");
    return pg_copy_begin(pg, sql->str, binding->table->shape.encoding, error);
}
