/* Ranks: values as bytes that sort as the server sorts the values, for comparing them without it.
 * Text sorts as under COLLATE "C". */
#pragma once

#include <glib.h>

#include "dataplane/message/table.h"

/* The ranks of one family can be compared with each other. */
enum family {
    FAMILY_NONE,
    FAMILY_BOOLEAN,
    FAMILY_NUMBER,
    FAMILY_FLOAT,
    FAMILY_TEXT,
    FAMILY_PADDED_TEXT,
    FAMILY_LABEL, /* An enum's. Only equality means anything. */
    FAMILY_DATE,
    FAMILY_TIME,
    FAMILY_TIMESTAMP,
    FAMILY_INSTANT,
    FAMILY_UUID,
};

/* By a column's base_type. */
enum family family_of(uint32_t base_type);

/* By a name in pg_catalog. */
enum family family_of_name(const char *type);

/* These set `*rank`, which points into the value or the scratch, until either changes. They are
 * false for a value that is not one of that type. Dates and times are in ISO form. */
bool rank_of_text(uint32_t base_type, struct slice text, GString *scratch, struct slice *rank);
bool rank_of_field(uint32_t base_type, struct slice field, GString *scratch, struct slice *rank);

int rank_compare(struct slice one, struct slice other);
