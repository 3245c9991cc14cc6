#include "dataplane/value/calendar.h"

#include <glib.h>
#include <time.h>

#define MICROSECONDS_A_SECOND INT64_C(1000000)
#define SECONDS_FROM_1970_TO_2000 INT64_C(946684800)

enum {
    SECONDS_A_DAY = 86400,
    FRACTION_DIGITS = 6,
    LAST_TIMESTAMP_YEAR = 294276
};

/* Failure sticks. */
struct text_reader {
    const char *at;
    bool failed;
};

static bool take(struct text_reader *reader, const char *text)
{
    bool found = g_str_has_prefix(reader->at, text);
    reader->at += found ? strlen(text) : 0;
    return found;
}

static int take_number(struct text_reader *reader, size_t least_digits, size_t most_digits,
                       int limit)
{
    int number = 0;
    size_t digits = 0;
    for (; digits < most_digits && g_ascii_isdigit(*reader->at); digits++)
        number = number * 10 + *reader->at++ - '0';
    reader->failed |= digits < least_digits || number > limit;
    return number;
}

static int64_t take_clock(struct text_reader *reader)
{
    int64_t seconds = take_number(reader, 1, 2, 24) * INT64_C(3600);
    reader->failed |= !take(reader, ":");
    seconds += take_number(reader, 2, 2, 59) * INT64_C(60);
    if (!take(reader, ":"))
        return seconds * MICROSECONDS_A_SECOND;
    seconds += take_number(reader, 2, 2, 59);
    int64_t fraction = 0;
    if (take(reader, ".")) {
        const char *start = reader->at;
        fraction = take_number(reader, 1, FRACTION_DIGITS, INT32_MAX);
        for (ptrdiff_t digits = reader->at - start; digits < FRACTION_DIGITS; digits++)
            fraction *= 10;
    }
    return seconds * MICROSECONDS_A_SECOND + fraction;
}

static int64_t take_offset(struct text_reader *reader)
{
    take(reader, " ");
    if (take(reader, "Z") || take(reader, "UTC"))
        return 0;
    bool west = take(reader, "-");
    reader->failed |= !west && !take(reader, "+");
    int64_t seconds = take_number(reader, 1, 2, 15) * INT64_C(3600);
    if (take(reader, ":") || g_ascii_isdigit(*reader->at))
        seconds += take_number(reader, 2, 2, 59) * INT64_C(60);
    return (west ? -seconds : seconds) * MICROSECONDS_A_SECOND;
}

static int64_t take_day(struct text_reader *reader, int last_year)
{
    bool before_christ = g_str_has_suffix(reader->at, " BC");
    int year = take_number(reader, 4, 7, last_year);
    reader->failed |= !take(reader, "-") || year == 0;
    int month = take_number(reader, 1, 2, 12) - 1;
    reader->failed |= !take(reader, "-");
    struct tm parts = {.tm_year = (before_christ ? 1 - year : year) - 1900,
                       .tm_mon = month,
                       .tm_mday = take_number(reader, 1, 2, 31)};
    int64_t seconds = timegm(&parts);
    reader->failed |= parts.tm_mon != month; /* As on the 30th of February. */
    return (seconds - SECONDS_FROM_1970_TO_2000) / SECONDS_A_DAY;
}

static bool finish(struct text_reader *reader)
{
    take(reader, " BC");
    return !reader->failed && *reader->at == '\0';
}

static bool is_infinite(const char *text)
{
    return g_ascii_strcasecmp(text + (text[0] == '-'), "infinity") == 0;
}

bool calendar_read_date(const char *text, int64_t *days)
{
    struct text_reader reader = {text, false};
    *days = text[0] == '-' ? INT32_MIN : INT32_MAX;
    if (is_infinite(text))
        return true;
    *days = take_day(&reader, INT32_MAX);
    return finish(&reader);
}

bool calendar_read_time(const char *text, int64_t *time)
{
    struct text_reader reader = {text, false};
    *time = take_clock(&reader);
    return !reader.failed && *reader.at == '\0';
}

bool calendar_read_timestamp(const char *text, bool zoned, int64_t *time)
{
    struct text_reader reader = {text, false};
    *time = text[0] == '-' ? INT64_MIN : INT64_MAX;
    if (is_infinite(text))
        return true;
    int64_t days = take_day(&reader, LAST_TIMESTAMP_YEAR);
    bool has_clock = (reader.at[0] == ' ' || reader.at[0] == 'T') && g_ascii_isdigit(reader.at[1]);
    reader.at += has_clock;
    int64_t within = has_clock ? take_clock(&reader) : 0;
    reader.failed |= zoned && !has_clock; /* The server would take 2020-01-01-05 for no date. */
    within -= zoned ? take_offset(&reader) : 0;
    return finish(&reader) &&
           !__builtin_mul_overflow(days, SECONDS_A_DAY * MICROSECONDS_A_SECOND, time) &&
           !__builtin_add_overflow(*time, within, time);
}
