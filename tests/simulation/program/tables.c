#include "tests/simulation/program/tables.h"

#include <xxhash.h>

#include "tests/simulation/program/world.h"

enum {
    BYTEA_TYPE = 17,
    INT4_TYPE = 23,
    ARRAY_TYPE = 1000 /* Any will do. */
};

static bool is_note(enum table_number table, unsigned column)
{
    return table == ITEMS && column == 2;
}

struct table *tables_describe(enum table_number number)
{
    static const char *const names[] = {"t0", "t1", "t2"};
    const struct column columns[] = {
        {"c0", {"pg_catalog", "int4"}, -1, number != EVENTS ? COLUMN_KEY : 0, 0, .recipe = NULL},
        {"c1", {"pg_catalog", "int4"}, -1, 0, 0, .recipe = NULL},
        {"c2", {"pg_catalog", is_note(number, 2) ? "bytea" : "int4"}, -1, 0, 0, .recipe = NULL},
    };
    return table_new(&(struct table_shape){
        .name = {"public", names[number]}, .columns = columns, .column_count = COLUMN_COUNT});
}

struct binding *tables_bind(struct table *table)
{
    const char *name = table->shape.name.name;
    enum table_number number = (enum table_number)(name[1] - '0');
    struct binding *binding = g_new(struct binding, 1);
    *binding =
        (struct binding){.table = table_retain(table),
                         .label = g_strdup(name),
                         .oid = number + 1,
                         .sql_name = g_strconcat("public.", name, NULL),
                         .sql_rows = g_strconcat("public.", name, NULL),
                         .columns = g_new(struct bound_column, COLUMN_COUNT),
                         .other_columns = g_ptr_array_new(),
                         .by_key = number != EVENTS,
                         .uniques = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref)};
    for (unsigned index = 0; index < COLUMN_COUNT; index++)
        binding->columns[index] =
            (struct bound_column){.sql_name = g_strdup(table->shape.columns[index].name),
                                  .type = is_note(number, index) ? BYTEA_TYPE : INT4_TYPE,
                                  .array_type = ARRAY_TYPE,
                                  .written = true,
                                  .key = index == 0 && binding->by_key,
                                  .base_cast = g_strdup(""),
                                  .delimiter = ',',
                                  .text_cast = g_strdup("")};
    if (number == ACCOUNTS)
        g_ptr_array_add(
            binding->uniques,
            g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(size_t)), &(size_t){1}, 1));
    return binding;
}

static size_t padding(enum table_number table, unsigned column, uint32_t value)
{
    return is_note(table, column) ? value & NOTE_SIZE_MASK : 0;
}

void tables_put_value(enum table_number table, unsigned column, uint32_t value, struct buffer *row)
{
    size_t size = padding(table, column, value);
    put_be32(row, (uint32_t)(sizeof value + size));
    put_be32(row, value);
    memset(buffer_extend(row, size), (uint8_t)value, size);
}

uint32_t tables_value(enum table_number table, unsigned column, struct slice field)
{
    struct reader reader = reader_of(field);
    uint32_t word = read_be32(&reader);
    uint32_t value = read_be32(&reader);
    size_t size = padding(table, column, value);
    if (reader.failed || word != sizeof value + size || reader.left != size ||
        (size > 0 &&
         (reader.at[0] != (uint8_t)value || memcmp(reader.at, reader.at + 1, size - 1) != 0)))
        world_fail("the target was sent a value that the source never had");
    return value;
}

uint64_t tables_hash(enum table_number table, struct row row)
{
    return row.present ? XXH3_64bits_withSeed(&row.values, sizeof row.values, table) : 0;
}
