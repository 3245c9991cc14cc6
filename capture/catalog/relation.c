#include "capture/catalog/relation.h"

#include "capture/codec/recipe.h"

enum {
    DOMAIN_DEPTH_LIMIT = 1000, /* A damaged catalog could go round in a circle. */
    /* What precedes the elements of a one-dimensional array with no nulls, after its header. */
    ARRAY_HEAD_SIZE = 20,
    /* Only so that catalogs that make no sense cannot make a loop. */
    ANCESTOR_LIMIT = 1000,
    RECENT_COUNT = 1021, /* A prime, since file numbers rise in even steps. */
};

struct known_file {
    uint64_t file;
    struct relation *relation;
};

struct relations {
    const struct catalog *catalog;
    const struct selection *const *selections;
    size_t selection_count;
    GHashTable *files; /* A set of known files. */
    /* In front of that, since every row is looked up twice. */
    const struct known_file *recent[RECENT_COUNT];
};

static void free_known_file(void *item)
{
    struct known_file *known = item;
    relation_free(known->relation);
    g_free(known);
}

struct relations *relations_new(const struct catalog *catalog,
                                const struct selection *const *selections, size_t selection_count)
{
    struct relations *relations = g_new0(struct relations, 1);
    relations->catalog = catalog;
    relations->selections = selections;
    relations->selection_count = selection_count;
    relations->files =
        g_hash_table_new_full(catalog_hash_key, g_int64_equal, free_known_file, NULL);
    return relations;
}

void relations_free(struct relations *relations)
{
    g_hash_table_unref(relations->files);
    g_free(relations);
}

static struct qualified_name qualify(const struct catalog *catalog, uint32_t schema,
                                     const char *name)
{
    union catalog_row row;
    bool found = catalog_find(catalog, CATALOG_NAMESPACE, schema, 0, &row);
    return (struct qualified_name){catalog_convert_name(catalog, found ? row.named.name : ""),
                                   catalog_convert_name(catalog, name)};
}

/* A table's name and ancestors: all that selections look at. */
struct ancestry {
    struct table_shape shape;
    GArray *names;
    GArray *oids;
};

static void ancestry_clear(struct ancestry *ancestry)
{
    g_array_unref(ancestry->names);
    g_array_unref(ancestry->oids);
}

static struct ancestry trace_ancestry(const struct catalog *catalog, const struct class_row *class)
{
    struct ancestry ancestry = {
        .shape.name = qualify(catalog, class->schema, class->name),
        .names = g_array_new(FALSE, FALSE, sizeof(struct qualified_name)),
        .oids = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
    };
    union catalog_row row = {.class = *class};
    while (row.class.is_partition && ancestry.oids->len < ANCESTOR_LIMIT &&
           catalog_find(catalog, CATALOG_INHERITS, row.class.oid, 1, &row) &&
           catalog_find(catalog, CATALOG_CLASS, row.inherits.parent, 0, &row)) {
        struct qualified_name name = qualify(catalog, row.class.schema, row.class.name);
        g_array_append_val(ancestry.names, name);
        g_array_append_val(ancestry.oids, row.class.oid);
    }
    ancestry.shape.ancestors = (const struct qualified_name *)(void *)ancestry.names->data;
    ancestry.shape.ancestor_count = ancestry.names->len;
    return ancestry;
}

static bool is_selected(const struct relations *relations, const struct class_row *class)
{
    if (class->kind != 'r' || class->persistence != 'p' || class->rewrites != 0)
        return false;
    struct ancestry ancestry = trace_ancestry(relations->catalog, class);
    bool selected = false;
    for (size_t index = 0; index < relations->selection_count && !selected; index++)
        selected = selection_matches(relations->selections[index], &ancestry.shape);
    ancestry_clear(&ancestry);
    return selected;
}

bool relations_selected_apart(const struct relations *relations, const struct table *inside,
                              const struct table *outside)
{
    return selections_tell_apart(relations->selections, relations->selection_count, inside,
                                 outside);
}

static bool find_key_index(const struct catalog *catalog, const struct class_row *class,
                           struct index_row *index)
{
    if (class->identity == 'n')
        return false;
    for (uint32_t oid = 0; (oid = catalog_linked(catalog, LINK_INDEX, class->oid, oid)) != 0;) {
        union catalog_row row;
        if (catalog_find(catalog, CATALOG_INDEX, oid, 0, &row) && row.index.valid &&
            row.index.immediate &&
            (class->identity == 'i' ? row.index.is_identity : row.index.primary)) {
            *index = row.index;
            return true;
        }
    }
    return false;
}

static void mark_key(const struct catalog *catalog, const struct class_row *class,
                     struct relation *relation)
{
    struct index_row index;
    if (!find_key_index(catalog, class, &index))
        return;
    relation->logs_key = class->identity != 'f';
    struct reader numbers = reader_of(index.columns.data);
    read_slice(&numbers, ARRAY_HEAD_SIZE);
    for (int key = 0; key < index.key_count; key++) {
        size_t number = read_u16(&numbers);
        if (number >= 1 && number <= relation->attribute_count)
            relation->attributes[number - 1].key = (uint8_t)(key + 1);
        else
            relation->whole = false;
    }
}

static bool read_missing(const struct attribute_row *row, struct attribute *attribute)
{
    struct error ignored;
    if (row->missing.form == STORED_PLAIN)
        put_slice(&attribute->missing_array, row->missing.data);
    else if (!varlena_decompress(row->missing.data, &attribute->missing_array, &ignored))
        return false;
    struct reader array = reader_of(buffer_slice(&attribute->missing_array));
    read_slice(&array, ARRAY_HEAD_SIZE);
    read_attribute(&array, array.left, row->length, 1, &attribute->missing);
    attribute->has_missing = true;
    return !array.failed;
}

static uint32_t find_base_type(const struct catalog *catalog, uint32_t oid)
{
    union catalog_row row;
    for (unsigned depth = 0; depth < DOMAIN_DEPTH_LIMIT; depth++, oid = row.type.base) {
        if (!catalog_find(catalog, CATALOG_TYPE, oid, 0, &row))
            break;
        if (row.type.kind != 'd')
            return base_type_of(oid, row.type.kind);
    }
    return BASE_TYPE_OTHER;
}

/* The caller frees its recipe. */
static struct column describe_column(const struct catalog *catalog, const struct attribute_row *row,
                                     const struct attribute *attribute)
{
    struct column column = {.name = attribute->name,
                            .type = {"", ""},
                            .type_modifier = row->type_modifier,
                            .base_type = find_base_type(catalog, row->type),
                            .recipe = recipe_new(catalog_types(catalog), row->type),
                            .key_place = attribute->key};
    union catalog_row type;
    if (catalog_find(catalog, CATALOG_TYPE, row->type, 0, &type))
        column.type = qualify(catalog, type.type.schema, type.type.name);
    column.flags =
        (uint8_t)((attribute->key ? COLUMN_KEY : 0) | (row->generated != 0 ? COLUMN_GENERATED : 0) |
                  (row->generated == 'v' ? COLUMN_VIRTUAL : 0));
    if (attribute->codec == NULL || codec_needs_text(attribute->codec))
        column.flags |= COLUMN_NEEDS_TEXT;
    return column;
}

/* Fills the attributes, and returns how many columns they make. */
static size_t read_attributes(const struct catalog *catalog, struct relation *relation,
                              struct column *columns)
{
    size_t count = 0;
    for (size_t index = 0; index < relation->attribute_count; index++) {
        struct attribute *attribute = &relation->attributes[index];
        union catalog_row row;
        struct error ignored; /* Asked for again, should a value of the type ever come. */
        attribute->dropped = true;
        if (!catalog_find(catalog, CATALOG_ATTRIBUTE, relation->oid, (int32_t)index + 1, &row)) {
            relation->whole = false;
            continue;
        }
        attribute->storage = storage_of(row.attribute.length, row.attribute.alignment);
        attribute->dropped = row.attribute.dropped;
        if (attribute->dropped)
            continue;
        attribute->name = catalog_convert_name(catalog, row.attribute.name);
        attribute->type = row.attribute.type;
        attribute->codec = codec_new(catalog_types(catalog), attribute->type, &ignored);
        if (attribute->codec != NULL)
            attribute->shortcut = codec_shortcut(attribute->codec, row.attribute.length);
        if (row.attribute.has_missing && !read_missing(&row.attribute, attribute))
            relation->whole = false;
        columns[count++] = describe_column(catalog, &row.attribute, attribute);
    }
    return count;
}

static void describe_table(const struct catalog *catalog, const struct class_row *class,
                           struct relation *relation)
{
    relation->role = ROLE_TABLE;
    relation->whole = true;
    relation->attribute_count = (size_t)CLAMP(class->attribute_count, 0, TABLE_COLUMN_LIMIT);
    relation->attributes = g_new0(struct attribute, relation->attribute_count);
    mark_key(catalog, class, relation);
    struct ancestry ancestry = trace_ancestry(catalog, class);
    g_autofree struct column *columns = g_new(struct column, relation->attribute_count);
    ancestry.shape.columns = columns;
    ancestry.shape.encoding = catalog_types(catalog)->encoding;
    ancestry.shape.column_count = read_attributes(catalog, relation, columns);
    relation->table = table_new(&ancestry.shape);
    for (size_t index = 0; index < ancestry.shape.column_count; index++)
        g_free((char *)columns[index].recipe);
    relation->ancestors = g_array_ref(ancestry.oids);
    ancestry_clear(&ancestry);
}

struct relation *relation_new(const struct relations *relations, uint32_t oid)
{
    const struct catalog *catalog = relations->catalog;
    struct relation *relation = g_new0(struct relation, 1);
    relation->oid = oid;
    relation->generation = catalog_generation(catalog);
    union catalog_row row;
    if (!catalog_find(catalog, CATALOG_CLASS, oid, 0, &row))
        return relation;
    if (row.class.kind == 't') {
        uint32_t owner = catalog_linked(catalog, LINK_TOAST, oid, 0);
        if (catalog_find(catalog, CATALOG_CLASS, owner, 0, &row) &&
            is_selected(relations, &row.class))
            relation->role = ROLE_TOAST;
    } else if (row.class.rewrites != 0) {
        relation->role = ROLE_REWRITE;
        relation->rewrites = row.class.rewrites;
    } else if (is_selected(relations, &row.class)) {
        describe_table(catalog, &row.class, relation);
    }
    return relation;
}

void relation_free(struct relation *relation)
{
    if (relation == NULL)
        return;
    for (size_t index = 0; index < relation->attribute_count; index++) {
        codec_free(relation->attributes[index].codec);
        buffer_free(&relation->attributes[index].missing_array);
    }
    if (relation->ancestors != NULL)
        g_array_unref(relation->ancestors);
    table_release(relation->table);
    g_free(relation->attributes);
    g_free(relation);
}

/* Any change to the catalogs makes every relation stale, and each is worked out again at its next
 * row. An unchanged descriptor stays the same object, so that a message holds it only once. */
static void keep_descriptor(struct relation *fresh, const struct relation *stale)
{
    if (fresh->table == NULL || stale->table == NULL ||
        !slice_equal(fresh->table->encoded, stale->table->encoded))
        return;
    table_release(fresh->table);
    fresh->table = table_retain(stale->table);
}

const struct relation *relations_in_file(struct relations *relations, uint64_t file)
{
    const struct known_file **recent = &relations->recent[file % RECENT_COUNT];
    if (*recent == NULL || (*recent)->file != file)
        *recent = g_hash_table_lookup(relations->files, &file);
    const struct known_file *known = *recent;
    if (known != NULL && known->relation->generation == catalog_generation(relations->catalog))
        return known->relation;
    uint32_t oid = catalog_linked(relations->catalog, LINK_FILE, file, 0);
    if (oid == 0)
        return NULL;
    struct known_file fresh = {file, relation_new(relations, oid)};
    if (known != NULL)
        keep_descriptor(fresh.relation, known->relation);
    *recent = NULL;
    g_hash_table_add(relations->files, g_memdup2(&fresh, sizeof fresh));
    return fresh.relation;
}

void relations_forget(struct relations *relations, uint64_t file)
{
    relations->recent[file % RECENT_COUNT] = NULL;
    g_hash_table_remove(relations->files, &file);
}

bool relation_check_storage(const struct relations *relations, const struct relation *relation,
                            struct error *error)
{
    if (relation->role != ROLE_TABLE ||
        catalog_linked(relations->catalog, LINK_NOT_HEAP, 0, relation->oid - 1) != relation->oid)
        return true;
    g_autofree char *name = qualified_name_text(relation->table->shape.name);
    return fail(error, ERROR_OPERATOR,
                "the table %s has another access method than heap, so capture cannot read its "
                "changes; add it to the subscription's `exclude`, and restart",
                name);
}

bool relations_check_storage(const struct relations *relations, struct error *error)
{
    for (uint32_t oid = 0;
         (oid = catalog_linked(relations->catalog, LINK_NOT_HEAP, 0, oid)) != 0;) {
        g_autoptr(relation_handle) relation = relation_new(relations, oid);
        if (!relation_check_storage(relations, relation, error))
            return false;
    }
    return true;
}
