/* What the files of capture/codec share. */
#pragma once

#include "capture/codec/codec.h"
#include "capture/codec/varlena.h"
#include "dataplane/value/spelling.h"

enum {
    /* Types within types. It bounds our recursion, even over catalogs that hold a cycle. */
    NESTING_LIMIT = 100,
    /* A composite that holds another twice doubles the tree, and so can each of a hundred. */
    MEMBER_LIMIT = 100000,
};

/* False if the value is malformed. A fixed-length value is known to have its length. */
typedef bool scalar_encoder(struct slice value, struct buffer *wire);

/* The same for a type that is made of others. It may describe its failure in `error`. */
typedef bool container_encoder(const struct codec *codec, struct slice value, struct buffer *wire,
                               struct error *error);

struct scalar_type {
    uint32_t type;
    int16_t length;
    char alignment;
    const char *name;
    scalar_encoder *encode;
};

struct codec_field {
    struct codec *codec; /* NULL if the field is dropped. */
    struct field_facts facts;
};

/* What is wrong with a type's wire form. */
enum wire_flaw {
    FLAW_NONE,
    FLAW_EMPTY,  /* The receive function refuses the empty value, whose text is "". */
    FLAW_XML,    /* It is taken for UTF-8 unless it says otherwise. The stored form is its text. */
    FLAW_WITHIN, /* It has xml inside. */
};

struct codec {
    enum wire_flaw flaw;
    scalar_encoder *encode_scalar; /* Either this or the next. */
    container_encoder *encode_container;
    int16_t length;
    uint8_t alignment; /* In bytes. */
    uint32_t type;     /* As declared, so a domain's own. */
    char *name;
    const struct type_catalog *catalog;
    struct codec *element; /* Of an array, a range or a multirange. */
    struct codec_field *fields;
    size_t field_count;
};

/* A number's text or a compressed member can be thousands of times its stored size, so whatever
 * repeats those gives up here, before memory runs out. No change that can be sent comes to this,
 * even with the rest of its message. */
static inline bool wire_is_overfull(const struct buffer *wire)
{
    return wire->size > (1U << 30) + (16U << 20);
}

/* Like codec_encode, but on failure leaves `wire` untidy and perhaps `error` untouched. */
static inline bool codec_append(const struct codec *codec, struct slice value, struct buffer *wire,
                                struct error *error)
{
    if (codec->length > 0 && value.size != (size_t)codec->length)
        return false;
    return codec->encode_scalar != NULL ? codec->encode_scalar(value, wire)
                                        : codec->encode_container(codec, value, wire, error);
}

/* NULL unless it is a built-in scalar that is decoded. */
const struct scalar_type *scalar_type_find(uint32_t type);

struct extension_type {
    const char *library; /* Of its send function. "" for the server itself. */
    const char *symbol;
    scalar_encoder *encode;
    const char *name; /* In recipes. */
};

/* NULL unless it is an extension's type that is decoded. */
const struct extension_type *extension_type_find(const struct type_catalog *catalog,
                                                 const struct type_facts *facts);

scalar_encoder encode_copy, encode_16s, encode_32, encode_64s;
scalar_encoder encode_numeric, encode_jsonb, encode_jsonpath, encode_xml;
scalar_encoder encode_ltree, encode_lquery, encode_ltxtquery;
container_encoder encode_enum, encode_array, encode_range, encode_multirange, encode_composite;

/* A stored numeric as its output function prints it. */
bool numeric_append_text(struct slice value, struct buffer *text);

/* In quotes, with JSON's escapes. */
void json_append_string(struct slice string, struct buffer *text);
