#include "capture/wal/heap.h"

enum {
    OPERATION_MASK = 0x70,
    STARTS_PAGE = 0x80,
    HEAP2_MULTI_INSERT = 0x50,

    INSERT_LAST_IN_BATCH = 0x02,
    INSERT_SPECULATIVE = 0x04,
    INSERT_HAS_TUPLE = 0x08,

    DELETE_HAS_OLD_TUPLE = 0x02,
    DELETE_HAS_OLD_KEY = 0x04,
    DELETE_CANCELS = 0x08,

    UPDATE_HAS_OLD_TUPLE = 0x04,
    UPDATE_HAS_OLD_KEY = 0x08,
    UPDATE_HAS_TUPLE = 0x10,
    UPDATE_SHARES_PREFIX = 0x20,
    UPDATE_SHARES_SUFFIX = 0x40,

    TUPLE_HEAD_SIZE = 5,
};

static void read_insert(struct reader *reader, struct heap_record *heap)
{
    heap->offset = read_u16(reader);
    uint8_t flags = read_u8(reader);
    heap->logical = (flags & INSERT_HAS_TUPLE) != 0;
    heap->speculative = (flags & INSERT_SPECULATIVE) != 0;
}

static void read_multi_insert(struct reader *reader, struct heap_record *heap)
{
    uint8_t flags = read_u8(reader);
    read_u8(reader);
    heap->count = read_u16(reader);
    heap->logical = (flags & INSERT_HAS_TUPLE) != 0;
    heap->ends_batch = (flags & INSERT_LAST_IN_BATCH) != 0;
    if (!heap->starts_page)
        heap->list = read_slice(reader, heap->count * sizeof(uint16_t));
}

/* Updates and deletes begin alike. Returns the flags. */
static uint8_t read_old_place(struct reader *reader, struct heap_record *heap)
{
    read_u32(reader); /* xmax */
    heap->old_offset = read_u16(reader);
    read_u8(reader); /* Lock bits. */
    return read_u8(reader);
}

static void read_old_tuple(struct reader *reader, bool full, bool key, struct heap_record *heap)
{
    if (!full && !key)
        return;
    heap->old_kind = full ? OLD_ROW_FULL : OLD_ROW_KEY;
    heap->old_tuple = read_slice(reader, reader->left);
}

static void read_delete(struct reader *reader, struct heap_record *heap)
{
    uint8_t flags = read_old_place(reader, heap);
    if ((flags & DELETE_CANCELS) != 0)
        heap->action = HEAP_CANCEL;
    read_old_tuple(reader, flags & DELETE_HAS_OLD_TUPLE, flags & DELETE_HAS_OLD_KEY, heap);
}

static void read_update(struct reader *reader, struct heap_record *heap)
{
    uint8_t flags = read_old_place(reader, heap);
    read_u32(reader); /* The new tuple's xmax. */
    heap->offset = read_u16(reader);
    heap->logical = (flags & UPDATE_HAS_TUPLE) != 0;
    heap->shares_prefix = (flags & UPDATE_SHARES_PREFIX) != 0;
    heap->shares_suffix = (flags & UPDATE_SHARES_SUFFIX) != 0;
    reader->failed |= heap->logical && (heap->shares_prefix || heap->shares_suffix);
    read_old_tuple(reader, flags & UPDATE_HAS_OLD_TUPLE, flags & UPDATE_HAS_OLD_KEY, heap);
}

static void read_truncate(struct reader *reader, struct heap_record *heap)
{
    heap->database = read_u32(reader);
    heap->count = read_u32(reader);
    read_u32(reader); /* Flags, and padding. */
    heap->list = read_slice(reader, heap->count * sizeof(uint32_t));
}

static enum heap_action action_of(const struct wal_record *record)
{
    static const enum heap_action actions[] = {
        HEAP_INSERT, HEAP_DELETE,  HEAP_UPDATE, HEAP_TRUNCATE,
        HEAP_UPDATE, HEAP_CONFIRM, HEAP_OTHER,  HEAP_IN_PLACE,
    };
    unsigned operation = record->info & OPERATION_MASK;
    if (record->manager == MANAGER_HEAP)
        return actions[operation >> 4];
    return operation == HEAP2_MULTI_INSERT ? HEAP_MULTI_INSERT : HEAP_OTHER;
}

bool heap_record_read(const struct wal_record *record, const struct record_parts *parts,
                      struct heap_record *heap)
{
    struct reader reader = reader_of(parts->main);
    *heap = (struct heap_record){
        .action = action_of(record),
        .starts_page = (record->info & STARTS_PAGE) != 0,
    };
    switch (heap->action) {
    case HEAP_OTHER:
        return true;
    case HEAP_TRUNCATE:
        read_truncate(&reader, heap);
        return !reader.failed;
    case HEAP_INSERT:
        read_insert(&reader, heap);
        break;
    case HEAP_MULTI_INSERT:
        read_multi_insert(&reader, heap);
        break;
    case HEAP_UPDATE:
        read_update(&reader, heap);
        break;
    case HEAP_DELETE:
        read_delete(&reader, heap);
        break;
    default:
        heap->offset = read_u16(&reader);
    }
    heap->block = record_block(parts, 0);
    if (heap->block == NULL)
        return false;
    const struct block_reference *old = heap->action == HEAP_UPDATE ? record_block(parts, 1) : NULL;
    heap->old_block = (old != NULL ? old : heap->block)->number;
    return !reader.failed;
}

struct slice heap_next_inserted(const struct heap_record *heap, struct reader *data)
{
    read_slice(data, (heap->block->data.size - data->left) % 2);
    size_t size = read_u16(data);
    return read_slice(data, TUPLE_HEAD_SIZE + size);
}
