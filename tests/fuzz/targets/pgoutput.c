/* Each part is a frame of the stream, a message without its frame, or 'V' and a view of the
 * catalogs. Messages are parsed, and then translated into a log that must be readable. */
#include "capture/pgoutput/translate.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/parts.h"
#include "tests/fuzz/targets/checks.h"

struct stream {
    struct capture_options options;
    struct tracker *tracker;
    struct log_writer *log;
    struct log_reader reader;
    uint64_t position; /* Of the open transaction. */
    size_t changes;
};

static void begin_next(struct stream *stream)
{
    log_writer_begin(stream->log,
                     &(struct transaction){.position = ++stream->position, .origin = ""});
    tracker_begin(stream->tracker);
}

static void commit(struct stream *stream)
{
    tracker_settle(stream->tracker, stream->position, stream->log);
    log_writer_commit(stream->log);
    log_writer_flush(stream->log);
    stream->changes += check_written(stream->log, &stream->reader);
    begin_next(stream);
}

static struct view *view_of(struct slice bytes)
{
    g_autoptr(GBytes) copy = g_bytes_new(bytes.bytes, bytes.size);
    return view_open(copy);
}

static bool take_view(struct stream *stream, struct slice bytes)
{
    struct view *view = view_of(bytes);
    if (view == NULL)
        return false;
    commit(stream);
    tracker_adopt(stream->tracker, view, stream->position);
    return true;
}

static void check_tuple(struct pgoutput_tuple tuple)
{
    struct reader values = reader_of(tuple.values);
    for (unsigned index = 0; index < tuple.value_count; index++)
        check_readable(pgoutput_read_value(&values).bytes);
    g_assert(reader_finished(&values));
}

static void check_relation(const struct pgoutput_relation *relation)
{
    check_text(relation->schema);
    check_text(relation->name);
    struct reader columns = reader_of(relation->columns);
    for (unsigned index = 0; index < relation->column_count; index++)
        check_text(pgoutput_read_column(&columns).name);
    g_assert(reader_finished(&columns) && relation->column_count <= TABLE_COLUMN_LIMIT);
}

/* The parser promises that what it returns can be walked without further checks. */
static void check_parsed(const struct pgoutput_message *message)
{
    switch (message->kind) {
    case PGOUTPUT_BEGIN:
        break;
    case PGOUTPUT_COMMIT:
        g_assert(message->transaction.commit_end > message->transaction.commit_start);
        break;
    case PGOUTPUT_ORIGIN:
        check_text(message->origin);
        break;
    case PGOUTPUT_RELATION:
    case PGOUTPUT_TYPE:
        check_relation(&message->relation);
        break;
    case PGOUTPUT_INSERT:
    case PGOUTPUT_UPDATE:
    case PGOUTPUT_DELETE:
        check_tuple(message->row.old);
        check_tuple(message->row.new);
        break;
    case PGOUTPUT_TRUNCATE:
        check_readable(message->truncate.relations);
        g_assert(message->truncate.relations.size % sizeof(uint32_t) == 0);
        break;
    case PGOUTPUT_MESSAGE:
        check_text(message->logical.prefix);
        check_readable(message->logical.content);
        break;
    }
}

static bool take_message(struct stream *stream, struct slice bytes)
{
    struct error error = {0};
    struct pgoutput_message message;
    bool parsed = pgoutput_parse(bytes, &message, &error);
    if (parsed)
        check_parsed(&message);
    uint64_t rows = 0;
    if (!translate_message(stream->tracker, bytes, stream->log, NULL, &rows, &error)) {
        log_writer_abandon(stream->log);
        begin_next(stream);
        return check_refusal(&error);
    }
    g_assert(parsed && rows <= 1);
    if (message.kind == PGOUTPUT_COMMIT)
        commit(stream);
    return true;
}

static bool take_part(struct stream *stream, struct slice part)
{
    uint8_t kind = part.size > 0 ? part.bytes[0] : 0;
    if (kind == 'V')
        return take_view(stream, (struct slice){part.bytes + 1, part.size - 1});
    g_autofree uint8_t *exact = g_memdup2(part.bytes, part.size);
    part.bytes = exact;
    struct pgoutput_frame frame;
    struct error error = {0};
    if (!g_ascii_islower(kind))
        return take_message(stream, part);
    if (!pgoutput_parse_frame(part, &frame, &error))
        return check_refusal(&error);
    return frame.keepalive || take_message(stream, frame.message);
}

bool fuzz_pgoutput(struct slice input)
{
    static const uint8_t no_tables[4];
    struct error error;
    struct selection *selection = selection_new("public.*", "public.secret*", &error);
    const struct selection *selections[] = {selection};
    struct stream stream = {.options = {.selections = selections, .selection_count = 1},
                            .log = log_writer_new(1, 0)};
    stream.tracker =
        tracker_new(&stream.options, view_of((struct slice){no_tables, sizeof no_tables}));
    begin_next(&stream);
    bool sound = true;
    for (struct reader parts = reader_of(input); parts.left > 0;)
        sound &= take_part(&stream, read_part(&parts));
    commit(&stream);
    log_reader_clear(&stream.reader);
    log_writer_free(stream.log);
    tracker_free(stream.tracker);
    selection_free(selection);
    return sound && stream.changes > 0;
}
