#include "dataplane/message/log_writer.h"

#include <assert.h>

#include "dataplane/base/clock.h"

enum {
    /* Most messages have so few tables that a search in turn is the quickest. */
    LISTED_LIMIT = 8,
    /* Of the commits with no change that are listed: 4 MB. */
    EMPTY_COMMIT_LIMIT = 100000,
    FRAGMENT_THRESHOLD = 4 * LOG_MESSAGE_TARGET_SIZE
};

struct log_writer {
    struct log_header header; /* Of the message being built; `through` is the last commit. */
    struct buffer entries;
    GQueue finished;

    struct buffer descriptors;
    uint32_t table_count;
    struct table *listed[LISTED_LIMIT]; /* The first tables, retained. */
    GHashTable *table_indexes;          /* From each of the rest, retained, to its index. */

    struct table *signals;
    uint64_t sent;
    unsigned empty_commits;

    struct transaction transaction;
    /* After that one. Only rows and signals move it, since a replay may put other notices
     * elsewhere. */
    uint64_t next_clock;
    bool begin_written;
    size_t transaction_start; /* Offsets into `entries`. */
    size_t entry_start;
    struct table *entry_table;
};

struct log_writer *log_writer_new(uint64_t incarnation, uint64_t position)
{
    struct log_writer *writer = g_new0(struct log_writer, 1);
    writer->header.incarnation = incarnation;
    writer->header.after = position;
    writer->header.through = position;
    writer->table_indexes = g_hash_table_new_full(NULL, NULL, table_release, NULL);
    return writer;
}

static void forget_tables(struct log_writer *writer)
{
    for (uint32_t index = 0; index < MIN(writer->table_count, LISTED_LIMIT); index++)
        table_release(writer->listed[index]);
    if (writer->table_count > LISTED_LIMIT)
        g_hash_table_remove_all(writer->table_indexes);
    writer->table_count = 0;
}

void log_writer_free(struct log_writer *writer)
{
    if (writer == NULL)
        return;
    g_queue_clear_full(&writer->finished, message_release);
    forget_tables(writer);
    g_hash_table_unref(writer->table_indexes);
    table_release(writer->signals);
    buffer_free(&writer->descriptors);
    buffer_free(&writer->entries);
    g_free(writer);
}

void log_writer_resume(struct log_writer *writer, struct anchor anchor, uint64_t sent)
{
    writer->header.time_before = anchor.time;
    writer->header.time = anchor.time;
    writer->header.restart = anchor.restart;
    writer->header.clock = anchor.clock;
    writer->sent = sent;
}

struct anchor log_writer_anchor(const struct log_writer *writer)
{
    return log_header_anchor(&writer->header);
}

void log_writer_pass(struct log_writer *writer, uint64_t position, uint64_t restart)
{
    assert(position > writer->header.through);
    writer->header.through = position;
    writer->header.restart = restart;
}

uint64_t log_writer_position(const struct log_writer *writer)
{
    return writer->header.through;
}

static uint32_t add_table(struct log_writer *writer, struct table *table)
{
    uint32_t index = writer->table_count++;
    if (index < LISTED_LIMIT)
        writer->listed[index] = table_retain(table);
    else
        g_hash_table_insert(writer->table_indexes, table_retain(table), GUINT_TO_POINTER(index));
    put_u32(&writer->descriptors, (uint32_t)table->encoded.size);
    put_slice(&writer->descriptors, table->encoded);
    return index;
}

static uint32_t table_index(struct log_writer *writer, struct table *table)
{
    for (uint32_t index = 0; index < MIN(writer->table_count, LISTED_LIMIT); index++) {
        if (writer->listed[index] == table)
            return index;
    }
    uint32_t index = GPOINTER_TO_UINT(g_hash_table_lookup(writer->table_indexes, table));
    return index != 0 ? index : add_table(writer, table);
}

static void seal(struct log_writer *writer, struct log_header header, size_t entries_size)
{
    header.sealed_at = clock_wall();
    struct slice entries = {writer->entries.bytes, entries_size};
    g_queue_push_tail(
        &writer->finished,
        log_message_new(&header, writer->table_count, buffer_slice(&writer->descriptors), entries));
}

static void start_message(struct log_writer *writer)
{
    buffer_reset(&writer->entries);
    buffer_reset(&writer->descriptors);
    forget_tables(writer);
    writer->header.flags = 0;
    writer->transaction_start = 0;
    writer->begin_written = false;
}

void log_writer_flush(struct log_writer *writer)
{
    if (writer->header.through == writer->header.after)
        return;
    seal(writer, writer->header, writer->entries.size);
    writer->header.after = writer->header.through;
    writer->header.time_before = writer->header.time;
    writer->header.piece = 0;
    start_message(writer);
}

static bool is_full(const struct log_writer *writer)
{
    return writer->entries.size + writer->descriptors.size >= LOG_MESSAGE_TARGET_SIZE;
}

/* Pieces hold one transaction alone, so those before the open one leave first. The descriptors
 * stay, because the open transaction's entries refer to them by index. */
static void seal_earlier_transactions(struct log_writer *writer)
{
    if (writer->header.through == writer->header.after)
        return;
    seal(writer, writer->header, writer->transaction_start);
    writer->header.after = writer->header.through;
    writer->header.time_before = writer->header.time;
    writer->entries.size -= writer->transaction_start;
    memmove(writer->entries.bytes, writer->entries.bytes + writer->transaction_start,
            writer->entries.size);
    writer->transaction_start = 0;
}

static void seal_piece(struct log_writer *writer)
{
    seal_earlier_transactions(writer);
    struct log_header header = writer->header;
    header.through = writer->transaction.position;
    header.flags |= LOG_MORE;
    seal(writer, header, writer->entries.size);
    writer->header.piece++;
    start_message(writer);
}

static void open_entry(struct log_writer *writer, enum change_kind kind, uint32_t table)
{
    writer->entry_start = log_open_entry(&writer->entries, kind, table);
}

static size_t content_size(const struct log_writer *writer)
{
    return log_content_size(&writer->entries, writer->entry_start);
}

static void close_entry(struct log_writer *writer)
{
    log_close_entry(&writer->entries, writer->entry_start);
}

static void write_begin(struct log_writer *writer)
{
    const struct transaction *transaction = &writer->transaction;
    if (writer->entries.size == 0 && writer->header.piece == 0)
        writer->header.read_at = clock_wall();
    open_entry(writer, CHANGE_BEGIN, 0);
    put_u64(&writer->entries, transaction->position);
    put_u32(&writer->entries, transaction->xid);
    put_u64(&writer->entries, (uint64_t)transaction->commit_time);
    put_u64(&writer->entries, transaction->version);
    put_string(&writer->entries, transaction->origin);
    close_entry(writer);
    if (transaction->origin[0] != '\0')
        writer->header.flags |= LOG_FOREIGN;
    writer->begin_written = true;
}

/* A transaction is cut only once it is large itself, and only before a further change, so small
 * ones stay whole and no last piece is empty. */
static void open_change(struct log_writer *writer, enum change_kind kind, struct table *table)
{
    size_t own_size = writer->entries.size - writer->transaction_start;
    if (writer->begin_written &&
        (own_size >= LOG_MESSAGE_TARGET_SIZE || writer->descriptors.size >= FRAGMENT_THRESHOLD))
        seal_piece(writer);
    if (!writer->begin_written)
        write_begin(writer);
    if (kind <= CHANGE_TRUNCATE || kind == CHANGE_SIGNAL)
        writer->next_clock = MAX(writer->next_clock, writer->transaction.version);
    if (kind == CHANGE_FRAGMENT || kind == CHANGE_IGNORED)
        writer->header.flags |= kind == CHANGE_IGNORED ? LOG_IGNORES : LOG_DETAILED;
    writer->entry_table = table;
    open_entry(writer, kind, table_index(writer, table));
}

void log_writer_begin(struct log_writer *writer, const struct transaction *transaction)
{
    assert(transaction->position > writer->header.through);
    writer->transaction = *transaction;
    writer->next_clock = writer->header.clock;
    if (transaction->version == 0)
        writer->transaction.version =
            MAX((uint64_t)CLAMP(transaction->commit_time, 0, (int64_t)VERSION_LIMIT),
                writer->header.clock + 1);
    writer->transaction_start = writer->entries.size;
    writer->begin_written = false;
}

void log_writer_commit(struct log_writer *writer)
{
    const struct transaction *transaction = &writer->transaction;
    if (!writer->begin_written && transaction->position <= writer->sent) {
        if (writer->empty_commits < EMPTY_COMMIT_LIMIT)
            write_begin(writer);
        else
            writer->header.flags |= LOG_UNLISTED;
        writer->empty_commits = MIN(writer->empty_commits + 1, (unsigned)EMPTY_COMMIT_LIMIT);
    }
    writer->header.through = transaction->position;
    writer->header.time = transaction->restart != 0 ? transaction->commit_time : 0;
    writer->header.restart = transaction->restart;
    writer->header.clock = writer->next_clock;
    writer->transaction_start = writer->entries.size;
    if (writer->header.piece > 0 || is_full(writer))
        log_writer_flush(writer);
}

void log_writer_abandon(struct log_writer *writer)
{
    writer->entries.size = writer->transaction_start;
    writer->header.piece = 0;
    writer->begin_written = false;
}

struct buffer *log_writer_begin_row(struct log_writer *writer, enum change_kind kind,
                                    struct table *table, enum old_row old_kind)
{
    open_change(writer, kind, table);
    if (kind == CHANGE_UPDATE && old_kind == OLD_ROW_FULL)
        writer->header.flags |= LOG_DETAILED;
    store_u8(buffer_extend(&writer->entries, LOG_ROW_HEAD_SIZE), (uint8_t)old_kind);
    return &writer->entries;
}

void log_writer_new_row(struct log_writer *writer)
{
    log_end_old_row(&writer->entries, writer->entry_start);
}

/* Takes the open entry out of the message, and writes it again in parts. */
static void fragment_entry(struct log_writer *writer)
{
    struct buffer whole = writer->entries;
    uint8_t kind = whole.bytes[writer->entry_start];
    size_t size = content_size(writer);
    struct reader content =
        reader_of((struct slice){whole.bytes + writer->entry_start + LOG_ENTRY_HEAD_SIZE, size});
    struct table *table = table_retain(writer->entry_table);
    writer->entries = (struct buffer){0};
    put_bytes(&writer->entries, whole.bytes, writer->entry_start);
    while (content.left > 0) {
        open_change(writer, CHANGE_FRAGMENT, table);
        put_u8(&writer->entries, kind);
        put_u32(&writer->entries, (uint32_t)size);
        put_slice(&writer->entries,
                  read_slice(&content, MIN(content.left, (size_t)LOG_MESSAGE_TARGET_SIZE)));
        close_entry(writer);
    }
    table_release(table);
    buffer_free(&whole);
}

bool log_writer_end_row(struct log_writer *writer)
{
    if (content_size(writer) > LOG_CHANGE_SIZE_LIMIT)
        return false;
    if (content_size(writer) > FRAGMENT_THRESHOLD)
        fragment_entry(writer);
    else
        close_entry(writer);
    return true;
}

void log_writer_truncate(struct log_writer *writer, struct table *table)
{
    open_change(writer, CHANGE_TRUNCATE, table);
    close_entry(writer);
}

void log_writer_notice(struct log_writer *writer, enum change_kind kind, struct table *table,
                       const char *reason)
{
    open_change(writer, kind, table);
    put_string(&writer->entries, reason);
    close_entry(writer);
}

void log_writer_announce(struct log_writer *writer, enum change_kind kind, const char *text)
{
    if (writer->signals == NULL)
        writer->signals = table_of_signals();
    log_writer_notice(writer, kind, writer->signals, text);
}

void log_writer_raise_clock(struct log_writer *writer, uint64_t version)
{
    writer->next_clock = MAX(writer->next_clock, MIN(version, VERSION_LIMIT));
}

void log_writer_note_beat(struct log_writer *writer)
{
    writer->header.flags |= LOG_BEAT;
}

void log_writer_note_unlisted(struct log_writer *writer)
{
    writer->header.flags |= LOG_UNLISTED;
}

bool log_writer_has_changes(const struct log_writer *writer)
{
    return writer->entries.size > 0;
}

bool log_writer_ready(const struct log_writer *writer)
{
    return writer->finished.length > 0;
}

/* Only one that has had to wait for room is worth a second checksum. */
struct message *log_writer_take(struct log_writer *writer)
{
    struct message *message = g_queue_pop_head(&writer->finished);
    if (message == NULL)
        return NULL;
    uint8_t *stamp = message->bytes + MESSAGE_FRAME_SIZE + LOG_SEALED_AT_OFFSET;
    int64_t now = clock_wall();
    if (now - (int64_t)load_u64(stamp) > G_TIME_SPAN_MILLISECOND) {
        store_u64(stamp, (uint64_t)now);
        message_seal(message);
    }
    return message;
}
