/* Walks the columns of a heap tuple.
 *
 * A tuple here is what the WAL logs of one, which is also what a page holds from the tuple's 19th
 * byte: u16 column count, u16 flags, u8 header size, the null bitmap, padding, and the columns. */
#pragma once

#include "capture/codec/varlena.h"

enum {
    TUPLE_UNLOGGED_SIZE = 18, /* The part of the header that tells visibility. */
    TUPLE_FIXED_SIZE = 5,
    TUPLE_COUNT_MASK = 0x07FF,
    TUPLE_HAS_NULLS = 0x0001,
    TUPLE_HAS_EXTERNAL = 0x0004,
};

/* How a column is stored. */
struct storage {
    int16_t length;
    uint8_t alignment;
};

/* From attlen and attalign. */
static inline struct storage storage_of(int16_t length, char alignment)
{
    return (struct storage){length, (uint8_t)alignment_bytes(alignment)};
}

struct tuple {
    size_t count;
    bool has_external;
    const uint8_t *present; /* A bit for each column; NULL if none is null. */
    struct slice columns;
    struct reader reader; /* Of the columns. Failed if the tuple is malformed. */
};

static inline struct tuple tuple_open(struct slice bytes)
{
    if (bytes.size < TUPLE_FIXED_SIZE)
        return (struct tuple){.reader.failed = true};
    size_t count = load_u16(bytes.bytes) & TUPLE_COUNT_MASK;
    bool has_nulls = (load_u16(bytes.bytes + 2) & TUPLE_HAS_NULLS) != 0;
    size_t header_size = bytes.bytes[4];
    size_t least = TUPLE_UNLOGGED_SIZE + TUPLE_FIXED_SIZE + (has_nulls ? (count + 7) / 8 : 0);
    if (header_size < least || header_size - TUPLE_UNLOGGED_SIZE > bytes.size)
        return (struct tuple){.reader.failed = true};
    size_t start = header_size - TUPLE_UNLOGGED_SIZE;
    struct slice columns = {bytes.bytes + start, bytes.size - start};
    return (struct tuple){
        .count = count,
        .has_external = (load_u16(bytes.bytes + 2) & TUPLE_HAS_EXTERNAL) != 0,
        .present = has_nulls ? bytes.bytes + TUPLE_FIXED_SIZE : NULL,
        .columns = columns,
        .reader = reader_of(columns),
    };
}

/* False for a null, or past the tuple's last column. */
static inline bool tuple_has(const struct tuple *tuple, size_t index)
{
    return index < tuple->count &&
           (tuple->present == NULL || (tuple->present[index / 8] >> (index % 8) & 1) != 0);
}

/* In place of `tuple_next`, for a column that the tuple has. Takes a value of fixed length or with
 * a one-byte header. For any other, or a malformed one, it returns false and reads nothing. */
static inline bool tuple_next_plain(struct tuple *tuple, struct storage storage,
                                    struct slice *value)
{
    struct reader reader = tuple->reader;
    size_t size = (size_t)storage.length;
    if (storage.length == VARLENA_LENGTH) {
        uint8_t header = read_u8(&reader);
        reader.failed |= (header & 1) == 0 || header == 1;
        size = (size_t)(header >> 1) - 1;
    } else {
        read_padding(&reader, tuple->columns.size, storage.alignment);
    }
    *value = read_slice(&reader, size);
    if (!reader.failed)
        tuple->reader = reader;
    return !reader.failed;
}

/* Call for each column in turn. False for a null, past the tuple's last column, or on failure. */
static inline bool tuple_next(struct tuple *tuple, size_t index, struct storage storage,
                              struct stored_value *value)
{
    if (!tuple_has(tuple, index))
        return false;
    read_attribute(&tuple->reader, tuple->columns.size, storage.length, storage.alignment, value);
    return !tuple->reader.failed;
}
