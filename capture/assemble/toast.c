#include "capture/assemble/toast.h"

#include "capture/wal/tuple.h"

struct toast_value {
    uint32_t id;
    uint32_t chunks;
    size_t start;
    size_t size;
};

bool toast_add(struct toast *toast, struct slice tuple)
{
    struct tuple walk = tuple_open(tuple);
    uint32_t id = read_u32(&walk.reader);
    uint32_t sequence = read_u32(&walk.reader);
    struct stored_value chunk = {0};
    if (!tuple_next(&walk, 2, storage_of(VARLENA_LENGTH, 'i'), &chunk) ||
        chunk.form != STORED_PLAIN || !reader_finished(&walk.reader))
        return false;
    if (toast->values == NULL) {
        toast->values = g_array_new(FALSE, FALSE, sizeof(struct toast_value));
        toast->numbers = g_hash_table_new(NULL, NULL);
    }
    if (sequence == 0) {
        struct toast_value first = {.id = id, .start = toast->bytes.size};
        g_array_append_val(toast->values, first);
        g_hash_table_insert(toast->numbers, GUINT_TO_POINTER(id),
                            GUINT_TO_POINTER(toast->values->len));
    }
    /* The value began while its table was not selected. Its row finds no chunks. */
    if (toast->values->len == 0)
        return true;
    struct toast_value *value =
        &g_array_index(toast->values, struct toast_value, toast->values->len - 1);
    if (value->id != id || value->chunks != sequence)
        return false;
    put_slice(&toast->bytes, chunk.data);
    value->chunks++;
    value->size += chunk.data.size;
    return true;
}

bool toast_find(struct toast *toast, uint32_t value_id, struct slice *stored)
{
    if (toast->values == NULL)
        return false;
    unsigned number =
        GPOINTER_TO_UINT(g_hash_table_lookup(toast->numbers, GUINT_TO_POINTER(value_id)));
    if (number == 0)
        return false;
    const struct toast_value *value = &g_array_index(toast->values, struct toast_value, number - 1);
    *stored = (struct slice){toast->bytes.bytes + value->start, value->size};
    return true;
}

void toast_forget(struct toast *toast)
{
    if (toast->values == NULL || toast->values->len == 0)
        return;
    for (unsigned index = 0; index < toast->values->len; index++)
        g_hash_table_remove(
            toast->numbers,
            GUINT_TO_POINTER(g_array_index(toast->values, struct toast_value, index).id));
    g_array_set_size(toast->values, 0);
    buffer_reset(&toast->bytes);
}

void toast_free(struct toast *toast)
{
    if (toast->values != NULL) {
        g_array_unref(toast->values);
        g_hash_table_unref(toast->numbers);
    }
    buffer_free(&toast->bytes);
}
