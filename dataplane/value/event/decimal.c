/* numeric and money. Connect's Decimal is the number without its point, in two's complement, with
 * the highest byte first and no more bytes than it needs. */
#include <gmp.h>

#include "dataplane/value/event/form.h"

enum {
    MODIFIER_OFFSET = 4,
    MONEY_SCALE = 2,
    QUICK_DIGITS = 38, /* They fit in 127 bits. */
};

struct decimal {
    bool negative;
    struct slice whole;
    struct slice fraction;
};

static bool read_decimal(struct slice bytes, struct decimal *number)
{
    struct reader text = reader_of(bytes);
    number->negative = read_if(&text, "-");
    number->whole = read_digits(&text);
    number->fraction = read_if(&text, ".") ? read_digits(&text) : (struct slice){0};
    return reader_finished(&text) && number->whole.size > 0;
}

/* False unless it is NaN or infinite. */
static bool write_special(struct slice bytes, bool as_debezium, struct buffer *json)
{
    static const char *const names[][2] = {
        {"NaN", "NAN"}, {"Infinity", "POSITIVE_INFINITY"}, {"-Infinity", "NEGATIVE_INFINITY"}};
    for (size_t index = 0; index < G_N_ELEMENTS(names); index++) {
        if (slice_spells(bytes, names[index][0])) {
            put_json_string(json, slice_of_text(names[index][as_debezium]));
            return true;
        }
    }
    return false;
}

/* The first byte must hold the sign. */
static void put_fewest_bytes(const uint8_t *bytes, size_t size, struct buffer *json)
{
    size_t start = 0;
    while (start + 1 < size && bytes[start] == (bytes[start + 1] < 0x80 ? 0 : 0xFF))
        start++;
    put_base64(json, (struct slice){bytes + start, size - start});
}

static void put_short(struct slice digits, bool negative, struct buffer *json)
{
    unsigned __int128 number = 0;
    for (size_t index = 0; index < digits.size; index++)
        number = number * 10 + (unsigned)(digits.bytes[index] - '0');
    number = negative ? -number : number;
    uint8_t bytes[sizeof number];
    store_be64(bytes, (uint64_t)(number >> 64));
    store_be64(bytes + sizeof(uint64_t), (uint64_t)number);
    put_fewest_bytes(bytes, sizeof bytes, json);
}

/* A numeric may have 147,455 digits, which long multiplication would take a second over. */
static void put_long(struct buffer *digits, bool negative, struct buffer *json)
{
    put_u8(digits, 0);
    mpz_t number;
    mpz_init_set_str(number, (const char *)digits->bytes, 10);
    size_t size = mpz_sizeinbase(number, 256) + 1;
    if (negative)
        mpz_neg(number, number);
    mpz_fdiv_r_2exp(number, number, 8 * size);
    digits->size = 0;
    uint8_t *bytes = memset(buffer_extend(digits, size), 0, size);
    mpz_export(bytes + size - mpz_sizeinbase(number, 256), NULL, 1, 1, 1, 0, number);
    mpz_clear(number);
    put_fewest_bytes(bytes, size, json);
}

/* False if that scale would lose a digit. */
static bool put_unscaled(struct event_value *value, const struct decimal *number, int64_t scale,
                         struct buffer *json)
{
    struct buffer *digits = &value->scratch;
    digits->size = 0;
    put_slice(digits, number->whole);
    put_slice(digits, number->fraction);
    for (int64_t has = (int64_t)number->fraction.size; has < scale; has++)
        put_u8(digits, '0');
    for (int64_t has = (int64_t)number->fraction.size; has > scale && digits->size > 0; has--) {
        if (digits->bytes[--digits->size] != '0')
            return false;
    }
    if (digits->size <= QUICK_DIGITS)
        put_short(buffer_slice(digits), number->negative, json);
    else
        put_long(digits, number->negative, json);
    return true;
}

/* The modifier's lowest 11 bits, with their sign. */
static int scale_of(const struct event_value *value)
{
    return (((value->modifier - MODIFIER_OFFSET) & 0x7FF) ^ 0x400) - 0x400;
}

static bool write_decimal(struct event_value *value, struct slice bytes, struct buffer *json)
{
    struct decimal number;
    return read_decimal(bytes, &number) ? put_unscaled(value, &number, scale_of(value), json)
                                        : write_special(bytes, false, json);
}

static void put_decimal_parameters(const struct event_value *value, struct buffer *json)
{
    put_parameter(json, "scale", scale_of(value));
    put_u8(json, ',');
    put_parameter(json, "connect.decimal.precision", (value->modifier - MODIFIER_OFFSET) >> 16);
}

static bool write_variable_decimal(struct event_value *value, struct slice bytes,
                                   struct buffer *json)
{
    struct decimal number;
    if (!read_decimal(bytes, &number))
        return write_special(bytes, false, json);
    put_text(json, "{\"scale\":");
    put_decimal(json, (int64_t)number.fraction.size);
    put_text(json, ",\"value\":");
    put_unscaled(value, &number, (int64_t)number.fraction.size, json);
    put_u8(json, '}');
    return true;
}

static void put_variable_fields(const struct event_value *value, struct buffer *json)
{
    (void)value;
    put_text(json, ",\"fields\":[{\"type\":\"int32\",\"optional\":false,\"field\":\"scale\"},"
                   "{\"type\":\"bytes\",\"optional\":false,\"field\":\"value\"}]");
}

static bool write_decimal_string(struct event_value *value, struct slice bytes, struct buffer *json)
{
    (void)value;
    struct decimal number;
    if (!read_decimal(bytes, &number))
        return write_special(bytes, true, json);
    put_json_string(json, bytes);
    return true;
}

static bool write_money(struct event_value *value, struct slice bytes, struct buffer *json)
{
    uint8_t bare[sizeof "-92233720368547758.08"];
    struct slice amount = {bare, 0};
    for (size_t index = 0; index < bytes.size; index++) {
        if (amount.size == sizeof bare)
            return false;
        if (bytes.bytes[index] != '$' && bytes.bytes[index] != ',')
            bare[amount.size++] = bytes.bytes[index];
    }
    struct decimal number;
    if (!read_decimal(amount, &number))
        return false;
    return value->form == &money_form ? put_unscaled(value, &number, MONEY_SCALE, json)
                                      : write_string(value, amount, json);
}

static void put_money_parameters(const struct event_value *value, struct buffer *json)
{
    (void)value;
    put_parameter(json, "scale", MONEY_SCALE);
}

const struct event_form decimal_form = {"bytes", "org.apache.kafka.connect.data.Decimal",
                                        write_decimal, .placeholder = PLACEHOLDER_BYTES,
                                        .put_parameters = put_decimal_parameters};
const struct event_form variable_decimal_form = {.type = "struct",
                                                 .name = "io.debezium.data.VariableScaleDecimal",
                                                 .from_text = write_variable_decimal,
                                                 .placeholder = PLACEHOLDER_DECIMAL,
                                                 .doc = "Variable scaled decimal",
                                                 .put_parts = put_variable_fields};
const struct event_form decimal_string_form = {"string", .from_text = write_decimal_string};
const struct event_form money_form = {"bytes", "org.apache.kafka.connect.data.Decimal", write_money,
                                      .placeholder = PLACEHOLDER_BYTES,
                                      .put_parameters = put_money_parameters};
const struct event_form money_string_form = {"string", .from_text = write_money};
