/* Messages as XML, each a document on one line. docs/events.xsd is their schema. */
#include "apply/event/dialect.h"
#include "dataplane/base/log.h"
#include "dataplane/message/row.h"

#define NAMESPACE " xmlns=\"urn:tailrace:events:1\""

enum layout_spelling {
    ROWS_NAME,
    OWN_NAME
};

enum origin_spelling {
    WHENCE,
    WHEN
};

/* XML 1.0 has no way to write these, not even by number. */
static bool is_forbidden(const uint8_t *at, size_t left)
{
    return at[0] < ' ' ? at[0] != '\t' && at[0] != '\n' && at[0] != '\r'
                       : at[0] == 0xEF && left >= 3 && at[1] == 0xBF && at[2] >= 0xBE;
}

static const char *entity_of(uint8_t byte)
{
    static const char *const entities['>' + 1] = {
        ['\t'] = "&#9;", ['\n'] = "&#10;", ['\r'] = "&#13;", ['"'] = "&quot;",
        ['&'] = "&amp;", ['<'] = "&lt;",   ['>'] = "&gt;"};
    return byte <= '>' ? entities[byte] : NULL;
}

static void put_escaped(struct buffer *xml, struct slice text)
{
    size_t start = 0;
    for (size_t index = 0; index < text.size; index++) {
        const char *entity = entity_of(text.bytes[index]);
        if (entity == NULL)
            continue;
        put_bytes(xml, text.bytes + start, index - start);
        put_text(xml, entity);
        start = index + 1;
    }
    put_bytes(xml, text.bytes + start, text.size - start);
}

static bool looks_escaped(const char *text)
{
    return g_str_has_prefix(text, "_x") && strspn(text + 2, "0123456789ABCDEF") == 4 &&
           text[6] == '_';
}

/* A name's forbidden characters are written as in SQL/XML. */
static void put_attribute(struct buffer *xml, const char *name, const char *text)
{
    put_u8(xml, ' ');
    put_text(xml, name);
    put_text(xml, "=\"");
    for (const char *next = NULL; *text != '\0'; text = next) {
        next = g_utf8_next_char(text);
        struct slice character = {(const uint8_t *)text, (size_t)(next - text)};
        char escape[sizeof "_x0000_"];
        if (is_forbidden(character.bytes, character.size) || looks_escaped(text)) {
            g_snprintf(escape, sizeof escape, "_x%04X_", g_utf8_get_char(text));
            put_text(xml, escape);
        } else {
            put_escaped(xml, character);
        }
    }
    put_u8(xml, '"');
}

static void put_number(struct buffer *xml, const char *before, int64_t number)
{
    put_text(xml, before);
    put_decimal(xml, number);
    put_u8(xml, '"');
}

static void put_time(struct buffer *xml, const char *name, int64_t time)
{
    g_autofree char *text = log_time_text(time);
    put_attribute(xml, name, text);
}

static void spell_layout(const struct event_style *style, struct layout *layout)
{
    (void)style;
    for (size_t index = 0; index < layout->count; index++) {
        struct layout_column *column = &layout->columns[index];
        g_autofree char *type = encoding_escape(column->column->type.name, false);
        put_text(&column->lead, "<column");
        put_attribute(&column->lead, "name", column->name);
        put_attribute(&column->lead, "type", type);
        put_text(&column->lead, (column->column->flags & COLUMN_KEY) != 0 ? " key=\"true\"" : "");
    }
    put_attribute(&layout->spellings[ROWS_NAME], "schema", layout->schema);
    put_attribute(&layout->spellings[ROWS_NAME], "table", layout->name);
    put_attribute(&layout->spellings[OWN_NAME], "schema", layout->own_schema);
    put_attribute(&layout->spellings[OWN_NAME], "table", layout->own_name);
}

static void spell_origin(struct origin *origin)
{
    struct buffer *xml = respell(origin->spellings, WHENCE);
    put_attribute(xml, "source", origin->style->prefix);
    put_attribute(xml, "database", origin->database);
    put_time(xml, "committed", origin->time);
    if (origin->cause == CAUSE_TRANSACTION)
        put_number(xml, " xid=\"", origin->xid);
    else
        put_attribute(xml, "snapshot",
                      origin->cause == CAUSE_FIRST_SNAPSHOT ? "initial" : "incremental");
    put_number(xml, xml_dialect.place_marks[0], (int64_t)origin->position);
}

static void spell_time(struct origin *origin)
{
    put_time(respell(origin->spellings, WHEN), "published", origin->now);
}

/* ---- Events ---- */

static void put_content(struct buffer *xml, struct slice text)
{
    bool is_writable = true;
    for (size_t index = 0; is_writable && index < text.size; index++)
        is_writable = !is_forbidden(text.bytes + index, text.size - index);
    g_autofree char *encoded = is_writable ? NULL : g_base64_encode(text.bytes, text.size);
    put_text(xml, is_writable ? ">" : " encoding=\"base64\">");
    if (is_writable)
        put_escaped(xml, text);
    else
        put_text(xml, encoded);
    put_text(xml, "</column>");
}

static bool put_column(const struct layout *layout, const struct layout_column *column,
                       struct slice field, struct buffer *scratch, struct buffer *xml,
                       struct error *error)
{
    put_buffer(xml, &column->lead);
    if (field_word(field) >= FIELD_UNCHANGED) {
        put_text(xml,
                 field_word(field) == FIELD_NULL ? " null=\"true\"/>" : " unchanged=\"true\"/>");
        return true;
    }
    scratch->size = 0;
    buffer_extend(scratch, 0);
    if (!event_value_put_text(column->value, field, scratch, error))
        return layout_blame(layout, column, error);
    put_content(xml, buffer_slice(scratch));
    return true;
}

/* `places` chooses among the columns, or is NULL for all. */
static bool put_columns(const struct layout *layout, const size_t *places, size_t count,
                        const struct slice *row, struct buffer *xml, struct error *error)
{
    struct buffer scratch = {0};
    bool is_put = true;
    for (size_t index = 0; is_put && index < count; index++) {
        const struct layout_column *column =
            &layout->columns[places != NULL ? places[index] : index];
        is_put = row[column->place].size == 0 ||
                 put_column(layout, column, row[column->place], &scratch, xml, error);
    }
    buffer_free(&scratch);
    return is_put;
}

static bool put_row(const struct layout *layout, const struct slice *row, const char *start,
                    struct buffer *xml, struct error *error)
{
    if (row == NULL)
        return true;
    put_text(xml, start);
    bool is_put = put_columns(layout, NULL, layout->count, row, xml, error);
    put_text(xml, "</");
    put_text(xml, start + 1);
    return is_put;
}

static bool put_event(const struct event *event, struct buffer *xml, struct error *error)
{
    static const char *const operations[] = {"insert", "update", "delete", "truncate", "read"};
    const struct layout *layout = event->layout;
    put_text(xml, "<change" NAMESPACE " operation=\"");
    put_text(xml, operations[event->operation]);
    put_u8(xml, '"');
    put_buffer(xml, &layout->spellings[event_goes_by_own_name(event) ? OWN_NAME : ROWS_NAME]);
    put_buffer(xml, &event->origin->spellings[WHENCE]);
    put_number(xml, " ordinal=\"", (int64_t)event->ordinal);
    put_buffer(xml, &event->origin->spellings[WHEN]);
    put_u8(xml, '>');
    bool is_put = put_row(layout, event->before, "<before>", xml, error) &&
                  put_row(layout, event->after, "<after>", xml, error);
    put_text(xml, "</change>");
    return is_put;
}

static bool put_key(const struct event *event, const struct slice *row, struct buffer *xml,
                    struct error *error)
{
    const struct layout *layout = event->layout;
    put_text(xml, "<key" NAMESPACE ">");
    bool is_put = put_columns(layout, layout->key, layout->key_count, row, xml, error);
    put_text(xml, "</key>");
    return is_put;
}

/* ---- Other messages ---- */

static void put_segment(const struct origin *origin, struct segment segment, struct slice events,
                        struct buffer *xml)
{
    put_text(xml, "<transaction" NAMESPACE);
    put_buffer(xml, &origin->spellings[WHENCE]);
    put_text(xml, segment.is_first ? " first=\"true\"" : " first=\"false\"");
    put_text(xml, segment.is_last ? " last=\"true\">" : " last=\"false\">");
    put_slice(xml, events);
    put_text(xml, "</transaction>");
}

static void put_schema(const struct origin *origin, const struct layout *layout, const char *gone,
                       struct buffer *xml)
{
    put_text(xml, "<definition" NAMESPACE);
    put_buffer(xml, &layout->spellings[gone != NULL ? OWN_NAME : ROWS_NAME]);
    put_buffer(xml, &origin->spellings[WHENCE]);
    put_buffer(xml, &origin->spellings[WHEN]);
    if (gone != NULL)
        put_attribute(xml, "gone", gone);
    put_u8(xml, '>');
    for (size_t index = 0; gone == NULL && index < layout->count; index++) {
        const struct column *column = layout->columns[index].column;
        g_autofree char *schema = encoding_escape(column->type.schema, false);
        put_buffer(xml, &layout->columns[index].lead);
        put_attribute(xml, "typeSchema", schema);
        put_number(xml, " typeModifier=\"", column->type_modifier);
        put_text(xml, (column->flags & COLUMN_GENERATED) != 0 ? " generated=\"true\"/>" : "/>");
    }
    put_text(xml, "</definition>");
}

static void put_heartbeat(const struct origin *origin, struct buffer *xml)
{
    put_text(xml, "<heartbeat" NAMESPACE);
    put_attribute(xml, "source", origin->style->prefix);
    put_number(xml, " lsn=\"", (int64_t)origin->position);
    put_buffer(xml, &origin->spellings[WHEN]);
    put_text(xml, "/>");
}

static void put_own_key(const struct event_style *style, struct buffer *xml)
{
    put_text(xml, "<key" NAMESPACE);
    put_attribute(xml, "source", style->prefix);
    put_text(xml, "/>");
}

const struct dialect xml_dialect = {
    .spell_layout = spell_layout,
    .spell_origin = spell_origin,
    .spell_time = spell_time,
    .put_event = put_event,
    .put_key = put_key,
    .put_segment = put_segment,
    .separator = "",
    .put_schema = put_schema,
    .put_heartbeat = put_heartbeat,
    .put_own_key = put_own_key,
    .place_marks = {" lsn=\"", "\" ordinal=\""},
};
