#include "capture/catalog/catalog.h"

#include "capture/wal/format.h"
#include "dataplane/message/encoding.h"

enum {
    HEAP_ACCESS_METHOD = 2,
    ARRAY_SUBSCRIPT_HANDLER = 6179,
    BUILT_IN_OID_LIMIT = 10000,
    LANGUAGE_INTERNAL = 12,
    LANGUAGE_C = 13,
};

struct stored_row {
    uint64_t key;
    size_t size;
    uint8_t bytes[];
};

struct stored_link {
    enum catalog_link link;
    uint32_t to;
    uint64_t from;
    unsigned count; /* Of the rows that make it: several columns may have one type. */
};

struct catalog {
    uint32_t tablespace;
    struct buffer descriptions[CATALOG_COUNT];
    struct layout layouts[CATALOG_COUNT];
    GHashTable *rows[CATALOG_COUNT]; /* Sets of stored rows. */
    GTree *links;
    GHashTable *converted_names;
    uint64_t generation;
    struct type_catalog types;
    struct buffer *journal;
};

unsigned catalog_hash_key(const void *key)
{
    return (unsigned)(*(const uint64_t *)key * UINT64_C(0x9E3779B97F4A7C15) >> 32);
}

GHashTable *catalog_key_set_new(void)
{
    return g_hash_table_new_full(catalog_hash_key, g_int64_equal, g_free, NULL);
}

static int compare_links(const void *left_link, const void *right_link, void *unused)
{
    const struct stored_link *left = left_link;
    const struct stored_link *right = right_link;
    (void)unused;
    if (left->link != right->link)
        return left->link < right->link ? -1 : 1;
    if (left->from != right->from)
        return left->from < right->from ? -1 : 1;
    return (left->to > right->to) - (left->to < right->to);
}

static bool find_type(void *self, uint32_t type, struct type_facts *facts)
{
    union catalog_row row;
    if (!catalog_find(self, CATALOG_TYPE, type, 0, &row))
        return false;
    *facts = (struct type_facts){
        .name = catalog_convert_name(self, row.type.name),
        .length = row.type.length,
        .alignment = row.type.alignment,
        .kind = row.type.kind,
        .element = row.type.subscript == ARRAY_SUBSCRIPT_HANDLER ? row.type.element : 0,
        .base = row.type.base,
        .send = row.type.receive != 0 ? row.type.send : 0,
        .modifier = row.type.modifier,
        .delimiter = row.type.delimiter,
    };
    return true;
}

static const char *find_enum_label(void *self, uint32_t label)
{
    union catalog_row row;
    return catalog_find(self, CATALOG_ENUM, label, 0, &row) ? row.label.name : NULL;
}

static int compare_labels(const void *left_label, const void *right_label)
{
    const struct label_row *left = left_label;
    const struct label_row *right = right_label;
    return (left->order > right->order) - (left->order < right->order);
}

static void list_enum_labels(void *self, uint32_t type, struct buffer *labels)
{
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct label_row));
    for (uint32_t oid = 0; (oid = catalog_linked(self, LINK_LABEL, type, oid)) != 0;) {
        union catalog_row row;
        if (catalog_find(self, CATALOG_ENUM, oid, 0, &row))
            g_array_append_val(rows, row.label);
    }
    g_array_sort(rows, compare_labels);
    for (unsigned index = 0; index < rows->len; index++)
        put_string(labels, g_array_index(rows, struct label_row, index).name);
}

static uint32_t find_range_subtype(void *self, uint32_t type)
{
    uint32_t range = catalog_linked(self, LINK_RANGE, type, 0);
    union catalog_row row;
    return catalog_find(self, CATALOG_RANGE, range != 0 ? range : type, 0, &row) ? row.range.subtype
                                                                                 : 0;
}

static bool find_field(void *self, uint32_t type, size_t index, struct field_facts *facts)
{
    union catalog_row row;
    if (!catalog_find(self, CATALOG_TYPE, type, 0, &row) ||
        !catalog_find(self, CATALOG_ATTRIBUTE, row.type.relation, (int32_t)index + 1, &row))
        return false;
    *facts = (struct field_facts){
        .type = row.attribute.dropped ? 0 : row.attribute.type,
        .length = row.attribute.length,
        .alignment = row.attribute.alignment,
    };
    return true;
}

static bool find_function(void *self, uint32_t function, struct function_facts *facts)
{
    union catalog_row row;
    if (!catalog_find(self, CATALOG_FUNCTION, function, 0, &row) ||
        (row.function.language != LANGUAGE_INTERNAL && row.function.language != LANGUAGE_C) ||
        row.function.library.form != STORED_PLAIN || row.function.symbol.form != STORED_PLAIN)
        return false;
    *facts = (struct function_facts){row.function.library.data, row.function.symbol.data};
    return true;
}

void catalog_set_encoding(struct catalog *catalog, const char *encoding)
{
    catalog->types.encoding = encoding;
}

const char *catalog_convert_name(const struct catalog *catalog, const char *name)
{
    const char *encoding = catalog->types.encoding;
    if (encoding == NULL || encoding_needs_no_conversion(encoding) || g_str_is_ascii(name))
        return name;
    char *converted = g_hash_table_lookup(catalog->converted_names, name);
    if (converted == NULL) {
        converted = encoding_to_utf8(encoding, name);
        g_hash_table_insert(catalog->converted_names, g_strdup(name), converted);
    }
    return converted;
}

struct catalog *catalog_new(uint32_t tablespace)
{
    struct catalog *catalog = g_new0(struct catalog, 1);
    catalog->tablespace = tablespace;
    for (size_t kind = 0; kind < CATALOG_COUNT; kind++)
        catalog->rows[kind] = catalog_key_set_new();
    catalog->links = g_tree_new_full(compare_links, NULL, g_free, NULL);
    catalog->converted_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    catalog->types = (struct type_catalog){
        .self = catalog,
        .find_type = find_type,
        .find_enum_label = find_enum_label,
        .find_range_subtype = find_range_subtype,
        .find_field = find_field,
        .find_function = find_function,
        .list_enum_labels = list_enum_labels,
    };
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    for (size_t kind = 0; kind < CATALOG_COUNT; kind++) {
        g_hash_table_unref(catalog->rows[kind]);
        buffer_free(&catalog->descriptions[kind]);
    }
    g_tree_unref(catalog->links);
    g_hash_table_unref(catalog->converted_names);
    g_free(catalog);
}

void catalog_record(struct catalog *catalog, struct buffer *journal)
{
    catalog->journal = journal;
}

static void write_layout(const struct catalog *catalog, enum catalog_kind kind,
                         struct buffer *journal)
{
    journal_write(journal,
                  &(struct journal_entry){.action = JOURNAL_LAYOUT,
                                          .catalog = kind,
                                          .new = buffer_slice(&catalog->descriptions[kind])});
}

static void write_change(enum catalog_kind kind, struct slice old, struct slice new,
                         struct buffer *journal)
{
    journal_write(journal,
                  &(struct journal_entry){
                      .action = JOURNAL_COMMITTED, .catalog = kind, .old = old, .new = new});
}

bool catalog_set_layout(struct catalog *catalog, enum catalog_kind kind, struct slice description)
{
    catalog->descriptions[kind].size = 0;
    put_slice(&catalog->descriptions[kind], description);
    write_layout(catalog, kind, catalog->journal);
    return layout_read(&catalog->layouts[kind], kind, description);
}

struct catalog *catalog_new_like(const struct catalog *model)
{
    struct catalog *catalog = catalog_new(model->tablespace);
    for (enum catalog_kind kind = 0; kind < CATALOG_COUNT; kind++)
        catalog_set_layout(catalog, kind, buffer_slice(&model->descriptions[kind]));
    return catalog;
}

bool catalog_parse(const struct catalog *catalog, enum catalog_kind kind, struct slice tuple,
                   union catalog_row *row)
{
    return catalog_row_read(&catalog->layouts[kind], tuple, row);
}

static uint64_t make_key(uint32_t oid, int32_t number)
{
    return (uint64_t)oid << 32 | (uint32_t)number;
}

uint64_t catalog_row_key(enum catalog_kind kind, const union catalog_row *row)
{
    if (kind == CATALOG_ATTRIBUTE)
        return make_key(row->attribute.table, row->attribute.number);
    if (kind == CATALOG_INHERITS)
        return make_key(row->inherits.child, row->inherits.sequence);
    return make_key(row->named.oid, 0); /* The others all begin with their OID. */
}

uint64_t catalog_file(const struct catalog *catalog, const struct class_row *class, uint32_t number)
{
    return file_key(class->tablespace != 0 ? class->tablespace : catalog->tablespace, number);
}

static void set_link(struct catalog *catalog, bool present, enum catalog_link link, uint64_t from,
                     uint32_t to)
{
    struct stored_link wanted = {.link = link, .from = from, .to = to};
    struct stored_link *stored = g_tree_lookup(catalog->links, &wanted);
    if (present) {
        if (stored == NULL) {
            stored = g_memdup2(&wanted, sizeof wanted);
            g_tree_insert(catalog->links, stored, stored);
        }
        stored->count++;
    } else if (stored != NULL && --stored->count == 0) {
        g_tree_remove(catalog->links, &wanted);
    }
}

/* Most columns have built-in types, which never change. */
static void set_type_link(struct catalog *catalog, bool present, enum catalog_link link,
                          uint32_t type, uint32_t to)
{
    if (type >= BUILT_IN_OID_LIMIT)
        set_link(catalog, present, link, type, to);
}

static void set_class_links(struct catalog *catalog, bool present, const struct class_row *class)
{
    /* A temporary table's file is named apart, and may bear a permanent one's number. */
    if (class->persistence == 't')
        return;
    if (class->file_number != 0)
        set_link(catalog, present, LINK_FILE, catalog_file(catalog, class, class->file_number),
                 class->oid);
    if (class->toast != 0)
        set_link(catalog, present, LINK_TOAST, class->toast, class->oid);
    if (class->kind == 'r' || class->kind == 'p')
        set_link(catalog, present, LINK_SCHEMA, class->schema, class->oid);
    if (class->kind == 'r' && class->access_method != HEAP_ACCESS_METHOD)
        set_link(catalog, present, LINK_NOT_HEAP, 0, class->oid);
}

static void set_links(struct catalog *catalog, bool present, enum catalog_kind kind,
                      const union catalog_row *row)
{
    if (kind == CATALOG_CLASS) {
        set_class_links(catalog, present, &row->class);
    } else if (kind == CATALOG_ATTRIBUTE && !row->attribute.dropped) {
        set_type_link(catalog, present, LINK_COLUMN, row->attribute.type, row->attribute.table);
    } else if (kind == CATALOG_TYPE) {
        set_type_link(catalog, present, LINK_WRAPPER, row->type.element, row->type.oid);
        set_type_link(catalog, present, LINK_WRAPPER, row->type.base, row->type.oid);
    } else if (kind == CATALOG_ENUM) {
        set_link(catalog, present, LINK_LABEL, row->label.type, row->label.oid);
    } else if (kind == CATALOG_INDEX) {
        set_link(catalog, present, LINK_INDEX, row->index.table, row->index.oid);
    } else if (kind == CATALOG_INHERITS) {
        set_link(catalog, present, LINK_CHILD, row->inherits.parent, row->inherits.child);
    } else if (kind == CATALOG_RANGE) {
        set_link(catalog, present, LINK_RANGE, row->range.multirange, row->range.oid);
        set_type_link(catalog, present, LINK_WRAPPER, row->range.subtype, row->range.oid);
        set_type_link(catalog, present, LINK_WRAPPER, row->range.oid, row->range.multirange);
    }
}

static bool find_key(const struct catalog *catalog, enum catalog_kind kind, uint64_t key,
                     union catalog_row *row)
{
    const struct stored_row *stored = g_hash_table_lookup(catalog->rows[kind], &key);
    return stored != NULL &&
           catalog_parse(catalog, kind, (struct slice){stored->bytes, stored->size}, row);
}

static void remove_row(struct catalog *catalog, enum catalog_kind kind, uint64_t key)
{
    union catalog_row row;
    if (!find_key(catalog, kind, key, &row))
        return;
    set_links(catalog, false, kind, &row);
    g_hash_table_remove(catalog->rows[kind], &key);
}

static void add_row(struct catalog *catalog, enum catalog_kind kind, struct slice tuple,
                    const union catalog_row *row)
{
    struct stored_row *stored = g_malloc(sizeof *stored + tuple.size);
    stored->key = catalog_row_key(kind, row);
    stored->size = tuple.size;
    memcpy(stored->bytes, tuple.bytes, tuple.size);
    remove_row(catalog, kind, stored->key);
    g_hash_table_add(catalog->rows[kind], stored);
    set_links(catalog, true, kind, row);
}

bool catalog_change(struct catalog *catalog, enum catalog_kind kind, struct slice old,
                    struct slice new)
{
    union catalog_row old_row;
    union catalog_row new_row;
    if ((old.size > 0 && !catalog_parse(catalog, kind, old, &old_row)) ||
        (new.size > 0 && !catalog_parse(catalog, kind, new, &new_row)))
        return false;
    /* System columns are half of pg_attribute, and never stored in a row. */
    if (kind == CATALOG_ATTRIBUTE && new.size > 0 && new_row.attribute.number < 0)
        return true;
    if (old.size > 0)
        remove_row(catalog, kind, catalog_row_key(kind, &old_row));
    if (new.size > 0)
        add_row(catalog, kind, new, &new_row);
    catalog->generation++;
    g_hash_table_remove_all(catalog->converted_names);
    write_change(kind, old, new, catalog->journal);
    return true;
}

uint64_t catalog_generation(const struct catalog *catalog)
{
    return catalog->generation;
}

bool catalog_find(const struct catalog *catalog, enum catalog_kind kind, uint32_t oid,
                  int32_t number, union catalog_row *row)
{
    return find_key(catalog, kind, make_key(oid, number), row);
}

bool catalog_find_other(const struct catalog *catalog, enum catalog_kind kind, GHashTable *keys,
                        uint64_t *key)
{
    GHashTableIter rows;
    g_hash_table_iter_init(&rows, catalog->rows[kind]);
    for (void *row = NULL; g_hash_table_iter_next(&rows, &row, NULL);) {
        *key = ((const struct stored_row *)row)->key;
        if (!g_hash_table_contains(keys, key))
            return true;
    }
    return false;
}

uint32_t catalog_linked(const struct catalog *catalog, enum catalog_link link, uint64_t from,
                        uint32_t after)
{
    struct stored_link bound = {.link = link, .from = from, .to = after};
    GTreeNode *node = g_tree_upper_bound(catalog->links, &bound);
    const struct stored_link *found = node != NULL ? g_tree_node_key(node) : NULL;
    return found != NULL && found->link == link && found->from == from ? found->to : 0;
}

const struct type_catalog *catalog_types(const struct catalog *catalog)
{
    return &catalog->types;
}

void catalog_dump(const struct catalog *catalog, struct buffer *journal)
{
    for (enum catalog_kind kind = 0; kind < CATALOG_COUNT; kind++) {
        write_layout(catalog, kind, journal);
        GHashTableIter rows;
        void *key = NULL;
        g_hash_table_iter_init(&rows, catalog->rows[kind]);
        while (g_hash_table_iter_next(&rows, &key, NULL)) {
            const struct stored_row *row = key;
            write_change(kind, (struct slice){0}, (struct slice){row->bytes, row->size}, journal);
        }
    }
}
