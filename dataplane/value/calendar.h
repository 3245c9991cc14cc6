/* Reads dates and times in ISO form, as the server prints them, into the numbers that it stores.
 * GLib's reader knows neither the years before 1 or after 9999, nor infinity. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Days since 2000. */
bool calendar_read_date(const char *text, int64_t *days);

/* Microseconds since midnight. */
bool calendar_read_time(const char *text, int64_t *time);

/* Microseconds since 2000. It ends with an offset from UTC if and only if it is `zoned`. */
bool calendar_read_timestamp(const char *text, bool zoned, int64_t *time);
