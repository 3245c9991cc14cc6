#include "apply/load/loader.h"

#include "apply/plan/statement.h"
#include "apply/session.h"
#include "dataplane/base/lsn.h"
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
    uint64_t count = 0;
    if (binding_destination(binding)->share[0] != '\0')
        return loader_delete_rows(pg, binding, binding->sql_share, &count, error);
    g_autoptr(GString) tables = g_string_new(NULL);
    pg_list_add(tables, binding->sql_name);
    return pg_run(pg, CONTROL_EMPTY_TABLES_SQL, PG_ARGUMENTS(tables->str), error);
}

bool loader_delete_rows(struct pg *pg, const struct binding *binding, const char *condition,
                        uint64_t *count, struct error *error)
{
    g_autofree char *sql =
        g_strconcat("DELETE FROM ", binding->sql_rows, " WHERE ", condition, NULL);
    g_autoptr(PGresult) result = pg_query(pg, sql, NULL, error);
    *count = result != NULL ? pg_row_count(result) : 0;
    return result != NULL;
}

void loader_put_wanted(const struct binding *binding, struct buffer *wanted)
{
    for (size_t index = 0; index < binding->table->shape.column_count; index++)
        put_u8(wanted, binding->columns[index].written);
}

static char *list_columns(const struct binding *binding, bool only_key)
{
    GString *list = g_string_new(NULL);
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        const struct bound_column *column = &binding->columns[index];
        if (only_key ? column->key : column->written)
            g_string_append_printf(list, "%s%s", list->len > 0 ? ", " : "", column->sql_name);
    }
    return g_string_free(list, FALSE);
}

/* A table may have no column to write. */
static char *in_brackets(const char *list)
{
    return list[0] != '\0' ? g_strconcat(" (", list, ")", NULL) : g_strdup("");
}

bool loader_copy(struct pg *pg, const struct binding *binding, const char *stage,
                 struct error *error)
{
    g_autofree char *columns = list_columns(binding, false);
    g_autofree char *list = in_brackets(columns);
    g_autofree char *sql =
        g_strdup_printf("COPY %s%s%s FROM STDIN (FORMAT %s)", stage != NULL ? "tailrace." : "",
                        stage != NULL ? stage : binding->sql_name, list,
                        table_needs_text(binding->table) ? "text" : "binary");
    return pg_copy_begin(pg, sql, binding->table->shape.encoding, error);
}

/* A publication FOR ALL TABLES would refuse deletes from a table with no identity. */
bool loader_create_stage(struct pg *pg, const struct binding *binding, const char *stage,
                         struct error *error)
{
    g_autofree char *columns = list_columns(binding, false);
    g_autofree char *sql = g_strdup_printf("CREATE TABLE tailrace.%s WITH (autovacuum_enabled = "
                                           "off) AS SELECT %s FROM %s WITH NO DATA;"
                                           " ALTER TABLE tailrace.%s REPLICA IDENTITY FULL",
                                           stage, columns, binding->sql_rows, stage);
    return pg_run(pg, sql, NULL, error);
}

bool loader_index_stage(struct pg *pg, const struct binding *binding, const char *stage,
                        struct error *error)
{
    g_autofree char *key = list_columns(binding, true);
    g_autofree char *sql =
        g_strdup_printf("CREATE INDEX IF NOT EXISTS %s_key ON tailrace.%s (%s)", stage, stage, key);
    return pg_run(pg, sql, NULL, error);
}

bool loader_empty_stage(struct pg *pg, const struct binding *binding, const char *stage,
                        bool overwrites, struct error *error)
{
    g_autofree char *columns = list_columns(binding, false);
    g_autofree char *list = in_brackets(columns);
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "INSERT INTO %s AS t%s OVERRIDING SYSTEM VALUE SELECT %s FROM tailrace.%s",
                    binding->sql_name, list, columns, stage);
    if (overwrites)
        statement_append_overwrite(binding, sql);
    g_string_append_printf(sql, "; DROP TABLE tailrace.%s", stage);
    return pg_run(pg, sql->str, NULL, error);
}

bool loader_retire_rows(struct pg *pg, const struct binding *binding, uint64_t position,
                        struct error *error)
{
    enum destination_kind kind = binding_destination(binding)->kind;
    uint64_t count = 0;
    if (!destination_takes_events(binding_destination(binding)))
        return kind != DESTINATION_COPY ||
               loader_delete_rows(pg, binding, binding->sql_share, &count, error);
    g_autofree char *literal = g_strdup_printf("'" LSN_FORMAT "'", LSN_PARTS(position));
    g_autofree char *sql =
        kind == DESTINATION_CONDENSED
            ? statement_emptying_sql(binding, literal, "pg_catalog.now()")
            : g_strdup_printf(
                  "INSERT INTO %s (tailrace_operation, tailrace_position, tailrace_sequence,"
                  " tailrace_time) VALUES ('truncate', %s, -1, pg_catalog.now())",
                  binding->sql_name, literal);
    return pg_run(pg, sql, NULL, error);
}

bool loader_analyze(struct pg *pg, const struct binding *binding, struct error *error)
{
    g_autofree char *sql = g_strconcat("ANALYZE ", binding->sql_name, NULL);
    return pg_run(pg, sql, NULL, error);
}
