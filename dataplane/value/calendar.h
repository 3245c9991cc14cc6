/* Dates and times in ISO form, as the server prints them, and the numbers that it stores. GLib
 * knows neither the years before 1 or after 9999, nor infinity. */
#pragma once

#include "dataplane/base/bytes.h"

#define MICROSECONDS_A_SECOND INT64_C(1000000)
#define MICROSECONDS_A_DAY (86400 * MICROSECONDS_A_SECOND)
/* Our times count from the first, and PostgreSQL's from the second. */
#define MICROSECONDS_FROM_1970_TO_2000 (DAYS_FROM_1970_TO_2000 * MICROSECONDS_A_DAY)

enum {
    DAYS_FROM_1970_TO_2000 = 10957,
    FRACTION_DIGITS = 6,
};

struct calendar_day {
    int64_t year; /* 1 BC is 0. */
    int month;
    int day;
};

/* From days since 2000. */
struct calendar_day calendar_day_of(int64_t days);

/* From microseconds since 2000 to days since then, and microseconds since midnight. */
int64_t calendar_split(int64_t time, uint64_t *within);

/* As -12-31. */
void calendar_put_month_and_day(struct buffer *text, struct calendar_day day);

/* As 23:59:59, with as many hours as there are. */
void calendar_put_clock(struct buffer *text, uint64_t seconds);

/* As .25, of less than a second. Nothing for 0. */
void calendar_put_fraction(struct buffer *text, uint64_t microseconds);

struct calendar_text {
    char text[48];
};

/* For the readers below. Empty if it is too long to be a time, or holds a NUL. */
struct calendar_text calendar_text_of(struct slice text);

/* Days since 2000. */
bool calendar_read_date(const char *text, int64_t *days);

/* Microseconds since midnight. */
bool calendar_read_time(const char *text, int64_t *time);

/* Microseconds since 2000. It ends with an offset from UTC if and only if it is `zoned`. */
bool calendar_read_timestamp(const char *text, bool zoned, int64_t *time);
