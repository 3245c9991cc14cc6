/* Types that are made of others: arrays, ranges, multiranges and composites; and enums, which need
 * the catalogs too.
 *
 * Their offsets and padding count from the start of a four-byte varlena header, even when the value
 * was stored with a shorter one. The wire forms of arrays and composites name their members' types
 * by the source's OIDs, which a receiver checks only for built-in types. */
#include "capture/codec/encoder.h"
#include "dataplane/message/row.h"
#include "dataplane/value/array.h"

enum {
    WIDEST_ALIGNMENT = 8,
    ARRAY_ELEMENT_LIMIT = 0x7FFFFFF,

    RANGE_EMPTY = 0x01,
    RANGE_NO_LOWER = 0x08,
    RANGE_NO_UPPER = 0x10,
    RANGE_KNOWN_FLAGS = 0x1F,

    /* A composite is a heap tuple. These come before its number of fields. */
    TUPLE_IDENTITY_SIZE = 14,
    TUPLE_FIELD_COUNT_MASK = 0x07FF,
    TUPLE_HAS_NULLS = 0x0001,
};

/* One container on its way from `reader` to `wire`. */
struct conversion {
    struct reader reader;
    size_t end; /* For read_padding. */
    struct buffer *wire;
    struct error *error;
};

static struct conversion conversion_of(struct slice value, struct buffer *wire, struct error *error)
{
    return (struct conversion){reader_of(value), value.size + VARLENA_HEADER_SIZE, wire, error};
}

static void skip_padding(struct conversion *job, size_t alignment)
{
    read_padding(&job->reader, job->end, alignment);
}

static size_t offset_of(const struct conversion *job)
{
    return job->end - job->reader.left;
}

/* An empty bitmap means that nothing is null. */
static bool is_null(struct slice bitmap, size_t index)
{
    return bitmap.size > 0 && (bitmap.bytes[index / 8] >> index % 8 & 1) == 0;
}

static bool convert_compressed(struct conversion *job, const struct codec *codec, struct slice data)
{
    struct buffer raw = {0};
    bool valid = varlena_decompress(data, &raw, job->error) &&
                 codec_append(codec, buffer_slice(&raw), job->wire, job->error);
    buffer_free(&raw);
    return valid;
}

/* Converts the next stored value, and puts its length before it. */
static bool convert_member(struct conversion *job, const struct codec *codec)
{
    struct stored_value value;
    read_attribute(&job->reader, job->end, codec->length, codec->alignment, &value);
    if (job->reader.failed || value.form == STORED_EXTERNAL || wire_is_overfull(job->wire))
        return false;
    size_t start = field_begin(job->wire);
    bool valid = value.form == STORED_PLAIN ? codec_append(codec, value.data, job->wire, job->error)
                                            : convert_compressed(job, codec, value.data);
    return valid && field_end(job->wire, start);
}

bool encode_enum(const struct codec *codec, struct slice value, struct buffer *wire,
                 struct error *error)
{
    struct reader reader = reader_of(value);
    uint32_t oid = read_u32(&reader);
    const char *label = codec->catalog->find_enum_label(codec->catalog->self, oid);
    if (label == NULL)
        return fail(error, ERROR_OPERATOR, "enum %s has no label with OID %u", codec->name, oid);
    put_bytes(wire, label, strlen(label));
    return true;
}

/* Stored as all the lengths and then all the lower bounds, but sent in pairs. */
static bool convert_dimensions(struct conversion *job, size_t dimensions, size_t *count)
{
    struct reader lengths = reader_of(read_slice(&job->reader, dimensions * 4));
    *count = dimensions > 0;
    for (size_t index = 0; index < dimensions; index++) {
        uint32_t length = read_u32(&lengths);
        put_be32(job->wire, length);
        put_be32(job->wire, read_u32(&job->reader));
        *count *= length;
        if (*count > ARRAY_ELEMENT_LIMIT)
            return false;
    }
    return !job->reader.failed;
}

bool encode_array(const struct codec *codec, struct slice value, struct buffer *wire,
                  struct error *error)
{
    const struct codec *element = codec->element;
    struct conversion job = conversion_of(value, wire, error);
    uint32_t dimensions = read_u32(&job.reader);
    uint32_t data_offset = read_u32(&job.reader); /* Zero if there is no bitmap of nulls. */
    uint32_t element_type = read_u32(&job.reader);
    put_be32(wire, dimensions);
    put_be32(wire, data_offset != 0);
    put_be32(wire, element_type);
    size_t count = 0;
    if (dimensions > ARRAY_DIMENSION_LIMIT || element_type != element->type ||
        !convert_dimensions(&job, dimensions, &count))
        return false;
    struct slice bitmap = read_slice(&job.reader, data_offset != 0 ? (count + 7) / 8 : 0);
    skip_padding(&job, WIDEST_ALIGNMENT);
    if (job.reader.failed || (data_offset != 0 && data_offset != offset_of(&job)))
        return false;
    for (size_t index = 0; index < count; index++) {
        if (is_null(bitmap, index)) {
            put_be32(wire, FIELD_NULL);
            continue;
        }
        skip_padding(&job, element->alignment);
        if (!convert_member(&job, element))
            return false;
    }
    return job.reader.left < WIDEST_ALIGNMENT;
}

static bool convert_bounds(struct conversion *job, const struct codec *element, uint8_t flags)
{
    put_u8(job->wire, flags);
    if ((flags & ~RANGE_KNOWN_FLAGS) != 0)
        return false;
    if ((flags & (RANGE_EMPTY | RANGE_NO_LOWER)) == 0 && !convert_member(job, element))
        return false;
    return (flags & (RANGE_EMPTY | RANGE_NO_UPPER)) != 0 || convert_member(job, element);
}

/* Stored as the type's OID, the bounds and then the flags. */
bool encode_range(const struct codec *codec, struct slice value, struct buffer *wire,
                  struct error *error)
{
    if (value.size == 0)
        return false;
    value.size--;
    struct conversion job = conversion_of(value, wire, error);
    read_u32(&job.reader);
    return convert_bounds(&job, codec->element, value.bytes[value.size]) &&
           reader_finished(&job.reader);
}

/* Stored as the type's OID, a count, an index that a walk in order has no need of, each range's
 * flags, and each range's bounds. */
bool encode_multirange(const struct codec *codec, struct slice value, struct buffer *wire,
                       struct error *error)
{
    struct conversion job = conversion_of(value, wire, error);
    read_u32(&job.reader);
    uint32_t count = read_u32(&job.reader);
    read_slice(&job.reader, count > 0 ? ((size_t)count - 1) * 4 : 0);
    struct slice flags = read_slice(&job.reader, count);
    put_be32(wire, count);
    for (size_t index = 0; index < flags.size; index++) {
        skip_padding(&job, codec->element->alignment);
        size_t start = field_begin(wire);
        if (!convert_bounds(&job, codec->element, flags.bytes[index]) || !field_end(wire, start))
            return false;
    }
    return !job.reader.failed && job.reader.left < WIDEST_ALIGNMENT;
}

static bool convert_field(struct conversion *job, const struct codec_field *field, bool null)
{
    if (field->codec == NULL) {
        struct stored_value dropped;
        if (!null)
            read_attribute(&job->reader, job->end, field->facts.length,
                           alignment_bytes(field->facts.alignment), &dropped);
        return !job->reader.failed;
    }
    put_be32(job->wire, field->facts.type);
    if (!null)
        return convert_member(job, field->codec);
    put_be32(job->wire, FIELD_NULL);
    return true;
}

bool encode_composite(const struct codec *codec, struct slice value, struct buffer *wire,
                      struct error *error)
{
    struct conversion job = conversion_of(value, wire, error);
    read_slice(&job.reader, TUPLE_IDENTITY_SIZE);
    size_t stored = read_u16(&job.reader) & TUPLE_FIELD_COUNT_MASK;
    bool has_nulls = (read_u16(&job.reader) & TUPLE_HAS_NULLS) != 0;
    size_t data_offset = read_u8(&job.reader);
    struct slice bitmap = read_slice(&job.reader, has_nulls ? (stored + 7) / 8 : 0);
    skip_padding(&job, WIDEST_ALIGNMENT);
    if (job.reader.failed || data_offset != offset_of(&job) || stored > codec->field_count)
        return false;
    uint32_t sent = 0;
    for (size_t index = 0; index < codec->field_count; index++)
        sent += codec->fields[index].codec != NULL;
    put_be32(wire, sent);
    /* Fields that were added to the type after the value was made are null. */
    for (size_t index = 0; index < codec->field_count; index++) {
        if (!convert_field(&job, &codec->fields[index], index >= stored || is_null(bitmap, index)))
            return false;
    }
    return reader_finished(&job.reader);
}
