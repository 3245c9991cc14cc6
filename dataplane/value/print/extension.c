/* hstore, and pgvector's types. */
#include <math.h>

#include "dataplane/message/row.h"
#include "dataplane/value/print/printers.h"

static void print_hstore_part(struct reader *value, bool is_key, struct buffer *text)
{
    uint32_t length = read_be32(value);
    if (length == FIELD_NULL && !is_key) {
        put_text(text, "NULL");
        return;
    }
    size_t start = text->size;
    put_slice(text, read_slice(value, length));
    quote_with(text, start, '"', '\\');
}

void print_hstore(struct reader *value, struct buffer *text)
{
    uint32_t count = read_be32(value);
    for (uint32_t index = 0; index < count && !value->failed; index++) {
        put_text(text, index > 0 ? ", " : "");
        print_hstore_part(value, true, text);
        put_text(text, "=>");
        print_hstore_part(value, false, text);
    }
}

/* It is printed as the float4 that equals it. pgvector has no NaN and no infinity. */
static void print_half(struct reader *value, struct buffer *text)
{
    unsigned half = read_be16(value);
    int exponent = (int)(half >> 10 & 31);
    unsigned fraction = half & 0x3FF;
    value->failed |= exponent == 31;
    float size = exponent == 0 ? ldexpf((float)fraction, -24)
                               : ldexpf((float)(fraction | 0x400), exponent - 25);
    uint32_t bits;
    memcpy(&bits, &size, sizeof bits);
    put_float4(text, bits | half >> 15 << 31);
}

static void print_dense(scalar_printer *print, struct reader *value, struct buffer *text)
{
    unsigned count = read_be16(value);
    read_be16(value); /* A spare word. */
    put_u8(text, '[');
    for (unsigned index = 0; index < count && !value->failed; index++) {
        put_text(text, index > 0 ? "," : "");
        print(value, text);
    }
    put_u8(text, ']');
}

void print_vector(struct reader *value, struct buffer *text)
{
    print_dense(print_float4, value, text);
}

void print_halfvec(struct reader *value, struct buffer *text)
{
    print_dense(print_half, value, text);
}

void print_sparsevec(struct reader *value, struct buffer *text)
{
    uint32_t dimensions = read_be32(value);
    size_t count = read_be32(value);
    read_be32(value); /* A spare word. */
    struct reader places = reader_of(read_slice(value, count * sizeof(uint32_t)));
    put_u8(text, '{');
    for (size_t index = 0; index < count && !value->failed; index++) {
        put_text(text, index > 0 ? "," : "");
        put_decimal(text, (int64_t)read_be32(&places) + 1);
        put_u8(text, ':');
        print_float4(value, text);
    }
    put_text(text, "}/");
    put_decimal(text, dimensions);
}
