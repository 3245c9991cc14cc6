#include "capture/assemble/row_writer.h"

#include "dataplane/base/lsn.h"
#include "dataplane/message/row.h"

enum side {
    SIDE_OLD,
    SIDE_NEW
};

/* One change on its way into a message. */
struct writing {
    struct row_writer *writer;
    const struct relation *relation;
    const struct pending_change *change;
    struct buffer *row;
    struct error *error;
};

/* A key must be comparable, so it is repeated from the old row, where the server inlines it. */
static void put_unchanged(const struct writing *writing, size_t index)
{
    struct buffer *row = writing->row;
    if (!writing->relation->attributes[index].key || writing->change->old.size == 0) {
        put_be32(row, FIELD_UNCHANGED);
        return;
    }
    size_t start = writing->writer->old_fields[index];
    struct reader old = reader_of((struct slice){row->bytes + start, row->size - start});
    size_t size = read_field(&old).size;
    uint8_t *copy = buffer_extend(row, size);
    memcpy(copy, row->bytes + start, size);
}

static bool put_plain(const struct writing *writing, const struct attribute *attribute,
                      struct slice value)
{
    if (attribute->codec == NULL) {
        codec_free(
            codec_new(catalog_types(writing->writer->catalog), attribute->type, writing->error));
        return false;
    }
    return codec_put_field(attribute->codec, value, writing->row, writing->error);
}

static bool put_compressed(const struct writing *writing, const struct attribute *attribute,
                           struct slice compressed)
{
    struct buffer *expanded = &writing->writer->expanded;
    bool written = varlena_decompress(compressed, expanded, writing->error) &&
                   put_plain(writing, attribute, buffer_slice(expanded));
    buffer_reset(expanded);
    return written;
}

static bool put_external(const struct writing *writing, enum side side, size_t index,
                         const struct toast_pointer *pointer)
{
    const struct attribute *attribute = &writing->relation->attributes[index];
    struct slice stored;
    if (!toast_find(&writing->writer->toast, pointer->value_id, &stored)) {
        if (side == SIDE_OLD || writing->change->head.kind != PENDING_UPDATE)
            return fail(writing->error, ERROR_OPERATOR, "a large value was not logged");
        put_unchanged(writing, index);
        return true;
    }
    if (stored.size != pointer->stored_size)
        return fail(writing->error, ERROR_OPERATOR,
                    "a large value of %u bytes has chunks of %zu bytes", pointer->stored_size,
                    stored.size);
    return pointer->compressed ? put_compressed(writing, attribute, stored)
                               : put_plain(writing, attribute, stored);
}

static bool put_value(const struct writing *writing, enum side side, size_t index,
                      const struct stored_value *value)
{
    const struct attribute *attribute = &writing->relation->attributes[index];
    if (value->form == STORED_PLAIN)
        return put_plain(writing, attribute, value->data);
    if (value->form == STORED_COMPRESSED)
        return put_compressed(writing, attribute, value->data);
    return put_external(writing, side, index, &value->external);
}

static void store_swapped(uint8_t *into, struct slice integer)
{
    if (integer.size == sizeof(uint32_t))
        store_be32(into, load_u32(integer.bytes));
    else if (integer.size == sizeof(uint64_t))
        store_be64(into, load_u64(integer.bytes));
    else
        store_be16(into, load_u16(integer.bytes));
}

/* Writes the columns from `index` for as long as they need no codec, and returns the first that it
 * leaves. Most of capture's time goes here, so all that it changes stays in registers. */
static size_t put_simple_run(const struct relation *relation, size_t index, struct tuple *tuple,
                             struct buffer *row)
{
    size_t count = MIN(tuple->count, relation->attribute_count);
    if (index >= count || relation->attributes[index].shortcut == SHORTCUT_NONE)
        return index;
    struct tuple walk = *tuple;
    uint8_t *into = buffer_extend(row, walk.reader.left + (count - index) * FIELD_WORD_SIZE);
    for (const struct attribute *attribute = &relation->attributes[index];
         index < count && attribute->shortcut != SHORTCUT_NONE; index++, attribute++) {
        struct slice value = {0};
        bool present = tuple_has(&walk, index);
        if (present && !tuple_next_plain(&walk, attribute->storage, &value))
            break;
        store_be32(into, present ? (uint32_t)value.size : FIELD_NULL);
        into += FIELD_WORD_SIZE;
        if (present && attribute->shortcut == SHORTCUT_SWAP)
            store_swapped(into, value);
        else if (value.size > 0)
            memcpy(into, value.bytes, value.size);
        into += value.size;
    }
    tuple->reader = walk.reader;
    row->size = (size_t)(into - row->bytes);
    return index;
}

static bool put_tuple(const struct writing *writing, enum side side, struct slice bytes)
{
    const struct relation *relation = writing->relation;
    struct tuple tuple = tuple_open(bytes);
    for (size_t index = 0; index < relation->attribute_count; index++) {
        if (side == SIDE_NEW)
            index = put_simple_run(relation, index, &tuple, writing->row);
        if (index == relation->attribute_count)
            break;
        const struct attribute *attribute = &relation->attributes[index];
        struct stored_value value;
        bool present = tuple_next(&tuple, index, attribute->storage, &value);
        if (attribute->dropped)
            continue;
        if (side == SIDE_OLD)
            writing->writer->old_fields[index] = writing->row->size;
        bool missing = index >= tuple.count && attribute->has_missing;
        if (!present && !missing)
            put_be32(writing->row, FIELD_NULL);
        else if (!put_value(writing, side, index, present ? &value : &attribute->missing))
            return fail_within(writing->error, "column \"%s\"", attribute->name);
    }
    return (relation->whole && tuple.count <= relation->attribute_count &&
            reader_finished(&tuple.reader)) ||
           fail(writing->error, ERROR_OPERATOR, "a row does not fit the table's columns");
}

static bool put_change(struct writing *writing, struct table *table)
{
    static const enum change_kind kinds[] = {
        [PENDING_INSERT] = CHANGE_INSERT,
        [PENDING_UPDATE] = CHANGE_UPDATE,
        [PENDING_DELETE] = CHANGE_DELETE,
    };
    const struct pending_change *change = writing->change;
    struct log_writer *log = writing->writer->log;
    writing->row =
        log_writer_begin_row(log, kinds[change->head.kind], table, change->head.old_kind);
    if (change->head.old_kind != OLD_ROW_ABSENT && !put_tuple(writing, SIDE_OLD, change->old))
        return false;
    log_writer_new_row(log);
    if (change->head.kind != PENDING_DELETE && !put_tuple(writing, SIDE_NEW, change->new))
        return false;
    return log_writer_end_row(log) ||
           fail(writing->error, ERROR_OPERATOR, "a change is larger than 1 GB as it is sent");
}

bool row_writer_has_values(struct row_writer *writer, const struct relation *relation,
                           struct slice inserted)
{
    struct tuple tuple = tuple_open(inserted);
    for (size_t index = 0; tuple.has_external && index < relation->attribute_count; index++) {
        struct stored_value value;
        struct slice stored;
        if (tuple_next(&tuple, index, relation->attributes[index].storage, &value) &&
            value.form == STORED_EXTERNAL &&
            !toast_find(&writer->toast, value.external.value_id, &stored))
            return false;
    }
    return true;
}

bool row_writer_write(struct row_writer *writer, const struct relation *relation,
                      struct table *table, const struct pending_change *change, struct error *error)
{
    struct writing writing = {writer, relation, change, NULL, error};
    if (put_change(&writing, table))
        return true;
    g_autofree char *name = qualified_name_text(relation->table->shape.name);
    return fail(error, ERROR_OPERATOR,
                "cannot capture the change at " LSN_FORMAT " to the table %s: %s; to go on without "
                "that table, add it to the subscription's `exclude`, and restart",
                LSN_PARTS(change->head.position), name, error->text);
}

void row_writer_free(struct row_writer *writer)
{
    toast_free(&writer->toast);
    buffer_free(&writer->expanded);
}
