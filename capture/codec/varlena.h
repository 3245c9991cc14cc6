/* How PostgreSQL lays out stored values: padding, the headers of variable-length values
 * ("varlenas"), and their compression. Every length is checked against the bytes given. */
#pragma once

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

enum {
    VARLENA_LENGTH = -1, /* As a typlen or attlen. */
    VARLENA_HEADER_SIZE = 4,
};

enum stored_form {
    STORED_PLAIN,      /* `data` is ready for a codec. */
    STORED_COMPRESSED, /* `data` is for varlena_decompress. */
    STORED_EXTERNAL,   /* The value is in a TOAST table. */
};

struct toast_pointer {
    uint32_t value_id;
    uint32_t relation;    /* The TOAST table's OID. */
    uint32_t stored_size; /* Of the chunks, joined. */
    uint32_t raw_size;    /* Of the value, without a header. */
    bool compressed;      /* If so, the joined chunks are for varlena_decompress. */
};

struct stored_value {
    enum stored_form form;
    struct slice data;             /* Borrowed. Not for STORED_EXTERNAL. */
    struct toast_pointer external; /* Only for STORED_EXTERNAL. */
};

/* From a typalign or attalign: 'c', 's', 'i' or 'd'. */
static inline size_t alignment_bytes(char alignment)
{
    if (alignment == 'i')
        return 4;
    if (alignment == 'd')
        return 8;
    return alignment == 's' ? 2 : 1;
}

/* Skips padding. `end` is the offset at which the reader's bytes end, counted from an aligned
 * place: for the data of a tuple, simply its size. */
static inline void read_padding(struct reader *reader, size_t end, size_t alignment)
{
    read_slice(reader, (reader->left - end) & (alignment - 1));
}

/* The out-of-line part of read_varlena. */
void read_toast_pointer(struct reader *reader, struct stored_value *value);

/* Reads the varlena that starts here. A malformed one fails the reader. */
static inline void read_varlena(struct reader *reader, struct stored_value *value)
{
    uint8_t first = reader->left > 0 ? reader->at[0] : 0;
    if (first == 1) {
        read_toast_pointer(reader, value);
    } else if ((first & 1) != 0) {
        value->form = STORED_PLAIN;
        read_slice(reader, 1);
        value->data = read_slice(reader, (size_t)(first >> 1) - 1);
    } else {
        size_t size = read_u32(reader) >> 2;
        reader->failed |= size < VARLENA_HEADER_SIZE;
        value->form = (first & 2) != 0 ? STORED_COMPRESSED : STORED_PLAIN;
        value->data = read_slice(reader, size - VARLENA_HEADER_SIZE);
    }
}

/* Reads the next attribute that is not null, with the padding before it. `length` is its attlen,
 * `alignment` comes from alignment_bytes, and `end` is as for read_padding. */
static inline void read_attribute(struct reader *reader, size_t end, int length, size_t alignment,
                                  struct stored_value *value)
{
    if (length != VARLENA_LENGTH) {
        read_padding(reader, end, alignment);
        reader->failed |= length <= 0;
        value->form = STORED_PLAIN;
        value->data = read_slice(reader, (size_t)length);
        return;
    }
    /* A one-byte header is not aligned, and is never zero as padding is. */
    if (reader->left > 0 && reader->at[0] == 0)
        read_padding(reader, end, alignment);
    read_varlena(reader, value);
}

/* Appends the value to `raw`, which is unchanged on failure. `compressed` starts with the word that
 * gives the raw size and the method, pglz or LZ4. */
bool varlena_decompress(struct slice compressed, struct buffer *raw, struct error *error);

/* Bare streams, as in page images. True only if the whole stream gives exactly `size` bytes. */
bool pglz_expand(struct slice compressed, uint8_t *raw, size_t size);
bool lz4_expand(struct slice compressed, uint8_t *raw, size_t size);
