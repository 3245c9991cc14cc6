#include "dataplane/value/text.h"

#include "dataplane/message/encoding.h"
#include "dataplane/message/row.h"
#include "dataplane/value/scalar.h"

#define MICROSECONDS_FROM_1970_TO_2000 INT64_C(946684800000000)

enum {
    DIMENSION_LIMIT = 6
};

static bool is_plain(struct slice value)
{
    for (size_t index = 0; index < MIN(value.size, VALUE_TEXT_LIMIT); index++) {
        if (g_ascii_iscntrl(value.bytes[index]))
            return false;
    }
    return true;
}

static void append_value(scalar_printer print, struct slice value, GString *text)
{
    size_t start = text->len;
    struct reader reader = reader_of(value);
    if (print == NULL && is_plain(value))
        print = scalar_find_printer("text");
    if (print != NULL)
        print(&reader, text);
    if (print != NULL && reader_finished(&reader) &&
        memchr(text->str + start, 0, text->len - start) == NULL)
        return;
    g_string_truncate(text, start);
    reader = reader_of(value);
    scalar_print_hex(&reader, text);
}

static void append_element(scalar_printer print, struct slice field, GString *text)
{
    if (field_word(field) == FIELD_NULL) {
        g_string_append(text, "NULL");
        return;
    }
    g_autoptr(GString) element = g_string_new(NULL);
    append_value(print, field_value(field), element);
    bool quoted = element->len == 0 || g_ascii_strcasecmp(element->str, "NULL") == 0 ||
                  strpbrk(element->str, "{},\"\\ \t\n\r\v\f") != NULL;
    g_string_replace(element, "\\", "\\\\", 0);
    g_string_replace(element, "\"", "\\\"", 0);
    g_string_append_printf(text, quoted ? "\"%s\"" : "%s", element->str);
}

/* A brace for each dimension whose run of elements starts at that number. */
static void append_braces(const uint64_t *runs, size_t count, uint64_t number, char brace,
                          GString *text)
{
    for (size_t index = 0; index < count; index++) {
        if (number % runs[index] == 0)
            g_string_append_c(text, brace);
    }
}

/* Lower bounds are left out. False if it is no array after all. */
static bool append_array(scalar_printer print, struct slice value, GString *text)
{
    struct reader reader = reader_of(value);
    size_t count = read_be32(&reader);
    uint64_t runs[DIMENSION_LIMIT];
    read_be64(&reader); /* Its flags, and the elements' type. */
    for (size_t index = 0; index < MIN(count, DIMENSION_LIMIT); index++) {
        runs[index] = read_be32(&reader);
        read_be32(&reader);
        for (size_t outer = 0; outer < index; outer++)
            runs[outer] = MIN(runs[outer] * runs[index], (uint64_t)UINT32_MAX);
    }
    if (reader.failed || count > DIMENSION_LIMIT || (count > 0 && runs[0] == 0))
        return false;
    g_string_append(text, count == 0 ? "{}" : "");
    for (uint64_t number = 0; count > 0 && number < runs[0]; number++) {
        struct slice field = read_field(&reader);
        if (reader.failed || text->len > VALUE_TEXT_LIMIT)
            return !reader.failed;
        g_string_append(text, number > 0 ? "," : "");
        append_braces(runs, count, number, '{', text);
        append_element(print, field, text);
        append_braces(runs, count, number + 1, '}', text);
    }
    return reader_finished(&reader);
}

static void append_field(struct qualified_name type, struct slice field, GString *text)
{
    bool is_array = type.name[0] == '_' && !field_is_text(field);
    scalar_printer print = NULL;
    if (field_is_text(field))
        print = scalar_find_printer("text");
    else if (strcmp(type.schema, "pg_catalog") == 0)
        print = scalar_find_printer(type.name + is_array);
    if (is_array && append_array(print, field_value(field), text))
        return;
    g_string_truncate(text, 0);
    append_value(is_array ? NULL : print, field_value(field), text);
}

char *value_text(const struct table *table, size_t column, struct slice field)
{
    g_autoptr(GString) text = g_string_new(NULL);
    append_field(table->shape.columns[column].type, field, text);
    bool cut = text->len > VALUE_TEXT_LIMIT;
    g_string_truncate(text, VALUE_TEXT_LIMIT);
    g_autofree char *converted = encoding_to_utf8(table->shape.encoding, text->str);
    g_autofree char *valid = encoding_escape(converted, false);
    return g_strconcat(valid, cut ? "…" : "", NULL);
}

char *value_time_text(int64_t time)
{
    GString *text = g_string_new(NULL);
    scalar_append_timestamp((int64_t)((uint64_t)time - MICROSECONDS_FROM_1970_TO_2000), "+00",
                            text);
    return g_string_free(text, FALSE);
}
