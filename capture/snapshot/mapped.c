#include "capture/snapshot/mapped.h"

/* Whether a column's collation takes only equal bytes as equal, and whether it sorts by them. */
static const char collations_sql[] =
    "SELECT a.attname, collisdeterministic, CASE WHEN collprovider = 'd'"
    " THEN datlocprovider = 'b' OR datlocprovider = 'c' AND datcollate IN ('C', 'POSIX')"
    " ELSE collprovider = 'b' OR collprovider = 'c' AND collcollate IN ('C', 'POSIX') END"
    " FROM pg_attribute a LEFT JOIN pg_collation c ON c.oid = attcollation"
    " JOIN pg_database ON datname = current_database()"
    " WHERE attrelid = %u AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/* A filter compares bytes, so it is refused where the server's own WHERE would not. */
static bool check_collations(struct pg *pg, const struct source_table *source, struct error *error)
{
    g_autofree char *sql = g_strdup_printf(collations_sql, source->oid);
    g_autoptr(PGresult) columns = pg_query(pg, sql, NULL, error);
    int count = MIN(PQntuples(columns), (int)source->table->shape.column_count);
    for (int row = 0; row < count; row++) {
        unsigned use = predicate_use(source->projection->filter, (size_t)row);
        if (((use & (USE_EQUATED | USE_ORDERED)) != 0 && !pg_flag(columns, row, 1)) ||
            ((use & USE_ORDERED) != 0 && !pg_flag(columns, row, 2)))
            return fail(error, ERROR_OPERATOR,
                        "a filter compares text byte by byte, and the collation of column \"%s\" "
                        "does not; if that will do, write COLLATE \"C\" after the column",
                        PQgetvalue(columns, row, 0));
    }
    return columns != NULL;
}

/* On a row of nulls, which takes no lock. It finds an enum's missing label, say. */
static bool check_constants(struct pg *pg, const struct source_table *source, struct error *error)
{
    const struct table_shape *shape = &source->table->shape;
    g_autoptr(GString) sql = g_string_new("SELECT FROM (SELECT 1 AS \"-\"");
    for (size_t index = 0; index < shape->column_count; index++) {
        if (predicate_use(source->projection->filter, index) == 0)
            continue;
        g_string_append(sql, ", (NULL::");
        sql_append_name(sql, shape->columns[index].type);
        g_string_append(sql, ") AS ");
        sql_append_identifier(sql, shape->columns[index].name);
    }
    g_autofree char *condition = predicate_sql(source->projection->filter, NULL);
    g_string_append_printf(sql, " LIMIT 0) nulls WHERE %s", condition);
    return pg_try(pg, sql->str, error);
}

/* A target that overwrites rows by key would hide that two have the same, even for a moment. */
static bool check_key(struct pg *pg, const struct source_table *source, struct error *error)
{
    const struct projection *projection = source->projection;
    enum destination_kind kind = projection->mapping->kind;
    if (projection->mapping->key == NULL ||
        (kind != DESTINATION_ARCHIVE && kind != DESTINATION_CONDENSED))
        return true;
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql,
                    "SELECT true FROM pg_index WHERE indrelid = %u AND indisunique AND indimmediate"
                    " AND indisvalid AND indpred IS NULL AND (indkey::int2[])[0:indnkeyatts - 1] "
                    "<@ ARRAY(SELECT attnum"
                    " FROM pg_attribute WHERE attrelid = indrelid AND attname IN (''",
                    source->oid);
    for (size_t index = 0; index < projection->count; index++) {
        if (projection_is_key(projection, index))
            sql_append_literal(g_string_append(sql, ", "),
                               projection_origin(projection, index)->name);
    }
    g_autofree char *found = pg_value(pg, g_string_append(sql, "))")->str, NULL, error);
    return found != NULL &&
           (found[0] != '\0' ||
            fail(error, ERROR_OPERATOR,
                 "cannot map %s: its target keeps deleted rows, so its `key` needs a "
                 "unique index on the source that is not deferrable; create one",
                 source->label));
}

static bool map_table(struct pg *pg, struct source_table *source, const struct mappings *mappings,
                      struct error *error)
{
    source->projection = projection_new(mappings, source->table, error);
    if (source->projection == NULL)
        return false;
    if (source->projection->filter != NULL &&
        !(check_collations(pg, source, error) && check_constants(pg, source, error))) {
        g_clear_pointer(&source->projection, projection_free);
        return fail_within(error, "cannot map %s: `filter`", source->label);
    }
    if (!check_key(pg, source, error)) {
        g_clear_pointer(&source->projection, projection_free);
        return false;
    }
    source->needs_full_identity = source->projection->needs_old_rows;
    source->identity_usable &= !source->needs_full_identity || source->identity == 'f';
    return true;
}

bool inventory_map(struct pg *pg, struct inventory *inventory, const struct mappings *mappings,
                   struct error *error)
{
    for (unsigned index = 0; index < inventory->tables->len; index++) {
        struct source_table *source = inventory->tables->pdata[index];
        g_clear_pointer(&source->projection, projection_free);
        g_clear_pointer(&source->fault, g_free);
        if (map_table(pg, source, mappings, error))
            continue;
        if (error->kind == ERROR_UNAVAILABLE)
            return false;
        source->fault = g_strdup(error->text);
    }
    return true;
}
