#include "dataplane/value/rank.h"

#include <math.h>

#include "dataplane/message/row.h"
#include "dataplane/value/calendar.h"
#include "dataplane/value/print/print.h"

#define SIGN_BIT (UINT64_C(1) << 63)

enum {
    UUID_SIZE = 16,
    EXPONENT_LIMIT = 1000000
};

static const struct ranked_type {
    uint32_t oid;
    enum family family;
    const char *name;
} types[] = {
    {23, FAMILY_NUMBER, "int4"},
    {20, FAMILY_NUMBER, "int8"},
    {25, FAMILY_TEXT, "text"},
    {1043, FAMILY_TEXT, "varchar"},
    {21, FAMILY_NUMBER, "int2"},
    {1700, FAMILY_NUMBER, "numeric"},
    {16, FAMILY_BOOLEAN, "bool"},
    {1042, FAMILY_PADDED_TEXT, "bpchar"},
    {BASE_TYPE_FLOAT4, FAMILY_FLOAT, "float4"},
    {BASE_TYPE_FLOAT8, FAMILY_FLOAT, "float8"},
    {1082, FAMILY_DATE, "date"},
    {1083, FAMILY_TIME, "time"},
    {1114, FAMILY_TIMESTAMP, "timestamp"},
    {1184, FAMILY_INSTANT, "timestamptz"},
    {2950, FAMILY_UUID, "uuid"},
    {BASE_TYPE_ENUM, FAMILY_LABEL, "anyenum"},
    {0, FAMILY_NONE, ""},
};

static const struct ranked_type *find_type(uint32_t base_type)
{
    const struct ranked_type *type = types;
    while (type->oid != 0 && type->oid != base_type)
        type++;
    return type;
}

enum family family_of(uint32_t base_type)
{
    return find_type(base_type)->family;
}

enum family family_of_name(const char *type)
{
    const struct ranked_type *found = types;
    while (found->oid != 0 && strcmp(found->name, type) != 0)
        found++;
    return found->family;
}

int rank_compare(struct slice one, struct slice other)
{
    size_t size = MIN(one.size, other.size);
    int order = size > 0 ? memcmp(one.bytes, other.bytes, size) : 0;
    return order != 0 ? order : (one.size > other.size) - (one.size < other.size);
}

/* The scratch holds a text at first, and the rank is appended to it. */

static bool append_bits(uint64_t bits, GString *scratch)
{
    bits = htobe64(bits);
    g_string_append_len(scratch, (const char *)&bits, sizeof bits);
    return true;
}

static bool append_integer(int64_t number, GString *scratch)
{
    return append_bits((uint64_t)number ^ SIGN_BIT, scratch);
}

/* All NaNs are equal and above the rest, and the two zeros are equal. */
static bool append_float(double number, GString *scratch)
{
    uint64_t bits = 0;
    if (number != 0)
        memcpy(&bits, &number, sizeof bits);
    return append_bits(isnan(number) ? UINT64_MAX : number < 0 ? ~bits : bits | SIGN_BIT, scratch);
}

static bool is_word(const GString *scratch, const char *word)
{
    return g_ascii_strcasecmp(scratch->str, word) == 0;
}

static bool append_byte(char byte, GString *scratch)
{
    g_string_append_c(scratch, byte);
    return true;
}

/* A class from '0' for minus infinity to '5' for NaN; then the place of the point, and the digits
 * without the zeros at either end. A negative number has those two turned upside down. */
static bool append_digits(bool negative, size_t first, size_t end, int64_t point, GString *scratch)
{
    for (; first < end && strchr("0.", scratch->str[first]) != NULL; first++)
        point -= scratch->str[first] == '0';
    while (end > first && strchr("0.", scratch->str[end - 1]) != NULL)
        end--;
    if (first == end)
        return append_byte('2', scratch);
    append_byte(negative ? '1' : '3', scratch);
    append_integer(negative ? -point : point, scratch);
    for (; first < end; first++) {
        char digit = scratch->str[first];
        if (digit != '.')
            append_byte((char)(negative ? '0' + '9' - digit : digit), scratch);
    }
    return !negative || append_byte('~', scratch);
}

static bool append_decimal(GString *scratch)
{
    const char *text = scratch->str;
    if (is_word(scratch, "NaN"))
        return append_byte('5', scratch);
    if (is_word(scratch, "Infinity") || is_word(scratch, "-Infinity"))
        return append_byte(text[0] == '-' ? '0' : '4', scratch);
    size_t first = text[0] == '-' || text[0] == '+';
    size_t whole = strspn(text + first, G_CSET_DIGITS);
    size_t end = first + whole;
    size_t fraction = text[end] == '.' ? strspn(text + ++end, G_CSET_DIGITS) : 0;
    end += fraction;
    gint64 exponent = 0;
    return whole + fraction > 0 &&
           (text[end] == '\0' || (g_ascii_tolower(text[end]) == 'e' &&
                                  g_ascii_string_to_signed(text + end + 1, 10, -EXPONENT_LIMIT,
                                                           EXPONENT_LIMIT, &exponent, NULL))) &&
           append_digits(text[0] == '-', first, end, (int64_t)whole + exponent, scratch);
}

static bool append_uuid(GString *scratch)
{
    size_t size = scratch->len;
    if (!g_uuid_string_is_valid(scratch->str))
        return false;
    for (size_t at = 0; at < size; at += 2) {
        at += scratch->str[at] == '-';
        append_byte((char)(g_ascii_xdigit_value(scratch->str[at]) << 4 |
                           g_ascii_xdigit_value(scratch->str[at + 1])),
                    scratch);
    }
    return true;
}

static bool append_parsed(const struct ranked_type *type, GString *scratch)
{
    char *end = NULL;
    int64_t time = 0;
    switch (type->family) {
    case FAMILY_BOOLEAN:
        if (is_word(scratch, "t") || is_word(scratch, "true"))
            return append_byte(1, scratch);
        return (is_word(scratch, "f") || is_word(scratch, "false")) && append_byte(0, scratch);
    case FAMILY_NUMBER:
        return append_decimal(scratch);
    case FAMILY_FLOAT: {
        double number =
            type->oid == BASE_TYPE_FLOAT4 ? strtof(scratch->str, &end) : strtod(scratch->str, &end);
        return end > scratch->str && *end == '\0' && append_float(number, scratch);
    }
    case FAMILY_DATE:
        return calendar_read_date(scratch->str, &time) && append_integer(time, scratch);
    case FAMILY_TIME:
        return calendar_read_time(scratch->str, &time) && append_integer(time, scratch);
    case FAMILY_TIMESTAMP:
    case FAMILY_INSTANT:
        return calendar_read_timestamp(scratch->str, type->family == FAMILY_INSTANT, &time) &&
               append_integer(time, scratch);
    default:
        return type->family == FAMILY_UUID && append_uuid(scratch);
    }
}

static bool take_appended(const GString *scratch, size_t start, struct slice *rank)
{
    *rank = (struct slice){(const uint8_t *)scratch->str + start, scratch->len - start};
    return true;
}

static bool rank_of_scratch(const struct ranked_type *type, GString *scratch, struct slice *rank)
{
    size_t start = scratch->len;
    return append_parsed(type, scratch) && take_appended(scratch, start, rank);
}

bool rank_of_text(uint32_t base_type, struct slice text, GString *scratch, struct slice *rank)
{
    const struct ranked_type *type = find_type(base_type);
    if (type->family >= FAMILY_TEXT && type->family <= FAMILY_LABEL) {
        while (type->family == FAMILY_PADDED_TEXT && text.size > 0 &&
               text.bytes[text.size - 1] == ' ')
            text.size--;
        *rank = text;
        return true;
    }
    g_string_append_len(g_string_truncate(scratch, 0), (const char *)text.bytes, (gssize)text.size);
    return rank_of_scratch(type, scratch, rank);
}

static double read_float(struct reader *value, bool single)
{
    uint32_t narrow_bits = single ? read_be32(value) : 0;
    uint64_t wide_bits = single ? 0 : read_be64(value);
    float narrow;
    double wide;
    memcpy(&narrow, &narrow_bits, sizeof narrow);
    memcpy(&wide, &wide_bits, sizeof wide);
    return single ? narrow : wide;
}

bool rank_of_field(uint32_t base_type, struct slice field, GString *scratch, struct slice *rank)
{
    const struct ranked_type *type = find_type(base_type);
    struct reader value = reader_of(field_value(field));
    if (field_is_text(field) || (type->family >= FAMILY_TEXT && type->family <= FAMILY_LABEL))
        return rank_of_text(base_type, field_value(field), scratch, rank);
    *rank = field_value(field);
    if (type->family == FAMILY_BOOLEAN || type->family == FAMILY_UUID)
        return rank->size == (type->family == FAMILY_UUID ? UUID_SIZE : 1);
    g_string_truncate(scratch, 0);
    if (type->family == FAMILY_NUMBER) {
        struct buffer digits = {0};
        bool ranked = print_scalar(value_kind_of(base_type), *rank, PRINT_SIZE_LIMIT, &digits) &&
                      rank_of_text(base_type, buffer_slice(&digits), scratch, rank);
        buffer_free(&digits);
        return ranked;
    }
    if (type->family == FAMILY_FLOAT)
        append_float(read_float(&value, type->oid == BASE_TYPE_FLOAT4), scratch);
    else if (type->family == FAMILY_DATE)
        append_integer((int32_t)read_be32(&value), scratch);
    else
        append_integer((int64_t)read_be64(&value), scratch);
    return reader_finished(&value) && take_appended(scratch, 0, rank);
}
