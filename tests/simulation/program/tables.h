/* The three tables, each with the columns c0, c1 and c2. */
#pragma once

#include "apply/schema/binding.h"

enum table_number {
    ACCOUNTS, /* A key, a unique value that changes hands, and a number. */
    ITEMS,    /* A key, a number, and a value that may be large, or left unchanged. */
    EVENTS,   /* No key, and only inserts, so that a repeat shows. */
    TABLE_COUNT,
    KEYED_TABLE_COUNT = EVENTS
};

enum {
    COLUMN_COUNT = 3,
    KEY_COUNT = 48,
    TAG_COUNT = 64,
    /* A large value is a number, followed by as many bytes as this leaves of it. */
    NOTE_SIZE_MASK = 0xFFFFF
};

struct values {
    uint32_t of[COLUMN_COUNT];
};

struct row {
    bool present;
    struct values values;
};

/* For table_release. */
struct table *tables_describe(enum table_number number);
struct binding *tables_bind(struct table *table);

void tables_put_value(enum table_number table, unsigned column, uint32_t value, struct buffer *row);

/* From a field (row.h), which must be whole. */
uint32_t tables_value(enum table_number table, unsigned column, struct slice field);

/* The sum of these over all rows stands for a database's contents. */
uint64_t tables_hash(enum table_number table, struct row row);
