/* Arrays, ranges, multiranges and composites, from their wire forms. */
#include "dataplane/message/row.h"
#include "dataplane/value/array.h"
#include "dataplane/value/print/printers.h"

enum {
    RANGE_EMPTY = 0x01,
    RANGE_HAS_LOWER = 0x02,
    RANGE_HAS_UPPER = 0x04,
    RANGE_NO_LOWER = 0x08,
    RANGE_NO_UPPER = 0x10,
};

struct printing {
    struct reader value;
    size_t limit;
    struct buffer *text;
};

static bool goes_on(const struct printing *job)
{
    return !job->value.failed && job->text->size <= job->limit;
}

/* The next member, after its length. False if there is nothing to quote. */
static bool print_member(struct printing *job, const struct value_type *type)
{
    struct slice wire = read_slice(&job->value, read_be32(&job->value));
    if (goes_on(job) && !print_value(type, wire, job->limit, job->text))
        job->value.failed = true;
    return goes_on(job);
}

static void put_bounds(const struct array_header *header, struct buffer *text)
{
    for (size_t index = 0; index < header->dimensions; index++) {
        put_u8(text, '[');
        put_decimal(text, header->lowers[index]);
        put_u8(text, ':');
        put_decimal(text, (int64_t)header->lowers[index] + header->lengths[index] - 1);
        put_u8(text, ']');
    }
    put_u8(text, '=');
}

static void print_array(struct printing *job, const struct value_type *type)
{
    struct array_header header = read_array_header(&job->value);
    if (header.has_bounds)
        put_bounds(&header, job->text);
    put_u8(job->text, '{');
    for (size_t number = 0; number < header.count && goes_on(job); number++) {
        array_put_separator(&header, number, (char[]){'}', type->delimiter, '{'}, job->text);
        size_t start = job->text->size;
        if (read_null_member(&job->value))
            put_text(job->text, "NULL");
        else if (print_member(job, type->members))
            quote_element(job->text, start, type->delimiter);
    }
    array_put_end(&header, '}', job->text);
}

static void print_spaced_array(struct printing *job, const struct value_type *type)
{
    struct array_header header = read_array_header(&job->value);
    for (size_t number = 0; number < header.count && goes_on(job); number++) {
        put_text(job->text, number > 0 ? " " : "");
        print_member(job, type->members);
    }
}

static void print_bound(struct printing *job, const struct value_type *subtype, bool is_there)
{
    size_t start = job->text->size;
    if (is_there && print_member(job, subtype))
        quote_bound(job->text, start);
}

static void print_range(struct printing *job, const struct value_type *type)
{
    uint8_t flags = read_u8(&job->value);
    if ((flags & RANGE_EMPTY) != 0) {
        put_text(job->text, "empty");
        return;
    }
    put_u8(job->text, (flags & RANGE_HAS_LOWER) != 0 ? '[' : '(');
    print_bound(job, type->members, (flags & RANGE_NO_LOWER) == 0);
    put_u8(job->text, ',');
    print_bound(job, type->members, (flags & RANGE_NO_UPPER) == 0);
    put_u8(job->text, (flags & RANGE_HAS_UPPER) != 0 ? ']' : ')');
}

static void print_multirange(struct printing *job, const struct value_type *type)
{
    struct value_type range = *type;
    range.kind = KIND_RANGE;
    uint32_t count = read_be32(&job->value);
    put_u8(job->text, '{');
    for (uint32_t index = 0; index < count && goes_on(job); index++) {
        put_text(job->text, index > 0 ? "," : "");
        print_member(job, &range);
    }
    put_u8(job->text, '}');
}

static void print_composite(struct printing *job, const struct value_type *type)
{
    uint32_t count = read_be32(&job->value);
    job->value.failed |= count != type->member_count;
    put_u8(job->text, '(');
    for (uint32_t index = 0; index < count && goes_on(job); index++) {
        put_text(job->text, index > 0 ? "," : "");
        read_be32(&job->value); /* The field's type. */
        size_t start = job->text->size;
        if (!read_null_member(&job->value) && print_member(job, &type->members[index]))
            quote_field(job->text, start);
    }
    put_u8(job->text, ')');
}

bool print_value(const struct value_type *type, struct slice wire, size_t limit,
                 struct buffer *text)
{
    if (type->kind < KIND_ARRAY)
        return print_scalar(type->kind, wire, limit, text);
    struct printing job = {reader_of(wire), limit, text};
    if (type->kind == KIND_ARRAY)
        print_array(&job, type);
    else if (type->kind == KIND_SPACED_ARRAY)
        print_spaced_array(&job, type);
    else if (type->kind == KIND_RANGE)
        print_range(&job, type);
    else if (type->kind == KIND_MULTIRANGE)
        print_multirange(&job, type);
    else
        print_composite(&job, type);
    return !job.value.failed && (job.value.left == 0 || text->size > limit);
}
