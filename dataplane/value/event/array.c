/* An array is a JSON array, nested if it has several dimensions. JSON has no lower bounds, so one
 * that does not start at 1 is a string of its text. */
#include "dataplane/value/array.h"

#include "dataplane/value/event/form.h"

static bool write_wire_array(struct event_value *value, struct slice bytes, struct buffer *json)
{
    struct reader wire = reader_of(bytes);
    struct array_header header = read_array_header(&wire);
    if (header.has_bounds)
        return write_printed(value, bytes, json);
    put_u8(json, '[');
    for (size_t number = 0; number < header.count; number++) {
        array_put_separator(&header, number, "],[", json);
        if (read_null_member(&wire)) {
            put_text(json, "null");
            continue;
        }
        struct slice element = read_slice(&wire, read_be32(&wire));
        if (wire.failed || !write_wire(value->element, element, json))
            return false;
    }
    array_put_end(&header, ']', json);
    return reader_finished(&wire);
}

static bool write_array(struct event_value *value, struct slice bytes, struct buffer *json)
{
    static const char *const signs[] = {
        [PIECE_OPEN] = "[", [PIECE_CLOSE] = "]", [PIECE_DELIMITER] = ",", [PIECE_NULL] = "null"};
    struct reader text = reader_of(bytes);
    if (read_array_bounds(&text).size > 0)
        return write_reprinted(value, bytes, json);
    struct array_literal literal = {&text, &value->scratch, .delimiter = value->type->delimiter};
    struct slice piece;
    for (enum array_piece kind; (kind = array_literal_next(&literal, &piece)) != PIECE_END;) {
        if (kind != PIECE_ELEMENT)
            put_text(json, signs[kind]);
        else if (!value->element->form->from_text(value->element, piece, json))
            return false;
    }
    return reader_finished(&text);
}

static void put_items(const struct event_value *value, struct buffer *json)
{
    put_text(json, ",\"items\":{");
    event_value_put_schema(value->element, true, json);
    put_u8(json, '}');
}

const struct event_form array_form = {.type = "array",
                                      .from_text = write_array,
                                      .from_wire = write_wire_array,
                                      .placeholder = PLACEHOLDER_ARRAY,
                                      .put_parts = put_items};
