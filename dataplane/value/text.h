/* Values as text for people, with no server at hand. The common built-in types read as PostgreSQL
 * prints them, with times in UTC. Any other value is shown as it is if it is plain text, as an
 * enum's label is, and otherwise in hex. */
#pragma once

#include "dataplane/message/table.h"

enum {
    /* Longer texts end with "…". */
    VALUE_TEXT_LIMIT = 64 << 10
};

/* For a field (row.h) of that column that is neither null nor unchanged. Valid UTF-8, for g_free.
 */
char *value_text(const struct table *table, size_t column, struct slice field);

/* Microseconds since 1970, as 2026-12-30 01:02:03.5+00. For g_free. */
char *value_time_text(int64_t time);
