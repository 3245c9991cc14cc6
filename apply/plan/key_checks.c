#include "apply/plan/key_checks.h"

#include "apply/plan/array.h"

enum {
    SET_ROWS = 4000
};

/* The distinct values that one reference is to be checked for. */
struct watch {
    struct route *route;
    unsigned index;
    struct fold values;
};

struct key_checks {
    GPtrArray *watches;
    GHashTable *by_reference;
    struct arena arena;
    struct batch *waiting;
    uint64_t value_count;
    uint64_t suspects_position;
    GHashTable *suspects;
};

static void free_watch(void *item)
{
    fold_free(&((struct watch *)item)->values);
    g_free(item);
}

struct key_checks *key_checks_new(void)
{
    struct key_checks *checks = g_new0(struct key_checks, 1);
    checks->watches = g_ptr_array_new_with_free_func(free_watch);
    checks->by_reference = g_hash_table_new(NULL, NULL);
    checks->waiting = batch_new();
    checks->suspects = g_hash_table_new(NULL, NULL);
    return checks;
}

void key_checks_free(struct key_checks *checks)
{
    g_ptr_array_unref(checks->watches);
    g_hash_table_unref(checks->by_reference);
    arena_free(&checks->arena);
    batch_free(checks->waiting);
    g_hash_table_unref(checks->suspects);
    g_free(checks);
}

static void watch_values(struct key_checks *checks, struct route *route, unsigned index,
                         struct slice *values)
{
    struct reference *reference = route->binding->rules.references->pdata[index];
    struct watch *watch = g_hash_table_lookup(checks->by_reference, reference);
    if (watch == NULL) {
        watch = g_new(struct watch, 1);
        *watch = (struct watch){.route = route, .index = index};
        fold_init(&watch->values);
        watch->values.column_count = reference->column_count;
        g_ptr_array_add(checks->watches, watch);
        g_hash_table_insert(checks->by_reference, reference, watch);
    }
    size_t size = 0;
    for (size_t place = 0; place < reference->column_count; place++)
        size += values[place].size;
    uint8_t *at = arena_allocate(&checks->arena, size);
    const struct slice key = {at, size};
    for (size_t place = 0; place < reference->column_count; place++) {
        values[place].bytes = memcpy(at, values[place].bytes, values[place].size);
        at += values[place].size;
    }
    fold_add(&watch->values, &checks->arena, CHANGE_UPDATE, &key, values);
}

void key_checks_add(struct key_checks *checks, struct route *route, const struct row_change *change,
                    uint64_t ordinal)
{
    const struct bound_rules *rules = &route->binding->rules;
    bool asks = change->source != NULL; /* An update may then become an insert. */
    for (unsigned index = 0; index < rules->references->len; index++) {
        struct slice values[REFERENCE_COLUMN_LIMIT];
        if (!route_find_reference(rules->references->pdata[index], change, asks, values))
            continue;
        if (!asks) {
            watch_values(checks, route, index, values);
            continue;
        }
        const struct step step = {.expected_rows = ANY_ROW_COUNT,
                                  .late = true,
                                  .asks = true,
                                  .ordinal = ordinal,
                                  .position = change->position,
                                  .change = rules->among_peers ? change->source : NULL};
        route_write_key_check(route, index, values, step, checks->waiting);
    }
}

/* An array holds values of one form. */
static bool can_be_set(const struct watch *watch, const struct reference *reference)
{
    struct folded_row *const *rows = (struct folded_row *const *)watch->values.rows->pdata;
    unsigned count = watch->values.rows->len;
    for (size_t place = 0; place < reference->column_count; place++) {
        if (!array_can_hold(&watch->route->binding->columns[reference->columns[place]], rows, count,
                            place))
            return false;
        for (unsigned row = 1; row < count; row++) {
            if (field_is_text(rows[row]->fields[place]) != field_is_text(rows[0]->fields[place]))
                return false;
        }
    }
    return count > 1;
}

static void write_watch(const struct watch *watch, struct batch *batch)
{
    const struct binding *binding = watch->route->binding;
    const struct reference *reference = binding->rules.references->pdata[watch->index];
    struct folded_row *const *rows = (struct folded_row *const *)watch->values.rows->pdata;
    unsigned count = watch->values.rows->len;
    struct step step = {.late = true};
    if (!can_be_set(watch, reference)) {
        for (unsigned row = 0; row < count; row++)
            route_write_key_check(watch->route, watch->index, rows[row]->fields, step, batch);
        return;
    }
    step.statement = route_key_check(watch->route, watch->index, true);
    for (unsigned first = 0; first < count; first += SET_ROWS) {
        struct buffer *parameters = batch_add(batch, step);
        for (size_t place = 0; place < reference->column_count; place++)
            array_put(&binding->columns[reference->columns[place]], rows + first,
                      MIN(count - first, (unsigned)SET_ROWS), place, parameters);
    }
}

uint64_t key_checks_write(struct key_checks *checks, bool due, struct batch *batch)
{
    if (checks->watches->len == 0 && checks->waiting->steps->len == 0)
        return 0;
    for (unsigned index = 0; index < checks->watches->len; index++) {
        const struct watch *watch = checks->watches->pdata[index];
        write_watch(watch, checks->waiting);
        checks->value_count += watch->values.rows->len;
    }
    g_ptr_array_set_size(checks->watches, 0);
    g_hash_table_remove_all(checks->by_reference);
    arena_reset(&checks->arena);
    if (!due)
        return 0;
    for (unsigned number = 0; number < checks->waiting->steps->len; number++)
        batch_copy_step(batch, checks->waiting, number);
    batch_free(checks->waiting);
    checks->waiting = batch_new();
    uint64_t count = checks->value_count;
    checks->value_count = 0;
    return count;
}

void key_checks_suspect(struct key_checks *checks, uint64_t position, uint64_t ordinal)
{
    if (position != checks->suspects_position)
        g_hash_table_remove_all(checks->suspects);
    checks->suspects_position = position;
    g_hash_table_add(checks->suspects, GSIZE_TO_POINTER(ordinal));
}

bool key_checks_is_suspect(const struct key_checks *checks, uint64_t position, uint64_t ordinal)
{
    return position == checks->suspects_position &&
           g_hash_table_contains(checks->suspects, GSIZE_TO_POINTER(ordinal));
}
