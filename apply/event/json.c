/* Debezium's messages, as Kafka Connect's JsonConverter writes them. */
#include "apply/event/dialect.h"

enum layout_spelling {
    ROWS_NAME, /* These two: members of "source". */
    OWN_NAME,
    VALUE_WRAPPER, /* These two: all that comes before the payload. */
    KEY_WRAPPER
};

/* An event's text from "source" on, around its ordinal, its table and its operation. */
enum origin_spelling {
    BEFORE_ORDINAL,
    BEFORE_TABLE,
    BEFORE_OPERATION,
    ENDING
};

#define FIELD(type, optional, name) \
    "{\"type\":\"" type "\",\"optional\":" #optional ",\"field\":\"" name "\"}"

/* clang-format off */
static const char source_schema[] =
    "{\"type\":\"struct\",\"fields\":["
    FIELD("string", false, "version") ","
    FIELD("string", false, "connector") ","
    FIELD("string", false, "name") ","
    FIELD("int64", false, "ts_ms") ","
    "{\"type\":\"string\",\"optional\":true,\"name\":\"io.debezium.data.Enum\",\"version\":1,"
    "\"parameters\":{\"allowed\":\"true,last,false,incremental\"},\"default\":\"false\","
    "\"field\":\"snapshot\"},"
    FIELD("string", false, "db") ","
    FIELD("string", true, "sequence") ","
    FIELD("int64", true, "ts_us") ","
    FIELD("int64", true, "ts_ns") ","
    FIELD("string", false, "schema") ","
    FIELD("string", false, "table") ","
    FIELD("int64", true, "txId") ","
    FIELD("int64", true, "lsn") ","
    FIELD("int64", true, "xmin")
    "],\"optional\":false,\"name\":\"io.debezium.connector.postgresql.Source\",\"field\":\"source\"}";

static const char envelope_schema[] =
    "{\"type\":\"struct\",\"fields\":["
    FIELD("string", false, "id") ","
    FIELD("int64", false, "total_order") ","
    FIELD("int64", false, "data_collection_order")
    "],\"optional\":true,\"name\":\"event.block\",\"version\":1,\"field\":\"transaction\"},"
    FIELD("string", false, "op") ","
    FIELD("int64", true, "ts_ms") ","
    FIELD("int64", true, "ts_us") ","
    FIELD("int64", true, "ts_ns");

static const char table_changes_schema[] =
    FIELD("int64", false, "ts_ms") ","
    FIELD("string", false, "databaseName") ","
    FIELD("string", false, "schemaName") ","
    FIELD("string", true, "ddl") ","
    "{\"type\":\"array\",\"items\":{\"type\":\"struct\",\"fields\":["
        FIELD("string", false, "type") ","
        FIELD("string", false, "id") ","
        FIELD("string", true, "reason") ","
        "{\"type\":\"struct\",\"fields\":["
            "{\"type\":\"array\",\"items\":{\"type\":\"string\",\"optional\":false},"
            "\"optional\":false,\"field\":\"primaryKeyColumnNames\"},"
            "{\"type\":\"array\",\"items\":{\"type\":\"struct\",\"fields\":["
                FIELD("string", false, "name") ","
                FIELD("string", false, "typeName") ","
                FIELD("string", false, "typeSchema") ","
                FIELD("int32", false, "typeModifier") ","
                FIELD("int32", false, "position") ","
                FIELD("boolean", false, "generated")
            "],\"optional\":false},\"optional\":false,\"field\":\"columns\"}"
        "],\"optional\":true,\"field\":\"table\"}"
    "],\"optional\":false},\"optional\":false,\"field\":\"tableChanges\"}";
/* clang-format on */

#define WRAPPER_START "{\"schema\":{\"type\":\"struct\",\"fields\":["
#define WRAPPER_END "},\"payload\":"
#define OWN_SCHEMA(name) "],\"optional\":false,\"name\":\"" name "\",\"version\":1" WRAPPER_END

static void put_quoted(struct buffer *json, const char *before, const char *text)
{
    put_text(json, before);
    put_json_string(json, slice_of_text(text));
}

static void put_number(struct buffer *json, const char *before, int64_t number)
{
    put_text(json, before);
    put_decimal(json, number);
}

static void close_wrapper(const struct event_style *style, struct buffer *json)
{
    if (style->has_wrapper)
        put_u8(json, '}');
}

/* ---- Layouts ---- */

/* A key that only a mapping vouches for may be null. */
static void put_column_schema(const struct layout_column *column, bool is_first,
                              struct buffer *json)
{
    put_text(json, is_first ? "{" : ",{");
    event_value_put_schema(column->value,
                           (column->column->flags & (COLUMN_KEY | COLUMN_CHOSEN_KEY)) != COLUMN_KEY,
                           json);
    put_quoted(json, ",\"field\":", column->name);
    put_u8(json, '}');
}

static void end_struct(const struct event_style *style, const struct layout *layout,
                       const char *kind, bool is_optional, struct buffer *json)
{
    g_autofree char *name = g_strjoin(".", style->prefix, layout->schema, layout->name, kind, NULL);
    put_text(json, is_optional ? "],\"optional\":true" : "],\"optional\":false");
    put_quoted(json, ",\"name\":", name);
}

static void spell_wrappers(const struct event_style *style, struct layout *layout)
{
    struct buffer *json = respell(layout->spellings, VALUE_WRAPPER);
    put_text(json, WRAPPER_START);
    for (int is_after = 0; is_after <= 1; is_after++) {
        put_text(json, "{\"type\":\"struct\",\"fields\":[");
        for (size_t index = 0; index < layout->count; index++)
            put_column_schema(&layout->columns[index], index == 0, json);
        end_struct(style, layout, "Value", true, json);
        put_text(json, is_after ? ",\"field\":\"after\"}," : ",\"field\":\"before\"},");
    }
    put_text(json, source_schema);
    put_u8(json, ',');
    put_text(json, envelope_schema);
    end_struct(style, layout, "Envelope", false, json);
    put_text(json, ",\"version\":2" WRAPPER_END);

    json = respell(layout->spellings, KEY_WRAPPER);
    put_text(json, WRAPPER_START);
    for (size_t index = 0; index < layout->key_count; index++)
        put_column_schema(&layout->columns[layout->key[index]], index == 0, json);
    end_struct(style, layout, "Key", false, json);
    put_text(json, WRAPPER_END);
}

static void spell_layout(const struct event_style *style, struct layout *layout)
{
    for (size_t index = 0; index < layout->count; index++) {
        put_quoted(&layout->columns[index].lead, ",", layout->columns[index].name);
        put_u8(&layout->columns[index].lead, ':');
    }
    put_quoted(&layout->spellings[ROWS_NAME], ",\"schema\":", layout->schema);
    put_quoted(&layout->spellings[ROWS_NAME], ",\"table\":", layout->name);
    put_quoted(&layout->spellings[OWN_NAME], ",\"schema\":", layout->own_schema);
    put_quoted(&layout->spellings[OWN_NAME], ",\"table\":", layout->own_name);
    if (style->has_wrapper)
        spell_wrappers(style, layout);
}

/* ---- Origins ---- */

static void put_finer_times(struct buffer *json, int64_t time)
{
    put_number(json, ",\"ts_us\":", time);
    put_number(json, ",\"ts_ns\":", time);
    put_text(json, time != 0 ? "000" : "");
}

static void put_source_start(const struct origin *origin, struct buffer *json)
{
    static const char *const causes[] = {[CAUSE_TRANSACTION] = ",\"snapshot\":\"false\"",
                                         [CAUSE_FIRST_SNAPSHOT] = ",\"snapshot\":\"true\"",
                                         [CAUSE_LATER_SNAPSHOT] = ",\"snapshot\":\"incremental\""};
    put_quoted(json,
               "\"source\":{\"version\":\"" TAILRACE_VERSION
               "\",\"connector\":\"postgresql\",\"name\":",
               origin->style->prefix);
    put_number(json, ",\"ts_ms\":", origin->time / 1000);
    put_text(json, causes[origin->cause]);
    put_quoted(json, ",\"db\":", origin->database);
}

static void put_source_end(const struct origin *origin, struct buffer *json)
{
    if (origin->xid != 0)
        put_number(json, ",\"txId\":", origin->xid);
    else
        put_text(json, ",\"txId\":null");
    put_number(json, ",\"lsn\":", (int64_t)origin->position);
    put_text(json, ",\"xmin\":null}");
}

static void spell_origin(struct origin *origin)
{
    struct buffer *json = respell(origin->spellings, BEFORE_ORDINAL);
    put_u8(json, ',');
    put_source_start(origin, json);
    put_text(json, ",");
    put_number(json, json_dialect.place_marks[0], (int64_t)origin->position);
    put_text(json, json_dialect.place_marks[1]);

    json = respell(origin->spellings, BEFORE_TABLE);
    put_text(json, "\\\"]\"");
    put_finer_times(json, origin->time);

    json = respell(origin->spellings, BEFORE_OPERATION);
    put_source_end(origin, json);
    put_text(json, ",\"transaction\":null,\"op\":\"");
}

static void spell_time(struct origin *origin)
{
    struct buffer *json = respell(origin->spellings, ENDING);
    put_number(json, "\",\"ts_ms\":", origin->now / 1000);
    put_finer_times(json, origin->now);
    put_u8(json, '}');
    close_wrapper(origin->style, json);
}

/* ---- Events ---- */

static bool put_member(const struct layout *layout, const struct layout_column *column,
                       const struct slice *row, struct buffer *json, struct error *error)
{
    put_buffer(json, &column->lead);
    return event_value_put_json(column->value, row[column->place], json, error) ||
           layout_blame(layout, column, error);
}

/* Each member begins with a comma, and the first one's becomes the brace. */
static void close_object(struct buffer *json, size_t start)
{
    if (json->size == start)
        put_u8(json, '{');
    json->bytes[start] = '{';
    put_u8(json, '}');
}

static bool put_row(const struct layout *layout, const struct slice *row, struct buffer *json,
                    struct error *error)
{
    if (row == NULL) {
        put_text(json, "null");
        return true;
    }
    size_t start = json->size;
    for (size_t index = 0; index < layout->count; index++) {
        const struct layout_column *column = &layout->columns[index];
        if (row[column->place].size != 0 && !put_member(layout, column, row, json, error))
            return false;
    }
    close_object(json, start);
    return true;
}

static bool put_event(const struct event *event, struct buffer *json, struct error *error)
{
    const struct layout *layout = event->layout;
    const struct buffer *spellings = event->origin->spellings;
    put_buffer(json, &layout->spellings[VALUE_WRAPPER]);
    put_text(json, "{\"before\":");
    if (!put_row(layout, event->before, json, error))
        return false;
    put_text(json, ",\"after\":");
    if (!put_row(layout, event->after, json, error))
        return false;
    put_buffer(json, &spellings[BEFORE_ORDINAL]);
    put_decimal(json, (int64_t)event->ordinal);
    put_buffer(json, &spellings[BEFORE_TABLE]);
    put_buffer(json, &layout->spellings[event_goes_by_own_name(event) ? OWN_NAME : ROWS_NAME]);
    put_buffer(json, &spellings[BEFORE_OPERATION]);
    put_u8(json, (uint8_t) "cudtr"[event->operation]);
    put_buffer(json, &spellings[ENDING]);
    return true;
}

static bool put_key(const struct event *event, const struct slice *row, struct buffer *json,
                    struct error *error)
{
    const struct layout *layout = event->layout;
    put_buffer(json, &layout->spellings[KEY_WRAPPER]);
    size_t start = json->size;
    for (size_t index = 0; index < layout->key_count; index++) {
        if (!put_member(layout, &layout->columns[layout->key[index]], row, json, error))
            return false;
    }
    close_object(json, start);
    close_wrapper(event->origin->style, json);
    return true;
}

/* ---- Other messages ---- */

static void put_segment(const struct origin *origin, struct segment segment, struct slice events,
                        struct buffer *json)
{
    put_number(json, "{\"id\":\"", origin->xid);
    put_number(json, ":", (int64_t)origin->position);
    put_number(json, "\",\"ts_ms\":", origin->time / 1000);
    put_text(json, segment.is_first ? ",\"first\":true" : ",\"first\":false");
    put_text(json, segment.is_last ? ",\"last\":true" : ",\"last\":false");
    put_text(json, ",\"events\":[");
    put_slice(json, events);
    put_text(json, "]}");
}

static void put_definition(const struct layout *layout, struct buffer *json)
{
    put_text(json, "{\"primaryKeyColumnNames\":[");
    for (size_t index = 0; index < layout->key_count; index++)
        put_quoted(json, index > 0 ? "," : "", layout->columns[layout->key[index]].name);
    put_text(json, "],\"columns\":[");
    for (size_t index = 0; index < layout->count; index++) {
        const struct column *column = layout->columns[index].column;
        g_autofree char *type = encoding_escape(column->type.name, false);
        g_autofree char *schema = encoding_escape(column->type.schema, false);
        put_quoted(json, index > 0 ? ",{\"name\":" : "{\"name\":", layout->columns[index].name);
        put_quoted(json, ",\"typeName\":", type);
        put_quoted(json, ",\"typeSchema\":", schema);
        put_number(json, ",\"typeModifier\":", column->type_modifier);
        put_number(json, ",\"position\":", (int64_t)index + 1);
        put_text(json, (column->flags & COLUMN_GENERATED) != 0 ? ",\"generated\":true}"
                                                               : ",\"generated\":false}");
    }
    put_text(json, "]}");
}

static void put_schema(const struct origin *origin, const struct layout *layout, const char *gone,
                       struct buffer *json)
{
    if (origin->style->has_wrapper) {
        put_text(json, WRAPPER_START);
        put_text(json, source_schema);
        put_u8(json, ',');
        put_text(json, table_changes_schema);
        put_text(json, OWN_SCHEMA("tailrace.SchemaChangeValue"));
    }
    put_u8(json, '{');
    put_source_start(origin, json);
    put_text(json, ",\"sequence\":null");
    put_finer_times(json, origin->time);
    put_buffer(json, &layout->spellings[gone != NULL ? OWN_NAME : ROWS_NAME]);
    put_source_end(origin, json);
    put_number(json, ",\"ts_ms\":", origin->now / 1000);
    put_quoted(json, ",\"databaseName\":", origin->database);
    put_quoted(json, ",\"schemaName\":", gone != NULL ? layout->own_schema : layout->schema);
    put_quoted(json, ",\"ddl\":null,\"tableChanges\":[{\"type\":", gone != NULL ? "DROP" : "ALTER");
    put_quoted(json, ",\"id\":", layout->label);
    if (gone != NULL) {
        put_quoted(json, ",\"reason\":", gone);
        put_text(json, ",\"table\":null");
    } else {
        put_text(json, ",\"reason\":null,\"table\":");
        put_definition(layout, json);
    }
    put_text(json, "}]}");
    close_wrapper(origin->style, json);
}

static void put_heartbeat(const struct origin *origin, struct buffer *json)
{
    if (origin->style->has_wrapper)
        put_text(json, WRAPPER_START FIELD("int64", false, "ts_ms")
                           OWN_SCHEMA("io.debezium.connector.common.Heartbeat"));
    put_number(json, "{\"ts_ms\":", origin->now / 1000);
    put_u8(json, '}');
    close_wrapper(origin->style, json);
}

static void put_own_key(const struct event_style *style, struct buffer *json)
{
    if (style->has_wrapper)
        put_text(json, WRAPPER_START FIELD("string", false, "serverName")
                           OWN_SCHEMA("io.debezium.connector.common.ServerNameKey"));
    put_quoted(json, "{\"serverName\":", style->prefix);
    put_u8(json, '}');
    close_wrapper(style, json);
}

const struct dialect json_dialect = {
    .spell_layout = spell_layout,
    .spell_origin = spell_origin,
    .spell_time = spell_time,
    .put_event = put_event,
    .put_key = put_key,
    .put_segment = put_segment,
    .separator = ",",
    .put_schema = put_schema,
    .put_heartbeat = put_heartbeat,
    .put_own_key = put_own_key,
    .place_marks = {"\"sequence\":\"[\\\"", "\\\",\\\""},
};
