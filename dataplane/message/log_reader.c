#include "dataplane/message/log_reader.h"

#include "dataplane/base/lsn.h"

static enum log_step malformed(const struct log_reader *reader, struct error *error)
{
    fail(error, ERROR_OPERATOR,
         "the log message that ends at " LSN_FORMAT " is malformed; " FIX_SAME_RELEASE,
         LSN_PARTS(reader->header.through));
    return LOG_STEP_MALFORMED;
}

static void drop_joined(struct log_reader *reader)
{
    g_clear_pointer(&reader->joined, message_release);
    reader->joined_size = 0;
}

bool log_reader_open(struct log_reader *reader, struct message *message, struct error *error)
{
    message_retain(message);
    message_release(reader->message);
    reader->message = message;
    reader->entries = (struct reader){0};
    reader->begun = false;
    if (!log_header_read(message, &reader->header, error))
        return false;
    if (reader->header.piece == 0)
        drop_joined(reader);

    if (reader->descriptors == NULL)
        reader->descriptors = g_array_new(FALSE, FALSE, sizeof(struct slice));
    g_array_set_size(reader->descriptors, 0);
    struct reader body = reader_of(message_body(message));
    read_slice(&body, LOG_HEADER_SIZE);
    for (uint32_t count = read_u32(&body); count > 0 && !body.failed; count--) {
        struct slice descriptor = read_slice(&body, read_u32(&body));
        g_array_append_val(reader->descriptors, descriptor);
    }
    reader->entries = body;
    if (body.failed)
        malformed(reader, error);
    return !body.failed;
}

void log_reader_clear(struct log_reader *reader)
{
    message_release(reader->message);
    message_release(reader->joined);
    if (reader->descriptors != NULL)
        g_array_unref(reader->descriptors);
    *reader = (struct log_reader){0};
}

size_t log_reader_table_count(const struct log_reader *reader)
{
    return reader->descriptors->len;
}

struct slice log_reader_table(const struct log_reader *reader, uint32_t index)
{
    return g_array_index(reader->descriptors, struct slice, index);
}

static struct slice content_of(struct slice entry)
{
    return (struct slice){entry.bytes + LOG_ENTRY_HEAD_SIZE, entry.size - LOG_ENTRY_HEAD_SIZE};
}

static bool read_begin(struct log_reader *reader, struct slice content,
                       struct transaction *transaction)
{
    struct reader fields = reader_of(content);
    transaction->position = read_u64(&fields);
    transaction->xid = read_u32(&fields);
    transaction->commit_time = (int64_t)read_u64(&fields);
    transaction->version = read_u64(&fields);
    transaction->origin = read_string(&fields);
    reader->begun = true;
    return reader_finished(&fields) && transaction->position > reader->header.after &&
           transaction->position <= reader->header.through;
}

enum log_step log_reader_next_entry(struct log_reader *reader, struct change *change,
                                    struct slice *entry, struct error *error)
{
    struct reader *entries = &reader->entries;
    if (reader_finished(entries))
        return LOG_STEP_END;
    const uint8_t *start = entries->at;
    change->kind = read_u8(entries);
    change->table = read_u32(entries);
    change->holder = reader->message;
    struct slice content = read_slice(entries, read_u32(entries));
    if (entries->failed)
        return malformed(reader, error);
    *entry = (struct slice){start, LOG_ENTRY_HEAD_SIZE + content.size};
    bool sound = change->kind == CHANGE_BEGIN
                     ? read_begin(reader, content, &change->transaction)
                     : reader->begun && change->table < reader->descriptors->len;
    return sound ? LOG_STEP_CHANGE : malformed(reader, error);
}

static bool read_rows(struct reader *content, struct change *change)
{
    change->old_kind = read_u8(content);
    change->old_row = read_slice(content, read_u32(content));
    change->new_row = read_slice(content, content->left);
    if (change->old_kind == OLD_ROW_ABSENT)
        return change->kind != CHANGE_DELETE && change->old_row.size == 0;
    return change->kind != CHANGE_INSERT && change->old_kind <= OLD_ROW_FULL;
}

static bool read_content(struct slice bytes, struct change *change)
{
    struct reader content = reader_of(bytes);
    switch (change->kind) {
    case CHANGE_INSERT:
    case CHANGE_UPDATE:
    case CHANGE_DELETE:
        return read_rows(&content, change) && reader_finished(&content);
    case CHANGE_RELOAD:
    case CHANGE_GONE:
    case CHANGE_RECAPTURED:
    case CHANGE_SPARED:
    case CHANGE_SIGNAL:
    case CHANGE_IGNORED:
    case CHANGE_ALTERING:
    case CHANGE_ALTERED:
        change->reason = read_string(&content);
        return reader_finished(&content);
    case CHANGE_TRUNCATE:
        return reader_finished(&content);
    default:
        return false;
    }
}

/* Memory follows the bytes that have come, and not the size that the first fragment claims. */
static void make_room(struct log_reader *reader, size_t extra)
{
    size_t needed = reader->joined_size + extra;
    if (needed > reader->joined->size)
        reader->joined = message_resize(reader->joined, MIN(4 * needed, reader->whole_size));
}

static bool join_fragment(struct log_reader *reader, struct slice bytes, struct change *change)
{
    struct reader content = reader_of(bytes);
    change->kind = read_u8(&content);
    size_t whole_size = read_u32(&content);
    if (content.failed || whole_size > LOG_CHANGE_SIZE_LIMIT)
        return false;
    if (reader->joined == NULL) {
        reader->joined = message_allocate(0);
        reader->whole_size = whole_size;
    }
    if (reader->whole_size != whole_size || content.left > whole_size - reader->joined_size)
        return false;
    make_room(reader, content.left);
    memcpy(reader->joined->bytes + reader->joined_size, content.at, content.left);
    reader->joined_size += content.left;
    return true;
}

static bool joined_is_whole(const struct log_reader *reader)
{
    return reader->joined != NULL && reader->joined_size == reader->whole_size;
}

enum log_step log_reader_decode(struct log_reader *reader, struct change *change,
                                struct slice entry, struct error *error)
{
    struct slice content = content_of(entry);
    if (joined_is_whole(reader))
        drop_joined(reader);
    if (change->kind == CHANGE_FRAGMENT) {
        if (!join_fragment(reader, content, change))
            return malformed(reader, error);
        if (!joined_is_whole(reader))
            return LOG_STEP_END;
        change->holder = reader->joined;
        content = (struct slice){reader->joined->bytes, reader->joined->size};
    } else if (reader->joined != NULL) {
        return malformed(reader, error);
    }
    return read_content(content, change) ? LOG_STEP_CHANGE : malformed(reader, error);
}

enum log_step log_reader_next(struct log_reader *reader, struct change *change, struct error *error)
{
    if (joined_is_whole(reader))
        drop_joined(reader);
    struct slice entry;
    enum log_step step;
    while ((step = log_reader_next_entry(reader, change, &entry, error)) == LOG_STEP_CHANGE) {
        if (change->kind == CHANGE_BEGIN ||
            (step = log_reader_decode(reader, change, entry, error)) != LOG_STEP_END)
            return step;
    }
    bool cut_short = reader->joined != NULL && (reader->header.flags & LOG_MORE) == 0;
    return step == LOG_STEP_END && cut_short ? malformed(reader, error) : step;
}

int64_t log_time_at(struct message *message, uint64_t position)
{
    struct log_reader reader = {0};
    struct error ignored;
    struct change change;
    struct slice entry;
    bool opened = log_reader_open(&reader, message, &ignored);
    bool listed = (reader.header.flags & LOG_UNLISTED) == 0 || position == reader.header.after;
    int64_t time = opened && listed ? reader.header.time_before : 0;
    while (opened && log_reader_next_entry(&reader, &change, &entry, &ignored) == LOG_STEP_CHANGE) {
        if (change.kind == CHANGE_BEGIN && change.transaction.position <= position &&
            (listed || change.transaction.position == position))
            time = change.transaction.commit_time;
    }
    log_reader_clear(&reader);
    return time;
}
