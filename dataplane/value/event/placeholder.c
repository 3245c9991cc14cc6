/* What stands for a large value that the source did not log. It is Debezium's text, or its bytes in
 * whatever shape the column's schema allows. */
#include "dataplane/value/event/form.h"

#define UNAVAILABLE "__debezium_unavailable_value"
/* The UUID of version 3 that Java makes of it. */
#define UNAVAILABLE_UUID "b68a35a7-17ad-35b3-af2a-ae46edb4545a"

static const uint8_t unavailable[sizeof UNAVAILABLE - 1] = UNAVAILABLE;

static void put_bytes_between(const char *before, const char *after, struct buffer *json)
{
    put_text(json, before);
    put_base64(json, (struct slice){unavailable, sizeof unavailable});
    put_text(json, after);
}

static void put_numbers(bool with_places, struct buffer *json)
{
    for (size_t index = 0; index < sizeof unavailable; index++) {
        put_u8(json, index > 0 ? ',' : '[');
        if (with_places) {
            put_u8(json, '[');
            put_decimal(json, (int64_t)index + 1);
            put_u8(json, ',');
        }
        put_decimal(json, unavailable[index]);
        put_text(json, with_places ? "]" : "");
    }
    put_u8(json, ']');
}

static void put_flags(struct buffer *json)
{
    for (size_t bit = 0; bit < 8 * sizeof unavailable; bit++) {
        put_u8(json, bit > 0 ? ',' : '[');
        put_text(json, (unavailable[bit / 8] & 0x80 >> bit % 8) != 0 ? "true" : "false");
    }
    put_u8(json, ']');
}

static void put_array(const struct event_value *element, struct buffer *json)
{
    if (element->form->placeholder == PLACEHOLDER_NUMBERS) {
        put_numbers(false, json);
    } else if (element->form->placeholder == PLACEHOLDER_FLAGS) {
        put_flags(json);
    } else {
        put_u8(json, '[');
        put_placeholder(element, json);
        put_u8(json, ']');
    }
}

void put_placeholder(const struct event_value *value, struct buffer *json)
{
    switch (value->form->placeholder) {
    case PLACEHOLDER_STRING:
    case PLACEHOLDER_NUMBERS: /* By themselves, these two are too short to be left out. */
    case PLACEHOLDER_FLAGS:
        put_text(json, "\"" UNAVAILABLE "\"");
        break;
    case PLACEHOLDER_BYTES:
        put_bytes_between("", "", json);
        break;
    case PLACEHOLDER_UUID:
        put_text(json, "\"" UNAVAILABLE_UUID "\"");
        break;
    case PLACEHOLDER_HSTORE:
        put_json_string(json, slice_of_text("{\"" UNAVAILABLE "\":\"" UNAVAILABLE "\"}"));
        break;
    case PLACEHOLDER_DECIMAL:
        put_bytes_between("{\"scale\":0,\"value\":", "}", json);
        break;
    case PLACEHOLDER_POINT:
        put_bytes_between("{\"x\":0.0,\"y\":0.0,\"wkb\":", ",\"srid\":null}", json);
        break;
    case PLACEHOLDER_VECTOR:
        put_numbers(false, json);
        break;
    case PLACEHOLDER_SPARSE_VECTOR:
        put_text(json, "{\"dimensions\":0,\"vector\":");
        put_numbers(true, json);
        put_u8(json, '}');
        break;
    case PLACEHOLDER_ARRAY:
        put_array(value->element, json);
        break;
    }
}
