#include "apply/plan/fold.h"

#include <xxhash.h>

#include "dataplane/message/row.h"

/* A row starts with its key, so either can stand for the other in the table. */
static guint hash_key(const void *key)
{
    const struct slice *bytes = key;
    return (guint)XXH3_64bits(bytes->bytes, bytes->size);
}

static gboolean keys_equal(const void *left, const void *right)
{
    return slice_equal(*(const struct slice *)left, *(const struct slice *)right);
}

void fold_init(struct fold *fold)
{
    *fold =
        (struct fold){.rows = g_ptr_array_new(), .by_key = g_hash_table_new(hash_key, keys_equal)};
}

void fold_free(struct fold *fold)
{
    g_ptr_array_unref(fold->rows);
    g_hash_table_unref(fold->by_key);
}

void fold_clear(struct fold *fold)
{
    g_ptr_array_set_size(fold->rows, 0);
    g_hash_table_remove_all(fold->by_key);
}

static void add_first(struct fold *fold, struct arena *arena, enum change_kind kind,
                      const struct slice *key, const struct slice *fields)
{
    size_t fields_size = fold->column_count * sizeof *fields;
    struct folded_row *row = arena_allocate(arena, sizeof *row + fields_size);
    row->existed = kind != CHANGE_INSERT;
    row->removed = kind == CHANGE_DELETE;
    row->present = kind != CHANGE_DELETE;
    memcpy(row->fields, fields, fields_size);
    g_ptr_array_add(fold->rows, row);
    if (key != NULL) {
        row->key = *key;
        g_hash_table_add(fold->by_key, row);
    }
}

bool fold_add(struct fold *fold, struct arena *arena, enum change_kind kind,
              const struct slice *key, const struct slice *fields)
{
    struct folded_row *row = key != NULL ? g_hash_table_lookup(fold->by_key, key) : NULL;
    if (row == NULL) {
        add_first(fold, arena, kind, key, fields);
        return true;
    }
    if (row->present == (kind == CHANGE_INSERT))
        return false;
    row->present = kind != CHANGE_DELETE;
    row->removed |= row->existed && kind == CHANGE_DELETE;
    for (size_t index = 0; row->present && index < fold->column_count; index++) {
        if (field_word(fields[index]) != FIELD_UNCHANGED)
            row->fields[index] = fields[index];
    }
    return true;
}
