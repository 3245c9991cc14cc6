/* The catalogs that capture watches, and the columns of theirs that it reads.
 *
 * Their layouts differ between versions, so they are learnt from the source's own pg_attribute. */
#pragma once

#include "capture/wal/tuple.h"

enum catalog_kind {
    CATALOG_CLASS,
    CATALOG_ATTRIBUTE,
    CATALOG_TYPE,
    CATALOG_NAMESPACE,
    CATALOG_INDEX,
    CATALOG_INHERITS,
    CATALOG_ENUM,
    CATALOG_RANGE,
    CATALOG_FUNCTION,
    CATALOG_CONSTRAINT,
    CATALOG_COUNT, /* Also stands for "none of them". */
};

const char *catalog_name(enum catalog_kind kind);
uint32_t catalog_oid(enum catalog_kind kind);
enum catalog_kind catalog_with_oid(uint32_t oid);

/* In all of these, names and slices are borrowed from the tuple. */
struct class_row {
    uint32_t oid;
    const char *name;
    uint32_t schema;
    uint32_t row_type; /* 0 if it has none. */
    uint32_t access_method;
    uint32_t file_number; /* 0 for a mapped catalog, or without storage. */
    uint32_t tablespace;  /* 0 for the database's. */
    uint32_t toast;
    uint32_t rewrites; /* The table whose next contents this transient one receives. */
    int16_t attribute_count;
    char persistence;
    char kind;
    char identity;
    bool is_partition;
};

struct attribute_row {
    uint32_t table;
    int16_t number;
    const char *name;
    uint32_t type;
    int32_t type_modifier;
    int16_t length;
    char alignment;
    char generated;
    bool dropped;
    bool not_null;
    bool has_default; /* Or a generation expression. */
    bool has_missing;
    struct stored_value missing; /* An array of one element. */
};

struct type_row {
    uint32_t oid;
    const char *name;
    uint32_t schema;
    uint32_t element;
    uint32_t subscript;
    uint32_t base;
    uint32_t relation; /* Of a composite type. */
    uint32_t receive;
    uint32_t send;
    int32_t modifier; /* Of a domain. */
    int16_t length;
    char alignment;
    char kind;
    char delimiter;
};

/* Of pg_namespace. */
struct name_row {
    uint32_t oid;
    const char *name;
};

struct label_row {
    uint32_t oid;
    uint32_t type;
    const char *name;
    float order;
};

struct constraint_row {
    uint32_t oid;
    uint32_t table; /* It has this, or else a domain. */
    uint32_t domain;
    char kind;
};

struct index_row {
    uint32_t oid;
    uint32_t table;
    int16_t key_count;
    bool primary;
    bool unique;
    bool immediate;
    bool valid;
    bool is_identity;
    struct stored_value columns; /* An int2vector. */
};

struct inherits_row {
    uint32_t child;
    uint32_t parent;
    int32_t sequence;
};

struct range_row {
    uint32_t oid;
    uint32_t subtype;
    uint32_t multirange;
};

/* Only for telling which extension a type is from. Either value may be in any stored form. */
struct function_row {
    uint32_t oid;
    uint32_t language;
    struct stored_value symbol;
    struct stored_value library;
};

union catalog_row {
    struct class_row class;
    struct attribute_row attribute;
    struct type_row type;
    struct name_row named;
    struct label_row label;
    struct index_row index;
    struct inherits_row inherits;
    struct range_row range;
    struct function_row function;
    struct constraint_row constraint;
};

enum {
    LAYOUT_COLUMN_LIMIT = 64,
    NAME_SIZE = 64,
};

/* A column that is read, and its place in a row. */
struct field {
    const char *column;
    enum catalog_kind kind;
    int16_t length;
    bool is_flag;
    bool is_real;
    size_t offset;
};

/* Walks those of all catalogs. NULL gives the first, and follows the last. */
const struct field *catalog_next_field(const struct field *field);

struct layout {
    size_t count; /* Up to the last column that is read. */
    struct storage storage[LAYOUT_COLUMN_LIMIT];
    const struct field *fields[LAYOUT_COLUMN_LIMIT];
};

/* Adds a column to the description of a catalog. */
void layout_describe(struct buffer *description, const char *name, int16_t length, char alignment);

/* False unless the description has every column that is read, once, in the expected form. */
bool layout_read(struct layout *layout, enum catalog_kind kind, struct slice description);

bool catalog_row_read(const struct layout *layout, struct slice tuple, union catalog_row *row);
