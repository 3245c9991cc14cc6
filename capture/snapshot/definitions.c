#include "capture/snapshot/definitions.h"

#include "store/pg/definition.h"

enum {
    DEFINITION_TABLE,
    DEFINITION_COLUMN,
    DEFINITION_TYPES,
    DEFINITION_EXPRESSION,
};

static const char definitions_sql[] =
    "SELECT a.attrelid, a.attname, " COLUMN_TYPES_SQL ", " COLUMN_EXPRESSION_SQL
    " FROM pg_attribute a WHERE a.attnum > 0 AND NOT a.attisdropped";

static const char unlocked_sql[] =
    " AND a.attrelid NOT IN (SELECT relation FROM pg_locks WHERE locktype = 'relation'"
    " AND mode = 'AccessExclusiveLock'"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))";

/* Outside a snapshot, the table may have changed since the inventory. Then it is passed over. */
static void define_table(struct source_table *source, const PGresult *rows, int first, int end)
{
    struct table_shape shape = source->table->shape;
    if ((size_t)(end - first) != shape.column_count)
        return;
    g_autofree struct column_definition *definitions =
        g_new(struct column_definition, shape.column_count);
    for (int row = first; row < end; row++) {
        if (strcmp(PQgetvalue(rows, row, DEFINITION_COLUMN), shape.columns[row - first].name) != 0)
            return;
        definitions[row - first] = (struct column_definition){
            PQgetvalue(rows, row, DEFINITION_TYPES), PQgetvalue(rows, row, DEFINITION_EXPRESSION)};
    }
    shape.definitions = definitions;
    struct table *defined = table_new(&shape);
    table_release(source->table);
    source->table = defined;
}

bool definitions_add(struct pg *pg, struct inventory *inventory, bool patient, struct error *error)
{
    const GPtrArray *tables = inventory->tables;
    g_autofree char *oids = source_tables_oids(tables);
    g_autofree char *sql =
        g_strdup_printf("%s%s AND a.attrelid = ANY ('%s') ORDER BY a.attrelid, a.attnum",
                        definitions_sql, patient ? "" : unlocked_sql, oids);
    g_autoptr(PGresult) rows = pg_query(pg, sql, NULL, error);
    int end = 0;
    for (unsigned index = 0; index < tables->len; index++) {
        struct source_table *source = tables->pdata[index];
        int first = end;
        while (end < PQntuples(rows) && pg_number(rows, end, DEFINITION_TABLE) == source->oid)
            end++;
        define_table(source, rows, first, end);
    }
    return rows != NULL;
}
