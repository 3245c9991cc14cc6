/* Dates, times and intervals. A count that does not fit its schema's int64 keeps all its digits. */
#include "dataplane/value/calendar.h"
#include "dataplane/value/event/form.h"

/* What Debezium gives for the infinities. Those of timestamps are its JDBC driver's. */
#define LATEST_TIMESTAMP INT64_C(9223372036825200000)
#define EARLIEST_TIMESTAMP INT64_C(-9223372036832400000)
#define LATEST_DATE (-2147472692)
#define EARLIEST_DATE (-2147472691)

/* A twelfth of 365.25 days. */
#define MICROSECONDS_A_MONTH (MICROSECONDS_A_DAY * 1461 / 48)

enum {
    LONGEST_COUNT = 10
};

static bool put_date(int64_t days, struct buffer *json)
{
    if (days == INT32_MAX || days == INT32_MIN)
        put_decimal(json, days > 0 ? LATEST_DATE : EARLIEST_DATE);
    else
        put_decimal(json, days + DAYS_FROM_1970_TO_2000);
    return true;
}

static bool write_date(struct event_value *value, struct slice bytes, struct buffer *json)
{
    (void)value;
    int64_t days;
    return calendar_read_date(calendar_text_of(bytes).text, &days) && put_date(days, json);
}

static bool write_wire_date(struct event_value *value, struct slice bytes, struct buffer *json)
{
    (void)value;
    return bytes.size == sizeof(int32_t) && put_date((int32_t)load_be32(bytes.bytes), json);
}

/* False if the column's precision would lose a digit, which no server allows. */
static bool put_count(const struct event_value *value, int64_t time, int64_t offset,
                      struct buffer *json)
{
    if (value->form != &time_form && value->form != &timestamp_form) {
        put_wide_decimal(json, (__int128)time + offset);
        return true;
    }
    put_decimal(json, time / 1000 + offset / 1000);
    return time % 1000 == 0;
}

/* ISO 8601, as Java writes it: 1 BC is the year 0, and a year of more digits has a sign. */
static bool put_zoned_timestamp(const struct event_value *value, int64_t time, struct buffer *json)
{
    uint64_t within;
    struct calendar_day day = calendar_day_of(calendar_split(time, &within));
    put_u8(json, '"');
    if (day.year < 0 || day.year > 9999)
        put_u8(json, day.year < 0 ? '-' : '+');
    put_padded(json, (uint64_t)ABS(day.year), 4);
    calendar_put_month_and_day(json, day);
    put_u8(json, 'T');
    calendar_put_clock(json, within / MICROSECONDS_A_SECOND);
    put_u8(json, '.');
    put_padded(json, within % MICROSECONDS_A_SECOND, FRACTION_DIGITS);
    int precision = value->modifier >= 0 ? value->modifier : FRACTION_DIGITS;
    for (int has = FRACTION_DIGITS; has > precision && json->bytes[json->size - 1] == '0'; has--)
        json->size--;
    json->size -= json->bytes[json->size - 1] == '.';
    put_text(json, "Z\"");
    return true;
}

static bool put_time(const struct event_value *value, int64_t time, struct buffer *json)
{
    enum value_kind kind = value->type->kind;
    if (kind == KIND_TIME)
        return time >= 0 && time <= MICROSECONDS_A_DAY && put_count(value, time, 0, json);
    if (time != INT64_MAX && time != INT64_MIN)
        return kind == KIND_TIMESTAMPTZ
                   ? put_zoned_timestamp(value, time, json)
                   : put_count(value, time, MICROSECONDS_FROM_1970_TO_2000, json);
    if (kind == KIND_TIMESTAMPTZ)
        put_text(json, time > 0 ? "\"infinity\"" : "\"-infinity\"");
    else
        put_decimal(json, time > 0 ? LATEST_TIMESTAMP : EARLIEST_TIMESTAMP);
    return true;
}

static bool write_time(struct event_value *value, struct slice bytes, struct buffer *json)
{
    enum value_kind kind = value->type->kind;
    struct calendar_text text = calendar_text_of(bytes);
    int64_t time;
    return (kind == KIND_TIME
                ? calendar_read_time(text.text, &time)
                : calendar_read_timestamp(text.text, kind == KIND_TIMESTAMPTZ, &time)) &&
           put_time(value, time, json);
}

static bool write_wire_time(struct event_value *value, struct slice bytes, struct buffer *json)
{
    return bytes.size == sizeof(int64_t) && put_time(value, (int64_t)load_be64(bytes.bytes), json);
}

/* ISO 8601 wants the offset's minutes. */
static bool write_zoned_time(struct event_value *value, struct slice bytes, struct buffer *json)
{
    (void)value;
    struct calendar_text text = calendar_text_of(bytes);
    const char *zone = strpbrk(text.text, "+-");
    if (zone == NULL || text.text[strspn(text.text, "0123456789:.+-")] != '\0')
        return false;
    put_u8(json, '"');
    put_bytes(json, text.text, (size_t)(zone - text.text));
    bool is_utc = strcmp(zone, "+00") == 0;
    put_text(json, is_utc ? "Z" : zone);
    put_text(json, is_utc || strchr(zone, ':') != NULL ? "\"" : ":00\"");
    return true;
}

static __int128 read_count(struct reader *text)
{
    struct slice digits = read_digits(text);
    text->failed |= digits.size == 0 || digits.size > LONGEST_COUNT;
    int64_t count = 0;
    for (size_t index = 0; index < digits.size && !text->failed; index++)
        count = count * 10 + digits.bytes[index] - '0';
    return count;
}

/* What follows the hours and their colon. */
static __int128 read_minutes(struct reader *text)
{
    __int128 seconds = read_count(text) * 60;
    if (!read_if(text, ":"))
        text->failed = true;
    seconds += read_count(text);
    if (!read_if(text, "."))
        return seconds * MICROSECONDS_A_SECOND;
    size_t before = text->left;
    __int128 fraction = read_count(text);
    text->failed |= before - text->left > FRACTION_DIGITS;
    for (size_t digits = before - text->left; digits < FRACTION_DIGITS; digits++)
        fraction *= 10;
    return seconds * MICROSECONDS_A_SECOND + fraction;
}

static bool write_universal_time(struct event_value *value, struct slice bytes, struct buffer *json)
{
    (void)value;
    struct reader text = reader_of(bytes);
    __int128 time = read_count(&text) * 3600 * MICROSECONDS_A_SECOND;
    time += read_if(&text, ":") ? read_minutes(&text) : 0;
    int sign = read_if(&text, "-") ? -1 : 1;
    text.failed |= sign > 0 && !read_if(&text, "+");
    for (int64_t unit = 3600; unit >= 1 && (unit == 3600 || read_if(&text, ":")); unit /= 60)
        time -= sign * read_count(&text) * unit * MICROSECONDS_A_SECOND;
    uint64_t within =
        (uint64_t)((time % MICROSECONDS_A_DAY + MICROSECONDS_A_DAY) % MICROSECONDS_A_DAY);
    put_u8(json, '"');
    calendar_put_clock(json, within / MICROSECONDS_A_SECOND);
    calendar_put_fraction(json, within % MICROSECONDS_A_SECOND);
    put_text(json, "Z\"");
    return reader_finished(&text);
}

enum interval_part {
    YEARS,
    MONTHS,
    DAYS,
    MICROSECONDS,
    INTERVAL_PART_COUNT
};

static void read_interval_part(struct reader *text, __int128 parts[INTERVAL_PART_COUNT])
{
    static const char *const units[] = {[YEARS] = " year", [MONTHS] = " mon", [DAYS] = " day"};
    int sign = read_if(text, "-") ? -1 : 1;
    read_if(text, "+");
    __int128 count = read_count(text);
    if (read_if(text, ":")) {
        parts[MICROSECONDS] = sign * (count * 3600 * MICROSECONDS_A_SECOND + read_minutes(text));
        return;
    }
    for (size_t index = 0; index < G_N_ELEMENTS(units); index++) {
        if (read_if(text, units[index])) {
            read_if(text, "s");
            parts[index] = sign * count;
            return;
        }
    }
    text->failed = true;
}

static bool read_interval(struct slice bytes, __int128 parts[INTERVAL_PART_COUNT])
{
    struct reader text = reader_of(bytes);
    do
        read_interval_part(&text, parts);
    while (read_if(&text, " "));
    return reader_finished(&text);
}

static bool is_infinite(struct slice bytes)
{
    return slice_spells(bytes, "infinity") || slice_spells(bytes, "-infinity");
}

static bool write_duration(struct event_value *value, struct slice bytes, struct buffer *json)
{
    (void)value;
    __int128 parts[INTERVAL_PART_COUNT] = {0};
    if (is_infinite(bytes))
        put_decimal(json, bytes.bytes[0] == '-' ? INT64_MIN : INT64_MAX);
    else if (read_interval(bytes, parts))
        put_wide_decimal(json, (parts[YEARS] * 12 + parts[MONTHS]) * MICROSECONDS_A_MONTH +
                                   parts[DAYS] * MICROSECONDS_A_DAY + parts[MICROSECONDS]);
    else
        return false;
    return true;
}

/* ISO 8601, with a sign on each part that is negative. */
static bool write_interval(struct event_value *value, struct slice bytes, struct buffer *json)
{
    __int128 parts[INTERVAL_PART_COUNT] = {0};
    if (!read_interval(bytes, parts))
        return is_infinite(bytes) && write_string(value, bytes, json);
    __int128 seconds = parts[MICROSECONDS] / MICROSECONDS_A_SECOND;
    const __int128 counts[] = {parts[YEARS], parts[MONTHS], parts[DAYS], seconds / 3600,
                               seconds / 60 % 60};
    static const char *const units[] = {"Y", "M", "DT", "H", "M"};
    put_text(json, "\"P");
    for (size_t index = 0; index < G_N_ELEMENTS(units); index++) {
        put_wide_decimal(json, counts[index]);
        put_text(json, units[index]);
    }
    int64_t rest = (int64_t)(parts[MICROSECONDS] % (60 * MICROSECONDS_A_SECOND));
    put_text(json, rest < 0 ? "-" : "");
    put_decimal(json, ABS(rest) / MICROSECONDS_A_SECOND);
    calendar_put_fraction(json, (uint64_t)(ABS(rest) % MICROSECONDS_A_SECOND));
    put_text(json, "S\"");
    return true;
}

#define COUNT_FORM(type, name)                                       \
    {                                                                \
        type, "io.debezium.time." name, write_time, write_wire_time, \
            .placeholder = PLACEHOLDER_NUMBERS                       \
    }

const struct event_form time_form = COUNT_FORM("int32", "Time");
const struct event_form micro_time_form = COUNT_FORM("int64", "MicroTime");
const struct event_form timestamp_form = COUNT_FORM("int64", "Timestamp");
const struct event_form micro_timestamp_form = COUNT_FORM("int64", "MicroTimestamp");
const struct event_form date_form = {"int32", "io.debezium.time.Date", write_date, write_wire_date,
                                     .placeholder = PLACEHOLDER_NUMBERS};
const struct event_form zoned_timestamp_form = {"string", "io.debezium.time.ZonedTimestamp",
                                                write_time, .from_wire = write_wire_time};
const struct event_form zoned_time_form = {"string", "io.debezium.time.ZonedTime",
                                           .from_text = write_zoned_time};
const struct event_form duration_form = {"int64", "io.debezium.time.MicroDuration", write_duration,
                                         .placeholder = PLACEHOLDER_NUMBERS};
const struct event_form universal_time_form = {"string", "io.debezium.time.ZonedTime",
                                               .from_text = write_universal_time};
const struct event_form interval_form = {"string", "io.debezium.time.Interval",
                                         .from_text = write_interval};
