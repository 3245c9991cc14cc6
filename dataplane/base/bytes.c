#include "dataplane/base/bytes.h"

#include <glib.h>

enum {
    SMALLEST_CAPACITY = 64,
    KEPT_CAPACITY = 1 << 20
};

const char *read_string(struct reader *reader)
{
    const uint8_t *end = reader->left > 0 ? memchr(reader->at, 0, reader->left) : NULL;
    reader->failed |= end == NULL;
    if (reader->failed)
        return "";
    return (const char *)read_slice(reader, (size_t)(end - reader->at) + 1).bytes;
}

void buffer_grow(struct buffer *buffer, size_t extra)
{
    size_t needed = buffer->size + extra + 1;
    buffer->capacity = MAX(MAX(buffer->capacity * 2, needed), (size_t)SMALLEST_CAPACITY);
    buffer->bytes = g_realloc(buffer->bytes, buffer->capacity);
}

void buffer_free(struct buffer *buffer)
{
    g_free(buffer->bytes);
    *buffer = (struct buffer){0};
}

void buffer_reset(struct buffer *buffer)
{
    if (buffer->capacity > KEPT_CAPACITY)
        buffer_free(buffer);
    buffer->size = 0;
}
