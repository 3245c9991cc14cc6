/* Numbers and bytes as characters, without printf. put_decimal is declared in event_value.h. */
#pragma once

#include "dataplane/value/event_value.h"

static inline bool slice_spells(struct slice slice, const char *text)
{
    return slice_equal(slice, slice_of_text(text));
}

/* Without its NUL. */
static inline void put_text(struct buffer *buffer, const char *text)
{
    put_bytes(buffer, text, strlen(text));
}

/* Passes over the text, if that comes next. */
static inline bool read_if(struct reader *reader, const char *text)
{
    size_t size = strlen(text);
    bool found = !reader->failed && size <= reader->left && memcmp(reader->at, text, size) == 0;
    if (found)
        read_slice(reader, size);
    return found;
}

/* The digits that come next, if any. */
static inline struct slice read_digits(struct reader *reader)
{
    size_t count = 0;
    while (count < reader->left && (unsigned)(reader->at[count] - '0') < 10)
        count++;
    return read_slice(reader, count);
}

/* With zeros before it, up to `width` digits. That is at most 20. */
void put_padded(struct buffer *text, uint64_t number, size_t width);

void put_wide_decimal(struct buffer *text, __int128 number);

/* In lower case. */
void put_hex(struct buffer *text, struct slice bytes);

/* As a JSON string, with its quotes. */
void put_base64(struct buffer *json, struct slice bytes);
