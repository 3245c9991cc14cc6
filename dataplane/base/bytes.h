/* Reading and writing bytes. Plain `u16`, `u32` and `u64` are little-endian, as in our formats and
 * the WAL; `be` is big-endian, as on PostgreSQL's wire. Nothing here needs alignment. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Borrowed bytes. */
struct slice {
    const uint8_t *bytes;
    size_t size;
};

static inline struct slice slice_of_text(const char *text)
{
    return (struct slice){(const uint8_t *)text, strlen(text)};
}

static inline bool slice_equal(struct slice left, struct slice right)
{
    return left.size == right.size &&
           (left.size == 0 || memcmp(left.bytes, right.bytes, left.size) == 0);
}

/* Failure sticks: read the fields, then check `failed` before using any. */
struct reader {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct reader reader_of(struct slice slice)
{
    return (struct reader){.at = slice.bytes, .left = slice.size};
}

/* Returns an empty slice on failure. */
static inline struct slice read_slice(struct reader *reader, size_t size)
{
    reader->failed |= size > reader->left;
    if (reader->failed || size == 0)
        return (struct slice){reader->at, 0};
    reader->at += size;
    reader->left -= size;
    return (struct slice){reader->at - size, size};
}

/* A NUL-terminated string, borrowed. Returns "" on failure. */
const char *read_string(struct reader *reader);

/* Whether everything was read, and no more. */
static inline bool reader_finished(const struct reader *reader)
{
    return !reader->failed && reader->left == 0;
}

/* Bytes that grow. Zeroed memory is an empty buffer. Growing moves `bytes`. */
struct buffer {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
};

void buffer_grow(struct buffer *buffer, size_t extra);
void buffer_free(struct buffer *buffer);

/* Empties the buffer, and gives back its memory if one large job has inflated it. */
void buffer_reset(struct buffer *buffer);

/* Adds `size` bytes for the caller to fill. */
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
    if (size >= buffer->capacity - buffer->size)
        buffer_grow(buffer, size);
    buffer->size += size;
    return buffer->bytes + buffer->size - size;
}

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer->bytes, buffer->size};
}

static inline void put_bytes(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size > 0)
        memcpy(buffer_extend(buffer, size), bytes, size);
}

static inline void put_slice(struct buffer *buffer, struct slice slice)
{
    put_bytes(buffer, slice.bytes, slice.size);
}

/* With its NUL. */
static inline void put_string(struct buffer *buffer, const char *text)
{
    put_bytes(buffer, text, strlen(text) + 1);
}

/* For each integer form, as `u32`: load_u32 and store_u32 on memory that the caller has checked,
 * read_u32 on a reader (0 on failure), and put_u32 on a buffer. */
#define DEFINE_INTEGER_FORM(form, type, convert)                     \
    static inline type load_##form(const uint8_t *bytes)             \
    {                                                                \
        type value;                                                  \
        memcpy(&value, bytes, sizeof value);                         \
        return convert(value);                                       \
    }                                                                \
    static inline void store_##form(uint8_t *bytes, type value)      \
    {                                                                \
        value = convert(value);                                      \
        memcpy(bytes, &value, sizeof value);                         \
    }                                                                \
    static inline type read_##form(struct reader *reader)            \
    {                                                                \
        struct slice slice = read_slice(reader, sizeof(type));       \
        return reader->failed ? 0 : load_##form(slice.bytes);        \
    }                                                                \
    static inline void put_##form(struct buffer *buffer, type value) \
    {                                                                \
        store_##form(buffer_extend(buffer, sizeof value), value);    \
    }

DEFINE_INTEGER_FORM(u8, uint8_t, (uint8_t))
DEFINE_INTEGER_FORM(u16, uint16_t, le16toh)
DEFINE_INTEGER_FORM(u32, uint32_t, le32toh)
DEFINE_INTEGER_FORM(u64, uint64_t, le64toh)
DEFINE_INTEGER_FORM(be16, uint16_t, be16toh)
DEFINE_INTEGER_FORM(be32, uint32_t, be32toh)
DEFINE_INTEGER_FORM(be64, uint64_t, be64toh)
