/* The simplest types, and the table of all that have no members. */
#include <arpa/inet.h>
#include <glib.h>

#include "dataplane/base/lsn.h"
#include "dataplane/value/print/printers.h"

enum {
    WIRE_VERSION = 1,
    WIRE_FAMILY_IPV4 = 2,
    WIRE_FAMILY_IPV6 = 3,
};

static void print_plain(struct reader *value, struct buffer *text)
{
    put_slice(text, read_slice(value, value->left));
}

static void print_versioned(struct reader *value, struct buffer *text)
{
    uint8_t version = read_u8(value);
    value->failed |= version != WIRE_VERSION;
    print_plain(value, text);
}

static void print_bytea(struct reader *value, struct buffer *text)
{
    put_text(text, "\\x");
    put_hex(text, read_slice(value, value->left));
}

static void print_boolean(struct reader *value, struct buffer *text)
{
    put_u8(text, read_u8(value) != 0 ? 't' : 'f');
}

static void print_int2(struct reader *value, struct buffer *text)
{
    put_decimal(text, (int16_t)read_be16(value));
}

static void print_int4(struct reader *value, struct buffer *text)
{
    put_decimal(text, (int32_t)read_be32(value));
}

static void print_int8(struct reader *value, struct buffer *text)
{
    put_decimal(text, (int64_t)read_be64(value));
}

static void print_oid(struct reader *value, struct buffer *text)
{
    put_decimal(text, read_be32(value));
}

static void print_xid8(struct reader *value, struct buffer *text)
{
    put_padded(text, read_be64(value), 1);
}

static void print_char(struct reader *value, struct buffer *text)
{
    uint8_t byte = read_u8(value);
    if (byte < 0x80) {
        put_bytes(text, &byte, byte != 0);
        return;
    }
    put_u8(text, '\\');
    for (int shift = 6; shift >= 0; shift -= 3)
        put_u8(text, (uint8_t)('0' + (byte >> shift & 7)));
}

/* `sizes` has a digit for each group: its number of bytes. */
static void print_hex_groups(const char *sizes, char separator, struct reader *value,
                             struct buffer *text)
{
    for (; *sizes != '\0'; sizes++) {
        put_hex(text, read_slice(value, (size_t)(*sizes - '0')));
        put_u8(text, (uint8_t)separator);
    }
    text->size--;
}

static void print_uuid(struct reader *value, struct buffer *text)
{
    print_hex_groups("42226", '-', value, text);
}

static void print_macaddr(struct reader *value, struct buffer *text)
{
    print_hex_groups("111111", ':', value, text);
}

static void print_macaddr8(struct reader *value, struct buffer *text)
{
    print_hex_groups("11111111", ':', value, text);
}

static void print_bits(struct reader *value, struct buffer *text)
{
    size_t count = read_be32(value);
    struct slice bits = read_slice(value, (count + 7) / 8);
    for (size_t index = 0; index < count && !value->failed; index++)
        put_u8(text, (bits.bytes[index / 8] & 0x80 >> index % 8) != 0 ? '1' : '0');
}

static void print_inet(struct reader *value, struct buffer *text)
{
    uint8_t family = read_u8(value);
    unsigned bits = read_u8(value);
    bool is_network = read_u8(value) != 0;
    struct slice bytes = read_slice(value, read_u8(value));
    bool old = family == WIRE_FAMILY_IPV4;
    value->failed |= (!old && family != WIRE_FAMILY_IPV6) || bits > 8 * bytes.size ||
                     bytes.size != (old ? sizeof(struct in_addr) : sizeof(struct in6_addr));
    if (value->failed)
        return;
    char address[INET6_ADDRSTRLEN];
    put_text(text, inet_ntop(old ? AF_INET : AF_INET6, bytes.bytes, address, sizeof address));
    if (is_network || bits != 8 * bytes.size) {
        put_u8(text, '/');
        put_decimal(text, bits);
    }
}

static void print_tid(struct reader *value, struct buffer *text)
{
    put_u8(text, '(');
    put_decimal(text, read_be32(value));
    put_u8(text, ',');
    put_decimal(text, read_be16(value));
    put_u8(text, ')');
}

static void print_lsn(struct reader *value, struct buffer *text)
{
    put_text(text, lsn_text(read_be64(value)).text);
}

static void print_snapshot(struct reader *value, struct buffer *text)
{
    uint32_t count = read_be32(value);
    print_xid8(value, text);
    put_u8(text, ':');
    print_xid8(value, text);
    put_u8(text, ':');
    for (uint32_t index = 0; index < count && !value->failed; index++) {
        put_text(text, index > 0 ? "," : "");
        print_xid8(value, text);
    }
}

static scalar_printer *const printers[KIND_COUNT] = {
    [KIND_BOOLEAN] = print_boolean,
    [KIND_INT2] = print_int2,
    [KIND_INT4] = print_int4,
    [KIND_INT8] = print_int8,
    [KIND_OID] = print_oid,
    [KIND_XID] = print_oid,
    [KIND_XID8] = print_xid8,
    [KIND_FLOAT4] = print_float4,
    [KIND_FLOAT8] = print_float8,
    [KIND_NUMERIC] = print_numeric,
    [KIND_MONEY] = print_money,
    [KIND_TEXT] = print_plain,
    [KIND_ENUM] = print_plain,
    [KIND_CHAR] = print_char,
    [KIND_JSON] = print_plain,
    [KIND_JSONB] = print_versioned,
    [KIND_QUERY] = print_versioned,
    [KIND_LTREE] = print_versioned,
    [KIND_XML] = print_xml,
    [KIND_BYTEA] = print_bytea,
    [KIND_UUID] = print_uuid,
    [KIND_BIT] = print_bits,
    [KIND_VARBIT] = print_bits,
    [KIND_DATE] = print_date,
    [KIND_TIME] = print_time,
    [KIND_TIMETZ] = print_timetz,
    [KIND_TIMESTAMP] = print_timestamp,
    [KIND_TIMESTAMPTZ] = print_timestamptz,
    [KIND_INTERVAL] = print_interval,
    [KIND_INET] = print_inet,
    [KIND_MACADDR] = print_macaddr,
    [KIND_MACADDR8] = print_macaddr8,
    [KIND_TID] = print_tid,
    [KIND_LSN] = print_lsn,
    [KIND_SNAPSHOT] = print_snapshot,
    [KIND_POINT] = print_point,
    [KIND_LSEG] = print_lseg,
    [KIND_BOX] = print_box,
    [KIND_LINE] = print_line,
    [KIND_CIRCLE] = print_circle,
    [KIND_PATH] = print_path,
    [KIND_POLYGON] = print_polygon,
    [KIND_TSVECTOR] = print_tsvector,
    [KIND_TSQUERY] = print_tsquery,
    [KIND_HSTORE] = print_hstore,
    [KIND_VECTOR] = print_vector,
    [KIND_HALFVEC] = print_halfvec,
    [KIND_SPARSEVEC] = print_sparsevec,
};

bool print_scalar(enum value_kind kind, struct slice wire, size_t limit, struct buffer *text)
{
    scalar_printer *print = printers[kind];
    if (print == NULL)
        return false;
    /* Any start of these is a value too, so no more is printed than shows that it is too long. */
    if (print == print_plain || print == print_versioned || print == print_bytea)
        wire.size = MIN(wire.size, limit + 1 + (print == print_versioned));
    struct reader value = reader_of(wire);
    print(&value, text);
    return reader_finished(&value);
}
