#include "capture/catalog/rows.h"

#include <glib.h>

#define MEMBER(member) (((union catalog_row *)NULL)->member)
#define IS_OF(member, type) __builtin_types_compatible_p(__typeof__(MEMBER(member)), type)
#define FIELD(kind, column, member, length)                              \
    {                                                                    \
        column, kind, length, IS_OF(member, bool), IS_OF(member, float), \
            offsetof(union catalog_row, member)                          \
    }
#define NUMBER(kind, column, member) FIELD(kind, column, member, sizeof MEMBER(member))
#define NAME(kind, column, member) FIELD(kind, column, member, NAME_SIZE)
#define VARLENA(kind, column, member) FIELD(kind, column, member, VARLENA_LENGTH)

static const struct field fields[] = {
    NUMBER(CATALOG_CLASS, "oid", class.oid),
    NAME(CATALOG_CLASS, "relname", class.name),
    NUMBER(CATALOG_CLASS, "relnamespace", class.schema),
    NUMBER(CATALOG_CLASS, "reltype", class.row_type),
    NUMBER(CATALOG_CLASS, "relam", class.access_method),
    NUMBER(CATALOG_CLASS, "relfilenode", class.file_number),
    NUMBER(CATALOG_CLASS, "reltablespace", class.tablespace),
    NUMBER(CATALOG_CLASS, "reltoastrelid", class.toast),
    NUMBER(CATALOG_CLASS, "relrewrite", class.rewrites),
    NUMBER(CATALOG_CLASS, "relnatts", class.attribute_count),
    NUMBER(CATALOG_CLASS, "relpersistence", class.persistence),
    NUMBER(CATALOG_CLASS, "relkind", class.kind),
    NUMBER(CATALOG_CLASS, "relreplident", class.identity),
    NUMBER(CATALOG_CLASS, "relispartition", class.is_partition),

    NUMBER(CATALOG_ATTRIBUTE, "attrelid", attribute.table),
    NUMBER(CATALOG_ATTRIBUTE, "attnum", attribute.number),
    NAME(CATALOG_ATTRIBUTE, "attname", attribute.name),
    NUMBER(CATALOG_ATTRIBUTE, "atttypid", attribute.type),
    NUMBER(CATALOG_ATTRIBUTE, "atttypmod", attribute.type_modifier),
    NUMBER(CATALOG_ATTRIBUTE, "attlen", attribute.length),
    NUMBER(CATALOG_ATTRIBUTE, "attalign", attribute.alignment),
    NUMBER(CATALOG_ATTRIBUTE, "attgenerated", attribute.generated),
    NUMBER(CATALOG_ATTRIBUTE, "attisdropped", attribute.dropped),
    NUMBER(CATALOG_ATTRIBUTE, "attnotnull", attribute.not_null),
    NUMBER(CATALOG_ATTRIBUTE, "atthasdef", attribute.has_default),
    NUMBER(CATALOG_ATTRIBUTE, "atthasmissing", attribute.has_missing),
    VARLENA(CATALOG_ATTRIBUTE, "attmissingval", attribute.missing),

    NUMBER(CATALOG_TYPE, "oid", type.oid),
    NAME(CATALOG_TYPE, "typname", type.name),
    NUMBER(CATALOG_TYPE, "typnamespace", type.schema),
    NUMBER(CATALOG_TYPE, "typelem", type.element),
    NUMBER(CATALOG_TYPE, "typsubscript", type.subscript),
    NUMBER(CATALOG_TYPE, "typbasetype", type.base),
    NUMBER(CATALOG_TYPE, "typrelid", type.relation),
    NUMBER(CATALOG_TYPE, "typreceive", type.receive),
    NUMBER(CATALOG_TYPE, "typsend", type.send),
    NUMBER(CATALOG_TYPE, "typlen", type.length),
    NUMBER(CATALOG_TYPE, "typalign", type.alignment),
    NUMBER(CATALOG_TYPE, "typtype", type.kind),
    NUMBER(CATALOG_TYPE, "typtypmod", type.modifier),
    NUMBER(CATALOG_TYPE, "typdelim", type.delimiter),

    NUMBER(CATALOG_NAMESPACE, "oid", named.oid),
    NAME(CATALOG_NAMESPACE, "nspname", named.name),

    NUMBER(CATALOG_INDEX, "indexrelid", index.oid),
    NUMBER(CATALOG_INDEX, "indrelid", index.table),
    NUMBER(CATALOG_INDEX, "indnkeyatts", index.key_count),
    NUMBER(CATALOG_INDEX, "indisprimary", index.primary),
    NUMBER(CATALOG_INDEX, "indisunique", index.unique),
    NUMBER(CATALOG_INDEX, "indimmediate", index.immediate),
    NUMBER(CATALOG_INDEX, "indisvalid", index.valid),
    NUMBER(CATALOG_INDEX, "indisreplident", index.is_identity),
    VARLENA(CATALOG_INDEX, "indkey", index.columns),

    NUMBER(CATALOG_INHERITS, "inhrelid", inherits.child),
    NUMBER(CATALOG_INHERITS, "inhparent", inherits.parent),
    NUMBER(CATALOG_INHERITS, "inhseqno", inherits.sequence),

    NUMBER(CATALOG_ENUM, "oid", label.oid),
    NUMBER(CATALOG_ENUM, "enumtypid", label.type),
    NAME(CATALOG_ENUM, "enumlabel", label.name),
    NUMBER(CATALOG_ENUM, "enumsortorder", label.order),

    NUMBER(CATALOG_RANGE, "rngtypid", range.oid),
    NUMBER(CATALOG_RANGE, "rngsubtype", range.subtype),
    NUMBER(CATALOG_RANGE, "rngmultitypid", range.multirange),

    NUMBER(CATALOG_FUNCTION, "oid", function.oid),
    NUMBER(CATALOG_FUNCTION, "prolang", function.language),
    VARLENA(CATALOG_FUNCTION, "prosrc", function.symbol),
    VARLENA(CATALOG_FUNCTION, "probin", function.library),

    NUMBER(CATALOG_CONSTRAINT, "oid", constraint.oid),
    NUMBER(CATALOG_CONSTRAINT, "conrelid", constraint.table),
    NUMBER(CATALOG_CONSTRAINT, "contypid", constraint.domain),
    NUMBER(CATALOG_CONSTRAINT, "contype", constraint.kind),
};

static const struct {
    const char *name;
    uint32_t oid;
} catalogs[CATALOG_COUNT] = {
    [CATALOG_CLASS] = {"pg_class", 1259},   [CATALOG_ATTRIBUTE] = {"pg_attribute", 1249},
    [CATALOG_TYPE] = {"pg_type", 1247},     [CATALOG_NAMESPACE] = {"pg_namespace", 2615},
    [CATALOG_INDEX] = {"pg_index", 2610},   [CATALOG_INHERITS] = {"pg_inherits", 2611},
    [CATALOG_ENUM] = {"pg_enum", 3501},     [CATALOG_RANGE] = {"pg_range", 3541},
    [CATALOG_FUNCTION] = {"pg_proc", 1255}, [CATALOG_CONSTRAINT] = {"pg_constraint", 2606},
};

const struct field *catalog_next_field(const struct field *field)
{
    field = field != NULL ? field + 1 : fields;
    return field < fields + G_N_ELEMENTS(fields) ? field : NULL;
}

const char *catalog_name(enum catalog_kind kind)
{
    return catalogs[kind].name;
}

uint32_t catalog_oid(enum catalog_kind kind)
{
    return catalogs[kind].oid;
}

enum catalog_kind catalog_with_oid(uint32_t oid)
{
    enum catalog_kind kind = 0;
    while (kind < CATALOG_COUNT && catalogs[kind].oid != oid)
        kind++;
    return kind;
}

void layout_describe(struct buffer *description, const char *name, int16_t length, char alignment)
{
    put_string(description, name);
    put_u16(description, (uint16_t)length);
    put_u8(description, (uint8_t)alignment);
}

static const struct field *find_field(enum catalog_kind kind, const char *column, int16_t length)
{
    for (size_t index = 0; index < G_N_ELEMENTS(fields); index++) {
        const struct field *field = &fields[index];
        if (field->kind == kind && field->length == length && strcmp(field->column, column) == 0)
            return field;
    }
    return NULL;
}

static bool is_listed(const struct layout *layout, const struct field *field)
{
    for (size_t index = 0; field != NULL && index < layout->count; index++) {
        if (layout->fields[index] == field)
            return true;
    }
    return false;
}

bool layout_read(struct layout *layout, enum catalog_kind kind, struct slice description)
{
    size_t unseen = 0;
    for (size_t index = 0; index < G_N_ELEMENTS(fields); index++)
        unseen += fields[index].kind == kind;
    struct reader reader = reader_of(description);
    for (layout->count = 0; unseen > 0; layout->count++) {
        const char *column = read_string(&reader);
        int16_t length = (int16_t)read_u16(&reader);
        char alignment = (char)read_u8(&reader);
        const struct field *field = find_field(kind, column, length);
        if (reader.failed || layout->count == LAYOUT_COLUMN_LIMIT || is_listed(layout, field))
            return false;
        layout->storage[layout->count] = storage_of(length, alignment);
        layout->fields[layout->count] = field;
        unseen -= field != NULL;
    }
    return true;
}

/* `value` is empty for a null. */
static bool store_field(const struct field *field, const struct stored_value *value,
                        union catalog_row *row)
{
    uint8_t *member = (uint8_t *)row + field->offset;
    if (field->length == VARLENA_LENGTH) {
        memcpy(member, value, sizeof *value);
        return value->form != STORED_EXTERNAL || field->kind == CATALOG_FUNCTION;
    }
    if (value->data.size == 0 || (field->is_flag && value->data.bytes[0] > 1))
        return false;
    if (field->length == NAME_SIZE) {
        memcpy(member, (const void *)&value->data.bytes, sizeof value->data.bytes);
        return value->data.bytes[NAME_SIZE - 1] == '\0';
    }
    memcpy(member, value->data.bytes, value->data.size);
    return true;
}

bool catalog_row_read(const struct layout *layout, struct slice tuple, union catalog_row *row)
{
    struct tuple walk = tuple_open(tuple);
    for (size_t index = 0; index < layout->count; index++) {
        struct stored_value value = {0};
        tuple_next(&walk, index, layout->storage[index], &value);
        if (layout->fields[index] != NULL && !store_field(layout->fields[index], &value, row))
            return false;
    }
    return layout->count > 0 && !walk.reader.failed;
}
