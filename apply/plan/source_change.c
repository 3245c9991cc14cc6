#include "apply/plan/source_change.h"

#include "dataplane/base/checksum.h"
#include "dataplane/message/row.h"

enum {
    FORMAT_VERSION = 1
};

struct source_rows *source_change_rows(const struct source_change *change)
{
    const struct table_shape *shape = &change->table->shape;
    size_t count = shape->column_count;
    g_autofree struct source_rows *rows =
        g_malloc0(sizeof *rows + 2 * count * sizeof(struct slice));
    if (change->old_kind != OLD_ROW_ABSENT)
        rows->old_fields = rows->fields;
    if (change->kind == CHANGE_INSERT || change->kind == CHANGE_UPDATE)
        rows->new_fields = rows->fields + count;
    if ((rows->old_fields != NULL && !row_split(change->old_row, count, rows->old_fields)) ||
        (rows->new_fields != NULL && !row_split(change->new_row, count, rows->new_fields)))
        return NULL;
    for (size_t index = 0; rows->old_fields != NULL && rows->new_fields != NULL && index < count;
         index++) {
        bool logged =
            change->old_kind == OLD_ROW_FULL || (shape->columns[index].flags & COLUMN_KEY) != 0;
        if (logged && field_word(rows->new_fields[index]) == FIELD_UNCHANGED)
            rows->new_fields[index] = rows->old_fields[index];
    }
    if (change->kind == CHANGE_UPDATE && rows->old_fields == NULL)
        rows->old_fields = rows->new_fields;
    return g_steal_pointer(&rows);
}

void source_change_encode(const struct source_change *change, struct buffer *bytes)
{
    const struct slice parts[] = {change->table->encoded, change->old_row, change->new_row};
    put_u32(bytes, 0);
    size_t start = bytes->size;
    put_u8(bytes, FORMAT_VERSION);
    put_u8(bytes, (uint8_t)change->kind);
    put_u8(bytes, (uint8_t)change->old_kind);
    for (size_t index = 0; index < G_N_ELEMENTS(parts); index++) {
        put_u32(bytes, (uint32_t)parts[index].size);
        put_slice(bytes, parts[index]);
    }
    store_u32(bytes->bytes + start - sizeof(uint32_t),
              checksum(bytes->bytes + start, bytes->size - start));
}

bool source_change_decode(struct slice bytes, struct source_change *change)
{
    struct reader reader = reader_of(bytes);
    uint32_t sum = read_u32(&reader);
    if (reader.failed || sum != checksum(reader.at, reader.left) ||
        read_u8(&reader) != FORMAT_VERSION)
        return false;
    change->kind = read_u8(&reader);
    change->old_kind = read_u8(&reader);
    struct slice descriptor = read_slice(&reader, read_u32(&reader));
    change->old_row = read_slice(&reader, read_u32(&reader));
    change->new_row = read_slice(&reader, read_u32(&reader));
    return reader_finished(&reader) && change->kind >= CHANGE_INSERT &&
           change->kind <= CHANGE_TRUNCATE && change->old_kind <= OLD_ROW_FULL &&
           (change->table = table_decode(descriptor)) != NULL;
}

const char *change_kind_name(enum change_kind kind)
{
    static const char *const names[] = {[CHANGE_INSERT] = "insert",
                                        [CHANGE_UPDATE] = "update",
                                        [CHANGE_DELETE] = "delete",
                                        [CHANGE_TRUNCATE] = "truncate"};
    return names[kind];
}
