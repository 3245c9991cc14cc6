/* Codecs: from a value as PostgreSQL stores it to the same value as its send function gives it.
 * They trust nothing: every length and offset is checked against the bytes given. */
#pragma once

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

/* A row of pg_type. */
struct type_facts {
    const char *name;
    int16_t length;   /* typlen */
    char alignment;   /* typalign */
    char kind;        /* typtype */
    uint32_t element; /* typelem, for a true array; otherwise 0. */
    uint32_t base;    /* typbasetype */
    uint32_t send;    /* typsend, if there is a typreceive too; otherwise 0. */
    int32_t modifier; /* typtypmod */
    char delimiter;   /* typdelim */
};

/* A row of pg_proc, for a function in C. */
struct function_facts {
    struct slice library; /* probin; empty for one of the server's own. */
    struct slice symbol;  /* prosrc */
};

/* A row of pg_attribute, for a composite type. */
struct field_facts {
    uint32_t type;  /* atttypid; 0 once the field is dropped. */
    int16_t length; /* attlen */
    char alignment; /* attalign */
};

/* The catalogs as of the row being decoded. What it returns is borrowed until they change. */
struct type_catalog {
    void *self;
    bool (*find_type)(void *self, uint32_t type, struct type_facts *facts);
    /* By the OID of its pg_enum row. NULL if there is none. */
    const char *(*find_enum_label)(void *self, uint32_t label);

    /* The rest may be NULL, and then users' types of that kind are not decoded. */

    /* The rngsubtype of a range or a multirange type, or 0 if there is none. */
    uint32_t (*find_range_subtype)(void *self, uint32_t type);
    /* A composite type's field number `index` + 1, dropped or not. False past the last. */
    bool (*find_field)(void *self, uint32_t type, size_t index, struct field_facts *facts);
    /* False unless it is written in C. */
    bool (*find_function)(void *self, uint32_t function, struct function_facts *facts);
    /* Appends them in their order, each with its NUL, in the database's encoding. For recipes. */
    void (*list_enum_labels)(void *self, uint32_t type, struct buffer *labels);

    const char *encoding; /* The database's. NULL for UTF8. */
};

struct codec;

/* NULL if the type is not decoded; the error names it, and the caller adds the table and column.
 * The catalog is borrowed for the codec's life. Enum labels are looked up at each use, but the
 * fields of composite types only now: make the codec again when those change. */
struct codec *codec_new(const struct type_catalog *catalog, uint32_t type, struct error *error);

/* NULL is allowed. */
void codec_free(struct codec *codec);

/* Appends the wire form. `value` is the `typlen` bytes of a fixed-length type, or what follows the
 * header of a varlena, decompressed and joined. It need not be aligned. Text stays in the source's
 * encoding. On failure `wire` is as it was. */
bool codec_encode(const struct codec *codec, struct slice value, struct buffer *wire,
                  struct error *error);

/* Appends a column's value as a field of a row (row.h). That is the wire form, except where a
 * server would refuse or alter it: then it is the text form. */
bool codec_put_field(const struct codec *codec, struct slice value, struct buffer *row,
                     struct error *error);

/* How the commonest types are sent, for a caller that cannot afford a call for each value. */
enum codec_shortcut {
    SHORTCUT_NONE,
    SHORTCUT_COPY, /* As stored. */
    SHORTCUT_SWAP, /* One integer of 2, 4 or 8 bytes, in the other byte order. */
};

/* For a column whose attlen is `length`. */
enum codec_shortcut codec_shortcut(const struct codec *codec, int16_t length);

/* Whether the server's own send function refuses or alters any value of the type on its way. */
bool codec_needs_text(const struct codec *codec);
