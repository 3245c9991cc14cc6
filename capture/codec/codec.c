/* Builds the codec of a type from the catalogs: a tree, whose leaves are scalars and enums. */
#include "capture/codec/codec.h"

#include <glib.h>

#include "capture/codec/encoder.h"
#include "dataplane/message/encoding.h"
#include "dataplane/message/row.h"
#include "dataplane/message/table.h"

enum {
    INT2VECTOR_TYPE = 22,
    OIDVECTOR_TYPE = 30,
    XML_TYPE = 142,
    TSQUERY_TYPE = 3615,
    /* An array's stored header, with one dimension. */
    EMPTY_VECTOR_SIZE = 20,
};

#define FIX_UNDECODED                                                                   \
    "exclude the table, or use the log source pgoutput: by `log` before set-up, or by " \
    "`tailrace switch-log` while capture works"
#define TOO_LONG "a value is 1 GB or longer as it is sent"

/* Where a type lies in the tree. */
struct nesting {
    unsigned depth;
    size_t *members; /* Of the whole tree, so far. */
};

static struct nesting deeper(struct nesting nesting)
{
    return (struct nesting){nesting.depth + 1, nesting.members};
}

static struct codec *build(const struct type_catalog *catalog, uint32_t type,
                           struct nesting nesting, struct error *error);

static bool refuse(const struct codec *codec, struct error *error)
{
    return fail(error, ERROR_OPERATOR, "type %s is not decoded from the WAL; " FIX_UNDECODED,
                codec->name);
}

/* Only a whole column can fall back on its text form. */
static bool admit_member(struct codec *codec, const struct codec *member, struct error *error)
{
    if (member == NULL)
        return fail_within(error, "in type %s", codec->name);
    const char *encoding = codec->catalog->encoding;
    if (member->flaw == FLAW_EMPTY ||
        (member->flaw == FLAW_XML && encoding != NULL && !encoding_is_utf8(encoding)))
        return fail(error, ERROR_OPERATOR,
                    "type %s is not decoded from the WAL, since it holds %s; " FIX_UNDECODED,
                    codec->name, member->name);
    if (member->flaw != FLAW_NONE)
        codec->flaw = FLAW_WITHIN;
    return true;
}

static bool build_extension(struct codec *codec, const struct type_facts *facts,
                            struct error *error)
{
    const struct extension_type *extension = extension_type_find(codec->catalog, facts);
    codec->encode_scalar = extension != NULL ? extension->encode : NULL;
    return codec->encode_scalar != NULL || refuse(codec, error);
}

static uint32_t range_subtype(const struct type_catalog *catalog, uint32_t type)
{
    static const struct {
        uint32_t range, multirange, subtype;
    } built_in[] = {
        {3904, 4451, 23},   /* int4 */
        {3906, 4532, 1700}, /* numeric */
        {3908, 4533, 1114}, /* timestamp */
        {3910, 4534, 1184}, /* timestamptz */
        {3912, 4535, 1082}, /* date */
        {3926, 4536, 20},   /* int8 */
    };
    for (size_t index = 0; index < G_N_ELEMENTS(built_in); index++) {
        if (type == built_in[index].range || type == built_in[index].multirange)
            return built_in[index].subtype;
    }
    return catalog->find_range_subtype ? catalog->find_range_subtype(catalog->self, type) : 0;
}

static bool build_element(struct codec *codec, container_encoder *encode, uint32_t element,
                          struct nesting nesting, struct error *error)
{
    if (element == 0)
        return refuse(codec, error);
    codec->encode_container = encode;
    codec->element = build(codec->catalog, element, deeper(nesting), error);
    return admit_member(codec, codec->element, error);
}

static bool build_fields(struct codec *codec, struct nesting nesting, struct error *error)
{
    const struct type_catalog *catalog = codec->catalog;
    if (catalog->find_field == NULL)
        return refuse(codec, error);
    codec->encode_container = encode_composite;
    struct field_facts facts;
    size_t count = 0;
    while (count < TABLE_COLUMN_LIMIT &&
           catalog->find_field(catalog->self, codec->type, count, &facts))
        count++;
    codec->fields = g_new0(struct codec_field, count);
    codec->field_count = count;
    for (size_t index = 0; index < count; index++) {
        struct codec_field *field = &codec->fields[index];
        catalog->find_field(catalog->self, codec->type, index, &field->facts);
        *nesting.members += field->facts.type == 0; /* A dropped one takes room too. */
        if (field->facts.type == 0)
            continue;
        field->codec = build(catalog, field->facts.type, deeper(nesting), error);
        if (!admit_member(codec, field->codec, error))
            return false;
    }
    return true;
}

static bool build_parts(struct codec *codec, const struct type_facts *facts, struct nesting nesting,
                        struct error *error)
{
    switch (facts->kind) {
    case 'e':
        codec->encode_container = encode_enum;
        return true;
    case 'c':
        return build_fields(codec, nesting, error);
    case 'r':
    case 'm':
        return build_element(codec, facts->kind == 'r' ? encode_range : encode_multirange,
                             range_subtype(codec->catalog, codec->type), nesting, error);
    case 'b':
        if (facts->element == 0)
            return build_extension(codec, facts, error);
        return build_element(codec, encode_array, facts->element, nesting, error);
    default:
        return refuse(codec, error);
    }
}

static struct codec *allocate(uint32_t type, const char *name, int16_t length, char alignment)
{
    struct codec *codec = g_new0(struct codec, 1);
    if (type == INT2VECTOR_TYPE || type == OIDVECTOR_TYPE || type == TSQUERY_TYPE)
        codec->flaw = FLAW_EMPTY;
    else if (type == XML_TYPE)
        codec->flaw = FLAW_XML;
    codec->type = type;
    codec->name = g_strdup(name);
    codec->length = length;
    codec->alignment = (uint8_t)alignment_bytes(alignment);
    return codec;
}

static struct codec *build_domain(const struct type_catalog *catalog, uint32_t type,
                                  const struct type_facts *facts, struct nesting nesting,
                                  struct error *error)
{
    struct codec *codec = build(catalog, facts->base, deeper(nesting), error);
    if (codec == NULL)
        fail_within(error, "in domain %s", facts->name);
    else
        codec->type = type;
    return codec;
}

static struct codec *build(const struct type_catalog *catalog, uint32_t type,
                           struct nesting nesting, struct error *error)
{
    if (++*nesting.members > MEMBER_LIMIT) {
        fail(error, ERROR_OPERATOR, "there are more than %d members in all; " FIX_UNDECODED,
             MEMBER_LIMIT);
        return NULL;
    }
    const struct scalar_type *scalar = scalar_type_find(type);
    if (scalar != NULL) {
        struct codec *codec = allocate(type, scalar->name, scalar->length, scalar->alignment);
        codec->encode_scalar = scalar->encode;
        return codec;
    }
    struct type_facts facts;
    if (!catalog->find_type(catalog->self, type, &facts)) {
        fail(error, ERROR_OPERATOR, "the catalogs have no type with OID %u", type);
        return NULL;
    }
    if (nesting.depth > NESTING_LIMIT) {
        fail(error, ERROR_OPERATOR, "type %s lies within more than %d others", facts.name,
             NESTING_LIMIT);
        return NULL;
    }
    if (facts.kind == 'd')
        return build_domain(catalog, type, &facts, nesting, error);
    struct codec *codec = allocate(type, facts.name, facts.length, facts.alignment);
    codec->catalog = catalog;
    if (build_parts(codec, &facts, nesting, error))
        return codec;
    codec_free(codec);
    return NULL;
}

struct codec *codec_new(const struct type_catalog *catalog, uint32_t type, struct error *error)
{
    size_t members = 0;
    return build(catalog, type, (struct nesting){0, &members}, error);
}

void codec_free(struct codec *codec)
{
    if (codec == NULL)
        return;
    for (size_t index = 0; index < codec->field_count; index++)
        codec_free(codec->fields[index].codec);
    codec_free(codec->element);
    g_free(codec->fields);
    g_free(codec->name);
    g_free(codec);
}

bool codec_encode(const struct codec *codec, struct slice value, struct buffer *wire,
                  struct error *error)
{
    size_t start = wire->size;
    error->kind = ERROR_NONE;
    if (codec_append(codec, value, wire, error))
        return true;
    if (wire_is_overfull(wire))
        fail(error, ERROR_OPERATOR, TOO_LONG);
    wire->size = start;
    if (error->kind != ERROR_NONE)
        return false;
    return fail(error, ERROR_OPERATOR, "a stored value of type %s, of %zu bytes, is malformed",
                codec->name, value.size);
}

/* A tsquery starts with its number of items. The vectors are arrays. */
static bool is_empty(const struct codec *codec, struct slice value)
{
    return codec->element != NULL ? value.size <= EMPTY_VECTOR_SIZE : load_u32(value.bytes) == 0;
}

bool codec_put_field(const struct codec *codec, struct slice value, struct buffer *row,
                     struct error *error)
{
    size_t start = field_begin(row);
    bool as_text = codec->flaw == FLAW_XML;
    if (as_text)
        put_slice(row, value);
    else if (!codec_encode(codec, value, row, error))
        return false;
    if (codec->flaw == FLAW_EMPTY && is_empty(codec, value)) {
        row->size = start;
        as_text = true;
    }
    return (as_text ? field_end_text(row, start) : field_end(row, start)) ||
           fail(error, ERROR_OPERATOR, TOO_LONG);
}

enum codec_shortcut codec_shortcut(const struct codec *codec, int16_t length)
{
    scalar_encoder *encode = codec->encode_scalar;
    if (codec->flaw != FLAW_NONE || codec->length != length)
        return SHORTCUT_NONE;
    if (encode == encode_copy)
        return SHORTCUT_COPY;
    bool one_integer = (encode == encode_16s && length == 2) ||
                       (encode == encode_32 && length == 4) ||
                       (encode == encode_64s && length == 8);
    return one_integer ? SHORTCUT_SWAP : SHORTCUT_NONE;
}

bool codec_needs_text(const struct codec *codec)
{
    return codec->flaw != FLAW_NONE;
}
