#include "apply/plan/route.h"

enum {
    /* Each pattern of unchanged columns is a statement. Past this many, they are not prepared. */
    PREPARED_FORM_LIMIT = 64,
    FORM_HEAD_SIZE = 2,
    /* Keeps a form free of NULs, so that it can be a key as text. */
    USAGE_BASE = '0',
};

void route_init(struct route *route, struct binding *binding, unsigned *statement_count)
{
    route->binding = binding;
    route->statements = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, statement_free);
    route->column_count = binding->table->shape.column_count;
    route->form = g_string_set_size(g_string_new(NULL), FORM_HEAD_SIZE + route->column_count);
    route->usages = (uint8_t *)route->form->str + FORM_HEAD_SIZE;
    route->statement_count = statement_count;
    route->loaded_as_text = table_needs_text(binding->table);
}

void route_free(struct route *route)
{
    binding_free(route->binding);
    g_hash_table_unref(route->statements);
    g_string_free(route->form, TRUE);
}

void route_set_usage(struct route *route, size_t index, bool writes, bool matches)
{
    route->usages[index] =
        (uint8_t)(USAGE_BASE | (writes ? USAGE_WRITE : 0) | (matches ? USAGE_MATCH : 0));
}

const struct statement *route_statement(struct route *route, enum verb verb, enum manner manner,
                                        struct batch *batch)
{
    route->form->str[0] = (char)verb;
    route->form->str[1] = (char)manner;
    struct statement *statement = g_hash_table_lookup(route->statements, route->form->str);
    if (statement != NULL)
        return statement;
    statement =
        statement_for_rows(route->binding, &(struct statement_form){verb, manner, route->usages});
    if (g_hash_table_size(route->statements) >= PREPARED_FORM_LIMIT) {
        g_ptr_array_add(batch->own_statements, statement);
        return statement;
    }
    g_snprintf(statement->name, sizeof statement->name, "r%u", ++*route->statement_count);
    g_hash_table_insert(route->statements, g_strdup(route->form->str), statement);
    return statement;
}

void route_put_fields(struct route *route, enum usage usage, const struct slice *fields,
                      struct buffer *parameters)
{
    for (size_t index = 0; index < route->column_count; index++) {
        if (route_uses(route, index, usage))
            pg_put_parameter(parameters, fields[index]);
    }
}

static bool is_changed(const struct row_change *change, size_t index, bool old_known)
{
    struct slice field = change->new_fields[index];
    return field_word(field) != FIELD_UNCHANGED &&
           !(old_known && slice_equal(field, change->old_fields[index]));
}

static enum verb shape_change(struct route *route, const struct row_change *change)
{
    bool keyless = !table_has_key(route->binding->table);
    bool writes_any = false;
    bool writes_identity = false;
    for (size_t index = 0; index < route->column_count; index++) {
        const struct bound_column *column = &route->binding->columns[index];
        bool identifies = column->key || (keyless && column->written);
        /* Leaving out every equal value would make a statement for each pattern of them. */
        bool compare = column->key || (column->always_identity && change->old_is_full);
        bool writes = column->written &&
                      (change->kind == CHANGE_INSERT ||
                       (change->kind == CHANGE_UPDATE && is_changed(change, index, compare)));
        route_set_usage(route, index, writes, identifies && change->kind != CHANGE_INSERT);
        writes_any |= writes;
        writes_identity |= writes && column->always_identity;
    }
    if (binding_destination(route->binding)->kind == DESTINATION_PROCEDURE)
        return VERB_CALL;
    if (change->kind != CHANGE_UPDATE)
        return change->kind == CHANGE_INSERT ? VERB_INSERT : VERB_DELETE;
    if (writes_identity)
        return VERB_REPLACE;
    return writes_any ? VERB_UPDATE : VERB_FIND;
}

static enum manner manner_of(struct route *route, const struct row_change *change)
{
    if (route->binding->by_key || change->kind == CHANGE_INSERT)
        return MANNER_ROW;
    bool by_text = route->loaded_as_text;
    for (size_t index = 0; index < route->column_count; index++)
        by_text |= field_is_text(change->old_fields[index]);
    return by_text ? MANNER_ROW_BY_TEXT : MANNER_ROW;
}

void route_write_change(struct route *route, const struct row_change *change, struct batch *batch)
{
    enum verb verb = shape_change(route, change);
    struct buffer *parameters = batch_add(
        batch,
        (struct step){.statement = route_statement(route, verb, manner_of(route, change), batch),
                      .expected_rows = verb == VERB_CALL ? ANY_ROW_COUNT : 1,
                      .late = change->late,
                      .binding = route->binding,
                      .kind = change->kind,
                      .position = change->position,
                      .change = change->source});
    route_put_fields(route, USAGE_WRITE, change->new_fields, parameters);
    route_put_fields(route, USAGE_MATCH, change->old_fields, parameters);
}
