/* The built-in scalar types. For most, the wire form is the stored one with each field swapped. */
#include <glib.h>

#include "capture/codec/encoder.h"

enum {
    POINT_SIZE = 16,
    BOX_SIZE = 2 * POINT_SIZE,
    FAMILY_IPV4 = 2,
    FAMILY_IPV6 = 3,
    QUERY_ITEM_SIZE = 12,
    QUERY_OPERAND = 1,
    QUERY_OPERATOR = 2,
    QUERY_PHRASE = 4,
};

bool encode_copy(struct slice value, struct buffer *wire)
{
    put_slice(wire, value);
    return true;
}

static bool encode_name(struct slice value, struct buffer *wire)
{
    size_t length = strnlen((const char *)value.bytes, value.size);
    put_bytes(wire, value.bytes, length);
    return length < value.size;
}

bool encode_16s(struct slice value, struct buffer *wire)
{
    for (size_t at = 0; at < value.size; at += 2)
        put_be16(wire, load_u16(value.bytes + at));
    return true;
}

bool encode_32(struct slice value, struct buffer *wire)
{
    put_be32(wire, load_u32(value.bytes));
    return true;
}

bool encode_64s(struct slice value, struct buffer *wire)
{
    for (size_t at = 0; at < value.size; at += 8)
        put_be64(wire, load_u64(value.bytes + at));
    return true;
}

/* Microseconds, then the zone of a timetz, or the days and months of an interval. */
static bool encode_64_then_32s(struct slice value, struct buffer *wire)
{
    put_be64(wire, load_u64(value.bytes));
    for (size_t at = 8; at < value.size; at += 4)
        put_be32(wire, load_u32(value.bytes + at));
    return true;
}

static bool encode_points(struct reader *reader, uint32_t count, struct buffer *wire)
{
    put_be32(wire, count);
    encode_64s(read_slice(reader, (size_t)count * POINT_SIZE), wire);
    return reader_finished(reader);
}

static bool encode_path(struct slice value, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    uint32_t count = read_u32(&reader);
    put_u8(wire, read_u32(&reader) != 0); /* Whether it is closed. */
    read_u32(&reader);                    /* Padding. */
    return encode_points(&reader, count, wire);
}

static bool encode_polygon(struct slice value, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    uint32_t count = read_u32(&reader);
    read_slice(&reader, BOX_SIZE); /* The receiver computes the bounding box again. */
    return encode_points(&reader, count, wire);
}

static bool encode_bits(struct slice value, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    uint32_t count = read_u32(&reader);
    put_be32(wire, count);
    put_slice(wire, read_slice(&reader, ((size_t)count + 7) / 8));
    return reader_finished(&reader);
}

static bool encode_network(struct slice value, bool is_cidr, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    uint8_t family = read_u8(&reader);
    uint8_t prefix_bits = read_u8(&reader);
    uint8_t size = family == FAMILY_IPV4 ? 4 : 16;
    put_bytes(wire, (uint8_t[]){family, prefix_bits, is_cidr, size}, 4);
    put_slice(wire, read_slice(&reader, size));
    return reader_finished(&reader) && (family == FAMILY_IPV4 || family == FAMILY_IPV6) &&
           prefix_bits <= size * 8;
}

static bool encode_inet(struct slice value, struct buffer *wire)
{
    return encode_network(value, false, wire);
}

static bool encode_cidr(struct slice value, struct buffer *wire)
{
    return encode_network(value, true, wire);
}

/* A count, then xmin, xmax and that many running transactions. */
static bool encode_snapshot(struct slice value, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    uint32_t count = read_u32(&reader);
    put_be32(wire, count);
    encode_64s(read_slice(&reader, ((size_t)count + 2) * 8), wire);
    return reader_finished(&reader);
}

/* From its lowest bit, an entry holds: whether positions follow the lexeme (1), the lexeme's length
 * (11), and its offset in `words` (20). */
static bool encode_lexeme(uint32_t entry, struct slice words, struct buffer *wire)
{
    struct reader reader = reader_of(words);
    read_slice(&reader, entry >> 12);
    put_slice(wire, read_slice(&reader, entry >> 1 & 0x7FF));
    put_u8(wire, 0);
    uint16_t count = 0;
    if ((entry & 1) != 0) {
        read_padding(&reader, words.size, 2);
        count = read_u16(&reader);
    }
    put_be16(wire, count);
    encode_16s(read_slice(&reader, (size_t)count * 2), wire);
    return !reader.failed;
}

/* The text search types are sent in fewer bytes than they are stored in, unless their entries share
 * a lexeme. Then a small value could come to any size. */
static bool encode_tsvector(struct slice value, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    uint32_t count = read_u32(&reader);
    struct slice entries = read_slice(&reader, (size_t)count * 4);
    struct slice words = read_slice(&reader, reader.left);
    size_t limit = wire->size + value.size;
    put_be32(wire, count);
    for (size_t at = 0; at < entries.size; at += 4) {
        if (!encode_lexeme(load_u32(entries.bytes + at), words, wire) || wire->size > limit)
            return false;
    }
    return !reader.failed;
}

/* An operator has its code and a phrase's distance. An operand has its weights, whether it is a
 * prefix, a checksum, and its lexeme's length (12 bits) and offset in `words` (20). */
static bool encode_query_item(const uint8_t *item, struct slice words, struct buffer *wire)
{
    put_bytes(wire, item, 2);
    if (item[0] == QUERY_OPERATOR) {
        if (item[1] == QUERY_PHRASE)
            put_be16(wire, load_u16(item + 2));
        return item[1] >= 1 && item[1] <= QUERY_PHRASE;
    }
    put_u8(wire, item[2]);
    uint32_t place = load_u32(item + 8);
    struct reader reader = reader_of(words);
    read_slice(&reader, place >> 12);
    put_slice(wire, read_slice(&reader, place & 0xFFF));
    put_u8(wire, 0);
    return item[0] == QUERY_OPERAND && read_u8(&reader) == 0 && !reader.failed;
}

static bool encode_tsquery(struct slice value, struct buffer *wire)
{
    struct reader reader = reader_of(value);
    uint32_t count = read_u32(&reader);
    struct slice items = read_slice(&reader, (size_t)count * QUERY_ITEM_SIZE);
    struct slice words = read_slice(&reader, reader.left);
    size_t limit = wire->size + value.size;
    put_be32(wire, count);
    for (size_t at = 0; at < items.size; at += QUERY_ITEM_SIZE) {
        if (!encode_query_item(items.bytes + at, words, wire) || wire->size > limit)
            return false;
    }
    return !reader.failed;
}

/* These OIDs are the same in every release. The reg* types are left out on purpose: their values
 * are OIDs, which would name something else on another server. */
static const struct scalar_type scalar_types[] = {
    {16, 1, 'c', "bool", encode_copy},
    {17, VARLENA_LENGTH, 'i', "bytea", encode_copy},
    {18, 1, 'c', "\"char\"", encode_copy},
    {19, 64, 'c', "name", encode_name},
    {20, 8, 'd', "int8", encode_64s},
    {21, 2, 's', "int2", encode_16s},
    {23, 4, 'i', "int4", encode_32},
    {25, VARLENA_LENGTH, 'i', "text", encode_copy},
    {26, 4, 'i', "oid", encode_32},
    {27, 6, 's', "tid", encode_16s},
    {28, 4, 'i', "xid", encode_32},
    {29, 4, 'i', "cid", encode_32},
    {114, VARLENA_LENGTH, 'i', "json", encode_copy},
    {142, VARLENA_LENGTH, 'i', "xml", encode_xml},
    {600, 16, 'd', "point", encode_64s},
    {601, 32, 'd', "lseg", encode_64s},
    {602, VARLENA_LENGTH, 'd', "path", encode_path},
    {603, 32, 'd', "box", encode_64s},
    {604, VARLENA_LENGTH, 'd', "polygon", encode_polygon},
    {628, 24, 'd', "line", encode_64s},
    {650, VARLENA_LENGTH, 'i', "cidr", encode_cidr},
    {700, 4, 'i', "float4", encode_32},
    {701, 8, 'd', "float8", encode_64s},
    {718, 24, 'd', "circle", encode_64s},
    {774, 8, 'i', "macaddr8", encode_copy},
    {790, 8, 'd', "money", encode_64s},
    {829, 6, 'i', "macaddr", encode_copy},
    {869, VARLENA_LENGTH, 'i', "inet", encode_inet},
    {1042, VARLENA_LENGTH, 'i', "bpchar", encode_copy},
    {1043, VARLENA_LENGTH, 'i', "varchar", encode_copy},
    {1082, 4, 'i', "date", encode_32},
    {1083, 8, 'd', "time", encode_64s},
    {1114, 8, 'd', "timestamp", encode_64s},
    {1184, 8, 'd', "timestamptz", encode_64s},
    {1186, 16, 'd', "interval", encode_64_then_32s},
    {1266, 12, 'd', "timetz", encode_64_then_32s},
    {1560, VARLENA_LENGTH, 'i', "bit", encode_bits},
    {1562, VARLENA_LENGTH, 'i', "varbit", encode_bits},
    {1700, VARLENA_LENGTH, 'i', "numeric", encode_numeric},
    {1790, VARLENA_LENGTH, 'i', "refcursor", encode_copy},
    {2950, 16, 'c', "uuid", encode_copy},
    {2970, VARLENA_LENGTH, 'd', "txid_snapshot", encode_snapshot},
    {3220, 8, 'd', "pg_lsn", encode_64s},
    {3614, VARLENA_LENGTH, 'i', "tsvector", encode_tsvector},
    {3615, VARLENA_LENGTH, 'i', "tsquery", encode_tsquery},
    {3802, VARLENA_LENGTH, 'i', "jsonb", encode_jsonb},
    {4072, VARLENA_LENGTH, 'i', "jsonpath", encode_jsonpath},
    {5038, VARLENA_LENGTH, 'd', "pg_snapshot", encode_snapshot},
    {5069, 8, 'd', "xid8", encode_64s},
};

const struct scalar_type *scalar_type_find(uint32_t type)
{
    for (size_t index = 0; index < G_N_ELEMENTS(scalar_types); index++) {
        if (scalar_types[index].type == type)
            return &scalar_types[index];
    }
    return NULL;
}
