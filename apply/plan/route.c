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
    route->key_checks = g_ptr_array_new_with_free_func(statement_free);
    if (binding->rules.references != NULL)
        g_ptr_array_set_size(route->key_checks, 2 * (int)binding->rules.references->len);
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
    g_ptr_array_unref(route->key_checks);
    g_string_free(route->form, TRUE);
}

void route_set_usage(struct route *route, size_t index, bool writes, bool matches)
{
    route->usages[index] =
        (uint8_t)(USAGE_BASE | (writes ? USAGE_WRITE : 0) | (matches ? USAGE_MATCH : 0));
}

void route_add_check(struct route *route, size_t index)
{
    route->usages[index] |= USAGE_CHECK;
}

static void name_statement(const struct route *route, struct statement *statement)
{
    g_snprintf(statement->name, sizeof statement->name, "r%u", ++*route->statement_count);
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
    name_statement(route, statement);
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
        if (change->expected != NULL && field_word(change->expected[index]) != FIELD_UNCHANGED)
            route_add_check(route, index);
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

bool route_find_reference(const struct reference *reference, const struct row_change *change,
                          bool thorough, struct slice *values)
{
    bool changes = change->kind != CHANGE_UPDATE || (thorough && !reference->is_parent);
    if (change->kind == (reference->is_parent ? CHANGE_INSERT : CHANGE_DELETE))
        return false;
    for (size_t place = 0; place < reference->column_count; place++) {
        size_t index = reference->columns[place];
        bool differs = change->kind == CHANGE_UPDATE && is_changed(change, index, true);
        values[place] =
            (differs && !reference->is_parent ? change->new_fields : change->old_fields)[index];
        changes |= differs;
        if (field_word(values[place]) >= FIELD_UNCHANGED)
            return false;
    }
    return changes;
}

const struct statement *route_key_check(struct route *route, unsigned index, bool for_set)
{
    void **kept = &route->key_checks->pdata[2 * index + for_set];
    if (*kept == NULL) {
        *kept = statement_for_reference(route->binding,
                                        route->binding->rules.references->pdata[index], for_set);
        name_statement(route, *kept);
    }
    return *kept;
}

void route_write_key_check(struct route *route, unsigned index, const struct slice *values,
                           struct step step, struct batch *batch)
{
    step.reference = route->binding->rules.references->pdata[index];
    size_t count = step.reference->column_count;
    step.statement = route_key_check(route, index, false);
    struct buffer *parameters = batch_add(batch, step);
    for (size_t place = 0; place < count; place++)
        pg_put_parameter(parameters, values[place]);
}

void route_write_change(struct route *route, const struct row_change *change, struct batch *batch)
{
    enum verb verb = shape_change(route, change);
    struct step step = {.statement = route_statement(route, verb, manner_of(route, change), batch),
                        .expected_rows = verb == VERB_CALL ? ANY_ROW_COUNT : 1,
                        .late = change->late,
                        .binding = route->binding,
                        .kind = change->kind,
                        .position = change->position,
                        .change = change->source};
    struct buffer *parameters = batch_add(batch, step);
    route_put_fields(route, USAGE_WRITE, change->new_fields, parameters);
    route_put_fields(route, USAGE_MATCH, change->old_fields, parameters);
    if (change->expected != NULL)
        route_put_fields(route, USAGE_CHECK, change->expected, parameters);
    step.expected_rows = 0;
    for (unsigned index = 0; change->checks_keys && index < route->key_checks->len / 2; index++) {
        struct slice values[REFERENCE_COLUMN_LIMIT];
        if (route_find_reference(route->binding->rules.references->pdata[index], change, true,
                                 values))
            route_write_key_check(route, index, values, step, batch);
    }
}

void route_ask_for_row(struct route *route, enum verb verb, const struct slice *fields,
                       struct batch *batch)
{
    for (size_t index = 0; index < route->column_count; index++)
        route_set_usage(route, index, false, route->binding->columns[index].key);
    const struct step step = {.statement = route_statement(route, verb, MANNER_ROW, batch),
                              .expected_rows = ANY_ROW_COUNT,
                              .late = true,
                              .asks = true};
    route_put_fields(route, USAGE_MATCH, fields, batch_add(batch, step));
}
