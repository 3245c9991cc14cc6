#include "dataplane/value/type.h"

#include <glib.h>

enum {
    /* Above what a recipe's maker allows. It bounds our recursion over a damaged one. */
    DEPTH_LIMIT = 128,
    LABEL_LENGTH_LIMIT = 63,
};

/* These OIDs are the same in every release. An extension's types have none. */
static const struct named_type {
    const char *name;
    uint32_t oid;
    uint32_t array_oid;
    enum value_kind kind;
    enum value_kind member;
} named_types[] = {
#define SCALAR(name, oid, array_oid, kind)      \
    {                                           \
        name, oid, array_oid, kind, KIND_OPAQUE \
    }
    SCALAR("int4", 23, 1007, KIND_INT4),
    SCALAR("int8", 20, 1016, KIND_INT8),
    SCALAR("text", 25, 1009, KIND_TEXT),
    SCALAR("varchar", 1043, 1015, KIND_TEXT),
    SCALAR("numeric", 1700, 1231, KIND_NUMERIC),
    SCALAR("int2", 21, 1005, KIND_INT2),
    SCALAR("uuid", 2950, 2951, KIND_UUID),
    SCALAR("bool", 16, 1000, KIND_BOOLEAN),
    SCALAR("bytea", 17, 1001, KIND_BYTEA),
    SCALAR("char", 18, 1002, KIND_CHAR),
    SCALAR("name", 19, 1003, KIND_TEXT),
    SCALAR("oid", 26, 1028, KIND_OID),
    SCALAR("tid", 27, 1010, KIND_TID),
    SCALAR("xid", 28, 1011, KIND_XID),
    SCALAR("cid", 29, 1012, KIND_XID),
    SCALAR("json", 114, 199, KIND_JSON),
    SCALAR("xml", 142, 143, KIND_XML),
    SCALAR("point", 600, 1017, KIND_POINT),
    SCALAR("lseg", 601, 1018, KIND_LSEG),
    SCALAR("path", 602, 1019, KIND_PATH),
    SCALAR("box", 603, 1020, KIND_BOX),
    SCALAR("polygon", 604, 1027, KIND_POLYGON),
    SCALAR("line", 628, 629, KIND_LINE),
    SCALAR("cidr", 650, 651, KIND_INET),
    SCALAR("float4", 700, 1021, KIND_FLOAT4),
    SCALAR("float8", 701, 1022, KIND_FLOAT8),
    SCALAR("circle", 718, 719, KIND_CIRCLE),
    SCALAR("macaddr8", 774, 775, KIND_MACADDR8),
    SCALAR("money", 790, 791, KIND_MONEY),
    SCALAR("macaddr", 829, 1040, KIND_MACADDR),
    SCALAR("inet", 869, 1041, KIND_INET),
    SCALAR("bpchar", 1042, 1014, KIND_TEXT),
    SCALAR("date", 1082, 1182, KIND_DATE),
    SCALAR("time", 1083, 1183, KIND_TIME),
    SCALAR("timestamp", 1114, 1115, KIND_TIMESTAMP),
    SCALAR("timestamptz", 1184, 1185, KIND_TIMESTAMPTZ),
    SCALAR("interval", 1186, 1187, KIND_INTERVAL),
    SCALAR("timetz", 1266, 1270, KIND_TIMETZ),
    SCALAR("bit", 1560, 1561, KIND_BIT),
    SCALAR("varbit", 1562, 1563, KIND_VARBIT),
    SCALAR("refcursor", 1790, 2201, KIND_TEXT),
    SCALAR("txid_snapshot", 2970, 2949, KIND_SNAPSHOT),
    SCALAR("pg_lsn", 3220, 3221, KIND_LSN),
    SCALAR("anyenum", BASE_TYPE_ENUM, 0, KIND_ENUM),
    SCALAR("tsvector", 3614, 3643, KIND_TSVECTOR),
    SCALAR("tsquery", 3615, 3645, KIND_TSQUERY),
    SCALAR("jsonb", 3802, 3807, KIND_JSONB),
    SCALAR("jsonpath", 4072, 4073, KIND_QUERY),
    SCALAR("pg_snapshot", 5038, 5039, KIND_SNAPSHOT),
    SCALAR("xid8", 5069, 271, KIND_XID8),
    SCALAR("hstore", 0, 0, KIND_HSTORE),
    SCALAR("ltree", 0, 0, KIND_LTREE),
    SCALAR("lquery", 0, 0, KIND_QUERY),
    SCALAR("ltxtquery", 0, 0, KIND_QUERY),
    SCALAR("vector", 0, 0, KIND_VECTOR),
    SCALAR("halfvec", 0, 0, KIND_HALFVEC),
    SCALAR("sparsevec", 0, 0, KIND_SPARSEVEC),
#undef SCALAR
    {"int2vector", 22, 1006, KIND_SPACED_ARRAY, KIND_INT2},
    {"oidvector", 30, 1013, KIND_SPACED_ARRAY, KIND_OID},
    {"int4range", 3904, 3905, KIND_RANGE, KIND_INT4},
    {"numrange", 3906, 3907, KIND_RANGE, KIND_NUMERIC},
    {"tsrange", 3908, 3909, KIND_RANGE, KIND_TIMESTAMP},
    {"tstzrange", 3910, 3911, KIND_RANGE, KIND_TIMESTAMPTZ},
    {"daterange", 3912, 3913, KIND_RANGE, KIND_DATE},
    {"int8range", 3926, 3927, KIND_RANGE, KIND_INT8},
    {"int4multirange", 4451, 6150, KIND_MULTIRANGE, KIND_INT4},
    {"nummultirange", 4532, 6151, KIND_MULTIRANGE, KIND_NUMERIC},
    {"tsmultirange", 4533, 6152, KIND_MULTIRANGE, KIND_TIMESTAMP},
    {"tstzmultirange", 4534, 6153, KIND_MULTIRANGE, KIND_TIMESTAMPTZ},
    {"datemultirange", 4535, 6155, KIND_MULTIRANGE, KIND_DATE},
    {"int8multirange", 4536, 6157, KIND_MULTIRANGE, KIND_INT8},
};

static const struct named_type *find_by_oid(uint32_t oid)
{
    for (size_t index = 0; oid != 0 && index < G_N_ELEMENTS(named_types); index++) {
        if (named_types[index].oid == oid || named_types[index].array_oid == oid)
            return &named_types[index];
    }
    return NULL;
}

static const struct named_type *find_by_name(const char *name, size_t length)
{
    for (size_t index = 0; index < G_N_ELEMENTS(named_types); index++) {
        const char *known = named_types[index].name;
        if (strncmp(known, name, length) == 0 && known[length] == '\0')
            return &named_types[index];
    }
    return NULL;
}

enum value_kind value_kind_of(uint32_t base_type)
{
    const struct named_type *named = find_by_oid(base_type);
    bool is_scalar = named != NULL && named->oid == base_type && named->kind < KIND_ARRAY;
    return is_scalar ? named->kind : KIND_OPAQUE;
}

const char *value_type_name(uint32_t oid, bool *is_array)
{
    const struct named_type *named = find_by_oid(oid);
    *is_array = named != NULL && named->oid != oid;
    return named != NULL ? named->name : NULL;
}

static struct value_type scalar_of(enum value_kind kind)
{
    return (struct value_type){.kind = kind, .has_zone = kind == KIND_TIMESTAMPTZ};
}

/* Takes the member over. */
static struct value_type container_of(enum value_kind kind, struct value_type member)
{
    return (struct value_type){.kind = kind,
                               .delimiter = member.kind == KIND_BOX ? ';' : ',',
                               .has_zone = member.has_zone,
                               .members = g_memdup2(&member, sizeof member),
                               .member_count = 1};
}

static struct value_type type_of_named(const struct named_type *named, bool is_array)
{
    if (is_array)
        return container_of(KIND_ARRAY, type_of_named(named, false));
    if (named == NULL)
        return scalar_of(KIND_OPAQUE);
    return named->kind >= KIND_ARRAY ? container_of(named->kind, scalar_of(named->member))
                                     : scalar_of(named->kind);
}

/* Failure sticks. */
struct recipe_reader {
    const char *at;
    bool failed;
};

static bool take(struct recipe_reader *reader, enum recipe_sign sign)
{
    bool found = *reader->at == (char)sign;
    reader->at += found;
    return found;
}

static size_t take_number(struct recipe_reader *reader, size_t limit, enum recipe_sign end)
{
    size_t number = 0;
    while (g_ascii_isdigit(*reader->at) && number <= limit)
        number = number * 10 + (size_t)(*reader->at++ - '0');
    reader->failed |= number > limit || !take(reader, end);
    return reader->failed ? 0 : number;
}

static struct value_type take_labels(struct recipe_reader *reader)
{
    struct value_type type = scalar_of(KIND_ENUM);
    if (take(reader, RECIPE_LABELS_END))
        return type;
    GString *labels = g_string_new(NULL);
    do {
        size_t length = take_number(reader, LABEL_LENGTH_LIMIT, RECIPE_LABEL_LENGTH_END);
        length = strnlen(reader->at, length);
        g_string_append_len(labels, reader->at, (gssize)length);
        g_string_append_c(labels, ',');
        reader->at += length;
    } while (!reader->failed && !take(reader, RECIPE_LABELS_END));
    type.labels = g_string_free(g_string_truncate(labels, labels->len - 1), FALSE);
    return type;
}

static struct value_type take_type(struct recipe_reader *reader, unsigned depth);

static struct value_type take_fields(struct recipe_reader *reader, unsigned depth)
{
    struct value_type type = {.kind = KIND_COMPOSITE};
    GArray *fields = g_array_new(FALSE, FALSE, sizeof type);
    while (!reader->failed && !take(reader, RECIPE_FIELDS_END)) {
        struct value_type field = take_type(reader, depth + 1);
        type.has_zone |= field.has_zone;
        g_array_append_val(fields, field);
    }
    type.member_count = fields->len;
    type.members = (void *)g_array_free(fields, FALSE);
    return type;
}

static struct value_type take_type(struct recipe_reader *reader, unsigned depth)
{
    reader->failed |= depth > DEPTH_LIMIT;
    if (reader->failed)
        return scalar_of(KIND_OPAQUE);
    if (take(reader, RECIPE_ARRAY) && *reader->at != '\0') {
        char delimiter = *reader->at++;
        struct value_type array = container_of(KIND_ARRAY, take_type(reader, depth + 1));
        array.delimiter = delimiter;
        return array;
    }
    if (take(reader, RECIPE_RANGE))
        return container_of(KIND_RANGE, take_type(reader, depth + 1));
    if (take(reader, RECIPE_MULTIRANGE))
        return container_of(KIND_MULTIRANGE, take_type(reader, depth + 1));
    if (take(reader, RECIPE_FIELDS))
        return take_fields(reader, depth);
    if (take(reader, RECIPE_LABELS))
        return take_labels(reader);
    const char *name = reader->at;
    reader->at = strchrnul(name, RECIPE_NAME_END);
    const struct named_type *named = find_by_name(name, (size_t)(reader->at - name));
    reader->failed |= !take(reader, RECIPE_NAME_END);
    return type_of_named(named, false);
}

static struct value_type type_of_recipe(const char *recipe, int32_t *modifier)
{
    struct recipe_reader reader = {recipe, false};
    if (g_ascii_isdigit(*recipe))
        *modifier = (int32_t)take_number(&reader, INT32_MAX, RECIPE_MODIFIER_END);
    struct value_type type = take_type(&reader, 0);
    if (reader.failed || *reader.at != '\0')
        value_type_clear(&type);
    return type;
}

struct value_type value_type_of(const struct column *column, int32_t *modifier)
{
    int32_t unwanted;
    modifier = modifier != NULL ? modifier : &unwanted;
    *modifier = column->type_modifier;
    if (column->recipe != NULL)
        return type_of_recipe(column->recipe, modifier);
    const struct named_type *named = find_by_oid(column->base_type);
    if (named != NULL || strcmp(column->type.schema, "pg_catalog") != 0)
        return type_of_named(named, named != NULL && named->oid != column->base_type);
    /* The columns that we add ourselves have only their types' names. */
    bool is_array = column->type.name[0] == '_';
    const char *name = column->type.name + is_array;
    return type_of_named(find_by_name(name, strlen(name)), is_array);
}

void value_type_clear(struct value_type *type)
{
    for (size_t index = 0; index < type->member_count; index++)
        value_type_clear(&type->members[index]);
    g_free(type->members);
    g_free(type->labels);
    *type = scalar_of(KIND_OPAQUE);
}
