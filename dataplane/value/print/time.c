/* Dates, times and intervals, as under DateStyle = ISO and IntervalStyle = postgres. */
#include <glib.h>

#include "dataplane/value/calendar.h"
#include "dataplane/value/print/printers.h"

enum {
    ZONE_LIMIT = 16 * 3600
};

static void put_clock(struct buffer *text, uint64_t microseconds)
{
    calendar_put_clock(text, microseconds / MICROSECONDS_A_SECOND);
    calendar_put_fraction(text, microseconds % MICROSECONDS_A_SECOND);
}

/* Returns what must end the whole text. */
static const char *put_day(struct buffer *text, int64_t days)
{
    struct calendar_day day = calendar_day_of(days);
    put_padded(text, (uint64_t)(day.year > 0 ? day.year : 1 - day.year), 4);
    calendar_put_month_and_day(text, day);
    return day.year > 0 ? "" : " BC";
}

void print_instant(int64_t time, const char *zone, struct buffer *text)
{
    if (time == INT64_MAX || time == INT64_MIN) {
        put_text(text, time > 0 ? "infinity" : "-infinity");
        return;
    }
    uint64_t within;
    const char *era = put_day(text, calendar_split(time, &within));
    put_u8(text, ' ');
    put_clock(text, within);
    put_text(text, zone);
    put_text(text, era);
}

void print_timestamp(struct reader *value, struct buffer *text)
{
    print_instant((int64_t)read_be64(value), "", text);
}

void print_timestamptz(struct reader *value, struct buffer *text)
{
    print_instant((int64_t)read_be64(value), "+00", text);
}

void print_date(struct reader *value, struct buffer *text)
{
    int32_t days = (int32_t)read_be32(value);
    if (days == INT32_MAX || days == INT32_MIN)
        put_text(text, days > 0 ? "infinity" : "-infinity");
    else
        put_text(text, put_day(text, days));
}

void print_time(struct reader *value, struct buffer *text)
{
    uint64_t time = read_be64(value);
    value->failed |= time > MICROSECONDS_A_DAY;
    put_clock(text, time);
}

void print_timetz(struct reader *value, struct buffer *text)
{
    print_time(value, text);
    int64_t west = (int32_t)read_be32(value);
    uint64_t seconds = (uint64_t)ABS(west);
    value->failed |= seconds >= ZONE_LIMIT;
    put_u8(text, west > 0 ? '-' : '+');
    calendar_put_clock(text, seconds);
    if (seconds % 60 == 0)
        text->size -= strlen(seconds % 3600 == 0 ? ":00:00" : ":00");
}

/* After a negative part, the next shows its sign. */
void print_interval(struct reader *value, struct buffer *text)
{
    int64_t time = (int64_t)read_be64(value);
    int32_t days = (int32_t)read_be32(value);
    int32_t months = (int32_t)read_be32(value);
    if (days == months &&
        ((time == INT64_MAX && days == INT32_MAX) || (time == INT64_MIN && days == INT32_MIN))) {
        put_text(text, time > 0 ? "infinity" : "-infinity");
        return;
    }
    const int32_t counts[] = {months / 12, months % 12, days};
    static const char *const units[] = {" year", " mon", " day"};
    const char *separator = "";
    const char *plus = "";
    for (size_t index = 0; index < G_N_ELEMENTS(units); index++) {
        if (counts[index] == 0)
            continue;
        put_text(text, separator);
        put_text(text, counts[index] > 0 ? plus : "");
        put_decimal(text, counts[index]);
        put_text(text, units[index]);
        put_text(text, counts[index] != 1 ? "s" : "");
        separator = " ";
        plus = counts[index] < 0 ? "+" : "";
    }
    if (time == 0 && separator[0] != '\0')
        return;
    put_text(text, separator);
    put_text(text, time < 0 ? "-" : plus);
    put_clock(text, time < 0 ? -(uint64_t)time : (uint64_t)time);
}
