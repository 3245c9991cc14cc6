/* The values in the configuration file that are more than text. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

#include "dataplane/base/error.h"

/* "2-5" or "2,4,6", appended to `cores` (of int). */
bool parse_cores(const char *text, GArray *cores, struct error *error);

/* "512MB" or "10 GiB". As in PostgreSQL, every unit is a power of 1024. */
bool parse_size(const char *text, uint64_t *bytes, struct error *error);

/* "90s", "30 min", "1h", "7 days" or "0", in the units of clock_now. */
bool parse_span(const char *text, uint64_t *span, struct error *error);
bool parse_span_or_off(const char *text, uint64_t *span, struct error *error); /* Off is 0. */

/* A size for each second, as "50MB" or "50 MB/s"; or "unlimited", which is 0. */
bool parse_rate(const char *text, uint64_t *rate, struct error *error);

/* A size; or "unlimited", which is 0. */
bool parse_limit(const char *text, uint64_t *bytes, struct error *error);

/* As parse_size and parse_limit, for what may also be some kB. */
bool parse_small_size(const char *text, uint64_t *bytes, struct error *error);
bool parse_small_limit(const char *text, uint64_t *bytes, struct error *error);

/* Any of those. */
typedef bool (*amount_parser)(const char *text, uint64_t *amount, struct error *error);

/* As those read them, for g_free. */
char *size_text(uint64_t bytes);
char *limit_text(uint64_t bytes);
char *rate_text(uint64_t rate);
char *span_text(uint64_t span);

/* For people to read, as "1.5 GB", in the same units and in ASCII. For g_free. */
char *size_rounded(uint64_t bytes);

/* "23001 23503", for g_strfreev; NULL on failure. */
char **parse_sqlstates(const char *text, struct error *error);

/* Names with commas between, which do not count in brackets or double quotes. For g_strfreev. */
char **parse_names(const char *text);

/* "FROM:TO, FROM:TO", as a new object; NULL on failure. */
json_t *parse_owners(const char *text, struct error *error);

/* The other way round, as a new object. */
json_t *owners_invert(const json_t *owners);
