#include "capture/pgoutput/parser.h"

#include "dataplane/message/table.h"
#include "dataplane/value/calendar.h"

static bool fail_malformed(struct slice bytes, struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "the source sent a logical replication message that is malformed or unknown (kind "
                "0x%02X, %zu bytes); if the server is newer than this release, upgrade Tailrace",
                bytes.size > 0 ? bytes.bytes[0] : 0, bytes.size);
}

bool pgoutput_parse_frame(struct slice bytes, struct pgoutput_frame *frame, struct error *error)
{
    struct reader reader = reader_of(bytes);
    uint8_t kind = read_u8(&reader);
    *frame = (struct pgoutput_frame){.keepalive = kind == 'k', .position = read_be64(&reader)};
    /* The end of the WAL, which only data has, and the server's clock. */
    read_slice(&reader, frame->keepalive ? 8 : 16);
    if (frame->keepalive)
        frame->wants_reply = read_u8(&reader) != 0;
    else
        frame->message = read_slice(&reader, reader.left);
    return (reader_finished(&reader) && (kind == 'k' || kind == 'w')) ||
           fail_malformed(bytes, error);
}

static int64_t read_time(struct reader *reader)
{
    return (int64_t)(read_be64(reader) + MICROSECONDS_FROM_1970_TO_2000);
}

static void read_begin(struct reader *reader, struct pgoutput_transaction *begin)
{
    begin->commit_start = read_be64(reader);
    begin->commit_time = read_time(reader);
    begin->xid = read_be32(reader);
}

static void read_commit(struct reader *reader, struct pgoutput_transaction *commit)
{
    uint8_t flags = read_u8(reader);
    commit->commit_start = read_be64(reader);
    commit->commit_end = read_be64(reader);
    commit->commit_time = read_time(reader);
    reader->failed |= flags != 0 || commit->commit_end <= commit->commit_start;
}

static void read_name(struct reader *reader, struct pgoutput_relation *relation)
{
    relation->oid = read_be32(reader);
    const char *schema = read_string(reader);
    relation->schema = schema[0] != '\0' ? schema : "pg_catalog";
    relation->name = read_string(reader);
}

struct pgoutput_column pgoutput_read_column(struct reader *columns)
{
    struct pgoutput_column column = {.in_identity = (read_u8(columns) & 1) != 0};
    column.name = read_string(columns);
    column.type = read_be32(columns);
    column.type_modifier = (int32_t)read_be32(columns);
    return column;
}

static uint16_t read_width(struct reader *reader)
{
    uint16_t count = read_be16(reader);
    reader->failed |= count > TABLE_COLUMN_LIMIT;
    return count;
}

static void read_relation(struct reader *reader, struct pgoutput_relation *relation)
{
    read_name(reader, relation);
    relation->identity = (char)read_u8(reader);
    relation->column_count = read_width(reader);
    relation->columns = (struct slice){reader->at, reader->left};
    for (unsigned index = 0; index < relation->column_count && !reader->failed; index++)
        pgoutput_read_column(reader);
}

static struct pgoutput_tuple read_tuple(struct reader *reader)
{
    struct pgoutput_tuple tuple = {.value_count = read_width(reader)};
    tuple.values = (struct slice){reader->at, reader->left};
    for (unsigned index = 0; index < tuple.value_count && !reader->failed; index++)
        pgoutput_read_value(reader);
    tuple.values.size -= reader->left;
    return tuple;
}

static void read_row(struct reader *reader, enum pgoutput_kind kind, struct pgoutput_row *row)
{
    row->relation = read_be32(reader);
    uint8_t tag = read_u8(reader);
    if (kind != PGOUTPUT_INSERT && (tag == PGOUTPUT_OLD_KEY || tag == PGOUTPUT_OLD_FULL)) {
        row->old_kind = tag;
        row->old = read_tuple(reader);
        if (kind == PGOUTPUT_DELETE)
            return;
        tag = read_u8(reader);
    }
    reader->failed |= kind == PGOUTPUT_DELETE || tag != 'N';
    row->new = read_tuple(reader);
}

static void read_truncate(struct reader *reader, struct pgoutput_truncate *truncate)
{
    size_t count = read_be32(reader);
    truncate->options = read_u8(reader);
    truncate->relations = read_slice(reader, count * sizeof(uint32_t));
}

static void read_logical(struct reader *reader, struct pgoutput_logical *logical)
{
    logical->transactional = (read_u8(reader) & 1) != 0;
    logical->position = read_be64(reader);
    logical->prefix = read_string(reader);
    logical->content = read_slice(reader, read_be32(reader));
}

bool pgoutput_parse(struct slice bytes, struct pgoutput_message *message, struct error *error)
{
    struct reader reader = reader_of(bytes);
    memset(message, 0, sizeof *message);
    message->kind = read_u8(&reader);
    switch (message->kind) {
    case PGOUTPUT_BEGIN:
        read_begin(&reader, &message->transaction);
        break;
    case PGOUTPUT_COMMIT:
        read_commit(&reader, &message->transaction);
        break;
    case PGOUTPUT_ORIGIN:
        read_be64(&reader); /* The commit's position on that origin. */
        message->origin = read_string(&reader);
        break;
    case PGOUTPUT_RELATION:
        read_relation(&reader, &message->relation);
        break;
    case PGOUTPUT_TYPE:
        read_name(&reader, &message->relation);
        break;
    case PGOUTPUT_INSERT:
    case PGOUTPUT_UPDATE:
    case PGOUTPUT_DELETE:
        read_row(&reader, message->kind, &message->row);
        break;
    case PGOUTPUT_TRUNCATE:
        read_truncate(&reader, &message->truncate);
        break;
    case PGOUTPUT_MESSAGE:
        read_logical(&reader, &message->logical);
        break;
    default:
        reader.failed = true;
    }
    return reader_finished(&reader) || fail_malformed(bytes, error);
}
