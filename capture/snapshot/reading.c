#include "capture/snapshot/reading.h"

#include <inttypes.h>

#include "dataplane/base/lsn.h"

GArray *reading_columns(const struct reading *reading)
{
    const struct table_shape *shape = &reading->table->shape;
    GArray *columns = g_array_new(FALSE, FALSE, sizeof(size_t));
    for (int keys = 1; keys >= 0; keys--) {
        for (size_t index = 0; index < MIN(shape->column_count, reading->wanted.size); index++) {
            bool leads = reading->as_lines && (shape->columns[index].flags & COLUMN_KEY) != 0;
            if (reading->wanted.bytes[index] != 0 && leads == keys)
                g_array_append_val(columns, index);
        }
    }
    return columns;
}

static void append_history_value(const struct reading *reading, size_t index, GString *sql)
{
    size_t first = reading->table->shape.column_count - HISTORY_COLUMN_COUNT;
    if (index < first) /* A before-value. */
        g_string_append(sql, "NULL::text");
    else if (index == first + HISTORY_POSITION)
        g_string_append_printf(sql, "'" LSN_FORMAT "'::pg_lsn", LSN_PARTS(reading->position));
    else if (index == first + HISTORY_OPERATION)
        g_string_append(sql, "'load'::text");
    else
        g_string_append(sql, index == first + HISTORY_SEQUENCE ? "0::int8" : "now()");
}

static void append_value(const struct reading *reading, size_t index, bool as_text, GString *sql)
{
    const struct projection *projection = reading->projection;
    if (projection != NULL && index >= projection->count) {
        append_history_value(reading, index, sql);
        return;
    }
    const struct column *column = projection != NULL ? projection_origin(projection, index)
                                                     : &reading->table->shape.columns[index];
    sql_append_identifier(sql, column->name);
    /* Its output function would rewrite the declaration. */
    if (as_text && strcmp(column->type.schema, "pg_catalog") == 0 &&
        strcmp(column->type.name, "xml") == 0)
        g_string_append(sql, "::text");
}

/* The rows must be found by their places, and not through an index on a filter's column. */
static bool begin_copy(const struct reading *reading, struct pg *pg, const char *where,
                       struct error *error)
{
    bool as_text = reading->as_lines || table_needs_text(reading->table);
    g_autoptr(GArray) columns = reading_columns(reading);
    g_autoptr(GString) sql = g_string_new("COPY (SELECT ");
    g_string_append(sql, reading->as_lines ? "ctid" : "");
    g_string_append(sql, reading->with_partition ? ", tableoid" : "");
    for (unsigned index = 0; index < columns->len; index++) {
        g_string_append(sql, index > 0 || reading->as_lines ? ", " : "");
        append_value(reading, g_array_index(columns, size_t, index), as_text, sql);
    }
    bool filters = strcmp(reading->condition, "true") != 0;
    g_string_append_printf(sql, " FROM %s WHERE %s AND %s%s) TO STDOUT (FORMAT %s)", reading->rows,
                           where, reading->condition, filters ? " IS TRUE" : "",
                           as_text ? "text" : "binary");
    return pg_copy_begin(pg, sql->str, reading->table->shape.encoding, error);
}

bool reading_of_pages(const struct reading *reading, struct pg *pg, struct page_range pages,
                      struct error *error)
{
    if (pages.first == 0 && pages.end >= ALL_PAGES.end)
        return begin_copy(reading, pg, "true", error);
    g_autofree char *where =
        g_strdup_printf("ctid >= '(%" PRIu64 ",0)' AND ctid < '(%" PRIu64 ",0)'", pages.first,
                        MIN(pages.end, ALL_PAGES.end));
    return begin_copy(reading, pg, where, error);
}

char *places_sql(const uint64_t *places, size_t count)
{
    GString *sql = g_string_new("ctid OPERATOR(pg_catalog.=) ANY ('{");
    for (size_t index = 0; index < count; index++)
        g_string_append_printf(sql, "%s\"(%" PRIu64 ",%u)\"", index > 0 ? "," : "",
                               places[index] >> PLACE_ITEM_BITS, (uint16_t)places[index]);
    g_string_append(sql, "}'::pg_catalog.tid[])");
    return g_string_free(sql, FALSE);
}

bool reading_of_places(const struct reading *reading, struct pg *pg, const uint64_t *places,
                       size_t count, struct error *error)
{
    g_autofree char *where = places_sql(places, count);
    return begin_copy(reading, pg, where, error);
}

static uint64_t read_number(const char **at, char before)
{
    uint64_t number = 0;
    if (**at != before)
        return 0;
    for (++*at; g_ascii_isdigit(**at); ++*at)
        number = number * 10 + (uint64_t)(**at - '0');
    return number;
}

uint64_t place_parse(const char *text, const char **rest)
{
    uint64_t page = read_number(&text, '(');
    uint64_t item = read_number(&text, ',');
    if (rest != NULL)
        *rest = text + (*text == ')');
    return *text == ')' ? page << PLACE_ITEM_BITS | item : 0;
}

int place_compare(const void *left, const void *right)
{
    uint64_t one = *(const uint64_t *)left;
    uint64_t other = *(const uint64_t *)right;
    return (one > other) - (one < other);
}
