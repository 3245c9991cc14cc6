/* A numeric is a sign, a scale, and digits in base 10000, of which the first counts 10000 to the
 * power of the weight. It is stored with a header of one word if the scale and weight are small. */
#include "capture/codec/encoder.h"

enum {
    BASE = 10000,
    DECIMALS_PER_DIGIT = 4,

    FORM_MASK = 0xC000,
    FORM_SHORT = 0x8000,
    FORM_SPECIAL = 0xC000,
    LONG_SCALE_MASK = 0x3FFF,
    SHORT_NEGATIVE = 0x2000,
    SHORT_SCALE_SHIFT = 7,
    SHORT_SCALE_MASK = 0x3F,
    SHORT_WEIGHT_NEGATIVE = 0x40,
    SHORT_WEIGHT_MASK = 0x3F,

    SIGN_POSITIVE = 0,
    SIGN_NEGATIVE = 0x4000,
    SIGN_NAN = 0xC000,
    SIGN_INFINITY = 0xD000,
    SIGN_MINUS_INFINITY = 0xF000,
};

struct numeric {
    uint16_t sign;
    uint16_t scale;
    int weight;
    struct slice digits;
};

static bool parse(struct slice value, struct numeric *number)
{
    struct reader reader = reader_of(value);
    uint16_t header = read_u16(&reader);
    if ((header & FORM_SHORT) != 0) {
        number->sign = (header & SHORT_NEGATIVE) != 0 ? SIGN_NEGATIVE : SIGN_POSITIVE;
        number->scale = header >> SHORT_SCALE_SHIFT & SHORT_SCALE_MASK;
        number->weight = (header & SHORT_WEIGHT_MASK) - (header & SHORT_WEIGHT_NEGATIVE);
    } else {
        number->sign = header & FORM_MASK;
        number->scale = header & LONG_SCALE_MASK;
        number->weight = (int16_t)read_u16(&reader);
    }
    number->digits = read_slice(&reader, reader.left);
    if ((header & FORM_MASK) == FORM_SPECIAL) {
        number->sign = header;
        number->digits.size = 0;
        return header == SIGN_NAN || header == SIGN_INFINITY || header == SIGN_MINUS_INFINITY;
    }
    return !reader.failed && number->digits.size % 2 == 0 && number->digits.size / 2 <= UINT16_MAX;
}

bool encode_numeric(struct slice value, struct buffer *wire)
{
    struct numeric number;
    if (!parse(value, &number))
        return false;
    uint8_t *out = buffer_extend(wire, 8 + number.digits.size);
    store_be16(out, (uint16_t)(number.digits.size / 2));
    store_be16(out + 2, (uint16_t)number.weight);
    store_be16(out + 4, number.sign);
    store_be16(out + 6, number.scale);
    bool valid = true;
    for (size_t at = 0; at < number.digits.size; at += 2) {
        uint16_t digit = load_u16(number.digits.bytes + at);
        valid &= digit < BASE;
        store_be16(out + 8 + at, digit);
    }
    return valid;
}

/* Zeros at either end are not stored. */
static unsigned digit_at(const struct numeric *number, int index)
{
    bool stored = index >= 0 && (size_t)index < number->digits.size / 2;
    return stored ? load_u16(number->digits.bytes + (size_t)index * 2) : 0;
}

/* Writes the last `width` decimals of a digit. */
static bool put_decimals(struct buffer *text, unsigned digit, size_t width)
{
    uint8_t *out = buffer_extend(text, width);
    for (size_t place = width; place-- > 0; digit /= 10)
        out[place] = (uint8_t)('0' + digit % 10);
    return digit == 0;
}

bool numeric_append_text(struct slice value, struct buffer *text)
{
    struct numeric number;
    if (!parse(value, &number) || (number.sign & FORM_MASK) == FORM_SPECIAL ||
        wire_is_overfull(text))
        return false;
    if (number.sign == SIGN_NEGATIVE)
        put_u8(text, '-');
    unsigned first = number.weight >= 0 ? digit_at(&number, 0) : 0;
    bool valid = put_decimals(text, first, 1U + (first >= 10) + (first >= 100) + (first >= 1000));
    for (int index = 1; index <= number.weight; index++)
        valid &= put_decimals(text, digit_at(&number, index), DECIMALS_PER_DIGIT);
    if (number.scale == 0)
        return valid;
    put_u8(text, '.');
    size_t end = text->size + number.scale;
    for (int index = number.weight + 1; text->size < end; index++)
        valid &= put_decimals(text, digit_at(&number, index), DECIMALS_PER_DIGIT);
    text->size = end;
    return valid;
}
