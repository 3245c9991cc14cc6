#include "capture/filter/projection.h"

#include <xxhash.h>

#include "dataplane/value/identity.h"

enum {
    NAME_LIMIT = 63
};

/* What is known so far of each of the source's columns. */
struct plan {
    const struct table_shape *shape;
    const struct mapping *mapping;
    const char **names; /* On the target; NULL for one that is not sent. */
    uint8_t *keys;      /* Its place in the target's key, from 1; or 0. */
    struct error *error;
};

static const struct column_choice *choice_at(const GArray *choices, unsigned index)
{
    return &g_array_index(choices, struct column_choice, index);
}

static bool find_column(const struct plan *plan, const char *key, const char *name, size_t *column)
{
    for (*column = 0; name != NULL && *column < plan->shape->column_count; ++*column) {
        if (strcmp(plan->shape->columns[*column].name, name) == 0)
            return true;
    }
    return fail(plan->error, ERROR_OPERATOR,
                "`%s` names \"%s\", and the source has no such column; correct it (a name with "
                "capitals needs double quotes)",
                key, name != NULL ? name : "*");
}

static bool choose_columns(const struct plan *plan)
{
    const GArray *chosen = plan->mapping->columns;
    const GArray *omitted = plan->mapping->omitted;
    bool rest = chosen == NULL;
    size_t column = 0;
    for (unsigned index = 0; chosen != NULL && index < chosen->len; index++) {
        const struct column_choice *choice = choice_at(chosen, index);
        rest |= choice->name == NULL;
        if (choice->name == NULL)
            continue;
        if (!find_column(plan, "columns", choice->name, &column))
            return false;
        if (plan->names[column] != NULL)
            return fail(plan->error, ERROR_OPERATOR, "`columns` has \"%s\" twice; keep one",
                        choice->name);
        plan->names[column] = choice->as != NULL ? choice->as : choice->name;
    }
    for (column = 0; rest && column < plan->shape->column_count; column++) {
        if (plan->names[column] == NULL)
            plan->names[column] = plan->shape->columns[column].name;
    }
    for (unsigned index = 0; omitted != NULL && index < omitted->len; index++) {
        if (!find_column(plan, "omit", choice_at(omitted, index)->name, &column))
            return false;
        plan->names[column] = NULL;
    }
    return true;
}

static bool is_logged_key(const struct plan *plan, size_t column)
{
    return (plan->shape->columns[column].flags & COLUMN_KEY) != 0;
}

/* A part of a key is no key. */
static bool choose_key(const struct plan *plan)
{
    const GArray *key = plan->mapping->key;
    bool whole = true;
    size_t column = 0;
    for (; key == NULL && column < plan->shape->column_count; column++)
        whole &= !is_logged_key(plan, column) || plan->names[column] != NULL;
    for (column = 0; key == NULL && column < plan->shape->column_count; column++)
        plan->keys[column] = whole && is_logged_key(plan, column)
                                 ? MAX(plan->shape->columns[column].key_place, 1)
                                 : 0;
    for (unsigned index = 0; key != NULL && index < key->len; index++) {
        if (!find_column(plan, "key", choice_at(key, index)->name, &column))
            return false;
        plan->keys[column] = (uint8_t)MIN(index + 1, UINT8_MAX);
        if (plan->names[column] == NULL ||
            (plan->shape->columns[column].flags & COLUMN_VIRTUAL) != 0)
            return fail(plan->error, ERROR_OPERATOR,
                        "`key` has \"%s\", which is not sent; send it, or choose another key",
                        choice_at(key, index)->name);
    }
    return true;
}

/* The log always has the old values of the source's own key. */
static bool needs_old_rows(const struct plan *plan, const struct projection *projection)
{
    bool needs = destination_takes_events(&projection->table->shape.destination) ||
                 (table_has_key(projection->source) && !table_has_key(projection->table));
    for (size_t column = 0; column < plan->shape->column_count; column++) {
        bool read = projection->filter != NULL && predicate_use(projection->filter, column) != 0;
        needs |= (read || plan->keys[column]) && !is_logged_key(plan, column);
    }
    return needs;
}

/* The filter in the target's names, for g_free; "" if the table is not shared. */
static char *make_share(const struct plan *plan, const struct predicate *filter)
{
    if (!plan->mapping->shared)
        return g_strdup("");
    for (size_t column = 0; column < plan->shape->column_count; column++) {
        if (predicate_use(filter, column) == 0 || plan->names[column] != NULL)
            continue;
        fail(
            plan->error, ERROR_OPERATOR,
            "the target's table is `shared`, so it needs column \"%s\" of the filter to tell whose "
            "rows are whose; send that column",
            plan->shape->columns[column].name);
        return NULL;
    }
    return predicate_sql(filter, plan->names);
}

/* ---- The descriptor ---- */

struct layout {
    GArray *columns;
    GArray *definitions;
    GStringChunk *names;
};

static void add_column(const struct layout *layout, struct column column, const char *types,
                       const char *expression)
{
    const struct column_definition definition = {types, expression};
    g_array_append_val(layout->columns, column);
    g_array_append_val(layout->definitions, definition);
}

static void add_chosen(const struct plan *plan, const struct projection *projection,
                       const struct layout *layout, bool before)
{
    bool has_key = !before && plan->mapping->kind != DESTINATION_HISTORY &&
                   plan->mapping->kind != DESTINATION_PROCEDURE;
    for (size_t index = 0; index < projection->count; index++) {
        size_t place = projection->places[index];
        struct column column = plan->shape->columns[place];
        g_autofree char *name = g_strconcat(before ? "before_" : "", plan->names[place], NULL);
        column.name = g_string_chunk_insert(layout->names, name);
        column.key_place = plan->keys[place];
        column.flags &= (uint8_t)~COLUMN_KEY;
        column.flags |= has_key && plan->keys[place] ? COLUMN_KEY : 0;
        column.flags |=
            has_key && plan->keys[place] && plan->mapping->key != NULL ? COLUMN_CHOSEN_KEY : 0;
        const struct column_definition *definitions = plan->shape->definitions;
        add_column(layout, column, definitions != NULL ? definitions[place].types : "",
                   definitions != NULL ? definitions[place].expression : "");
    }
}

static bool check_names(const struct plan *plan, const struct table_shape *shape)
{
    if (shape->column_count > TABLE_COLUMN_LIMIT)
        return fail(plan->error, ERROR_OPERATOR,
                    "the target would need more than %d columns; send fewer", TABLE_COLUMN_LIMIT);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t index = 0; index < shape->column_count; index++) {
        const char *name = shape->columns[index].name;
        if (!g_hash_table_add(seen, (char *)name))
            return fail(
                plan->error, ERROR_OPERATOR,
                "two columns would go into \"%s\"; give one another name in `columns`, by AS",
                name);
        if (g_utf8_strlen(name, -1) > NAME_LIMIT)
            return fail(plan->error, ERROR_OPERATOR,
                        "the name \"%s\" is too long for a column; give it a shorter one in "
                        "`columns`, by AS",
                        name);
    }
    return true;
}

static struct table *describe(const struct plan *plan, const struct projection *projection,
                              struct destination destination)
{
    g_autoptr(GArray) columns = g_array_new(FALSE, FALSE, sizeof(struct column));
    g_autoptr(GArray) definitions = g_array_new(FALSE, FALSE, sizeof(struct column_definition));
    g_autoptr(GStringChunk) names = g_string_chunk_new(NAME_LIMIT);
    const struct layout layout = {columns, definitions, names};
    add_chosen(plan, projection, &layout, false);
    if (plan->mapping->before_values)
        add_chosen(plan, projection, &layout, true);
    for (size_t index = 0; destination_takes_events(&destination) && index < HISTORY_COLUMN_COUNT;
         index++)
        add_column(&layout, history_columns[index], "", "");
    struct table_shape shape = *plan->shape;
    shape.columns = (const struct column *)columns->data;
    shape.column_count = columns->len;
    shape.definitions = shape.definitions != NULL ? (void *)definitions->data : NULL;
    shape.destination = destination;
    return check_names(plan, &shape) ? table_new(&shape) : NULL;
}

/* Even while there is only one partition. */
static bool check_partition(const struct plan *plan, const struct destination *destination)
{
    const struct table_shape *shape = plan->shape;
    if (shape->ancestor_count == 0 || plan->mapping->into == NULL ||
        destination_only_grows(destination) ||
        selection_matches(plan->mapping->tables, &(struct table_shape){.name = shape->name}))
        return true;
    g_autofree char *schema = NULL;
    g_autofree char *name = NULL;
    selection_make_name(plan->mapping->into, shape->ancestors[0], &schema, &name);
    return strcmp(name, destination->name.name) != 0 ||
           fail(plan->error, ERROR_OPERATOR,
                "partitions cannot be merged into one table; partition the target alike, and keep "
                "their names with a *, as in `into = archive.*`");
}

static bool map_table(const struct plan *plan, struct projection *projection)
{
    const struct mapping *mapping = plan->mapping;
    if (mapping->filter != NULL && (projection->filter = predicate_new(
                                        mapping->filter, projection->source, plan->error)) == NULL)
        return fail_within(plan->error, "`filter`");
    g_autofree char *share = make_share(plan, projection->filter);
    if (share == NULL)
        return false;
    g_autofree char *schema = NULL;
    g_autofree char *name = NULL;
    if (mapping->into != NULL)
        selection_make_name(mapping->into, plan->shape->name, &schema, &name);
    projection->table = describe(
        plan, projection,
        (struct destination){
            name != NULL ? (struct qualified_name){schema, name} : plan->shape->name, mapping->kind,
            mapping->loadless, share, XXH3_64bits(mapping->text, strlen(mapping->text)) | 1});
    if (projection->table == NULL || !check_partition(plan, &projection->table->shape.destination))
        return false;
    projection->needs_old_rows |= needs_old_rows(plan, projection);
    return mapping->kind != DESTINATION_CONDENSED || table_has_key(projection->table) ||
           fail(
               plan->error, ERROR_OPERATOR,
               "a condensed history has a row for each key, and no key is sent; name one as `key`");
}

static bool check_counter(const struct plan *plan, const struct table *source, const char *name)
{
    static const uint32_t exact_types[] = {BASE_TYPE_INT2, BASE_TYPE_INT4, BASE_TYPE_INT8,
                                           BASE_TYPE_NUMERIC};
    size_t place = 0;
    if (!find_column(plan, "counters", name, &place))
        return false;
    const struct column *column = &plan->shape->columns[place];
    bool is_exact = false;
    for (size_t index = 0; index < G_N_ELEMENTS(exact_types); index++)
        is_exact |= column->base_type == exact_types[index];
    return (is_exact && table_has_key(source) &&
            (column->flags & (COLUMN_KEY | COLUMN_GENERATED)) == 0) ||
           fail(plan->error, ERROR_OPERATOR,
                "a counter is an integer or a numeric, is not generated, and stands beside a "
                "primary key; take \"%s\" out of `counters`",
                name);
}

static bool check_for_peers(const struct plan *plan, const struct table *source)
{
    for (size_t index = 0; index < plan->shape->column_count; index++) {
        const struct column *column = &plan->shape->columns[index];
        if (is_logged_key(plan, index) && !identity_can_have(column))
            return fail(plan->error, ERROR_OPERATOR,
                        "peers cannot tell which values of its key column \"%s\" (%s) are equal; "
                        "give it a key of integers, numerics, text, uuids or times, or add it to "
                        "`exclude`",
                        column->name, column->type.name);
    }
    const GArray *counters = plan->mapping->counters;
    for (unsigned index = 0; counters != NULL && index < counters->len; index++) {
        if (!check_counter(plan, source, choice_at(counters, index)->name))
            return false;
    }
    return true;
}

static bool project(const struct mappings *mappings, struct projection *projection,
                    struct error *error)
{
    const struct table_shape *shape = &projection->source->shape;
    g_autofree const char **names = g_new0(const char *, shape->column_count);
    g_autofree uint8_t *keys = g_new0(uint8_t, shape->column_count);
    const struct plan plan = {shape, projection->mapping, names, keys, error};
    if (mappings->in_place && plan.mapping->into == NULL)
        return fail(error, ERROR_OPERATOR,
                    "its source is a target too, so it would be written onto itself; give it a "
                    "[table] section with `into`, or add it to `exclude`");
    if (!choose_columns(&plan) || !choose_key(&plan) ||
        (mappings->for_peers && !check_for_peers(&plan, projection->source)))
        return false;
    for (size_t column = 0; column < shape->column_count; column++) {
        if (names[column] != NULL)
            projection->places[projection->count++] = column;
    }
    projection->needs_old_rows = mappings->needs_old_rows;
    if (plan.mapping->text != NULL && plan.mapping->text[0] != '\0')
        return map_table(&plan, projection);
    projection->table = table_retain(projection->source);
    return true;
}

struct projection *projection_new(const struct mappings *mappings, struct table *source,
                                  struct error *error)
{
    static const struct mapping as_it_is = {0};
    const struct mapping *mapping = mappings_find(mappings, &source->shape);
    struct projection *projection = g_new(struct projection, 1);
    *projection = (struct projection){.source = table_retain(source),
                                      .mapping = mapping != NULL ? mapping : &as_it_is,
                                      .places = g_new(size_t, source->shape.column_count)};
    if (project(mappings, projection, error))
        return projection;
    g_autofree char *label = qualified_name_text(source->shape.name);
    fail_within(error, "cannot map %s", label);
    projection_free(projection);
    return NULL;
}

void projection_free(struct projection *projection)
{
    if (projection == NULL)
        return;
    predicate_free(projection->filter);
    table_release(projection->source);
    table_release(projection->table);
    g_free(projection->places);
    g_free(projection);
}
