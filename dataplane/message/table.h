/* A table's descriptor: what its rows hold, by names that mean the same on any server.
 * Immutable, and shared between threads by counting references. */
#pragma once

#include <stdatomic.h>

#include "dataplane/base/bytes.h"
#include "dataplane/message/encoding.h"

/* PostgreSQL's own limit. */
enum {
    TABLE_COLUMN_LIMIT = 1600
};

/* In UTF-8, except that those of an SQL_ASCII database are whatever bytes it has. */
struct qualified_name {
    const char *schema;
    const char *name;
};

static inline bool qualified_name_equal(struct qualified_name one, struct qualified_name other)
{
    return strcmp(one.name, other.name) == 0 && strcmp(one.schema, other.schema) == 0;
}

enum column_flag {
    /* Part of the columns that tell rows apart. A table may have none. */
    COLUMN_KEY = 1,
    COLUMN_GENERATED = 2,
    /* Generated on reading, so always null in rows. */
    COLUMN_VIRTUAL = 4,
    /* Not every value of its type survives binary form, so the table is loaded as text. */
    COLUMN_NEEDS_TEXT = 8,
    /* Part of a key that only a mapping vouches for, so the target must enforce it. */
    COLUMN_CHOSEN_KEY = 16,
};

struct column {
    const char *name;
    struct qualified_name type; /* As declared, in pg_type's spelling: pg_catalog.int4. */
    int32_t type_modifier;
    uint8_t flags;
    /* Below any domains: a built-in type's OID, which every server shares, or BASE_TYPE_OTHER,
     * BASE_TYPE_COMPOSITE or BASE_TYPE_ENUM. */
    uint32_t base_type;
    /* How to read its values (dataplane/value/type.h). NULL where the above say all that is known.
     */
    const char *recipe;
    /* Its place in the key, from 1. A descriptor has 0 for all if that is the columns' own order.
     */
    uint8_t key_place;
};

enum {
    BASE_TYPE_OTHER = 0,
    BASE_TYPE_INT8 = 20,
    BASE_TYPE_INT2 = 21,
    BASE_TYPE_INT4 = 23,
    BASE_TYPE_TEXT = 25,
    BASE_TYPE_FLOAT4 = 700,
    BASE_TYPE_FLOAT8 = 701,
    BASE_TYPE_BPCHAR = 1042,
    BASE_TYPE_VARCHAR = 1043,
    BASE_TYPE_NUMERIC = 1700,
    BASE_TYPE_COMPOSITE = 2249,
    BASE_TYPE_ENUM = 3500,
    FIRST_USER_TYPE = 16384,
};

/* For a type that is no domain, with its pg_type.typtype. */
uint32_t base_type_of(uint32_t type, char kind);

enum destination_kind {
    DESTINATION_COPY,
    DESTINATION_ARCHIVE, /* A copy that keeps deleted rows. */
    /* These get each change as an insert, whose last columns are those of enum history_column. */
    DESTINATION_HISTORY,
    DESTINATION_CONDENSED, /* A history with one row for each key. */
    DESTINATION_PROCEDURE,
    DESTINATION_KIND_COUNT
};

enum history_column {
    HISTORY_OPERATION,
    HISTORY_POSITION,
    HISTORY_SEQUENCE,
    HISTORY_TIME,
    HISTORY_COLUMN_COUNT
};

extern const struct column history_columns[HISTORY_COLUMN_COUNT];

/* Where a table's rows go. Zeroed memory is a copy under the table's own name, which is what a
 * descriptor then has as `name`. */
struct destination {
    struct qualified_name name;
    enum destination_kind kind;
    bool loadless;     /* It takes changes only. */
    const char *share; /* A condition in SQL: the rows there that are this table's. "" for all. */
    uint64_t mapping;  /* Stands for the mapping that made the descriptor; 0 if none did. */
};

static inline bool destination_takes_events(const struct destination *destination)
{
    return destination->kind >= DESTINATION_HISTORY;
}

/* Whether it only ever gains rows, so that any number of tables can feed it. */
static inline bool destination_only_grows(const struct destination *destination)
{
    return destination->kind == DESTINATION_HISTORY || destination->kind == DESTINATION_PROCEDURE;
}

/* Whether both can feed one table. That their shares do not overlap is left to the rows to show. */
bool destinations_can_share(const struct destination *one, const struct destination *other);

/* What a type's name does not say. Each is "" where there is nothing to say. */
struct column_definition {
    const char *types;      /* A line for each domain, composite or range that it holds. */
    const char *expression; /* Of a generated column. */
};

struct table_shape {
    struct qualified_name name;
    /* The partitioned tables that it belongs to, nearest first. */
    const struct qualified_name *ancestors;
    size_t ancestor_count;
    /* In the source's order, without the dropped ones. */
    const struct column *columns;
    size_t column_count;
    /* Of all text in its rows, inside binary values too. A static string, from encoding_find;
     * table_new takes NULL for UTF8. */
    const char *encoding;
    /* One for each column, or NULL. Descriptors for loads and checks have them; the log's do not.
     */
    const struct column_definition *definitions;
    struct destination destination;
};

struct table {
    struct table_shape shape; /* Its strings point into `encoded`. */
    struct slice encoded;
    uint64_t fingerprint; /* Of `encoded`. */
    /* Of all but the recipes and the key's order. A type that gains a label or a field leaves this
     * as it was, so it is what tells whether the table itself has changed. */
    uint64_t outline;
    atomic_uint references;
};

/* Copies everything. */
struct table *table_new(const struct table_shape *shape);

/* Copies the bytes. NULL if they are malformed. */
struct table *table_decode(struct slice encoded);

/* A new reference to the descriptor whose RELOAD notice is for every table that a target has, even
 * those that the source no longer knows of. Its schema is one that is never replicated. */
struct table *table_of_all(void);
bool table_stands_for_all(const struct table *table);

/* Likewise for the descriptor that signals and alterations come with. */
struct table *table_of_signals(void);
bool table_carries_signals(const struct table *table);

/* And for tailrace.ignored, which is written as any other table is. */
struct table *table_of_ignored(void);
bool table_records_ignored(const struct table *table);

/* The label of the signals' one. */
#define LABEL_OF_SIGNALS "tailrace.signals"

bool table_has_key(const struct table *table);

/* Whether any column has COLUMN_NEEDS_TEXT. */
bool table_needs_text(const struct table *table);

/* Whether it is text or varchar. */
bool type_is_text(struct qualified_name type);

/* Whether a value of one means the same as a value of the other. */
bool types_are_alike(struct qualified_name one, struct qualified_name other);

uint64_t table_fingerprint(struct slice encoded);
struct table *table_retain(struct table *table);

/* NULL is allowed. Untyped, to serve as the release function of GLib containers. */
void table_release(void *table);

/* The name as SQL would take it, quoted only where it must be: for messages, and as a key that no
 * other table shares. Always valid UTF-8. The caller frees it with g_free. */
char *qualified_name_text(struct qualified_name name);
