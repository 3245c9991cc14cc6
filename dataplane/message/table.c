#include "dataplane/message/table.h"

#include <assert.h>
#include <glib.h>
#include <xxhash.h>

static void put_name(struct buffer *buffer, struct qualified_name name)
{
    put_string(buffer, name.schema);
    put_string(buffer, name.name);
}

static struct qualified_name read_name(struct reader *reader)
{
    const char *schema = read_string(reader);
    return (struct qualified_name){schema, read_string(reader)};
}

const struct column history_columns[HISTORY_COLUMN_COUNT] = {
    {"tailrace_operation", {"pg_catalog", "text"}, .type_modifier = -1},
    {"tailrace_position", {"pg_catalog", "pg_lsn"}, .type_modifier = -1},
    {"tailrace_sequence", {"pg_catalog", "int8"}, .type_modifier = -1},
    {"tailrace_time", {"pg_catalog", "timestamptz"}, .type_modifier = -1},
};

uint32_t base_type_of(uint32_t type, char kind)
{
    if (kind == 'e' || kind == 'c')
        return kind == 'e' ? BASE_TYPE_ENUM : BASE_TYPE_COMPOSITE;
    return type < FIRST_USER_TYPE ? type : BASE_TYPE_OTHER;
}

static void put_destination(struct buffer *buffer, const struct destination *destination)
{
    put_u8(buffer, destination->mapping != 0);
    if (destination->mapping == 0)
        return;
    put_name(buffer, destination->name);
    put_u8(buffer, (uint8_t)destination->kind);
    put_u8(buffer, destination->loadless);
    put_string(buffer, destination->share);
    put_u64(buffer, destination->mapping);
}

static void read_destination(struct reader *reader, struct table_shape *shape)
{
    struct destination *destination = &shape->destination;
    *destination = (struct destination){.name = shape->name, .share = ""};
    if (read_u8(reader) == 0)
        return;
    destination->name = read_name(reader);
    destination->kind = read_u8(reader);
    destination->loadless = read_u8(reader) != 0;
    destination->share = read_string(reader);
    destination->mapping = read_u64(reader);
    reader->failed |=
        destination->kind >= DESTINATION_KIND_COUNT ||
        (destination_takes_events(destination) && shape->column_count < HISTORY_COLUMN_COUNT);
}

static uint8_t key_place_of(const struct column *column)
{
    return (column->flags & COLUMN_KEY) != 0 ? column->key_place : 0;
}

static bool is_key_in_order(const struct table_shape *shape)
{
    uint8_t last = 0;
    for (size_t index = 0; index < shape->column_count; index++) {
        uint8_t place = key_place_of(&shape->columns[index]);
        if (place != 0 && place < last)
            return false;
        last = MAX(last, place);
    }
    return true;
}

/* They come last, and only for the columns that have one, so that most descriptors lack them. */
static void put_details(struct buffer *buffer, const struct table_shape *shape)
{
    bool is_in_order = is_key_in_order(shape);
    for (size_t index = 0; index < shape->column_count; index++) {
        const struct column *column = &shape->columns[index];
        uint8_t key_place = is_in_order ? 0 : key_place_of(column);
        if (column->recipe == NULL && key_place == 0)
            continue;
        put_u16(buffer, (uint16_t)index);
        put_u8(buffer, key_place);
        put_string(buffer, column->recipe != NULL ? column->recipe : "");
    }
}

static void read_details(struct reader *reader, struct column *columns, size_t count)
{
    for (size_t next = 0; reader->left > 0 && !reader->failed;) {
        size_t index = read_u16(reader);
        uint8_t key_place = read_u8(reader);
        const char *recipe = read_string(reader);
        reader->failed |= index < next || index >= count;
        if (reader->failed)
            return;
        columns[index].key_place = key_place;
        columns[index].recipe = recipe[0] != '\0' ? recipe : NULL;
        next = index + 1;
    }
}

/* All that follows the columns. */
static void put_tail(struct buffer *buffer, const struct table_shape *shape)
{
    put_string(buffer, shape->encoding != NULL ? shape->encoding : ENCODING_UTF8);
    size_t defined = shape->definitions != NULL ? shape->column_count : 0;
    put_u16(buffer, (uint16_t)defined);
    for (size_t index = 0; index < defined; index++) {
        put_string(buffer, shape->definitions[index].types);
        put_string(buffer, shape->definitions[index].expression);
    }
    put_destination(buffer, &shape->destination);
    put_details(buffer, shape);
}

/* A descriptor has only one spelling, since its fingerprint stands for it. What comes before the
 * tail can have no other. */
static bool is_spelt_so(const struct table_shape *shape, struct slice tail)
{
    struct buffer again = {0};
    put_tail(&again, shape);
    bool is_same = slice_equal(buffer_slice(&again), tail);
    buffer_free(&again);
    return is_same;
}

struct table *table_new(const struct table_shape *shape)
{
    struct buffer buffer = {0};
    put_name(&buffer, shape->name);
    put_u16(&buffer, (uint16_t)shape->ancestor_count);
    for (size_t index = 0; index < shape->ancestor_count; index++)
        put_name(&buffer, shape->ancestors[index]);
    put_u16(&buffer, (uint16_t)shape->column_count);
    for (size_t index = 0; index < shape->column_count; index++) {
        const struct column *column = &shape->columns[index];
        put_string(&buffer, column->name);
        put_name(&buffer, column->type);
        put_u32(&buffer, (uint32_t)column->type_modifier);
        put_u8(&buffer, column->flags);
        put_u16(&buffer, (uint16_t)column->base_type);
    }
    put_tail(&buffer, shape);
    struct table *table = table_decode(buffer_slice(&buffer));
    assert(table != NULL);
    buffer_free(&buffer);
    return table;
}

static void read_ancestors(struct reader *reader, struct table_shape *shape)
{
    size_t count = read_u16(reader);
    reader->failed |= count > reader->left;
    shape->ancestor_count = reader->failed ? 0 : count;
    struct qualified_name *ancestors = g_new(struct qualified_name, shape->ancestor_count);
    for (size_t index = 0; index < shape->ancestor_count; index++)
        ancestors[index] = read_name(reader);
    shape->ancestors = ancestors;
}

static struct column *read_columns(struct reader *reader, struct table_shape *shape)
{
    size_t count = read_u16(reader);
    reader->failed |= count > TABLE_COLUMN_LIMIT || count > reader->left;
    shape->column_count = reader->failed ? 0 : count;
    struct column *columns = g_new0(struct column, shape->column_count);
    for (size_t index = 0; index < shape->column_count; index++) {
        columns[index].name = read_string(reader);
        columns[index].type = read_name(reader);
        columns[index].type_modifier = (int32_t)read_u32(reader);
        columns[index].flags = read_u8(reader);
        columns[index].base_type = read_u16(reader);
    }
    shape->columns = columns;
    return columns;
}

static void read_definitions(struct reader *reader, struct table_shape *shape)
{
    size_t count = read_u16(reader);
    reader->failed |= count != 0 && count != shape->column_count;
    if (count == 0 || reader->failed)
        return;
    struct column_definition *definitions = g_new(struct column_definition, count);
    for (size_t index = 0; index < count; index++) {
        definitions[index].types = read_string(reader);
        definitions[index].expression = read_string(reader);
    }
    shape->definitions = definitions;
}

struct table *table_decode(struct slice encoded)
{
    struct table *table = g_new0(struct table, 1);
    atomic_init(&table->references, 1);
    table->encoded = (struct slice){g_memdup2(encoded.bytes, encoded.size), encoded.size};
    table->fingerprint = table_fingerprint(encoded);

    struct reader reader = reader_of(table->encoded);
    table->shape.name = read_name(&reader);
    read_ancestors(&reader, &table->shape);
    struct column *columns = read_columns(&reader, &table->shape);
    struct slice tail = {reader.at, reader.left};
    table->shape.encoding = encoding_find(read_string(&reader));
    read_definitions(&reader, &table->shape);
    read_destination(&reader, &table->shape);
    table->outline = table_fingerprint((struct slice){encoded.bytes, encoded.size - reader.left});
    read_details(&reader, columns, table->shape.column_count);
    if (reader_finished(&reader) && table->shape.encoding != NULL &&
        is_spelt_so(&table->shape, tail))
        return table;
    table_release(table);
    return NULL;
}

static bool is_ours(const struct table *table, const char *name)
{
    return strcmp(table->shape.name.schema, "tailrace") == 0 &&
           strcmp(table->shape.name.name, name) == 0;
}

struct table *table_of_all(void)
{
    return table_new(&(struct table_shape){.name = {"tailrace", "all_tables"}});
}

bool table_stands_for_all(const struct table *table)
{
    return is_ours(table, "all_tables");
}

struct table *table_of_signals(void)
{
    return table_new(&(struct table_shape){.name = {"tailrace", "signals"}});
}

bool table_carries_signals(const struct table *table)
{
    return is_ours(table, "signals");
}

struct table *table_of_ignored(void)
{
    static const struct column columns[] = {
        {"cluster", {"pg_catalog", "text"}, .type_modifier = -1},
        {"subscription", {"pg_catalog", "text"}, .type_modifier = -1},
        {"table_name", {"pg_catalog", "text"}, .type_modifier = -1},
        {"source_position", {"pg_catalog", "pg_lsn"}, .type_modifier = -1},
        {"source_time", {"pg_catalog", "timestamptz"}, .type_modifier = -1},
        {"source_xid", {"pg_catalog", "int8"}, .type_modifier = -1},
        {"changes", {"pg_catalog", "int8"}, .type_modifier = -1},
        {"reason", {"pg_catalog", "text"}, .type_modifier = -1},
    };
    return table_new(&(struct table_shape){.name = {"tailrace", "ignored"},
                                           .columns = columns,
                                           .column_count = G_N_ELEMENTS(columns)});
}

bool table_records_ignored(const struct table *table)
{
    return is_ours(table, "ignored");
}

static bool has_flag(const struct table *table, enum column_flag flag)
{
    for (size_t index = 0; index < table->shape.column_count; index++) {
        if ((table->shape.columns[index].flags & flag) != 0)
            return true;
    }
    return false;
}

bool table_has_key(const struct table *table)
{
    return has_flag(table, COLUMN_KEY);
}

bool table_needs_text(const struct table *table)
{
    return has_flag(table, COLUMN_NEEDS_TEXT);
}

bool type_is_text(struct qualified_name type)
{
    return strcmp(type.schema, "pg_catalog") == 0 &&
           (strcmp(type.name, "text") == 0 || strcmp(type.name, "varchar") == 0);
}

bool types_are_alike(struct qualified_name one, struct qualified_name other)
{
    return qualified_name_equal(one, other) || (type_is_text(one) && type_is_text(other));
}

uint64_t table_fingerprint(struct slice encoded)
{
    return XXH3_64bits(encoded.bytes, encoded.size);
}

struct table *table_retain(struct table *table)
{
    atomic_fetch_add_explicit(&table->references, 1, memory_order_relaxed);
    return table;
}

void table_release(void *table)
{
    struct table *shared = table;
    if (shared == NULL || atomic_fetch_sub(&shared->references, 1) != 1)
        return;
    g_free((void *)shared->shape.ancestors);
    g_free((void *)shared->shape.columns);
    g_free((void *)shared->shape.definitions);
    g_free((void *)shared->encoded.bytes);
    g_free(shared);
}

static void append_part(GString *text, const char *part)
{
    bool plain = !g_ascii_isdigit(part[0]) &&
                 part[strspn(part, "abcdefghijklmnopqrstuvwxyz0123456789_")] == '\0';
    if (plain) {
        g_string_append(text, part);
        return;
    }
    g_autofree char *valid = encoding_escape(part, false);
    g_autoptr(GString) doubled = g_string_new(valid);
    g_string_replace(doubled, "\"", "\"\"", 0);
    g_string_append_printf(text, "\"%s\"", doubled->str);
}

char *qualified_name_text(struct qualified_name name)
{
    GString *text = g_string_new(NULL);
    append_part(text, name.schema);
    g_string_append_c(text, '.');
    append_part(text, name.name);
    return g_string_free(text, FALSE);
}

bool destinations_can_share(const struct destination *one, const struct destination *other)
{
    if (destination_only_grows(one) && destination_only_grows(other))
        return true;
    return one->share[0] != '\0' && other->share[0] != '\0' &&
           strcmp(one->share, other->share) != 0;
}
