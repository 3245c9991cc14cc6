/* A row: one field for each column of its table's descriptor.
 *
 * A field is a big-endian 32-bit word and then the value. For null and binary values that is
 * exactly PostgreSQL's own form in arrays and binary COPY, so apply copies fields whole. */
#pragma once

#include "dataplane/base/bytes.h"

#define FIELD_NULL UINT32_C(0xFFFFFFFF)
/* A large value that an update left alone, and that the source did not log. */
#define FIELD_UNCHANGED UINT32_C(0xFFFFFFFE)
/* Added to the length of a value in its type's text form. Values are shorter than 1 GB. */
#define FIELD_TEXT UINT32_C(0x40000000)

enum {
    FIELD_WORD_SIZE = 4
};

/* Call before appending a binary value, and give the result to `field_end` after it. */
static inline size_t field_begin(struct buffer *row)
{
    buffer_extend(row, FIELD_WORD_SIZE);
    return row->size;
}

/* False if the value is 1 GB or longer. */
static inline bool field_end(struct buffer *row, size_t start)
{
    store_be32(row->bytes + start - FIELD_WORD_SIZE, (uint32_t)(row->size - start));
    return row->size - start < FIELD_TEXT;
}

/* The same for a value in text form. */
static inline bool field_end_text(struct buffer *row, size_t start)
{
    store_be32(row->bytes + start - FIELD_WORD_SIZE, (uint32_t)(row->size - start) | FIELD_TEXT);
    return row->size - start < FIELD_TEXT;
}

/* The next field, its word included. */
static inline struct slice read_field(struct reader *reader)
{
    const uint8_t *start = reader->at;
    uint32_t word = read_be32(reader);
    size_t size = word >= FIELD_UNCHANGED ? 0 : word & ~FIELD_TEXT;
    read_slice(reader, size);
    return (struct slice){start, reader->failed ? 0 : FIELD_WORD_SIZE + size};
}

static inline uint32_t field_word(struct slice field)
{
    return load_be32(field.bytes);
}

static inline bool field_is_text(struct slice field)
{
    return field_word(field) < FIELD_UNCHANGED && (field_word(field) & FIELD_TEXT) != 0;
}

/* What follows the word. */
static inline struct slice field_value(struct slice field)
{
    return (struct slice){field.bytes + FIELD_WORD_SIZE, field.size - FIELD_WORD_SIZE};
}

/* Fills `fields`. False unless the row has exactly `count` of them. */
static inline bool row_split(struct slice row, size_t count, struct slice *fields)
{
    struct reader reader = reader_of(row);
    for (size_t index = 0; index < count; index++)
        fields[index] = read_field(&reader);
    return reader_finished(&reader);
}
