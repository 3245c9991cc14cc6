#include "dataplane/message/row.h"
#include "dataplane/value/event/form.h"
#include "dataplane/value/print/print.h"

enum {
    MILLISECOND_DIGITS = 3
};

/* Any kind that is not here, or in choose_form, is shown by its text. */
static const struct event_form *const forms[KIND_COUNT] = {
    [KIND_BOOLEAN] = &boolean_form, [KIND_INT2] = &int16_form,
    [KIND_INT4] = &int32_form,      [KIND_INT8] = &int64_form,
    [KIND_OID] = &int64_form,       [KIND_FLOAT4] = &float_form,
    [KIND_FLOAT8] = &double_form,   [KIND_ENUM] = &enum_form,
    [KIND_JSON] = &json_form,       [KIND_JSONB] = &json_form,
    [KIND_LTREE] = &ltree_form,     [KIND_XML] = &xml_form,
    [KIND_BYTEA] = &bytes_form,     [KIND_UUID] = &uuid_form,
    [KIND_DATE] = &date_form,       [KIND_TIMESTAMPTZ] = &zoned_timestamp_form,
    [KIND_POINT] = &point_form,     [KIND_TSVECTOR] = &tsvector_form,
    [KIND_HSTORE] = &hstore_form,   [KIND_VECTOR] = &vector_form,
    [KIND_HALFVEC] = &halfvec_form, [KIND_SPARSEVEC] = &sparsevec_form,
    [KIND_ARRAY] = &array_form,
};

static const struct event_form *choose_form(enum value_kind kind, int32_t modifier,
                                            unsigned choices)
{
    bool in_milliseconds = modifier >= 0 && modifier <= MILLISECOND_DIGITS;
    bool as_string = (choices & VALUES_DECIMAL_STRINGS) != 0;
    bool is_exact = (choices & VALUES_EXACT) != 0;
    switch (kind) {
    case KIND_INTERVAL:
        return is_exact ? &interval_form : &duration_form;
    case KIND_TIMETZ:
        return is_exact ? &zoned_time_form : &universal_time_form;
    case KIND_VARBIT:
        return is_exact ? &string_form : &varying_bits_form;
    case KIND_NUMERIC:
        if (as_string)
            return &decimal_string_form;
        return modifier >= 0 ? &decimal_form : &variable_decimal_form;
    case KIND_MONEY:
        return as_string ? &money_string_form : &money_form;
    case KIND_TIME:
        return in_milliseconds ? &time_form : &micro_time_form;
    case KIND_TIMESTAMP:
        return in_milliseconds ? &timestamp_form : &micro_timestamp_form;
    case KIND_BIT:
        if (modifier < 1)
            return &string_form;
        return modifier == 1 ? &bit_form : &bits_form;
    default:
        return forms[kind] != NULL ? forms[kind] : &string_form;
    }
}

struct event_value *event_value_new(const struct table *table, size_t column, unsigned choices)
{
    struct event_value *whole = g_new0(struct event_value, 1);
    int32_t modifier;
    whole->column = &table->shape.columns[column];
    whole->column_type = value_type_of(whole->column, &modifier);
    const struct value_type *type = &whole->column_type;
    for (struct event_value *value = whole; value != NULL; value = value->element) {
        value->type = type;
        value->form = choose_form(type->kind, modifier, choices);
        value->modifier = modifier;
        value->transcoder.encoding = table->shape.encoding;
        value->element = type->kind == KIND_ARRAY ? g_new0(struct event_value, 1) : NULL;
        type = type->members;
    }
    return whole;
}

bool event_value_is_lossy(const struct event_value *value)
{
    return value->form == &duration_form || value->form == &universal_time_form ||
           value->form == &varying_bits_form ||
           (value->element != NULL && event_value_is_lossy(value->element));
}

void event_value_free(struct event_value *value)
{
    if (value == NULL)
        return;
    event_value_free(value->element);
    transcoder_clear(&value->transcoder);
    buffer_free(&value->printed);
    buffer_free(&value->scratch);
    value_type_clear(&value->column_type);
    g_free(value);
}

/* `*text` is in the source's encoding, and borrowed until the next call. */
static bool find_text(struct event_value *value, struct slice bytes, bool is_text,
                      struct slice *text)
{
    const struct value_type *type = value->type;
    *text = bytes;
    if (is_text ? !type->has_zone && type->kind != KIND_XML : type->kind == KIND_TEXT)
        return true;
    value->printed.size = 0;
    bool sound =
        (is_text ? reprint_value : print_value)(type, bytes, PRINT_SIZE_LIMIT, &value->printed);
    *text = buffer_slice(&value->printed);
    return sound && text->size <= PRINT_SIZE_LIMIT;
}

bool write_wire(struct event_value *value, struct slice bytes, struct buffer *json)
{
    if (value->form->from_wire != NULL)
        return value->form->from_wire(value, bytes, json);
    return find_text(value, bytes, false, &bytes) && value->form->from_text(value, bytes, json);
}

bool write_string(struct event_value *value, struct slice bytes, struct buffer *json)
{
    put_json_string(json, transcoder_convert(&value->transcoder, bytes));
    return true;
}

bool write_printed(struct event_value *value, struct slice bytes, struct buffer *json)
{
    return find_text(value, bytes, false, &bytes) && write_string(value, bytes, json);
}

bool write_reprinted(struct event_value *value, struct slice bytes, struct buffer *json)
{
    return find_text(value, bytes, true, &bytes) && write_string(value, bytes, json);
}

/* A column must not keep the memory that its largest value needed. */
static void release_large_buffers(struct event_value *value)
{
    for (; value != NULL; value = value->element) {
        buffer_reset(&value->printed);
        buffer_reset(&value->scratch);
        buffer_reset(&value->transcoder.converted);
    }
}

static bool refuse(struct event_value *value, struct slice field, struct error *error)
{
    g_autofree char *type = qualified_name_text(value->column->type);
    bool too_long = value->printed.size > PRINT_SIZE_LIMIT;
    release_large_buffers(value);
    if (too_long)
        return fail(error, ERROR_OPERATOR,
                    "a value of type %s is longer than 1 GB as text; leave the column out", type);
    if (value->type->kind == KIND_OPAQUE)
        return fail(error, ERROR_OPERATOR,
                    "a value of type %s is in binary form, and was captured without a description "
                    "of that type; leave the column out",
                    type);
    return fail(error, ERROR_OPERATOR, "a value of type %s, of %zu bytes, is malformed", type,
                field_value(field).size);
}

static bool finish(struct event_value *value, struct slice field)
{
    const size_t large = 64 << 10;
    if (field.size > large || value->printed.capacity > large)
        release_large_buffers(value);
    return true;
}

bool event_value_put_json(struct event_value *value, struct slice field, struct buffer *json,
                          struct error *error)
{
    if (field_word(field) == FIELD_NULL) {
        put_text(json, "null");
        return true;
    }
    if (field_word(field) == FIELD_UNCHANGED) {
        put_placeholder(value, json);
        return true;
    }
    size_t start = json->size;
    json_writer *writer = field_is_text(field) ? value->form->from_text : write_wire;
    if (writer(value, field_value(field), json))
        return finish(value, field);
    json->size = start;
    return refuse(value, field, error);
}

bool event_value_put_text(struct event_value *value, struct slice field, struct buffer *text,
                          struct error *error)
{
    struct slice printed;
    if (!find_text(value, field_value(field), field_is_text(field), &printed))
        return refuse(value, field, error);
    put_slice(text, transcoder_convert(&value->transcoder, printed));
    return finish(value, field);
}
