#include "apply/peer/plea.h"

#include "apply/session.h"
#include "dataplane/value/identity.h"
#include "store/control/marker.h"

char *plea_text(const char *node, const struct table *table, const struct slice *fields)
{
    const struct table_shape *shape = &table->shape;
    json_t *key = json_object();
    for (size_t index = 0; index < shape->column_count; index++) {
        if ((shape->columns[index].flags & COLUMN_KEY) == 0)
            continue;
        g_autofree char *value = identity_spell_value(table, index, fields[index]);
        json_object_set_new(key, shape->columns[index].name, json_string(value));
    }
    json_auto_t *plea = json_pack("{ss ss ss so}", "node", node, "schema", shape->name.schema,
                                  "table", shape->name.name, "key", key);
    char *text = json_dumps(plea, JSON_COMPACT | JSON_ENSURE_ASCII);
    return text != NULL ? text : g_strdup("{}");
}

/* Borrowed from the plea. */
static struct qualified_name plea_table(const json_t *plea)
{
    return (struct qualified_name){json_string_value(json_object_get(plea, "schema")),
                                   json_string_value(json_object_get(plea, "table"))};
}

json_t *plea_read(const char *signal, const char *node)
{
    json_auto_t *plea = g_str_has_prefix(signal, MARKER_PLEA)
                            ? json_loads(signal + strlen(MARKER_PLEA), 0, NULL)
                            : NULL;
    struct qualified_name table = plea_table(plea);
    return g_strcmp0(json_string_value(json_object_get(plea, "node")), node) == 0 &&
                   table.schema != NULL && table.name != NULL &&
                   json_object_size(json_object_get(plea, "key")) > 0
               ? json_incref(plea)
               : NULL;
}

/* It gives nothing unless the plea has just the primary key of a table that is there. */
static const char statement_sql[] =
    "SELECT CASE WHEN $4 THEN format('WITH d AS (DELETE FROM ONLY %1$s WHERE %2$s RETURNING *)"
    " INSERT INTO %1$s (%3$s) OVERRIDING SYSTEM VALUE SELECT %3$s FROM d',"
    "  c.oid::regclass, condition, columns)"
    " ELSE format('UPDATE ONLY %s SET %I = %2$I WHERE %s', c.oid::regclass, plain, condition) END"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
    " JOIN pg_index ON indrelid = c.oid AND indisprimary,"
    " LATERAL (SELECT string_agg(format('%I = %L', attname, $3::jsonb ->> attname), ' AND ')"
    "   FILTER (WHERE attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])),"
    "  string_agg(quote_ident(attname), ', ') FILTER (WHERE attgenerated = ''),"
    "  min(attname::text) FILTER (WHERE attgenerated = '' AND attidentity <> 'a')"
    "  FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)"
    "  spelt (condition, columns, plain)"
    " WHERE nspname = $1 AND relname = $2 AND plain IS NOT NULL";

bool plea_answer(struct pg *pg, const json_t *plea, bool counts, struct error *error)
{
    struct qualified_name table = plea_table(plea);
    g_autofree char *key = json_dumps(json_object_get(plea, "key"), JSON_COMPACT);
    g_autofree char *sql = pg_value(
        pg, statement_sql, PG_ARGUMENTS(table.schema, table.name, key, counts ? "t" : "f"), error);
    if (sql == NULL || sql[0] == '\0')
        return sql != NULL;
    if (pg_run(pg, "BEGIN", NULL, error) && session_use_own_path(pg, true, error) &&
        pg_run(pg, sql, NULL, error))
        return pg_run(pg, "COMMIT", NULL, error);
    /* Anybody can send one, so a key that is no value of its type stops nothing. */
    return g_str_has_prefix(pg_sqlstate(pg), "22") && pg_run(pg, "ROLLBACK", NULL, error);
}
