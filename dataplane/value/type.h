/* What must be known of a column's type to read its values with no catalog at hand. */
#pragma once

#include "dataplane/message/table.h"

enum value_kind {
    KIND_OPAQUE, /* Only its text form can be read. */
    KIND_BOOLEAN,
    KIND_INT2,
    KIND_INT4,
    KIND_INT8,
    KIND_OID,
    KIND_XID, /* And cid. */
    KIND_XID8,
    KIND_FLOAT4,
    KIND_FLOAT8,
    KIND_NUMERIC,
    KIND_MONEY,
    KIND_TEXT,
    KIND_ENUM,
    KIND_CHAR,
    KIND_JSON,
    KIND_JSONB,
    KIND_QUERY, /* A version and a text: jsonpath, lquery and ltxtquery. */
    KIND_LTREE,
    KIND_XML,
    KIND_BYTEA,
    KIND_UUID,
    KIND_BIT,
    KIND_VARBIT,
    KIND_DATE,
    KIND_TIME,
    KIND_TIMETZ,
    KIND_TIMESTAMP,
    KIND_TIMESTAMPTZ,
    KIND_INTERVAL,
    KIND_INET, /* And cidr. */
    KIND_MACADDR,
    KIND_MACADDR8,
    KIND_TID,
    KIND_LSN,
    KIND_SNAPSHOT,
    KIND_POINT,
    KIND_LSEG,
    KIND_BOX,
    KIND_LINE,
    KIND_CIRCLE,
    KIND_PATH,
    KIND_POLYGON,
    KIND_TSVECTOR,
    KIND_TSQUERY,
    KIND_HSTORE,
    KIND_VECTOR,
    KIND_HALFVEC,
    KIND_SPARSEVEC,
    /* These have members. */
    KIND_ARRAY,
    KIND_SPACED_ARRAY, /* int2vector and oidvector. */
    KIND_RANGE,
    KIND_MULTIRANGE,
    KIND_COMPOSITE,
    KIND_COUNT
};

/* A column's recipe (table.h) is a type, after the modifier that a domain gives it, if one does:
 *
 *     655366@numeric;    a domain over numeric(10, 2)
 *     int4;              a type that has a name here; any other name, or none, is opaque
 *     [,hstore;          an array, with its delimiter
 *     <text;  *text;     a range and a multirange
 *     (bool;[,int2;)     a composite
 *     {3:sad2:ok}        an enum, with its labels in the source's encoding; {} does not tell them
 */
enum recipe_sign {
    RECIPE_MODIFIER_END = '@',
    RECIPE_NAME_END = ';',
    RECIPE_ARRAY = '[',
    RECIPE_RANGE = '<',
    RECIPE_MULTIRANGE = '*',
    RECIPE_FIELDS = '(',
    RECIPE_FIELDS_END = ')',
    RECIPE_LABELS = '{',
    RECIPE_LABEL_LENGTH_END = ':',
    RECIPE_LABELS_END = '}',
};

struct value_type {
    enum value_kind kind;
    char delimiter;             /* Between an array's elements. */
    bool has_zone;              /* It is or holds a timestamptz. */
    struct value_type *members; /* A composite's fields, or else the one element or subtype. */
    size_t member_count;
    char *labels; /* An enum's, joined by commas, in the source's encoding. NULL if unknown. */
};

/* Opaque if the descriptor does not tell. `*modifier`, unless that is NULL, gets the column's or
 * its domain's; an array's is for its elements. Release it with value_type_clear. */
struct value_type value_type_of(const struct column *column, int32_t *modifier);
void value_type_clear(struct value_type *type);

/* Opaque unless it is a built-in scalar, or BASE_TYPE_ENUM. */
enum value_kind value_kind_of(uint32_t base_type);

/* The name that recipes have for a built-in type; with `*is_array`, for its elements. NULL for any
 * other OID. */
const char *value_type_name(uint32_t oid, bool *is_array);
