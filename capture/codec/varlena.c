#include "capture/codec/varlena.h"

#include <limits.h>
#include <lz4.h>

enum {
    TAG_ON_DISK = 18,
    SIZE_BITS = 30,
    SIZE_MASK = (1 << SIZE_BITS) - 1,
    METHOD_PGLZ = 0,
    METHOD_LZ4 = 1,
    /* Neither method can do better, so a larger claim is refused before memory is taken for it. */
    BEST_RATIO = 255,
    PGLZ_SHORTEST_MATCH = 3,
    PGLZ_LONG_MATCH = 18,
    COPY_STEP = 16,
};

void read_toast_pointer(struct reader *reader, struct stored_value *value)
{
    read_slice(reader, 1);
    uint8_t tag = read_u8(reader);
    uint32_t size_with_header = read_u32(reader);
    struct toast_pointer pointer = {.raw_size = size_with_header - VARLENA_HEADER_SIZE};
    pointer.stored_size = read_u32(reader) & SIZE_MASK;
    pointer.value_id = read_u32(reader);
    pointer.relation = read_u32(reader);
    pointer.compressed = pointer.stored_size < pointer.raw_size;
    reader->failed |= tag != TAG_ON_DISK || pointer.raw_size > SIZE_MASK ||
                      pointer.stored_size > pointer.raw_size;
    *value = (struct stored_value){.form = STORED_EXTERNAL, .external = pointer};
}

/* A match may overlap its own output, and then repeats it. Each copy doubles what can be copied. */
static void copy_match(uint8_t *to, size_t distance, size_t length)
{
    const uint8_t *from = to - distance;
    while (length > distance) {
        memcpy(to, from, distance);
        to += distance;
        length -= distance;
        distance *= 2;
    }
    memcpy(to, from, length);
}

struct match {
    size_t distance;
    size_t length;
};

static inline struct match read_match(struct reader *reader)
{
    uint8_t first = read_u8(reader);
    struct match match = {(first & 0xF0U) << 4 | read_u8(reader),
                          (first & 0x0FU) + PGLZ_SHORTEST_MATCH};
    if (match.length == PGLZ_LONG_MATCH)
        match.length += read_u8(reader);
    return match;
}

/* Copies are short, so where there is room they are made in whole steps, which need no call. What
 * they write too much is overwritten by the next item. */
bool pglz_expand(struct slice compressed, uint8_t *raw, size_t size)
{
    struct reader reader = reader_of(compressed);
    size_t done = 0;
    /* A control byte has a bit for each of eight items. The ninth bit marks when they run out. */
    unsigned control = 1;
    while (done < size && !reader.failed) {
        if (control == 1)
            control = read_u8(&reader) | 0x100U;
        bool roomy = size - done >= COPY_STEP;
        if ((control & 1) == 0 && roomy && reader.left >= COPY_STEP) {
            unsigned literals = (unsigned)__builtin_ctz(control);
            memcpy(raw + done, reader.at, COPY_STEP);
            done += read_slice(&reader, literals).size;
            control >>= literals;
            continue;
        }
        bool literal = (control & 1) == 0;
        control >>= 1;
        if (literal) {
            raw[done++] = read_u8(&reader);
            continue;
        }
        struct match match = read_match(&reader);
        if (match.distance == 0 || match.distance > done || match.length > size - done)
            return false;
        if (roomy && match.length <= COPY_STEP && match.distance >= COPY_STEP)
            memcpy(raw + done, raw + done - match.distance, COPY_STEP);
        else
            copy_match(raw + done, match.distance, match.length);
        done += match.length;
    }
    return reader_finished(&reader);
}

bool lz4_expand(struct slice compressed, uint8_t *raw, size_t size)
{
    return compressed.size <= INT_MAX && size <= INT_MAX &&
           LZ4_decompress_safe((const char *)compressed.bytes, (char *)raw, (int)compressed.size,
                               (int)size) == (int)size;
}

bool varlena_decompress(struct slice compressed, struct buffer *raw, struct error *error)
{
    struct reader reader = reader_of(compressed);
    uint32_t word = read_u32(&reader);
    uint32_t method = word >> SIZE_BITS;
    size_t size = word & SIZE_MASK;
    if (method != METHOD_PGLZ && method != METHOD_LZ4)
        return fail(error, ERROR_OPERATOR,
                    "a value is compressed by method %u, which is neither pglz nor LZ4", method);
    struct slice stream = read_slice(&reader, reader.left);
    if (!reader.failed && size / BEST_RATIO <= stream.size) {
        uint8_t *place = buffer_extend(raw, size);
        if ((method == METHOD_PGLZ ? pglz_expand : lz4_expand)(stream, place, size))
            return true;
        raw->size -= size;
    }
    return fail(error, ERROR_OPERATOR, "a compressed value is damaged");
}
