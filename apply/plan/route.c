#include "apply/plan/route.h"

#include "apply/plan/array.h"

enum {
    /* Each pattern of unchanged columns is a statement. Past this many, they are not prepared. */
    PREPARED_FORM_LIMIT = 64,
    FORM_HEAD_SIZE = 2,
    /* Keeps a form free of NULs, so that it can be a key as text. */
    USAGE_BASE = '0',
};

enum manner {
    MANNER_SET = 's',
    MANNER_ROW = '1',
    MANNER_ROW_BY_TEXT = 't',
};

void route_init(struct route *route, struct binding *binding, unsigned *statement_count)
{
    route->binding = binding;
    route->statements = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, statement_free);
    route->form =
        g_string_set_size(g_string_new(NULL), FORM_HEAD_SIZE + binding->table->shape.column_count);
    route->statement_count = statement_count;
    route->loaded_as_text = table_needs_text(binding->table);
}

void route_free(struct route *route)
{
    binding_free(route->binding);
    g_hash_table_unref(route->statements);
    g_string_free(route->form, TRUE);
}

static size_t column_count(const struct route *route)
{
    return route->binding->table->shape.column_count;
}

static uint8_t *usages(struct route *route)
{
    return (uint8_t *)route->form->str + FORM_HEAD_SIZE;
}

static void set_usage(struct route *route, size_t index, bool writes, bool matches)
{
    usages(route)[index] =
        (uint8_t)(USAGE_BASE | (writes ? USAGE_WRITE : 0) | (matches ? USAGE_MATCH : 0));
}

/* For the usages that were just set. */
static struct statement *find_statement(struct route *route, enum verb verb, enum manner manner,
                                        struct batch *batch)
{
    route->form->str[0] = (char)verb;
    route->form->str[1] = (char)manner;
    struct statement *statement = g_hash_table_lookup(route->statements, route->form->str);
    if (statement != NULL)
        return statement;
    statement = statement_for_rows(
        route->binding, &(struct statement_form){verb, manner == MANNER_SET,
                                                 manner == MANNER_ROW_BY_TEXT, usages(route)});
    if (g_hash_table_size(route->statements) >= PREPARED_FORM_LIMIT) {
        g_ptr_array_add(batch->own_statements, statement);
        return statement;
    }
    g_snprintf(statement->name, sizeof statement->name, "r%u", ++*route->statement_count);
    g_hash_table_insert(route->statements, g_strdup(route->form->str), statement);
    return statement;
}

static void put_fields(struct route *route, enum usage usage, const struct slice *fields,
                       struct buffer *parameters)
{
    for (size_t index = 0; index < column_count(route); index++) {
        if ((usages(route)[index] & usage) != 0)
            pg_put_parameter(parameters, fields[index]);
    }
}

/* ---- One change ---- */

static bool is_changed(const struct row_change *change, size_t index, bool old_known)
{
    struct slice field = change->new_fields[index];
    return field_word(field) != FIELD_UNCHANGED &&
           !(old_known && slice_equal(field, change->old_fields[index]));
}

static bool has_key(const struct route *route)
{
    for (size_t index = 0; index < column_count(route); index++) {
        if (route->binding->columns[index].key)
            return true;
    }
    return false;
}

static enum verb shape_change(struct route *route, const struct row_change *change)
{
    bool keyless = !has_key(route);
    bool writes_any = false;
    bool writes_identity = false;
    for (size_t index = 0; index < column_count(route); index++) {
        const struct bound_column *column = &route->binding->columns[index];
        bool identifies = column->key || (keyless && column->written);
        /* Leaving out every equal value would make a statement for each pattern of them. */
        bool compare = column->key || (column->always_identity && change->old_is_full);
        bool writes = column->written &&
                      (change->kind == CHANGE_INSERT ||
                       (change->kind == CHANGE_UPDATE && is_changed(change, index, compare)));
        set_usage(route, index, writes, identifies && change->kind != CHANGE_INSERT);
        writes_any |= writes;
        writes_identity |= writes && column->always_identity;
    }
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
    for (size_t index = 0; index < column_count(route); index++)
        by_text |= field_is_text(change->old_fields[index]);
    return by_text ? MANNER_ROW_BY_TEXT : MANNER_ROW;
}

void route_write_change(struct route *route, const struct row_change *change, struct batch *batch)
{
    enum verb verb = shape_change(route, change);
    struct buffer *parameters = batch_add(
        batch,
        (struct step){.statement = find_statement(route, verb, manner_of(route, change), batch),
                      .expected_rows = 1,
                      .binding = route->binding,
                      .kind = change->kind,
                      .position = change->position});
    put_fields(route, USAGE_WRITE, change->new_fields, parameters);
    put_fields(route, USAGE_MATCH, change->old_fields, parameters);
}

/* ---- Folded rows ---- */

enum effect {
    EFFECT_DELETE,
    EFFECT_ABSENT,
    EFFECT_UPDATE,
    EFFECT_INSERT,
    EFFECT_COUNT
};

static bool has_effect(const struct folded_row *row, enum effect effect)
{
    switch (effect) {
    case EFFECT_DELETE:
        return row->removed;
    case EFFECT_ABSENT:
        return !row->existed && !row->present;
    case EFFECT_UPDATE:
        return row->existed && !row->removed;
    default:
        return row->present && (row->removed || !row->existed);
    }
}

/* An always-identity column cannot be set, so an update requires that it has not changed. */
static enum verb shape_effect(struct route *route, enum effect effect, const struct folded_row *row)
{
    bool writes_any = false;
    for (size_t index = 0; index < column_count(route); index++) {
        const struct bound_column *column = &route->binding->columns[index];
        bool fixed = column->key || (effect == EFFECT_UPDATE && column->always_identity);
        bool writes = column->written && (effect == EFFECT_INSERT ||
                                          (effect == EFFECT_UPDATE && !fixed &&
                                           field_word(row->fields[index]) != FIELD_UNCHANGED));
        set_usage(route, index, writes, fixed && effect != EFFECT_INSERT);
        writes_any |= writes;
    }
    static const enum verb verbs[] = {VERB_DELETE, VERB_FIND, VERB_UPDATE, VERB_INSERT};
    return effect == EFFECT_UPDATE && !writes_any ? VERB_FIND : verbs[effect];
}

static bool can_be_set(struct route *route, struct folded_row *const *rows, size_t count)
{
    size_t used = 0;
    for (size_t index = 0; index < column_count(route); index++) {
        if (usages(route)[index] == USAGE_BASE)
            continue;
        if (!array_can_hold(&route->binding->columns[index], rows, count, index))
            return false;
        used++;
    }
    return used > 0;
}

static void put_arrays(struct route *route, enum usage usage, struct folded_row *const *rows,
                       size_t count, struct buffer *parameters)
{
    for (size_t index = 0; index < column_count(route); index++) {
        if ((usages(route)[index] & usage) != 0)
            array_put(&route->binding->columns[index], rows, count, index, parameters);
    }
}

/* The rows have the same unchanged columns. */
static void write_group(struct route *route, enum effect effect, struct folded_row *const *rows,
                        size_t count, struct batch *batch)
{
    static const enum change_kind kinds[] = {CHANGE_DELETE, CHANGE_INSERT, CHANGE_UPDATE,
                                             CHANGE_INSERT};
    enum verb verb = shape_effect(route, effect, rows[0]);
    bool for_set = count > 1 && can_be_set(route, rows, count);
    struct step step = {.statement =
                            find_statement(route, verb, for_set ? MANNER_SET : MANNER_ROW, batch),
                        .expected_rows = effect == EFFECT_ABSENT ? 0 : 1,
                        .binding = route->binding,
                        .kind = kinds[effect]};
    if (for_set) {
        step.expected_rows *= (int64_t)count;
        struct buffer *parameters = batch_add(batch, step);
        put_arrays(route, USAGE_WRITE, rows, count, parameters);
        put_arrays(route, USAGE_MATCH, rows, count, parameters);
        return;
    }
    for (size_t row = 0; row < count; row++) {
        struct buffer *parameters = batch_add(batch, step);
        put_fields(route, USAGE_WRITE, rows[row]->fields, parameters);
        put_fields(route, USAGE_MATCH, rows[row]->fields, parameters);
    }
}

static int compare_unchanged(const void *left, const void *right, void *route)
{
    const struct folded_row *one = *(struct folded_row *const *)left;
    const struct folded_row *other = *(struct folded_row *const *)right;
    for (size_t index = 0; index < column_count(route); index++) {
        int order = (field_word(one->fields[index]) == FIELD_UNCHANGED) -
                    (field_word(other->fields[index]) == FIELD_UNCHANGED);
        if (order != 0)
            return order;
    }
    return 0;
}

static size_t group_size(struct route *route, const GPtrArray *rows, size_t first)
{
    size_t end = first + 1;
    while (end < rows->len && compare_unchanged(&rows->pdata[first], &rows->pdata[end], route) == 0)
        end++;
    return end - first;
}

static void write_updates(struct route *route, GPtrArray *rows, struct batch *batch)
{
    if (group_size(route, rows, 0) < rows->len)
        g_ptr_array_sort_with_data(rows, compare_unchanged, route);
    for (size_t first = 0, count = 0; first < rows->len; first += count) {
        count = group_size(route, rows, first);
        write_group(route, EFFECT_UPDATE, (struct folded_row **)rows->pdata + first, count, batch);
    }
}

void route_write_fold(struct route *route, const struct fold *fold, struct batch *batch)
{
    g_autoptr(GPtrArray) chosen = g_ptr_array_sized_new(fold->rows->len);
    for (enum effect effect = 0; effect < EFFECT_COUNT; effect++) {
        g_ptr_array_set_size(chosen, 0);
        for (unsigned index = 0; index < fold->rows->len; index++) {
            if (has_effect(fold->rows->pdata[index], effect))
                g_ptr_array_add(chosen, fold->rows->pdata[index]);
        }
        if (chosen->len > 0 && effect == EFFECT_UPDATE)
            write_updates(route, chosen, batch);
        else if (chosen->len > 0)
            write_group(route, effect, (struct folded_row **)chosen->pdata, chosen->len, batch);
    }
}
