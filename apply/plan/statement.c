#include "apply/plan/statement.h"

#include "store/control/schema.h"

/* The target table is always `t`. A value is `$N`, or in a set `s.vN`. */
struct composer {
    const struct binding *binding;
    const struct statement_form *form;
    GString *sql;
    size_t written_count;
    size_t matched_count;
    size_t checked_count;
    bool seeks_null;
};

typedef void (*column_writer)(struct composer *composer, const struct bound_column *column,
                              size_t parameter);

static bool is_for_set(const struct composer *composer)
{
    return composer->form->manner == MANNER_SET;
}

/* Calls `writer` for each column with that usage, with `separator` in between. */
static void for_columns(struct composer *composer, enum usage usage, const char *separator,
                        column_writer writer)
{
    size_t first = 1 + (usage > USAGE_WRITE ? composer->written_count : 0) +
                   (usage > USAGE_MATCH ? composer->matched_count : 0);
    size_t parameter = first;
    for (size_t index = 0; index < composer->binding->table->shape.column_count; index++) {
        if ((composer->form->usages[index] & usage) == 0)
            continue;
        g_string_append(composer->sql, parameter > first ? separator : "");
        writer(composer, &composer->binding->columns[index], parameter++);
    }
}

static void write_name(struct composer *composer, const struct bound_column *column,
                       size_t parameter)
{
    (void)parameter;
    g_string_append(composer->sql, column->sql_name);
}

static void write_stored(struct composer *composer, const struct bound_column *column,
                         size_t parameter)
{
    (void)parameter;
    g_string_append_printf(composer->sql, "t.%s", column->sql_name);
}

static void write_value(struct composer *composer, const struct bound_column *column,
                        size_t parameter)
{
    (void)column;
    g_string_append_printf(composer->sql, is_for_set(composer) ? "s.v%zu" : "$%zu", parameter);
}

static void write_assignment(struct composer *composer, const struct bound_column *column,
                             size_t parameter)
{
    g_string_append_printf(composer->sql, "%s = ", column->sql_name);
    write_value(composer, column, parameter);
}

static void write_merge(struct composer *composer, const struct bound_column *column,
                        size_t parameter)
{
    if (!column->counter) {
        write_assignment(composer, column, parameter);
        return;
    }
    size_t index = (size_t)(column - composer->binding->columns);
    size_t checked = composer->written_count + composer->matched_count;
    for (size_t earlier = 0; earlier <= index; earlier++)
        checked += (composer->form->usages[earlier] & USAGE_CHECK) != 0;
    g_autofree char *old = (composer->form->usages[index] & USAGE_CHECK) != 0
                               ? g_strdup_printf("$%zu", checked)
                               : g_strdup("NULL");
    /* A null counts as 0, and stays or becomes one where no other delta says otherwise. */
    g_autofree char *sum = g_strdup_printf(
        "COALESCE(t.%s, 0) + COALESCE($%zu::pg_catalog.numeric, 0) - COALESCE(%s, 0)",
        column->sql_name, parameter, old);
    g_string_append_printf(composer->sql,
                           "%s = CASE WHEN $%zu IS NOT DISTINCT FROM %s THEN t.%s WHEN $%zu IS "
                           "NULL THEN NULLIF(%s, 0) ELSE %s END",
                           column->sql_name, parameter, old, column->sql_name, parameter, sum, sum);
}

static bool is_array(const struct bound_column *column)
{
    return column->array_type == 0 || g_str_has_suffix(column->base_cast, "[]");
}

/* An identity column is an integer, and the only one matched by key without an index.
 *
 * Given a plain join, the server reads all of a table that it believes to have one row, and all of
 * the set for each row that it finds. ANY leaves it no plan but to look each key up. */
static void write_equality(struct composer *composer, const struct bound_column *column,
                           size_t parameter)
{
    bool by_any = is_for_set(composer) && !is_array(column);
    g_string_append_printf(composer->sql, "t.%s%s %s %s", column->sql_name, column->base_cast,
                           bound_column_equality(column), by_any ? "ANY (ARRAY[" : "");
    write_value(composer, column, parameter);
    g_string_append_printf(composer->sql, "%s%s", column->base_cast, by_any ? "])" : "");
}

static void write_index_condition(struct composer *composer, const struct bound_column *column,
                                  size_t parameter)
{
    if (column->equality == NULL)
        return;
    g_string_append(composer->sql, " AND ");
    if (column->may_be_null && composer->seeks_null)
        g_string_append_printf(composer->sql, "t.%s IS NULL", column->sql_name);
    else
        write_equality(composer, column, parameter);
}

/* In a select list unnest streams its rows, and leaves composite values whole. */
static void write_unnest(struct composer *composer, const struct bound_column *column,
                         size_t parameter)
{
    g_string_append_printf(composer->sql, "%spg_catalog.unnest($%zu)%s AS v%zu",
                           parameter > 1 ? ", " : "", parameter, column->text_cast, parameter);
}

static void write_set(struct composer *composer)
{
    g_string_append(composer->sql, "(SELECT ");
    for_columns(composer, USAGE_WRITE, "", write_unnest);
    for_columns(composer, USAGE_MATCH, "", write_unnest);
    for_columns(composer, USAGE_CHECK, "", write_unnest);
    g_string_append(composer->sql, ") s");
}

/* In a shared table, that `t` is ours. Its columns are not qualified, so it has a scope of its own.
 */
static void append_share(const struct binding *binding, const char *before, const char *after,
                         GString *sql)
{
    if (binding_destination(binding)->share[0] != '\0')
        g_string_append_printf(sql, "%s(SELECT %s FROM (SELECT t.*) t)%s", before,
                               binding->sql_share, after);
}

/* With no unique key there may be twins, of which exactly one must change. Rows are compared by
 * their bytes, which needs no equality operator, takes nulls as equal, and tells 1.0 from 1.00.
 * Text does as much, and is needed once values have been through it: it forgets the sign of a NaN.
 */
static void write_lookup(struct composer *composer)
{
    GString *sql = composer->sql;
    g_string_append_printf(sql, "SELECT t.tableoid, t.ctid FROM %s t WHERE ROW(",
                           composer->binding->sql_rows);
    for_columns(composer, USAGE_MATCH, ", ", write_stored);
    bool by_text = composer->form->manner == MANNER_ROW_BY_TEXT;
    g_string_append(
        sql, by_text ? ")::pg_catalog.text COLLATE pg_catalog.\"C\" OPERATOR(pg_catalog.=) ROW("
                     : ")::pg_catalog.record OPERATOR(pg_catalog.*=) ROW(");
    for_columns(composer, USAGE_MATCH, ", ", write_value);
    g_string_append(sql, by_text ? ")::pg_catalog.text" : ")::pg_catalog.record");
    for_columns(composer, USAGE_MATCH, "", write_index_condition);
    append_share(composer->binding, " AND ", "", sql);
}

/* An index finds a null only by a lookup of its own. */
static void write_search(struct composer *composer)
{
    const struct binding *binding = composer->binding;
    g_string_append(composer->sql, "(t.tableoid, t.ctid) OPERATOR(pg_catalog.=) (");
    write_lookup(composer);
    for (size_t index = 0; index < binding->table->shape.column_count; index++)
        composer->seeks_null |= binding->columns[index].may_be_null && !binding->columns[index].key;
    if (composer->seeks_null) {
        g_string_append(composer->sql, " UNION ALL ");
        write_lookup(composer);
    }
    composer->seeks_null = false;
    g_string_append(composer->sql, " LIMIT 1)");
}

/* By their text, which every type has, and which is the same for a value however it is stored. */
static void write_check(struct composer *composer)
{
    g_string_append(composer->sql, " AND ROW(");
    for_columns(composer, USAGE_CHECK, ", ", write_stored);
    g_string_append(composer->sql,
                    ")::pg_catalog.text COLLATE pg_catalog.\"C\" OPERATOR(pg_catalog.=) ROW(");
    for_columns(composer, USAGE_CHECK, ", ", write_value);
    g_string_append(composer->sql, ")::pg_catalog.text");
}

/* `joiner` is the word that brings the set into this kind of statement. */
static void write_condition(struct composer *composer, const char *joiner)
{
    if (is_for_set(composer)) {
        g_string_append(composer->sql, joiner);
        write_set(composer);
    }
    g_string_append(composer->sql, " WHERE ");
    if (composer->binding->by_key) {
        for_columns(composer, USAGE_MATCH, " AND ", write_equality);
        append_share(composer->binding, " AND ", "", composer->sql);
    } else {
        write_search(composer);
    }
    if (composer->checked_count > 0 && composer->form->verb != VERB_MERGE)
        write_check(composer);
}

/* `kept` names further columns, which take their values from `t`. */
static void write_insert(struct composer *composer, const GPtrArray *kept)
{
    GString *sql = composer->sql;
    g_string_append_printf(sql, "INSERT INTO %s%s", composer->binding->sql_name,
                           composer->binding->overwrites ? " AS t" : "");
    if (composer->written_count > 0) {
        g_string_append(sql, " (");
        for_columns(composer, USAGE_WRITE, ", ", write_name);
        for (unsigned index = 0; kept != NULL && index < kept->len; index++)
            g_string_append_printf(sql, ", %s", (const char *)kept->pdata[index]);
        g_string_append(sql, ") OVERRIDING SYSTEM VALUE");
    }
    g_string_append(sql, " SELECT ");
    for_columns(composer, USAGE_WRITE, ", ", write_value);
    for (unsigned index = 0; kept != NULL && index < kept->len; index++)
        g_string_append_printf(sql, ", t.%s", (const char *)kept->pdata[index]);
    if (is_for_set(composer)) {
        g_string_append(sql, " FROM ");
        write_set(composer);
    }
}

static void write_delete(struct composer *composer)
{
    g_string_append_printf(composer->sql, "DELETE FROM %s t", composer->binding->sql_rows);
    write_condition(composer, " USING ");
}

static void write_replace(struct composer *composer)
{
    const struct binding *binding = composer->binding;
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    g_ptr_array_extend(kept, binding->other_columns, NULL, NULL);
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        if (binding->columns[index].written && (composer->form->usages[index] & USAGE_WRITE) == 0)
            g_ptr_array_add(kept, binding->columns[index].sql_name);
    }
    g_string_append(composer->sql, "WITH t AS (");
    write_delete(composer);
    g_string_append(composer->sql, " RETURNING t.*) ");
    write_insert(composer, kept);
    g_string_append(composer->sql, " FROM t");
}

void statement_append_overwrite(const struct binding *binding, GString *sql)
{
    g_autoptr(GString) keys = g_string_new(NULL);
    g_autoptr(GString) assignments = g_string_new(NULL);
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        const struct bound_column *column = &binding->columns[index];
        if (column->key)
            g_string_append_printf(keys, "%s%s", keys->len > 0 ? ", " : "", column->sql_name);
        if (column->written && !(column->key && column->always_identity))
            g_string_append_printf(assignments, "%s%s = excluded.%s",
                                   assignments->len > 0 ? ", " : "", column->sql_name,
                                   column->sql_name);
    }
    g_string_append_printf(sql, " ON CONFLICT (%s) DO UPDATE SET %s", keys->str, assignments->str);
    append_share(binding, " WHERE CASE WHEN ", " THEN true ELSE tailrace.key_is_taken() END", sql);
}

char *statement_emptying_sql(const struct binding *binding, const char *position, const char *time)
{
    if (binding_destination(binding)->kind == DESTINATION_CONDENSED)
        return g_strdup_printf(
            "UPDATE %s SET tailrace_operation = 'delete', tailrace_position = %s,"
            " tailrace_sequence = 0, tailrace_time = %s"
            " WHERE tailrace_operation OPERATOR(pg_catalog.<>) 'delete' AND %s",
            binding->sql_rows, position, time, binding->sql_share);
    return binding_destination(binding)->share[0] != '\0'
               ? g_strdup_printf("DELETE FROM %s WHERE %s", binding->sql_rows, binding->sql_share)
               : NULL;
}

static void write_argument(struct composer *composer, const struct bound_column *column,
                           size_t parameter)
{
    g_string_append_printf(composer->sql, "%s => $%zu", column->sql_name, parameter);
}

static void write_statement(struct composer *composer)
{
    const char *rows = composer->binding->sql_rows;
    switch (composer->form->verb) {
    case VERB_INSERT:
        write_insert(composer, NULL);
        if (composer->binding->overwrites)
            statement_append_overwrite(composer->binding, composer->sql);
        break;
    case VERB_CALL:
        g_string_append_printf(composer->sql, "CALL %s(", composer->binding->sql_name);
        for_columns(composer, USAGE_WRITE, ", ", write_argument);
        g_string_append_c(composer->sql, ')');
        break;
    case VERB_UPDATE:
    case VERB_MERGE:
        g_string_append_printf(composer->sql, "UPDATE %s t SET ", rows);
        for_columns(composer, USAGE_WRITE, ", ",
                    composer->form->verb == VERB_MERGE ? write_merge : write_assignment);
        write_condition(composer, " FROM ");
        break;
    case VERB_DELETE:
        write_delete(composer);
        break;
    case VERB_FIND: /* With nothing to fetch, it might read the whole index instead. */
    case VERB_LOCK:
        g_string_append_printf(composer->sql, "SELECT t.ctid FROM %s t", rows);
        write_condition(composer, ", ");
        g_string_append(composer->sql,
                        composer->form->verb == VERB_LOCK || composer->binding->rules.among_peers
                            ? " FOR NO KEY UPDATE OF t"
                            : "");
        break;
    case VERB_REPLACE:
        write_replace(composer);
        break;
    case VERB_COPY:
        g_string_append_printf(composer->sql, "COPY %s (", composer->binding->sql_name);
        for_columns(composer, USAGE_WRITE, ", ", write_name);
        g_string_append(composer->sql, ") FROM STDIN (FORMAT binary)");
        break;
    }
    if (composer->form->manner == MANNER_CHECKED_ROW) {
        g_string_prepend(composer->sql, "WITH w AS (");
        g_string_append(composer->sql, " RETURNING 1) " CONTROL_ONE_ROW_SQL);
    }
}

static Oid type_of(const struct bound_column *column, bool for_set)
{
    Oid array_type = column->array_type != 0 ? column->array_type : TEXT_ARRAY_TYPE;
    return for_set ? array_type : column->type;
}

static size_t add_parameters(const struct composer *composer, enum usage usage,
                             struct statement *statement)
{
    const struct table_shape *shape = &composer->binding->table->shape;
    size_t before = statement->types->len;
    for (size_t index = 0; index < shape->column_count; index++) {
        if ((composer->form->usages[index] & usage) == 0)
            continue;
        Oid type = type_of(&composer->binding->columns[index], is_for_set(composer));
        g_array_append_val(statement->types, type);
        if (usage != USAGE_WRITE)
            g_ptr_array_add(statement->matched, (char *)shape->columns[index].name);
    }
    return statement->types->len - before;
}

struct statement *statement_for_rows(const struct binding *binding,
                                     const struct statement_form *form)
{
    struct statement *statement = statement_new("", NULL, NULL);
    statement->is_copy = form->verb == VERB_COPY;
    statement->checks_count = form->manner == MANNER_CHECKED_ROW;
    statement->encoding = binding->table->shape.encoding;
    struct composer composer = {.binding = binding, .form = form, .sql = g_string_new(NULL)};
    if (!statement->is_copy)
        composer.written_count = add_parameters(&composer, USAGE_WRITE, statement);
    composer.matched_count = add_parameters(&composer, USAGE_MATCH, statement);
    composer.checked_count = add_parameters(&composer, USAGE_CHECK, statement);
    statement->compares = composer.checked_count > 0;
    write_statement(&composer);
    statement->sql = g_string_free(composer.sql, FALSE);
    return statement;
}

struct statement *statement_for_reference(const struct binding *binding,
                                          const struct reference *reference, bool for_set)
{
    struct statement *statement = statement_new("", NULL, NULL);
    struct composer composer = {.sql = g_string_new("SELECT FROM (SELECT ")};
    for (size_t place = 0; place < reference->column_count; place++) {
        const struct bound_column *column = &binding->columns[reference->columns[place]];
        Oid type = type_of(column, for_set);
        g_array_append_val(statement->types, type);
        if (for_set)
            write_unnest(&composer, column, place + 1);
        else
            g_string_append_printf(composer.sql, "%s$%zu AS v%zu", place > 0 ? ", " : "", place + 1,
                                   place + 1);
    }
    g_string_append_printf(composer.sql, ") s WHERE %s", reference->breach);
    statement->sql = g_string_free(composer.sql, FALSE);
    statement->encoding = binding->table->shape.encoding;
    return statement;
}

struct statement *statement_new(const char *name, const char *sql, const Oid *types)
{
    struct statement *statement = g_new0(struct statement, 1);
    g_strlcpy(statement->name, name, sizeof statement->name);
    statement->sql = g_strdup(sql);
    statement->matched = g_ptr_array_new();
    statement->types = g_array_new(FALSE, FALSE, sizeof(Oid));
    for (; types != NULL && *types != 0; types++)
        g_array_append_val(statement->types, *types);
    return statement;
}

void statement_free(void *statement)
{
    struct statement *self = statement;
    if (self == NULL)
        return;
    g_free(self->sql);
    g_array_unref(self->types);
    g_ptr_array_unref(self->matched);
    g_free(self);
}
