#include "apply/conflict/row_sql.h"

#include "dataplane/message/encoding.h"

PGresult *row_query(struct pg *pg, const struct binding *binding, const char *head,
                    const struct slice *fields, const char *tail, struct error *error)
{
    g_autoptr(GString) sql = g_string_new(head);
    g_autoptr(GArray) types = g_array_new(FALSE, FALSE, sizeof(Oid));
    struct buffer parameters = {0};
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        const struct bound_column *column = &binding->columns[index];
        if (!column->key)
            continue;
        g_array_append_val(types, column->type);
        pg_put_parameter(&parameters, fields[index]);
        g_string_append_printf(sql, " %s t.%s%s %s $%u%s", types->len == 1 ? "WHERE" : "AND",
                               column->sql_name, column->base_cast, bound_column_equality(column),
                               types->len, column->base_cast);
    }
    PGresult *result =
        pg_query_fields(pg, g_string_append(sql, tail)->str, types, buffer_slice(&parameters),
                        binding->table->shape.encoding, error);
    buffer_free(&parameters);
    return result;
}

/* ---- With literals ---- */

/* One that is not UTF-8 is of an SQL_ASCII database, and is spelt in bytes. */
static char *quote(const char *encoding, const char *value)
{
    g_autofree char *text = encoding_to_utf8(encoding, value);
    GString *literal = g_string_new(NULL);
    if (g_utf8_validate(text, -1, NULL)) {
        sql_append_literal(literal, text);
        return g_string_free(literal, FALSE);
    }
    g_string_append(literal, "E'");
    for (const char *byte = text; *byte != '\0'; byte++)
        g_string_append_printf(literal, "\\x%02x", (unsigned char)*byte);
    return g_string_free(g_string_append_c(literal, '\''), FALSE);
}

/* A literal for each column, or "" where the row has no value that could be written. For
 * g_strfreev.
 */
static char **print_row(struct pg *pg, const struct binding *binding, const struct slice *fields,
                        struct error *error)
{
    const struct table_shape *shape = &binding->table->shape;
    g_autoptr(GString) sql = g_string_new("SELECT NULL");
    g_autoptr(GArray) types = g_array_new(FALSE, FALSE, sizeof(Oid));
    g_autofree int *places = g_new0(int, shape->column_count + 1);
    struct buffer parameters = {0};
    for (size_t index = 0; fields != NULL && index < shape->column_count; index++) {
        const struct bound_column *column = &binding->columns[index];
        if (field_word(fields[index]) >= FIELD_UNCHANGED || column->type == 0)
            continue;
        g_array_append_val(types, column->type);
        pg_put_parameter(&parameters, fields[index]);
        g_string_append_printf(sql, ", $%u", types->len);
        places[index] = (int)types->len;
    }
    g_autoptr(PGresult) texts =
        pg_query_fields(pg, sql->str, types, buffer_slice(&parameters), shape->encoding, error);
    buffer_free(&parameters);
    char **literals = texts != NULL ? g_new0(char *, shape->column_count + 1) : NULL;
    for (size_t index = 0; literals != NULL && index < shape->column_count; index++) {
        bool is_null = fields != NULL && field_word(fields[index]) == FIELD_NULL;
        literals[index] = places[index] != 0
                              ? quote(shape->encoding, PQgetvalue(texts, 0, places[index]))
                              : g_strdup(is_null ? "NULL" : "");
    }
    return literals;
}

/* Without a key, one of the rows that have all of the old values. Not every type has an equality.
 */
static void append_condition(const struct binding *binding, char **old, GString *sql)
{
    bool has_key = table_has_key(binding->table);
    if (!has_key)
        g_string_append_printf(sql, " WHERE ctid = (SELECT ctid FROM %s", binding->sql_rows);
    const char *joint = " WHERE ";
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        const struct bound_column *column = &binding->columns[index];
        if ((has_key ? !column->key : !column->written) || old[index][0] == '\0')
            continue;
        g_string_append(sql, joint);
        joint = " AND ";
        if (strcmp(old[index], "NULL") == 0)
            g_string_append_printf(sql, "num_nulls(%s) = 1", column->sql_name);
        else if (has_key)
            g_string_append_printf(sql, "%s = %s", column->sql_name, old[index]);
        else
            g_string_append_printf(sql, "concat(%1$s) = %2$s AND num_nulls(%1$s) = 0",
                                   column->sql_name, old[index]);
    }
    g_string_append(sql, has_key ? "" : " LIMIT 1)");
}

static void append_insert(const struct binding *binding, char **new, GString *sql)
{
    g_autoptr(GString) values = g_string_new(NULL);
    g_autoptr(GString) names = g_string_new(NULL);
    bool overrides = false;
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        const struct bound_column *column = &binding->columns[index];
        if (!column->written)
            continue;
        g_string_append_printf(values, "%s%s", names->len > 0 ? ", " : "", new[index]);
        g_string_append_printf(names, "%s%s", names->len > 0 ? ", " : "", column->sql_name);
        overrides |= column->always_identity;
    }
    if (names->len == 0)
        g_string_append_printf(sql, "INSERT INTO %s DEFAULT VALUES", binding->sql_name);
    else
        g_string_append_printf(sql, "INSERT INTO %s (%s)%s VALUES (%s)", binding->sql_name,
                               names->str, overrides ? " OVERRIDING SYSTEM VALUE" : "",
                               values->str);
}

/* An identity that has changed is set all the same, for the server to refuse. */
static void append_update(const struct binding *binding, char **old, char **new, GString *sql)
{
    const char *joint = " SET ";
    g_autoptr(GString) statement = g_string_new(NULL);
    for (size_t index = 0; index < binding->table->shape.column_count; index++) {
        const struct bound_column *column = &binding->columns[index];
        if (!column->written || new[index][0] == '\0' ||
            (column->always_identity && (!column->key || strcmp(old[index], new[index]) == 0)))
            continue;
        g_string_append_printf(statement, "%s%s = %s", joint, column->sql_name, new[index]);
        joint = ", ";
    }
    if (statement->len == 0)
        return;
    g_string_append_printf(sql, "UPDATE %s%s", binding->sql_rows, statement->str);
    append_condition(binding, old, sql);
}

bool row_append_statement(struct pg *pg, const struct binding *binding,
                          const struct source_change *change, GString *sql, struct error *error)
{
    if (change->kind == CHANGE_TRUNCATE) {
        g_string_append_printf(sql, "DELETE FROM %s; -- It was truncated.\n", binding->sql_rows);
        return true;
    }
    g_autofree struct source_rows *rows = source_change_rows(change);
    if (rows == NULL)
        return fail(error, ERROR_OPERATOR, "a change to %s is malformed", binding->label);
    g_auto(GStrv) old = print_row(pg, binding, rows->old_fields, error);
    g_auto(GStrv) new = old != NULL ? print_row(pg, binding, rows->new_fields, error) : NULL;
    if (new == NULL)
        return false;
    if (change->kind == CHANGE_INSERT) {
        append_insert(binding, new, sql);
    } else if (change->kind == CHANGE_UPDATE) {
        append_update(binding, old, new, sql);
    } else {
        g_string_append_printf(sql, "DELETE FROM %s", binding->sql_rows);
        append_condition(binding, old, sql);
    }
    g_string_append(sql, ";\n");
    return true;
}
