#include <xxhash.h>

#include "apply/event/dialect.h"

enum {
    LARGEST_SHORT_CHARACTER = 0xFFFF
};

/* As Debezium makes a topic's name of any text, for g_free. It counts in UTF-16, where some
 * characters are two. */
static char *topic_name(const char *text)
{
    GString *topic = g_string_new(NULL);
    for (; *text != '\0'; text = g_utf8_next_char(text)) {
        if (g_ascii_isalnum(*text) || strchr("._-", *text) != NULL)
            g_string_append_c(topic, *text);
        else
            g_string_append(topic, g_utf8_get_char(text) > LARGEST_SHORT_CHARACTER ? "__" : "_");
    }
    return g_string_free(g_string_truncate(topic, TOPIC_NAME_LIMIT), FALSE);
}

static void name_table(struct layout *layout, const struct event_style *style)
{
    const struct table_shape *shape = &layout->table->shape;
    struct qualified_name own = shape->destination.name;
    bool is_renamed = !qualified_name_equal(own, shape->name);
    struct qualified_name shown =
        is_renamed || style->names_partitions || shape->ancestor_count == 0
            ? own
            : shape->ancestors[shape->ancestor_count - 1];
    layout->label = qualified_name_text(shape->name);
    layout->schema = encoding_escape(shown.schema, false);
    layout->name = encoding_escape(shown.name, false);
    /* Several partitions may go by one `into`, which none of them can speak for. */
    own = shape->ancestor_count > 0 ? shape->name : own;
    layout->own_schema = encoding_escape(own.schema, false);
    layout->own_name = encoding_escape(own.name, false);
    g_autofree char *path = g_strjoin(".", style->prefix, layout->schema, layout->name, NULL);
    layout->topic = topic_name(path);
}

static void add_to_key(struct layout *layout, const struct column *column)
{
    size_t place = layout->key_count++;
    for (;
         place > 0 && layout->columns[layout->key[place - 1]].column->key_place > column->key_place;
         place--)
        layout->key[place] = layout->key[place - 1];
    layout->key[place] = layout->count;
}

struct layout *layout_new(struct table *table, const struct event_style *style,
                          const struct dialect *dialect)
{
    const struct table_shape *shape = &table->shape;
    struct layout *layout = g_new(struct layout, 1);
    *layout = (struct layout){.fingerprint = table->fingerprint,
                              .table = table,
                              .columns = g_new0(struct layout_column, shape->column_count),
                              .key = g_new0(size_t, shape->column_count)};
    name_table(layout, style);
    for (size_t place = 0; place < shape->column_count; place++) {
        const struct column *column = &shape->columns[place];
        if ((column->flags & COLUMN_VIRTUAL) != 0)
            continue;
        if ((column->flags & COLUMN_KEY) != 0)
            add_to_key(layout, column);
        layout->columns[layout->count++] =
            (struct layout_column){.column = column,
                                   .place = place,
                                   .name = encoding_escape(column->name, false),
                                   .value = event_value_new(table, place, style->value_choices)};
    }
    dialect->spell_layout(style, layout);
    return layout;
}

void layout_free(void *layout)
{
    struct layout *self = layout;
    for (size_t index = 0; index < self->count; index++) {
        g_free(self->columns[index].name);
        event_value_free(self->columns[index].value);
        buffer_free(&self->columns[index].lead);
    }
    for (size_t index = 0; index < SPELLING_COUNT; index++)
        buffer_free(&self->spellings[index]);
    void *const owned[] = {self->label,    self->schema, self->name,    self->own_schema,
                           self->own_name, self->topic,  self->columns, self->key};
    for (size_t index = 0; index < G_N_ELEMENTS(owned); index++)
        g_free(owned[index]);
    table_release(self->table);
    g_free(self);
}

const struct table *layout_table(const struct layout *layout)
{
    return layout->table;
}

const char *layout_label(const struct layout *layout)
{
    return layout->label;
}

char *layout_family(const struct layout *layout)
{
    return qualified_name_text(
        (struct qualified_name){.schema = layout->schema, .name = layout->name});
}

bool layout_blame(const struct layout *layout, const struct layout_column *column,
                  struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "cannot publish column \"%s\" of %s: %s; to go on without it, `omit` it in a "
                "[table] section, and run `tailrace reconfigure`",
                column->name, layout->label, error->text);
}

uint64_t layout_digest(const struct layout *layout)
{
    struct buffer facts = {0};
    for (size_t index = 0; index < layout->count; index++) {
        const struct column *column = layout->columns[index].column;
        put_string(&facts, column->name);
        put_string(&facts, column->type.schema);
        put_string(&facts, column->type.name);
        put_u32(&facts, (uint32_t)column->type_modifier);
        put_u8(&facts, column->flags & (COLUMN_KEY | COLUMN_GENERATED));
    }
    uint64_t digest = XXH3_64bits(facts.bytes, facts.size);
    buffer_free(&facts);
    return digest;
}
