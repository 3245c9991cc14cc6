#include "apply/plan/sets.h"

#include "apply/plan/array.h"
#include "apply/plan/order.h"

enum {
    /* The server starts on a statement only once it has all of it, and is fastest on what its
     * caches hold. */
    SET_SIZE = 128 << 10,
    /* A COPY costs three round trips, which these many rows or bytes repay. */
    COPY_ROWS = 2000,
    COPY_SIZE = 1 << 20,
    COPY_ROWS_WITHOUT_SETS = 50,
};

enum effect {
    EFFECT_DELETE,
    EFFECT_ABSENT,
    EFFECT_UPDATE,
    EFFECT_INSERT,
    EFFECT_COUNT
};

/* Rows with one effect that are all early or all late. */
struct group {
    struct route *route;
    struct batch *batch;
    bool checked;
    enum effect effect;
    struct folded_row **rows;
    size_t count;
};

static struct group part_of(struct group group, size_t first, size_t count)
{
    group.rows += first;
    group.count = count;
    return group;
}

static bool compares(const struct group *group)
{
    return group->route->binding->rules.compares;
}

/* Where a row has the fields of that usage. */
static size_t offset_of(const struct group *group, enum usage usage)
{
    return usage == USAGE_CHECK ? group->route->column_count : 0;
}

/* An always-identity column cannot be set, so an update requires that it has not changed. */
static enum verb shape(const struct group *group)
{
    enum effect effect = group->effect;
    bool writes_any = false;
    for (size_t index = 0; index < group->route->column_count; index++) {
        const struct bound_column *column = &group->route->binding->columns[index];
        bool given =
            effect == EFFECT_UPDATE && field_word(group->rows[0]->fields[index]) != FIELD_UNCHANGED;
        bool fixed = column->key || (given && column->always_identity);
        bool writes = column->written && (effect == EFFECT_INSERT || (given && !fixed));
        route_set_usage(group->route, index, writes, fixed && effect != EFFECT_INSERT);
        if (compares(group) && (effect == EFFECT_UPDATE || effect == EFFECT_DELETE) &&
            field_word(group->rows[0]->fields[offset_of(group, USAGE_CHECK) + index]) !=
                FIELD_UNCHANGED)
            route_add_check(group->route, index);
        writes_any |= writes;
    }
    static const enum verb verbs[] = {VERB_DELETE, VERB_FIND, VERB_UPDATE, VERB_INSERT};
    return effect == EFFECT_UPDATE && !writes_any ? VERB_FIND : verbs[effect];
}

static struct buffer *add_step(const struct group *group, const struct statement *statement,
                               size_t rows)
{
    static const enum change_kind kinds[] = {CHANGE_DELETE, CHANGE_INSERT, CHANGE_UPDATE,
                                             CHANGE_INSERT};
    int64_t expected = group->effect == EFFECT_ABSENT ? 0 : (int64_t)rows;
    return batch_add(
        group->batch,
        (struct step){.statement = statement,
                      .expected_rows = statement->checks_count ? ANY_ROW_COUNT : expected,
                      .late = group->rows[0]->late,
                      .binding = group->route->binding,
                      .kind = kinds[group->effect]});
}

/* How many of its rows it takes to reach `size` bytes, or all. */
static size_t rows_within(const struct group *group, size_t size)
{
    size_t count = 0;
    for (size_t total = 0; count < group->count && total < size; count++) {
        for (size_t index = 0; index < group->route->column_count; index++)
            total += group->rows[count]->fields[index].size;
    }
    return count;
}

static bool can_be_set(const struct group *group)
{
    size_t used = 0;
    for (size_t index = 0; index < group->route->column_count; index++) {
        const struct bound_column *column = &group->route->binding->columns[index];
        bool is_given = route_uses(group->route, index, USAGE_WRITE | USAGE_MATCH);
        if ((is_given && !array_can_hold(column, group->rows, group->count, index)) ||
            (route_uses(group->route, index, USAGE_CHECK) &&
             !array_can_hold(column, group->rows, group->count,
                             offset_of(group, USAGE_CHECK) + index)))
            return false;
        used += is_given;
    }
    return used > 0;
}

static void put_arrays(const struct group *group, enum usage usage, struct buffer *parameters)
{
    for (size_t index = 0; index < group->route->column_count; index++) {
        if (route_uses(group->route, index, usage))
            array_put(&group->route->binding->columns[index], group->rows, group->count,
                      offset_of(group, usage) + index, parameters);
    }
}

static void write_sets(const struct group *group, enum verb verb)
{
    const struct statement *statement =
        route_statement(group->route, verb, MANNER_SET, group->batch);
    for (size_t first = 0; first < group->count;) {
        struct group set = part_of(*group, first, group->count - first);
        set.count = rows_within(&set, SET_SIZE);
        struct buffer *parameters = add_step(&set, statement, set.count);
        put_arrays(&set, USAGE_WRITE, parameters);
        put_arrays(&set, USAGE_MATCH, parameters);
        put_arrays(&set, USAGE_CHECK, parameters);
        first += set.count;
    }
}

static void write_rows(const struct group *group, enum verb verb)
{
    enum manner manner = group->checked && verb != VERB_FIND ? MANNER_CHECKED_ROW : MANNER_ROW;
    const struct statement *statement = route_statement(group->route, verb, manner, group->batch);
    for (size_t row = 0; row < group->count; row++) {
        struct buffer *parameters = add_step(group, statement, 1);
        route_put_fields(group->route, USAGE_WRITE, group->rows[row]->fields, parameters);
        route_put_fields(group->route, USAGE_MATCH, group->rows[row]->fields, parameters);
        if (compares(group))
            route_put_fields(group->route, USAGE_CHECK,
                             group->rows[row]->fields + offset_of(group, USAGE_CHECK), parameters);
    }
}

static bool holds_text(const struct group *group, size_t index)
{
    for (size_t row = 0; row < group->count; row++) {
        if (field_word(group->rows[row]->fields[index]) != FIELD_NULL)
            return field_is_text(group->rows[row]->fields[index]);
    }
    return false;
}

/* The columns that a binary COPY would have, or 0 if it cannot or should not be used. */
static uint16_t columns_to_copy(const struct group *group)
{
    if (group->effect != EFFECT_INSERT || group->checked || group->route->loaded_as_text ||
        group->route->binding->overwrites)
        return 0;
    if (group->count < COPY_ROWS && rows_within(group, COPY_SIZE) == group->count &&
        (group->count < COPY_ROWS_WITHOUT_SETS || can_be_set(group)))
        return 0;
    uint16_t columns = 0;
    for (size_t index = 0; index < group->route->column_count; index++) {
        if (!route_uses(group->route, index, USAGE_WRITE))
            continue;
        if (holds_text(group, index))
            return 0;
        columns++;
    }
    return columns;
}

static void write_copy(const struct group *group, uint16_t columns)
{
    /* The signature, no flags, and no further header. */
    static const char header[] = "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0";
    struct buffer *data = add_step(
        group, route_statement(group->route, VERB_COPY, MANNER_SET, group->batch), group->count);
    put_bytes(data, header, sizeof header - 1);
    for (size_t row = 0; row < group->count; row++) {
        put_be16(data, columns);
        route_put_fields(group->route, USAGE_WRITE, group->rows[row]->fields, data);
    }
    put_be16(data, UINT16_MAX);
}

/* The rows have the same unchanged columns. */
static void write_alike(const struct group *group)
{
    enum verb verb = shape(group);
    uint16_t columns = columns_to_copy(group);
    if (columns > 0)
        write_copy(group, columns);
    else if (group->count > 1 && !group->checked && can_be_set(group))
        write_sets(group, verb);
    else
        write_rows(group, verb);
}

static int compare_unchanged(const void *left, const void *right, void *context)
{
    const struct folded_row *one = *(struct folded_row *const *)left;
    const struct folded_row *other = *(struct folded_row *const *)right;
    const struct route *route = context;
    size_t width = route->column_count * (route->binding->rules.compares ? 2 : 1);
    for (size_t index = 0; index < width; index++) {
        int order = (field_word(one->fields[index]) == FIELD_UNCHANGED) -
                    (field_word(other->fields[index]) == FIELD_UNCHANGED);
        if (order != 0)
            return order;
    }
    return 0;
}

static size_t count_alike(const struct group *group, size_t first)
{
    size_t end = first + 1;
    while (end < group->count &&
           compare_unchanged(&group->rows[first], &group->rows[end], group->route) == 0)
        end++;
    return end - first;
}

static void write_by_pattern(const struct group *group)
{
    if (count_alike(group, 0) == group->count) {
        write_alike(group);
        return;
    }
    g_qsort_with_data(group->rows, (int)group->count, sizeof(struct folded_row *),
                      compare_unchanged, group->route);
    for (size_t first = 0; first < group->count;) {
        struct group alike = part_of(*group, first, count_alike(group, first));
        write_alike(&alike);
        first += alike.count;
    }
}

/* Only a row that was written keeps a local writer off its key until the commit. */
static void write_in_passing(struct group group)
{
    group.effect = EFFECT_INSERT;
    write_alike(&group);
    group.effect = EFFECT_DELETE;
    write_alike(&group);
}

/* Where values change hands, the order of the rows' first changes is the likeliest to work. */
static void write_group(const struct group *group)
{
    if (group->effect != EFFECT_INSERT && !binding_has_hand_overs(group->route->binding))
        order_by_key(group->rows, group->count);
    if (group->effect == EFFECT_ABSENT && group->route->binding->rules.among_peers)
        write_in_passing(*group);
    else if (group->effect == EFFECT_UPDATE || (group->effect == EFFECT_DELETE && compares(group)))
        write_by_pattern(group);
    else
        write_alike(group);
}

/* Whether one update does the work of a delete and an insert of the same key. */
static bool can_overwrite(const struct route *route)
{
    const struct binding *binding = route->binding;
    for (size_t index = 0; index < route->column_count; index++) {
        if (binding->columns[index].always_identity && !binding->columns[index].key)
            return false;
    }
    return binding->other_columns->len == 0 && !binding_has_hand_overs(binding);
}

/* A bit for each. */
static unsigned effects_of(const struct folded_row *row, bool overwrites)
{
    if (!row->existed)
        return 1U << (row->present ? EFFECT_INSERT : EFFECT_ABSENT);
    if (!row->removed || (row->present && overwrites))
        return 1U << EFFECT_UPDATE;
    return 1U << EFFECT_DELETE | (row->present ? 1U << EFFECT_INSERT : 0);
}

void sets_write(struct route *route, const struct fold *fold, bool checked, struct batch *batch)
{
    /* For each row, its effects when early, and above them those when late. */
    g_autofree uint8_t *classes = g_malloc(fold->rows->len);
    g_autofree struct folded_row **chosen = g_new(struct folded_row *, fold->rows->len);
    bool overwrites = can_overwrite(route);
    unsigned found = 0;
    for (unsigned index = 0; index < fold->rows->len; index++) {
        const struct folded_row *row = fold->rows->pdata[index];
        classes[index] = (uint8_t)(effects_of(row, overwrites) << (row->late ? EFFECT_COUNT : 0));
        found |= classes[index];
    }
    for (unsigned pass = 0; pass < 2 * EFFECT_COUNT; pass++) {
        struct group group = {route, batch, checked, pass / 2, chosen, 0};
        unsigned wanted = 1U << (group.effect + pass % 2 * EFFECT_COUNT);
        for (unsigned index = 0; (found & wanted) != 0 && index < fold->rows->len; index++) {
            if ((classes[index] & wanted) != 0)
                chosen[group.count++] = fold->rows->pdata[index];
        }
        if (group.count > 0)
            write_group(&group);
    }
}
