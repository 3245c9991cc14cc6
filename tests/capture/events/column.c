#include "tests/capture/events/column.h"

#include <jansson.h>

#include "capture/snapshot/inventory.h"
#include "dataplane/message/row.h"

void source_open(struct source *source, const char *database)
{
    struct error error;
    source->database = (struct database){.node = "source", .connection_string = database};
    source->pg = pg_connect(&source->database, PG_MODE_SQL, "test", &error);
    cr_assert_not_null(source->pg, "%s", error.text);
    source->session = pg_connection(source->pg);
    sql_session_run(source->session, "SET client_min_messages = error; SET TimeZone = UTC;"
                                     "SET search_path = public");
}

struct table *source_describe(struct source *source)
{
    struct error error;
    struct selection *selection = selection_new("public.t", NULL, &error);
    g_autoptr(inventory_handle) inventory = inventory_take(source->pg, selection, &error);
    cr_assert_not_null(inventory, "%s", error.text);
    selection_free(selection);
    return table_retain(((struct source_table *)inventory->tables->pdata[0])->table);
}

PGresult *source_values(struct source *source, bool as_text)
{
    g_autofree char *before = g_strdup(PQparameterStatus(source->session, "client_encoding"));
    PQsetClientEncoding(source->session, pg_identity(source->pg)->encoding);
    PGresult *values = PQexecParams(source->session, "SELECT v FROM t ORDER BY ctid", 0, NULL, NULL,
                                    NULL, NULL, !as_text);
    cr_assert_gt(PQntuples(values), 0, "%s", PQerrorMessage(source->session));
    PQsetClientEncoding(source->session, before);
    return values;
}

GBytes *field_of_bytes(struct slice value, bool is_text)
{
    uint8_t *field = g_malloc(FIELD_WORD_SIZE + value.size);
    store_be32(field, (uint32_t)value.size | (is_text ? FIELD_TEXT : 0));
    memcpy(field + FIELD_WORD_SIZE, value.bytes, value.size);
    return g_bytes_new_take(field, FIELD_WORD_SIZE + value.size);
}

GBytes *field_of_row(const PGresult *values, int row)
{
    return field_of_bytes((struct slice){(const uint8_t *)PQgetvalue(values, row, 0),
                                         (size_t)PQgetlength(values, row, 0)},
                          PQfformat(values, 0) == 0);
}

struct slice slice_of_field(GBytes *field)
{
    return (struct slice){g_bytes_get_data(field, NULL), g_bytes_get_size(field)};
}

static char *finish(bool accepted, struct buffer *output, const struct error *error)
{
    if (!accepted && (output->size != 0 || error->kind != ERROR_OPERATOR))
        cr_assert_fail("a refusal left output, or no error");
    put_u8(output, 0);
    if (!g_utf8_validate((char *)output->bytes, -1, NULL))
        cr_assert_fail("the output is not UTF-8");
    if (!accepted)
        buffer_free(output);
    return (char *)output->bytes;
}

char *json_of_field(struct event_value *value, GBytes *field)
{
    struct buffer output = {0};
    struct error error;
    char *json = finish(event_value_put_json(value, slice_of_field(field), &output, &error),
                        &output, &error);
    if (json == NULL)
        return NULL;
    json_error_t problem;
    json_auto_t *parsed =
        json_loads(json, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &problem);
    if ((parsed == NULL && json_error_code(&problem) != json_error_numeric_overflow) ||
        strchr(json, '\n') != NULL)
        cr_assert_fail("%.200s is not a line of JSON", json);
    return json;
}

char *text_of_field(struct event_value *value, GBytes *field)
{
    struct buffer output = {0};
    struct error error;
    return finish(event_value_put_text(value, slice_of_field(field), &output, &error), &output,
                  &error);
}
