#include "apply/plan/array.h"

/* Nulls alone go as text, which every type has. */
static bool is_binary(struct folded_row *const *rows, size_t count, size_t index)
{
    for (size_t row = 0; row < count; row++) {
        if (field_word(rows[row]->fields[index]) != FIELD_NULL)
            return !field_is_text(rows[row]->fields[index]);
    }
    return false;
}

bool array_can_hold(const struct bound_column *column, struct folded_row *const *rows, size_t count,
                    size_t index)
{
    return column->array_type != 0 ||
           (column->text_cast[0] != '\0' && !is_binary(rows, count, index));
}

static void put_binary(uint32_t type, struct folded_row *const *rows, size_t count, size_t index,
                       struct buffer *parameters)
{
    size_t start = field_begin(parameters);
    put_be32(parameters, 1); /* Dimensions. */
    put_be32(parameters, 1); /* May hold nulls. */
    put_be32(parameters, type);
    put_be32(parameters, (uint32_t)count);
    put_be32(parameters, 1); /* Lower bound. */
    for (size_t row = 0; row < count; row++)
        put_slice(parameters, rows[row]->fields[index]);
    field_end(parameters, start);
}

/* In no server encoding can a quote or a backslash be part of another character. */
static void put_element(struct slice field, struct buffer *parameters)
{
    if (field_word(field) == FIELD_NULL) {
        put_bytes(parameters, "NULL", strlen("NULL"));
        return;
    }
    struct slice text = field_value(field);
    uint8_t *out = buffer_extend(parameters, 2 * text.size + 2);
    *out++ = '"';
    for (size_t at = 0; at < text.size; at++) {
        if (text.bytes[at] == '"' || text.bytes[at] == '\\')
            *out++ = '\\';
        *out++ = text.bytes[at];
    }
    *out++ = '"';
    parameters->size = (size_t)(out - parameters->bytes);
}

static void put_text(int delimiter, struct folded_row *const *rows, size_t count, size_t index,
                     struct buffer *parameters)
{
    size_t start = field_begin(parameters);
    for (size_t row = 0; row < count; row++) {
        put_u8(parameters, row == 0 ? '{' : (uint8_t)delimiter);
        put_element(rows[row]->fields[index], parameters);
    }
    put_u8(parameters, '}');
    field_end_text(parameters, start);
    put_u8(parameters, 0); /* As pg_put_parameter does. */
}

void array_put(const struct bound_column *column, struct folded_row *const *rows, size_t count,
               size_t index, struct buffer *parameters)
{
    if (is_binary(rows, count, index))
        put_binary(column->type, rows, count, index, parameters);
    else
        put_text(column->array_type != 0 ? column->delimiter : ',', rows, count, index, parameters);
}
