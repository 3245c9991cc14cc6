/* The types of extensions. A type's name and schema are the user's to choose, and its OID differs
 * between databases. So it is known by the machine code behind its send function, which is the very
 * thing that a codec imitates. */
#include <glib.h>

#include "capture/codec/encoder.h"
#include "dataplane/message/row.h"

#define HSTORE_CURRENT_FORMAT UINT32_C(0x80000000)

enum {
    HSTORE_COUNT_MASK = 0x0FFFFFFF,
    HSTORE_NULL = 0x40000000,
    HSTORE_END_MASK = 0x3FFFFFFF,
};

/* A count of pairs, a word for each key and each value that says where it ends, and their bytes. */
static bool encode_hstore(struct slice value, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    uint32_t header = read_u32(&reader);
    uint32_t count = header & HSTORE_COUNT_MASK;
    struct slice entries = read_slice(&reader, (size_t)count * 8);
    put_be32(wire, count);
    uint32_t start = 0;
    for (size_t at = 0; at < entries.size && !reader.failed; at += 4) {
        uint32_t entry = load_u32(entries.bytes + at);
        uint32_t length = (entry & HSTORE_END_MASK) - start;
        bool null = (entry & HSTORE_NULL) != 0;
        reader.failed |= null && (length != 0 || at % 8 == 0);
        put_be32(wire, null ? FIELD_NULL : length);
        put_slice(wire, read_slice(&reader, length));
        start += length;
    }
    return !reader.failed && (count == 0 || (header & HSTORE_CURRENT_FORMAT) != 0);
}

static void put_32s(struct slice words, struct buffer *wire)
{
    uint8_t *out = buffer_extend(wire, words.size);
    for (size_t at = 0; at < words.size; at += 4)
        store_be32(out + at, load_u32(words.bytes + at));
}

/* The number of dimensions, a spare word, and then the elements. */
static bool encode_vector(struct slice value, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    uint16_t count = read_u16(&reader);
    put_be16(wire, count);
    put_be16(wire, read_u16(&reader));
    put_32s(read_slice(&reader, (size_t)count * 4), wire);
    return reader_finished(&reader);
}

static bool encode_halfvec(struct slice value, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    return value.size == 4 + (size_t)read_u16(&reader) * 2 && encode_16s(value, wire);
}

/* The number of dimensions, that of the elements that are not zero, a spare word, and then those
 * elements' indexes and their values. */
static bool encode_sparsevec(struct slice value, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    read_u32(&reader);
    if (value.size != 12 + (size_t)read_u32(&reader) * 8)
        return false;
    put_32s(value, wire);
    return true;
}

static const struct extension_type senders[] = {
    {"", "textsend", encode_copy, "text"}, /* citext */
    {"hstore", "hstore_send", encode_hstore, "hstore"},
    {"ltree", "ltree_send", encode_ltree, "ltree"},
    {"ltree", "lquery_send", encode_lquery, "lquery"},
    {"ltree", "ltxtq_send", encode_ltxtquery, "ltxtquery"},
    {"vector", "vector_send", encode_vector, "vector"},
    {"vector", "halfvec_send", encode_halfvec, "halfvec"},
    {"vector", "sparsevec_send", encode_sparsevec, "sparsevec"},
};

const struct extension_type *extension_type_find(const struct type_catalog *catalog,
                                                 const struct type_facts *facts)
{
    struct function_facts send;
    if (facts->length != VARLENA_LENGTH || facts->send == 0 || catalog->find_function == NULL ||
        !catalog->find_function(catalog->self, facts->send, &send))
        return NULL;
    struct slice library = send.library;
    const uint8_t *slash = library.size > 0 ? memrchr(library.bytes, '/', library.size) : NULL;
    if (slash != NULL)
        library = (struct slice){slash + 1, (size_t)(library.bytes + library.size - slash - 1)};
    for (size_t index = 0; index < G_N_ELEMENTS(senders); index++) {
        if (slice_spells(library, senders[index].library) &&
            slice_spells(send.symbol, senders[index].symbol))
            return &senders[index];
    }
    return NULL;
}
