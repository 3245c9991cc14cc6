/* Values as text for people, with no server at hand. They read as PostgreSQL prints them, but for
 * true and false. One that is malformed, or of a type that the descriptor does not describe, is
 * shown in hex, unless it is plain text. */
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
