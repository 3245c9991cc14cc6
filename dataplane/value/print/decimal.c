/* numeric and money. */
#include "dataplane/value/print/printers.h"

enum {
    NUMERIC_POSITIVE = 0,
    NUMERIC_NEGATIVE = 0x4000,
    NUMERIC_NAN = 0xC000,
    NUMERIC_INFINITY = 0xD000,
    NUMERIC_MINUS_INFINITY = 0xF000,
    NUMERIC_SCALE_LIMIT = 0x3FFF,
    NUMERIC_BASE = 10000,
    NUMERIC_DIGIT_WIDTH = 4,
};

/* Zeros at either end are not sent. */
static unsigned digit_at(struct slice digits, int place)
{
    return place >= 0 && (size_t)place < digits.size / 2 ? load_be16(digits.bytes + 2 * place) : 0;
}

void print_numeric(struct reader *value, struct buffer *text)
{
    size_t count = read_be16(value);
    int weight = (int16_t)read_be16(value);
    unsigned sign = read_be16(value);
    size_t scale = read_be16(value);
    struct slice digits = read_slice(value, 2 * count);
    if (sign == NUMERIC_NAN || sign == NUMERIC_INFINITY || sign == NUMERIC_MINUS_INFINITY) {
        const char *infinity = sign == NUMERIC_INFINITY ? "Infinity" : "-Infinity";
        put_text(text, sign == NUMERIC_NAN ? "NaN" : infinity);
        return;
    }
    value->failed |=
        (sign != NUMERIC_POSITIVE && sign != NUMERIC_NEGATIVE) || scale > NUMERIC_SCALE_LIMIT;
    for (int place = 0; place < (int)count; place++)
        value->failed |= digit_at(digits, place) >= NUMERIC_BASE;
    if (value->failed)
        return;
    if (sign == NUMERIC_NEGATIVE)
        put_u8(text, '-');
    put_padded(text, weight >= 0 ? digit_at(digits, 0) : 0, 1);
    for (int place = 1; place <= weight; place++)
        put_padded(text, digit_at(digits, place), NUMERIC_DIGIT_WIDTH);
    if (scale == 0)
        return;
    put_u8(text, '.');
    size_t end = text->size + scale;
    for (int place = weight + 1; text->size < end; place++)
        put_padded(text, digit_at(digits, place), NUMERIC_DIGIT_WIDTH);
    text->size = end;
}

static void put_grouped(struct buffer *text, uint64_t number)
{
    if (number >= 1000) {
        put_grouped(text, number / 1000);
        put_u8(text, ',');
    }
    put_padded(text, number % 1000, number >= 1000 ? 3 : 1);
}

/* As under lc_monetary = C. */
void print_money(struct reader *value, struct buffer *text)
{
    uint64_t cents = read_be64(value);
    bool negative = cents > INT64_MAX;
    cents = negative ? -cents : cents;
    put_text(text, negative ? "-$" : "$");
    put_grouped(text, cents / 100);
    put_u8(text, '.');
    put_padded(text, cents % 100, 2);
}
