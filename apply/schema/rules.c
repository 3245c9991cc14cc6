#include "apply/schema/rules.h"

#include <jansson.h>

#include "dataplane/base/embed.h"

EMBED_TEXT(references_sql, "apply/schema/references.sql");
EMBED_TEXT(rivals_sql, "apply/schema/rivals.sql");

/* Its index in the descriptor, or the column count. */
static size_t find_column(const struct binding *binding, const char *name)
{
    const struct table_shape *shape = &binding->table->shape;
    size_t index = 0;
    while (index < shape->column_count && g_strcmp0(shape->columns[index].name, name) != 0)
        index++;
    return index;
}

/* ---- Foreign keys ---- */

static void free_reference(void *item)
{
    g_free(((struct reference *)item)->name);
    g_free(((struct reference *)item)->breach);
    g_free(item);
}

/* One on a column that is not sent is none of our doing. */
static void add_reference(struct binding *binding, const PGresult *rows, int row)
{
    json_auto_t *names = json_loads(PQgetvalue(rows, row, 2), 0, NULL);
    struct reference reference = {.is_parent = pg_flag(rows, row, 1),
                                  .column_count =
                                      MIN(json_array_size(names), (size_t)REFERENCE_COLUMN_LIMIT)};
    for (size_t place = 0; place < reference.column_count; place++) {
        reference.columns[place] =
            find_column(binding, json_string_value(json_array_get(names, place)));
        if (reference.columns[place] == binding->table->shape.column_count)
            return;
    }
    if (reference.column_count == 0)
        return;
    reference.name = g_strdup(PQgetvalue(rows, row, 0));
    reference.breach = g_strdup(PQgetvalue(rows, row, 3));
    if (binding->rules.references == NULL)
        binding->rules.references = g_ptr_array_new_with_free_func(free_reference);
    g_ptr_array_add(binding->rules.references, g_memdup2(&reference, sizeof reference));
}

static bool add_references(struct pg *pg, struct binding *binding, const char *oid,
                           struct error *error)
{
    g_autoptr(PGresult) rows = pg_query_often(pg, references_sql, PG_ARGUMENTS(oid), error);
    for (int row = 0; row < PQntuples(rows); row++)
        add_reference(binding, rows, row);
    return rows != NULL;
}

/* ---- Peers ---- */

/* Each column's name, as it is and in SQL; whether its equal values are alike; its COLLATE clause;
 * and its expression, if it is generated. */
static const char columns_sql[] =
    "SELECT attname, quote_ident(attname), coalesce(collisdeterministic, true),"
    " ' COLLATE ' || c.oid::regcollation,"
    " (SELECT format('(%s)::%s', pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod))"
    "  FROM pg_attrdef WHERE adrelid = $1 AND adnum = attnum AND attgenerated <> '')"
    " FROM pg_attribute LEFT JOIN pg_collation c ON c.oid = attcollation"
    " WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped";

enum {
    COLUMN_NAME,
    COLUMN_SQL_NAME,
    COLUMN_IS_DETERMINISTIC,
    COLUMN_COLLATION,
    COLUMN_GENERATION
};

static bool check_for_peers(const struct binding *binding, const PGresult *columns,
                            struct error *error)
{
    if (table_has_key(binding->table) && !binding->by_key)
        return fail(error, ERROR_OPERATOR, "%s needs the same primary key on every peer; add it",
                    binding->label);
    for (int row = 0; row < PQntuples(columns); row++) {
        const char *name = PQgetvalue(columns, row, COLUMN_NAME);
        size_t index = find_column(binding, name);
        if (index == binding->table->shape.column_count)
            continue;
        if (binding->columns[index].key && !pg_flag(columns, row, COLUMN_IS_DETERMINISTIC))
            return fail(error, ERROR_OPERATOR,
                        "peers cannot tell which values of the key column \"%s\" of %s are equal; "
                        "give it a deterministic collation, or add the table to `exclude`",
                        name, binding->label);
    }
    return true;
}

static void append_given_value(const struct binding *binding, const PGresult *columns, int row,
                               GString *sql)
{
    size_t index = find_column(binding, PQgetvalue(columns, row, COLUMN_NAME));
    size_t parameter = 0;
    if (index < binding->table->shape.column_count && binding->columns[index].written) {
        for (size_t earlier = 0; earlier <= index; earlier++)
            parameter += binding->columns[earlier].written;
    }
    if (parameter > 0)
        g_string_append_printf(sql, "$%zu%s", parameter,
                               PQgetvalue(columns, row, COLUMN_COLLATION));
    else
        g_string_append_printf(sql, "(NULL::%s).%s", binding->sql_name,
                               PQgetvalue(columns, row, COLUMN_SQL_NAME));
}

/* It has every column of the table, or a name in an expression would mean the other row's. */
static void append_incoming_row(const struct binding *binding, const PGresult *columns,
                                GString *sql)
{
    g_autoptr(GString) whole = g_string_new(NULL);
    g_string_append(sql, "WITH given AS (SELECT ");
    for (int row = 0; row < PQntuples(columns); row++) {
        const char *name = PQgetvalue(columns, row, COLUMN_SQL_NAME);
        const char *generation = PQgetvalue(columns, row, COLUMN_GENERATION);
        const char *comma = row + 1 < PQntuples(columns) ? ", " : "";
        append_given_value(binding, columns, row, sql);
        g_string_append_printf(sql, " AS %s%s", name, comma);
        g_string_append_printf(whole, "%s AS %s%s", generation[0] != '\0' ? generation : name, name,
                               comma);
    }
    g_string_append_printf(sql, "), n AS (SELECT %s FROM given) ", whole->str);
}

static char *compose_rivals(const struct binding *binding, const PGresult *columns,
                            const PGresult *clashes)
{
    GString *sql = g_string_new(NULL);
    g_autoptr(GString) same = g_string_new("true");
    append_incoming_row(binding, columns, sql);
    g_string_append(sql, "SELECT pg_catalog.to_jsonb(t.*)::pg_catalog.text");
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        const struct bound_column *column = &binding->columns[index];
        if (!column->key)
            continue;
        g_string_append_printf(sql, ", t.%s", column->sql_name);
        g_string_append_printf(same, " AND t.%s%s %s (SELECT n.%s%s FROM n)", column->sql_name,
                               column->base_cast, column->equality, column->sql_name,
                               column->base_cast);
    }
    g_string_append_printf(sql, " FROM %s t WHERE t.ctid OPERATOR(pg_catalog.=) ANY (ARRAY(",
                           binding->sql_rows);
    for (int row = 0; row < PQntuples(clashes); row++)
        g_string_append_printf(sql, "%sSELECT ctid FROM %s WHERE %s", row > 0 ? " UNION " : "",
                               binding->sql_rows, PQgetvalue(clashes, row, 0));
    g_string_append_printf(sql, ")) AND NOT (%s) FOR UPDATE", same->str);
    return g_string_free(sql, FALSE);
}

bool rules_require_immediate(struct pg *pg, const char *oids, struct error *error)
{
    g_autoptr(PGresult) found =
        pg_query_often(pg,
                       "SELECT conname, conrelid::regclass FROM pg_constraint WHERE conrelid = ANY "
                       "($1::oid[]) AND condeferrable AND contype IN ('p', 'u', 'x') LIMIT 1",
                       PG_ARGUMENTS(oids), error);
    if (PQntuples(found) == 0)
        return found != NULL;
    return fail(error, ERROR_OPERATOR,
                "peers cannot see clashes on the deferrable constraint \"%s\" of %s; make it anew "
                "as NOT DEFERRABLE, or add the table to `exclude`",
                PQgetvalue(found, 0, 0), PQgetvalue(found, 0, 1));
}

static enum fit add_peer_rules(struct pg *pg, struct binding *binding, const char *oid,
                               struct error *error)
{
    struct bound_rules *rules = &binding->rules;
    rules->among_peers = true;
    rules->identity = identity_of_table(binding->table);
    for (size_t index = 0; index < binding->table->shape.column_count; index++)
        rules->counts |= binding->columns[index].counter;
    g_autoptr(PGresult) columns = pg_query_often(pg, columns_sql, PG_ARGUMENTS(oid), error);
    if (columns == NULL)
        return FIT_UNKNOWN;
    g_autofree char *oids = g_strconcat("{", oid, "}", NULL);
    if (!rules_require_immediate(pg, oids, error) || !check_for_peers(binding, columns, error))
        return error->kind == ERROR_UNAVAILABLE ? FIT_UNKNOWN : FIT_BAD;
    if (!binding->by_key || !binding_has_hand_overs(binding))
        return FIT_GOOD;
    g_autoptr(PGresult) clashes = pg_query_often(pg, rivals_sql, PG_ARGUMENTS(oid), error);
    if (PQntuples(clashes) > 0)
        rules->rivals_sql = compose_rivals(binding, columns, clashes);
    return clashes != NULL ? FIT_GOOD : FIT_UNKNOWN;
}

enum fit binding_add_rules(struct pg *pg, struct binding *binding,
                           const struct conflict_policy *policy, bool with_keys,
                           struct error *error)
{
    struct bound_rules *rules = &binding->rules;
    g_autofree char *oid = g_strdup_printf("%u", binding->oid);
    if (binding_destination(binding)->kind != DESTINATION_COPY ||
        table_records_ignored(binding->table))
        return FIT_GOOD;
    if (policy->checks_keys && with_keys && !add_references(pg, binding, oid, error))
        return FIT_UNKNOWN;
    enum fit fit = policy->mode == MODE_PEERS ? add_peer_rules(pg, binding, oid, error) : FIT_GOOD;
    rules->rule = policy->rule;
    rules->compares = table_has_key(binding->table) && (rules->rule != RULE_KEY || rules->counts);
    rules->needs_old_rows = rules->compares || rules->among_peers || rules->references != NULL;
    return fit;
}

bool rules_add_to_sum(struct pg *pg, const struct conflict_policy *policy, uint64_t *sum,
                      struct error *error)
{
    if (!policy->checks_keys && policy->mode != MODE_PEERS)
        return true;
    g_autoptr(PGresult) found = pg_query_often(
        pg,
        "SELECT sum(hashoid(k.oid)) FROM (SELECT oid, conrelid FROM pg_constraint"
        " WHERE contype = 'f'"
        " UNION ALL SELECT indexrelid, indrelid FROM pg_index"
        " WHERE indisready AND (indisunique OR indisexclusion)) k"
        " JOIN pg_class c ON c.oid = conrelid WHERE relpersistence = 'p' AND relkind <> 't'",
        NULL, error);
    *sum += found != NULL ? (uint64_t)pg_number(found, 0, 0) : 0;
    return found != NULL;
}
