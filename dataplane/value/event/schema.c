#include "dataplane/value/event/form.h"

static void put_member(struct buffer *json, const char *name, const char *text)
{
    put_json_string(json, slice_of_text(name));
    put_u8(json, ':');
    put_json_string(json, slice_of_text(text));
}

void put_parameter(struct buffer *json, const char *name, int64_t number)
{
    put_json_string(json, slice_of_text(name));
    put_text(json, ":\"");
    put_decimal(json, number);
    put_u8(json, '"');
}

static void put_parameters(const struct event_value *value, struct buffer *json)
{
    size_t start = json->size;
    put_text(json, ",\"parameters\":{");
    size_t inside = json->size;
    value->form->put_parameters(value, json);
    if (json->size > inside)
        put_u8(json, '}');
    else
        json->size = start;
}

void event_value_put_schema(const struct event_value *value, bool is_optional, struct buffer *json)
{
    const struct event_form *form = value->form;
    put_member(json, "type", form->type);
    if (form->put_parts != NULL)
        form->put_parts(value, json);
    put_text(json, is_optional ? ",\"optional\":true" : ",\"optional\":false");
    if (form->name != NULL) {
        put_u8(json, ',');
        put_member(json, "name", form->name);
        put_text(json, ",\"version\":1");
    }
    if (form->doc != NULL) {
        put_u8(json, ',');
        put_member(json, "doc", form->doc);
    }
    if (form->put_parameters != NULL)
        put_parameters(value, json);
}
