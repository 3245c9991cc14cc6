/* The forms that are strings of a value's text. */
#include "dataplane/value/array.h"
#include "dataplane/value/event/form.h"

static void put_labels(const struct event_value *value, struct buffer *json)
{
    if (value->type->labels == NULL)
        return;
    struct transcoder transcoder = {.encoding = value->transcoder.encoding};
    put_text(json, "\"allowed\":");
    put_json_string(json, transcoder_convert(&transcoder, slice_of_text(value->type->labels)));
    transcoder_clear(&transcoder);
}

/* The string holds a JSON object. */
static bool write_hstore(struct event_value *value, struct slice bytes, struct buffer *json)
{
    struct reader pairs = reader_of(bytes);
    struct buffer object = {0};
    put_u8(&object, '{');
    for (bool first = true; pairs.left > 0 && !pairs.failed; first = false) {
        bool is_parted = first || read_if(&pairs, ", ");
        put_text(&object, first ? "" : ",");
        write_string(value, read_literal_member(&pairs, "=", &value->scratch), &object);
        bool has_arrow = read_if(&pairs, "=>");
        pairs.failed |= !is_parted || !has_arrow;
        put_u8(&object, ':');
        if (read_if(&pairs, "NULL"))
            put_text(&object, "null");
        else
            write_string(value, read_literal_member(&pairs, ",", &value->scratch), &object);
    }
    put_u8(&object, '}');
    put_json_string(json, buffer_slice(&object));
    buffer_free(&object);
    return !pairs.failed;
}

#define STRING_FORM(schema_name)                                           \
    .type = "string", .name = (schema_name), .from_text = write_reprinted, \
    .from_wire = write_printed

const struct event_form string_form = {STRING_FORM(NULL)};
const struct event_form json_form = {STRING_FORM("io.debezium.data.Json")};
const struct event_form xml_form = {STRING_FORM("io.debezium.data.Xml")};
const struct event_form ltree_form = {STRING_FORM("io.debezium.data.Ltree")};
const struct event_form tsvector_form = {STRING_FORM("io.debezium.data.Tsvector")};
const struct event_form uuid_form = {STRING_FORM("io.debezium.data.Uuid"),
                                     .placeholder = PLACEHOLDER_UUID};
const struct event_form enum_form = {STRING_FORM("io.debezium.data.Enum"),
                                     .put_parameters = put_labels};
const struct event_form hstore_form = {"string", "io.debezium.data.Json", write_hstore,
                                       .placeholder = PLACEHOLDER_HSTORE};
