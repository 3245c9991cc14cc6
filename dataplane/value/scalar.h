/* The built-in types that text.c can print. */
#pragma once

#include <glib.h>

#include "dataplane/base/bytes.h"

/* Reads a value in wire format, and appends its text. The reader says whether that went well. */
typedef void (*scalar_printer)(struct reader *value, GString *text);

/* By its name in pg_catalog; NULL if there is none. */
scalar_printer scalar_find_printer(const char *type);

/* Microseconds since 2000. */
void scalar_append_timestamp(int64_t time, const char *zone, GString *text);

void scalar_print_hex(struct reader *value, GString *text);
