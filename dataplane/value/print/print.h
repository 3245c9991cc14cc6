/* Values as PostgreSQL's output functions print them, under the settings of our connections and
 * with times in UTC. Text stays in the source's encoding. */
#pragma once

#include "dataplane/value/type.h"

/* The server prints nothing longer. Nesting doubles quotes, so a small value can come to this. */
#define PRINT_SIZE_LIMIT ((size_t)1 << 30)

/* Appends the text of a value in wire form. It gives up, and returns true, soon after `text` has
 * more than `limit` bytes in all. False if the value is malformed, and then `text` is untidy. */
bool print_value(const struct value_type *type, struct slice wire, size_t limit,
                 struct buffer *text);

/* The same for a type that has no members. */
bool print_scalar(enum value_kind kind, struct slice wire, size_t limit, struct buffer *text);

/* The same for a value in text form, which may have been printed in another time zone, or be xml as
 * it is stored. Whatever else it holds is taken as it is. */
bool reprint_value(const struct value_type *type, struct slice printed, size_t limit,
                   struct buffer *text);

/* Microseconds since 2000. */
void print_instant(int64_t time, const char *zone, struct buffer *text);
