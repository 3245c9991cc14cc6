/* What names a row among peers: a hash of its table's name and its key. Equal keys have one
 * identity whatever the log source, the encoding and the order of the columns. At 128 bits, no two
 * rows share one by chance. */
#pragma once

#include <glib.h>

#include "dataplane/message/table.h"

struct identity {
    uint64_t low;
    uint64_t high;
};

/* Whether that holds for the column's type. A float's does not, since 0 equals -0. */
bool identity_can_have(const struct column *column);

/* It stands for all of the table's rows. */
struct identity identity_of_table(const struct table *table);

/* `whole` is the table's. Only the key's fields (row.h) are read. */
struct identity identity_of_row(const struct table *table, struct identity whole,
                                const struct slice *fields);

/* A key's value as the server would read it, in UTF-8 and for g_free. */
char *identity_spell_value(const struct table *table, size_t column, struct slice field);

static inline bool identity_equal(struct identity one, struct identity other)
{
    return one.low == other.low && one.high == other.high;
}

struct identity_text {
    char text[2 * sizeof(struct identity) + 1];
};

struct identity_text identity_text(struct identity identity);
bool identity_parse(const char *text, struct identity *identity);

/* Its keys start with a struct identity, and are freed with g_free. */
GHashTable *identity_set_new(void);
