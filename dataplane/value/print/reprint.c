/* A snapshot's connection prints in the source's own time zone. So text that holds a timestamptz,
 * at any depth, is taken apart and put together again. */
#include "dataplane/value/array.h"
#include "dataplane/value/calendar.h"
#include "dataplane/value/print/printers.h"

struct reprinting {
    struct reader printed;
    size_t limit;
    struct buffer *text;
    struct buffer unquoted;
};

static bool goes_on(const struct reprinting *job)
{
    return !job->printed.failed && job->text->size <= job->limit;
}

static bool reprint(const struct value_type *type, struct slice printed, size_t limit,
                    struct buffer *text);

/* False if there is nothing to quote. */
static bool reprint_member(struct reprinting *job, const struct value_type *type,
                           struct slice member)
{
    if (goes_on(job) && !reprint(type, member, job->limit, job->text))
        job->printed.failed = true;
    return goes_on(job);
}

static void copy_sign(struct reprinting *job, const char *signs)
{
    uint8_t sign = read_u8(&job->printed);
    job->printed.failed |= sign == 0 || strchr(signs, sign) == NULL;
    put_u8(job->text, sign);
}

static void reprint_array(struct reprinting *job, const struct value_type *type)
{
    struct array_literal literal = {&job->printed, &job->unquoted, .delimiter = type->delimiter};
    put_slice(job->text, read_array_bounds(&job->printed));
    struct slice piece;
    for (enum array_piece kind;
         goes_on(job) && (kind = array_literal_next(&literal, &piece)) != PIECE_END;) {
        size_t start = job->text->size;
        if (kind != PIECE_ELEMENT)
            put_slice(job->text, piece);
        else if (reprint_member(job, type->members, piece))
            quote_element(job->text, start, type->delimiter);
    }
}

/* A bound or a field, which is absent if it has no characters at all. */
static void reprint_part(struct reprinting *job, const struct value_type *type, const char *ends,
                         void (*quote)(struct buffer *, size_t))
{
    size_t start = job->text->size;
    size_t before = job->printed.left;
    struct slice part = read_literal_member(&job->printed, ends, &job->unquoted);
    if (job->printed.left < before && reprint_member(job, type, part))
        quote(job->text, start);
}

static void reprint_range(struct reprinting *job, const struct value_type *type)
{
    if (read_if(&job->printed, "empty")) {
        put_text(job->text, "empty");
        return;
    }
    copy_sign(job, "[(");
    reprint_part(job, type->members, ",", quote_bound);
    copy_sign(job, ",");
    reprint_part(job, type->members, ")]", quote_bound);
    copy_sign(job, ")]");
}

static void reprint_multirange(struct reprinting *job, const struct value_type *type)
{
    copy_sign(job, "{");
    for (bool first = true; goes_on(job) && job->printed.left > 1; first = false) {
        if (!first)
            copy_sign(job, ",");
        reprint_range(job, type);
    }
    copy_sign(job, "}");
}

/* Under pgoutput a row may have been printed just before or after its type got other fields than
 * the descriptor has. That connection is in UTC, so such a value is right as it is. */
static void reprint_composite(struct reprinting *job, const struct value_type *type)
{
    struct reader whole = job->printed;
    size_t start = job->text->size;
    for (size_t index = 0; index < type->member_count && goes_on(job); index++) {
        copy_sign(job, index == 0 ? "(" : ",");
        reprint_part(job, &type->members[index], ",)", quote_field);
    }
    copy_sign(job, ")");
    if (reader_finished(&job->printed) || job->text->size > job->limit)
        return;
    job->text->size = start;
    put_slice(job->text, read_slice(&whole, whole.left));
    job->printed = whole;
}

static bool reprint(const struct value_type *type, struct slice printed, size_t limit,
                    struct buffer *text)
{
    if (!type->has_zone)
        return print_scalar(KIND_TEXT, printed, limit, text);
    if (type->kind == KIND_TIMESTAMPTZ) {
        int64_t time;
        if (!calendar_read_timestamp(calendar_text_of(printed).text, true, &time))
            return false;
        print_instant(time, "+00", text);
        return true;
    }
    struct reprinting job = {reader_of(printed), limit, text, {0}};
    if (type->kind == KIND_ARRAY)
        reprint_array(&job, type);
    else if (type->kind == KIND_RANGE)
        reprint_range(&job, type);
    else if (type->kind == KIND_MULTIRANGE)
        reprint_multirange(&job, type);
    else
        reprint_composite(&job, type);
    buffer_free(&job.unquoted);
    return reader_finished(&job.printed) || text->size > limit;
}

bool reprint_value(const struct value_type *type, struct slice printed, size_t limit,
                   struct buffer *text)
{
    /* Whether an xml column's text has been through the output function is not known. A declaration
     * can go through it twice, but a second newline would be lost. */
    if (type->kind == KIND_XML && printed.size > 0 && printed.bytes[0] != '\n')
        return print_scalar(KIND_XML, printed, limit, text);
    return reprint(type, printed, limit, text);
}
