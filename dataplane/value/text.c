#include "dataplane/value/text.h"

#include "dataplane/message/row.h"
#include "dataplane/value/calendar.h"
#include "dataplane/value/print/print.h"
#include "dataplane/value/spelling.h"
#include "dataplane/value/transcoder.h"

static bool is_plain(struct slice value)
{
    for (size_t index = 0; index < MIN(value.size, VALUE_TEXT_LIMIT); index++) {
        if (g_ascii_iscntrl(value.bytes[index]))
            return false;
    }
    return true;
}

static bool print_field(const struct value_type *type, struct slice field, struct buffer *text)
{
    struct slice value = field_value(field);
    if (field_is_text(field) || (type->kind == KIND_OPAQUE && is_plain(value)))
        return print_scalar(KIND_TEXT, value, VALUE_TEXT_LIMIT, text);
    if (type->kind != KIND_BOOLEAN || value.size != 1)
        return print_value(type, value, VALUE_TEXT_LIMIT, text);
    put_text(text, value.bytes[0] != 0 ? "true" : "false");
    return true;
}

char *value_text(const struct table *table, size_t column, struct slice field)
{
    struct value_type type = value_type_of(&table->shape.columns[column], NULL);
    struct buffer text = {0};
    if (!print_field(&type, field, &text) ||
        (text.size > 0 && memchr(text.bytes, 0, text.size) != NULL)) {
        text.size = 0;
        print_scalar(KIND_BYTEA, field_value(field), VALUE_TEXT_LIMIT, &text);
    }
    struct transcoder transcoder = {.encoding = table->shape.encoding};
    struct buffer shown = {0};
    put_slice(&shown,
              transcoder_convert(&transcoder,
                                 (struct slice){text.bytes, MIN(text.size, VALUE_TEXT_LIMIT)}));
    put_string(&shown, text.size > VALUE_TEXT_LIMIT ? "…" : "");
    transcoder_clear(&transcoder);
    buffer_free(&text);
    value_type_clear(&type);
    return (char *)shown.bytes;
}

char *value_time_text(int64_t time)
{
    struct buffer text = {0};
    print_instant((int64_t)((uint64_t)time - MICROSECONDS_FROM_1970_TO_2000), "+00", &text);
    put_u8(&text, 0);
    return (char *)text.bytes;
}
