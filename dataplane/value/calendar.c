#include "dataplane/value/calendar.h"

#include <glib.h>

#include "dataplane/value/spelling.h"

/* The start of 294277, which is too late for a timestamp, though not for its text in the east. */
#define END_OF_TIME INT64_C(9223371331200000000)

/* Years are counted from March here, so that a leap day is the last of its year. */
enum {
    DAYS_IN_400_YEARS = 146097,
    DAYS_IN_100_YEARS = 36524,
    DAYS_IN_4_YEARS = 1461,
    DAYS_IN_5_MONTHS = 153,
    DAYS_BEFORE_MARCH_2000 = 60,
    LAST_TIMESTAMP_YEAR = 294277
};

static int64_t divide_down(int64_t number, int64_t divisor)
{
    return number / divisor - (number % divisor < 0);
}

struct calendar_day calendar_day_of(int64_t days)
{
    int64_t cycles = divide_down(days - DAYS_BEFORE_MARCH_2000, DAYS_IN_400_YEARS);
    int rest = (int)(days - DAYS_BEFORE_MARCH_2000 - cycles * DAYS_IN_400_YEARS);
    int centuries = MIN(rest / DAYS_IN_100_YEARS, 3);
    rest -= centuries * DAYS_IN_100_YEARS;
    int years = (4 * rest + 3) / DAYS_IN_4_YEARS;
    rest -= years * DAYS_IN_4_YEARS / 4;
    int months = (5 * rest + 2) / DAYS_IN_5_MONTHS;
    return (struct calendar_day){2000 + 400 * cycles + 100 * centuries + years + (months >= 10),
                                 (months + 2) % 12 + 1,
                                 rest - (months * DAYS_IN_5_MONTHS + 2) / 5 + 1};
}

static int64_t days_of(struct calendar_day day)
{
    int64_t years = day.year - 2000 - (day.month <= 2);
    return 365 * years + divide_down(years, 4) - divide_down(years, 100) + divide_down(years, 400) +
           ((day.month + 9) % 12 * DAYS_IN_5_MONTHS + 2) / 5 + day.day - 1 + DAYS_BEFORE_MARCH_2000;
}

int64_t calendar_split(int64_t time, uint64_t *within)
{
    int64_t rest = time % MICROSECONDS_A_DAY;
    *within = (uint64_t)(rest < 0 ? rest + MICROSECONDS_A_DAY : rest);
    return divide_down(time, MICROSECONDS_A_DAY);
}

static void put_two_digits(struct buffer *text, uint8_t before, unsigned number)
{
    put_bytes(text, (uint8_t[]){before, (uint8_t)('0' + number / 10), (uint8_t)('0' + number % 10)},
              3);
}

void calendar_put_month_and_day(struct buffer *text, struct calendar_day day)
{
    put_two_digits(text, '-', (unsigned)day.month);
    put_two_digits(text, '-', (unsigned)day.day);
}

void calendar_put_clock(struct buffer *text, uint64_t seconds)
{
    put_padded(text, seconds / 3600, 2);
    put_two_digits(text, ':', (unsigned)(seconds / 60 % 60));
    put_two_digits(text, ':', (unsigned)(seconds % 60));
}

void calendar_put_fraction(struct buffer *text, uint64_t microseconds)
{
    if (microseconds == 0)
        return;
    put_u8(text, '.');
    put_padded(text, microseconds, FRACTION_DIGITS);
    while (text->bytes[text->size - 1] == '0')
        text->size--;
}

struct calendar_text calendar_text_of(struct slice text)
{
    struct calendar_text copy = {""};
    if (text.size > 0 && text.size < sizeof copy.text && memchr(text.bytes, 0, text.size) == NULL)
        memcpy(copy.text, text.bytes, text.size);
    return copy;
}

/* Failure sticks. */
struct text_reader {
    const char *at;
    bool failed;
};

static bool take(struct text_reader *reader, const char *text)
{
    bool found = strncmp(reader->at, text, strlen(text)) == 0;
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
    if (take(reader, ":"))
        seconds += take_number(reader, 2, 2, 59);
    return (west ? -seconds : seconds) * MICROSECONDS_A_SECOND;
}

static int64_t take_day(struct text_reader *reader, int last_year)
{
    bool before_christ = g_str_has_suffix(reader->at, " BC");
    int year = take_number(reader, 4, 7, last_year);
    reader->failed |= !take(reader, "-") || year == 0;
    struct calendar_day day = {before_christ ? 1 - year : year, take_number(reader, 1, 2, 12), 0};
    reader->failed |= !take(reader, "-");
    day.day = take_number(reader, 1, 2, 31);
    int64_t days = days_of(day);
    reader->failed |= calendar_day_of(days).month != day.month; /* As on the 30th of February. */
    return days;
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
    return finish(&reader) && !__builtin_mul_overflow(days, MICROSECONDS_A_DAY, time) &&
           !__builtin_add_overflow(*time, within, time) && *time < END_OF_TIME;
}
