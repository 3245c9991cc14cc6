#include "tests/fuzz/targets/codec.h"

#include "capture/codec/encoder.h"
#include "capture/codec/recipe.h"
#include "dataplane/message/row.h"
#include "dataplane/value/event_value.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"
#include "tests/fuzz/targets/checks.h"

enum {
    /* Longer ones are only expanded. They would reach nothing new, and slowly. */
    EXPANDED_SIZE_LIMIT = 8192,
    /* The most that a byte becomes, unless it is compressed or part of a number in text. */
    GROWTH_LIMIT = 32,
    /* Each level of nesting doubles the quotes in a value's text. */
    PUBLISHED_RECIPE_LIMIT = 24,
};

/* Leaves `rest` after the facts. */
static bool find_part(const struct slice *types, uint32_t type, struct type_facts *facts,
                      struct reader *rest)
{
    for (struct reader parts = reader_of(*types); parts.left > 0;) {
        *rest = reader_of(read_part(&parts));
        if (read_u32(rest) != type)
            continue;
        *facts = (struct type_facts){.name = "fuzzed", .send = type};
        facts->length = (int16_t)read_u16(rest);
        facts->alignment = (char)read_u8(rest);
        facts->kind = (char)read_u8(rest);
        facts->element = facts->base = read_u32(rest);
        return !rest->failed;
    }
    return false;
}

static bool find_type(void *types, uint32_t type, struct type_facts *facts)
{
    struct reader rest;
    return find_part(types, type, facts, &rest);
}

static const char *find_enum_label(void *types, uint32_t label)
{
    (void)types;
    return label >= 16384 ? "label" : NULL;
}

static uint32_t find_range_subtype(void *types, uint32_t type)
{
    struct type_facts facts;
    return find_type(types, type, &facts) ? facts.base : 0;
}

static bool find_field(void *types, uint32_t type, size_t index, struct field_facts *field)
{
    struct type_facts facts;
    struct reader rest;
    if (!find_part(types, type, &facts, &rest))
        return false;
    read_slice(&rest, index * TYPE_FIELD_SIZE);
    field->type = read_u32(&rest);
    field->length = (int16_t)read_u16(&rest);
    field->alignment = (char)read_u8(&rest);
    return !rest.failed;
}

static bool find_function(void *types, uint32_t function, struct function_facts *send)
{
    struct type_facts facts;
    struct reader rest;
    if (!find_part(types, function, &facts, &rest))
        return false;
    send->library = slice_of_text(read_string(&rest));
    send->symbol = slice_of_text(read_string(&rest));
    return !rest.failed;
}

static bool may_swell(const struct codec *codec)
{
    return codec->encode_scalar == NULL || codec->encode_scalar == encode_jsonb ||
           codec->encode_scalar == encode_jsonpath;
}

/* Whatever capture sends may reach a publication, which must show it or refuse it. */
static void publish(const struct codec *codec, struct slice field)
{
    g_autofree char *recipe =
        codec->catalog != NULL ? recipe_new(codec->catalog, codec->type) : NULL;
    const struct column column = {
        "v", {"s", "t"}, -1, 0, base_type_of(codec->type, 'b'), .recipe = recipe};
    if (recipe != NULL && strlen(recipe) > PUBLISHED_RECIPE_LIMIT)
        return;
    struct table *table =
        table_new(&(struct table_shape){.name = {"s", "t"}, .columns = &column, .column_count = 1});
    struct event_value *value = event_value_new(table, 0, 0);
    struct buffer json = {0};
    struct error error = {0};
    if (event_value_put_json(value, field, &json, &error))
        g_assert(g_utf8_validate_len((char *)json.bytes, json.size, NULL));
    else
        check_refusal(&error);
    buffer_free(&json);
    event_value_free(value);
    table_release(table);
}

/* From an odd address, and with nothing after it, so that sanitizers see any stray read. */
static bool encode(const struct codec *codec, struct slice value)
{
    g_autofree uint8_t *block = g_malloc(value.size + 1);
    if (value.size > 0)
        memcpy(block + 1, value.bytes, value.size);
    struct buffer row = {0};
    struct error error = {0};
    bool encoded = codec_put_field(codec, (struct slice){block + 1, value.size}, &row, &error);
    struct slice field;
    g_assert(encoded ? row_split(buffer_slice(&row), 1, &field) : row.size == FIELD_WORD_SIZE);
    g_assert(may_swell(codec) || row.size <= (value.size + 1) * GROWTH_LIMIT);
    if (encoded)
        publish(codec, buffer_slice(&row));
    buffer_free(&row);
    return encoded || check_refusal(&error);
}

static bool expand(const struct codec *codec, struct slice compressed)
{
    struct buffer raw = {0};
    struct error error = {0};
    bool expanded = varlena_decompress(compressed, &raw, &error);
    g_assert(expanded || raw.size == 0);
    bool encoded = expanded ? raw.size > EXPANDED_SIZE_LIMIT || encode(codec, buffer_slice(&raw))
                            : check_refusal(&error);
    buffer_free(&raw);
    return encoded;
}

static bool take_value(const struct codec *codec, enum value_form form, struct slice bytes)
{
    g_autofree uint8_t *exact = g_memdup2(bytes.bytes, bytes.size);
    struct stored_value value = {.form = form == VALUE_BARE ? STORED_PLAIN : STORED_COMPRESSED,
                                 .data = {exact, bytes.size}};
    struct reader tuple = reader_of(value.data);
    if (form == VALUE_STORED)
        read_attribute(&tuple, bytes.size, codec->length, codec->alignment, &value);
    if (tuple.failed)
        return false;
    if (value.form == STORED_EXTERNAL) {
        g_assert(value.external.stored_size <= value.external.raw_size);
        return true;
    }
    return value.form == STORED_PLAIN ? encode(codec, value.data) : expand(codec, value.data);
}

bool fuzz_codec(struct slice input)
{
    struct reader parts = reader_of(input);
    struct reader value = reader_of(read_part(&parts));
    struct slice types = read_slice(&parts, parts.left);
    uint8_t form = read_u8(&value);
    const struct type_catalog catalog = {&types,
                                         find_type,
                                         find_enum_label,
                                         find_range_subtype,
                                         find_field,
                                         find_function,
                                         NULL,
                                         form >= 0x80 ? "LATIN1" : NULL};
    struct error error = {0};
    struct codec *codec = codec_new(&catalog, read_u32(&value), &error);
    if (codec == NULL)
        return check_refusal(&error);
    g_assert(codec->encode_scalar != encode_xml || codec_needs_text(codec));
    bool taken = take_value(codec, form % VALUE_FORM_COUNT, read_slice(&value, value.left));
    codec_free(codec);
    return taken;
}
