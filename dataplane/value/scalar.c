#include "dataplane/value/scalar.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <math.h>
#include <time.h>

#include "dataplane/value/text.h"

#define MICROSECONDS_A_SECOND INT64_C(1000000)
#define SECONDS_FROM_1970_TO_2000 INT64_C(946684800)

enum {
    SECONDS_A_DAY = 86400,
    NUMERIC_NEGATIVE = 0x4000,
    NUMERIC_NAN = 0xC000,
    NUMERIC_INFINITY = 0xD000,
    NUMERIC_MINUS_INFINITY = 0xF000,
    NUMERIC_DIGIT_WIDTH = 4,
    WIRE_FAMILY_IPV4 = 2,
};

static struct slice read_rest(struct reader *value)
{
    return read_slice(value, value->left);
}

static void print_plain(struct reader *value, GString *text)
{
    struct slice bytes = read_rest(value);
    g_string_append_len(text, (const char *)bytes.bytes,
                        (gssize)MIN(bytes.size, VALUE_TEXT_LIMIT + 1));
}

void scalar_print_hex(struct reader *value, GString *text)
{
    struct slice bytes = read_rest(value);
    g_string_append(text, "\\x");
    for (size_t index = 0; index < MIN(bytes.size, VALUE_TEXT_LIMIT); index++)
        g_string_append_printf(text, "%02x", bytes.bytes[index]);
}

static void print_versioned(struct reader *value, GString *text)
{
    read_u8(value);
    print_plain(value, text);
}

static void print_bool(struct reader *value, GString *text)
{
    g_string_append(text, read_u8(value) != 0 ? "true" : "false");
}

static void print_integer(struct reader *value, GString *text)
{
    int64_t number = value->left == 2   ? (int16_t)read_be16(value)
                     : value->left == 4 ? (int32_t)read_be32(value)
                                        : (int64_t)read_be64(value);
    g_string_append_printf(text, "%" PRId64, number);
}

static void print_oid(struct reader *value, GString *text)
{
    g_string_append_printf(text, "%u", read_be32(value));
}

/* With the fewest digits that read back as the same number. */
static void print_float(struct reader *value, GString *text)
{
    bool single = value->left == sizeof(float);
    uint64_t bits = single ? read_be32(value) : read_be64(value);
    float narrow;
    double number;
    memcpy(&narrow, &bits, sizeof narrow);
    memcpy(&number, &bits, sizeof number);
    number = single ? narrow : number;
    char digits[G_ASCII_DTOSTR_BUF_SIZE] = "";
    for (int count = single ? 6 : 15; count <= 17 && isfinite(number); count++) {
        g_snprintf(digits, sizeof digits, "%.*g", count, number);
        if (single ? strtof(digits, NULL) == narrow : strtod(digits, NULL) == number)
            break;
    }
    const char *infinity = number < 0 ? "-Infinity" : "Infinity";
    g_string_append(text, isnan(number) ? "NaN" : isinf(number) ? infinity : digits);
}

static unsigned numeric_digit(struct slice digits, int place)
{
    return place >= 0 && (size_t)place < digits.size / 2 ? load_be16(digits.bytes + 2 * place) : 0;
}

static void print_numeric(struct reader *value, GString *text)
{
    size_t count = read_be16(value);
    int weight = (int16_t)read_be16(value);
    unsigned sign = read_be16(value);
    size_t scale = read_be16(value);
    struct slice digits = read_slice(value, 2 * count);
    if (sign == NUMERIC_NAN || sign == NUMERIC_INFINITY || sign == NUMERIC_MINUS_INFINITY) {
        const char *infinity = sign == NUMERIC_INFINITY ? "Infinity" : "-Infinity";
        g_string_append(text, sign == NUMERIC_NAN ? "NaN" : infinity);
        return;
    }
    g_string_append_printf(text, "%s%u", sign == NUMERIC_NEGATIVE ? "-" : "",
                           weight >= 0 ? numeric_digit(digits, 0) : 0);
    for (int place = 1; place <= weight; place++)
        g_string_append_printf(text, "%04u", numeric_digit(digits, place));
    size_t end = text->len + 1 + scale;
    g_string_append(text, scale > 0 ? "." : "");
    for (int place = weight + 1; scale > 0 && text->len < end; place++)
        g_string_append_printf(text, "%04u", numeric_digit(digits, place));
    g_string_truncate(text, end);
}

static void append_clock(uint64_t microseconds, GString *text)
{
    uint64_t seconds = microseconds / MICROSECONDS_A_SECOND;
    g_string_append_printf(text, "%02" PRIu64 ":%02" PRIu64 ":%02" PRIu64 ".%06" PRIu64,
                           seconds / 3600, seconds / 60 % 60, seconds % 60,
                           microseconds % MICROSECONDS_A_SECOND);
    while (text->str[text->len - 1] == '0')
        g_string_truncate(text, text->len - 1);
    g_string_truncate(text, text->len - (text->str[text->len - 1] == '.'));
}

/* Returns what must end the whole text. */
static const char *append_day(int64_t day, GString *text)
{
    time_t seconds = day * SECONDS_A_DAY + SECONDS_FROM_1970_TO_2000;
    struct tm parts = {0};
    gmtime_r(&seconds, &parts);
    int year = parts.tm_year + 1900;
    g_string_append_printf(text, "%04d-%02d-%02d", year > 0 ? year : 1 - year, parts.tm_mon + 1,
                           parts.tm_mday);
    return year > 0 ? "" : " BC";
}

void scalar_append_timestamp(int64_t time, const char *zone, GString *text)
{
    const int64_t day_length = SECONDS_A_DAY * MICROSECONDS_A_SECOND;
    if (time == INT64_MAX || time == INT64_MIN) {
        g_string_append(text, time > 0 ? "infinity" : "-infinity");
        return;
    }
    int64_t within = (time % day_length + day_length) % day_length;
    const char *era = append_day(time / day_length - (time % day_length < 0), text);
    g_string_append_c(text, ' ');
    append_clock((uint64_t)within, text);
    g_string_append_printf(text, "%s%s", zone, era);
}

static void print_timestamp(struct reader *value, GString *text)
{
    scalar_append_timestamp((int64_t)read_be64(value), "", text);
}

static void print_timestamptz(struct reader *value, GString *text)
{
    scalar_append_timestamp((int64_t)read_be64(value), "+00", text);
}

static void print_date(struct reader *value, GString *text)
{
    int32_t day = (int32_t)read_be32(value);
    if (day == INT32_MAX || day == INT32_MIN)
        g_string_append(text, day > 0 ? "infinity" : "-infinity");
    else
        g_string_append(text, append_day(day, text));
}

static void print_time(struct reader *value, GString *text)
{
    append_clock(read_be64(value), text);
}

/* After a negative part, the next shows its sign. */
static void print_interval(struct reader *value, GString *text)
{
    int64_t time = (int64_t)read_be64(value);
    int32_t days = (int32_t)read_be32(value);
    int32_t months = (int32_t)read_be32(value);
    const int32_t counts[] = {months / 12, months % 12, days};
    static const char *const units[] = {"year", "mon", "day"};
    const char *separator = "";
    const char *plus = "";
    for (size_t index = 0; index < G_N_ELEMENTS(units); index++) {
        if (counts[index] == 0)
            continue;
        g_string_append_printf(text, "%s%s%d %s%s", separator, counts[index] > 0 ? plus : "",
                               counts[index], units[index], counts[index] != 1 ? "s" : "");
        separator = " ";
        plus = counts[index] < 0 ? "+" : "";
    }
    if (time == 0 && separator[0] != '\0')
        return;
    g_string_append_printf(text, "%s%s", separator, time < 0 ? "-" : plus);
    append_clock(time < 0 ? -(uint64_t)time : (uint64_t)time, text);
}

static void print_uuid(struct reader *value, GString *text)
{
    for (unsigned index = 0; index < 16; index++)
        g_string_append_printf(text, index >= 4 && index <= 10 && index % 2 == 0 ? "-%02x" : "%02x",
                               read_u8(value));
}

static void print_address(struct reader *value, GString *text)
{
    bool old = read_u8(value) == WIRE_FAMILY_IPV4;
    unsigned bits = read_u8(value);
    bool is_network = read_u8(value) != 0;
    size_t size = old ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    read_u8(value);
    struct slice bytes = read_slice(value, size);
    char address[INET6_ADDRSTRLEN];
    if (!value->failed)
        g_string_append(text,
                        inet_ntop(old ? AF_INET : AF_INET6, bytes.bytes, address, sizeof address));
    if (is_network || bits != 8 * size)
        g_string_append_printf(text, "/%u", bits);
}

scalar_printer scalar_find_printer(const char *type)
{
    static const struct {
        const char *type;
        scalar_printer print;
    } printers[] = {
        {"bool", print_bool},         {"int2", print_integer},
        {"int4", print_integer},      {"int8", print_integer},
        {"oid", print_oid},           {"float4", print_float},
        {"float8", print_float},      {"numeric", print_numeric},
        {"text", print_plain},        {"varchar", print_plain},
        {"bpchar", print_plain},      {"name", print_plain},
        {"json", print_plain},        {"xml", print_plain},
        {"jsonb", print_versioned},   {"jsonpath", print_versioned},
        {"bytea", scalar_print_hex},  {"date", print_date},
        {"time", print_time},         {"timestamp", print_timestamp},
        {"interval", print_interval}, {"timestamptz", print_timestamptz},
        {"uuid", print_uuid},         {"inet", print_address},
        {"cidr", print_address},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(printers); index++) {
        if (strcmp(printers[index].type, type) == 0)
            return printers[index].print;
    }
    return NULL;
}
