#include "capture/catalog/live_rows.h"

#include <glib.h>

/* NULL gives the first, and follows the last. */
static const struct field *next_field(enum catalog_kind kind, const struct field *field)
{
    do
        field = catalog_next_field(field);
    while (field != NULL && (field->kind != kind || field->length == VARLENA_LENGTH));
    return field;
}

/* Names come in the server's own encoding, as the mirror has them, and all else in four bytes. */
char *catalog_query(enum catalog_kind kind)
{
    GString *sql = g_string_new(NULL);
    for (const struct field *field = NULL; (field = next_field(kind, field)) != NULL;) {
        g_string_append(sql, sql->len == 0 ? "SELECT " : ", ");
        if (field->length == NAME_SIZE)
            g_string_append_printf(sql, "convert_to(%s, getdatabaseencoding())", field->column);
        else
            g_string_append_printf(sql, "%s::%s", field->column,
                                   field->is_real ? "float4" : "int4");
    }
    g_string_append_printf(sql, " FROM %s%s", catalog_name(kind),
                           kind == CATALOG_ATTRIBUTE ? " WHERE attnum > 0" : "");
    return g_string_free(sql, FALSE);
}

void catalog_row_of_result(enum catalog_kind kind, const PGresult *result, int number,
                           union catalog_row *row)
{
    int column = 0;
    for (const struct field *field = NULL; (field = next_field(kind, field)) != NULL; column++) {
        uint8_t *member = (uint8_t *)row + field->offset;
        const char *value = PQgetvalue(result, number, column);
        if (field->length == NAME_SIZE) {
            memcpy(member, (const void *)&value, sizeof value);
            continue;
        }
        struct reader reader = reader_of(
            (struct slice){(const uint8_t *)value, (size_t)PQgetlength(result, number, column)});
        uint32_t word = read_be32(&reader);
        memcpy(member, &word, (size_t)field->length);
    }
}

bool catalog_rows_agree(enum catalog_kind kind, const union catalog_row *left,
                        const union catalog_row *right)
{
    for (const struct field *field = NULL; (field = next_field(kind, field)) != NULL;) {
        const void *one = (const uint8_t *)left + field->offset;
        const void *other = (const uint8_t *)right + field->offset;
        if (field->length == NAME_SIZE
                ? strcmp(*(const char *const *)one, *(const char *const *)other) != 0
                : memcmp(one, other, (size_t)field->length) != 0)
            return false;
    }
    return true;
}
