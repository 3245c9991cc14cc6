#include "dataplane/value/identity.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "dataplane/message/row.h"
#include "dataplane/value/print/print.h"
#include "dataplane/value/spelling.h"

bool identity_can_have(const struct column *column)
{
    static const enum value_kind kinds[] = {
        KIND_TEXT,      KIND_UUID,        KIND_INT8, KIND_INT4,   KIND_INT2,
        KIND_BOOLEAN,   KIND_BYTEA,       KIND_OID,  KIND_DATE,   KIND_TIME,
        KIND_TIMESTAMP, KIND_TIMESTAMPTZ, KIND_ENUM, KIND_NUMERIC};
    enum value_kind kind = value_kind_of(column->base_type);
    for (size_t index = 0; index < G_N_ELEMENTS(kinds); index++) {
        if (kinds[index] == kind)
            return true;
    }
    return false;
}

static struct identity hash(const void *bytes, size_t size, uint64_t seed)
{
    XXH128_hash_t sum = XXH3_128bits_withSeed(bytes, size, seed);
    return (struct identity){sum.low64, sum.high64};
}

struct identity identity_of_table(const struct table *table)
{
    struct qualified_name name = table->shape.name;
    return hash(name.name, strlen(name.name), XXH3_64bits(name.schema, strlen(name.schema)));
}

static void drop_trailing(struct buffer *text, char character)
{
    while (text->size > 0 && text->bytes[text->size - 1] == (uint8_t)character)
        text->size--;
}

/* Without what the type's equality ignores. */
char *identity_spell_value(const struct table *table, size_t column, struct slice field)
{
    uint32_t type = table->shape.columns[column].base_type;
    bool is_printed = !field_is_text(field) && identity_can_have(&table->shape.columns[column]);
    enum value_kind kind = is_printed ? value_kind_of(type) : KIND_TEXT;
    struct buffer text = {0};
    print_scalar(kind, field_value(field), PRINT_SIZE_LIMIT, &text);
    if (type == BASE_TYPE_BPCHAR)
        drop_trailing(&text, ' ');
    if (type == BASE_TYPE_NUMERIC && text.size > 0 && memchr(text.bytes, '.', text.size) != NULL) {
        drop_trailing(&text, '0');
        drop_trailing(&text, '.');
    }
    put_u8(&text, 0);
    char *spelt = encoding_to_utf8(table->shape.encoding, (const char *)text.bytes);
    buffer_free(&text);
    return spelt;
}

static uint64_t read_integer(struct slice field)
{
    struct slice value = field_value(field);
    if (field_is_text(field)) {
        char digits[sizeof "-9223372036854775808"] = "";
        memcpy(digits, value.bytes, MIN(value.size, sizeof digits - 1));
        return (uint64_t)g_ascii_strtoll(digits, NULL, 10);
    }
    uint64_t number = value.size > 0 && value.bytes[0] > INT8_MAX ? UINT64_MAX : 0;
    for (size_t index = 0; index < value.size; index++)
        number = number << CHAR_BIT | value.bytes[index];
    return number;
}

/* Integers are the usual keys, and are not worth a text. */
static struct identity hash_value(const struct table *table, size_t index, struct slice field,
                                  uint64_t seed)
{
    uint32_t type = table->shape.columns[index].base_type;
    if (type == BASE_TYPE_INT8 || type == BASE_TYPE_INT4 || type == BASE_TYPE_INT2) {
        uint64_t number = GUINT64_TO_LE(read_integer(field));
        return hash(&number, sizeof number, seed);
    }
    g_autofree char *text = identity_spell_value(table, index, field);
    return hash(text, strlen(text), seed);
}

struct identity identity_of_row(const struct table *table, struct identity whole,
                                const struct slice *fields)
{
    struct identity sum = whole;
    for (size_t index = 0; index < table->shape.column_count; index++) {
        const struct column *column = &table->shape.columns[index];
        if ((column->flags & COLUMN_KEY) == 0)
            continue;
        uint64_t seed = XXH3_64bits_withSeed(column->name, strlen(column->name), whole.low);
        struct identity part = hash_value(table, index, fields[index], seed);
        sum = (struct identity){sum.low + part.low, sum.high + part.high};
    }
    return sum;
}

struct identity_text identity_text(struct identity identity)
{
    struct identity_text text;
    snprintf(text.text, sizeof text.text, "%016" PRIx64 "%016" PRIx64, identity.high, identity.low);
    return text;
}

bool identity_parse(const char *text, struct identity *identity)
{
    const size_t half = 2 * sizeof(uint64_t);
    if (strlen(text) != 2 * half)
        return false;
    g_autofree char *high = g_strndup(text, half);
    return g_ascii_string_to_unsigned(high, 16, 0, UINT64_MAX, &identity->high, NULL) &&
           g_ascii_string_to_unsigned(text + half, 16, 0, UINT64_MAX, &identity->low, NULL);
}

static unsigned hash_key(const void *identity)
{
    return (unsigned)((const struct identity *)identity)->low;
}

static gboolean keys_equal(const void *one, const void *other)
{
    return identity_equal(*(const struct identity *)one, *(const struct identity *)other);
}

GHashTable *identity_set_new(void)
{
    return g_hash_table_new_full(hash_key, keys_equal, g_free, NULL);
}
