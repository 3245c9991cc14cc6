/* What the files of capture/codec share. */
#pragma once

#include "capture/codec/codec.h"
#include "capture/codec/varlena.h"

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

struct codec {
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

scalar_encoder encode_numeric, encode_jsonb, encode_xml;
container_encoder encode_enum, encode_array, encode_range, encode_multirange, encode_composite;

/* A stored numeric as its output function prints it. */
bool numeric_append_text(struct slice value, struct buffer *text);
