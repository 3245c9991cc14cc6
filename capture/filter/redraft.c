#include "capture/filter/redraft.h"

#include "dataplane/message/log_writer.h"

enum {
    /* Only a change that came in fragments can be larger. */
    WHOLE_CHANGE_LIMIT = 16 * LOG_MESSAGE_TARGET_SIZE
};

void redraft_clear(struct redraft *redraft)
{
    g_queue_clear_full(&redraft->finished, message_release);
    buffer_free(&redraft->descriptors);
    buffer_free(&redraft->entries);
}

void redraft_start(struct redraft *redraft, const struct log_header *header)
{
    uint32_t piece = header->piece == 0 ? 0 : redraft->header.piece;
    g_queue_clear_full(&redraft->finished, message_release);
    buffer_reset(&redraft->descriptors);
    buffer_reset(&redraft->entries);
    redraft->table_count = 0;
    redraft->header = *header;
    redraft->header.piece = piece;
    redraft->shifted = piece != header->piece;
}

bool redraft_keep(struct redraft *redraft)
{
    redraft->header.piece += !redraft->shifted;
    return !redraft->shifted;
}

uint32_t redraft_add_table(struct redraft *redraft, struct slice descriptor)
{
    put_u32(&redraft->descriptors, (uint32_t)descriptor.size);
    put_slice(&redraft->descriptors, descriptor);
    return redraft->table_count++;
}

void redraft_begin(struct redraft *redraft, struct slice entry)
{
    redraft->begin = entry;
    redraft->begun = false;
}

static void write_begin(struct redraft *redraft)
{
    if (!redraft->begun)
        put_slice(&redraft->entries, redraft->begin);
    redraft->begun = true;
}

void redraft_copy(struct redraft *redraft, struct slice entry)
{
    write_begin(redraft);
    put_slice(&redraft->entries, entry);
}

struct buffer *redraft_open(struct redraft *redraft, enum change_kind kind, uint32_t table)
{
    write_begin(redraft);
    redraft->entry_start = log_open_entry(&redraft->entries, kind, table);
    return &redraft->entries;
}

struct buffer *redraft_open_row(struct redraft *redraft, enum change_kind kind, uint32_t table,
                                enum old_row old_kind)
{
    store_u8(buffer_extend(redraft_open(redraft, kind, table), LOG_ROW_HEAD_SIZE),
             (uint8_t)old_kind);
    return &redraft->entries;
}

void redraft_new_row(struct redraft *redraft)
{
    log_end_old_row(&redraft->entries, redraft->entry_start);
}

static void seal(struct redraft *redraft, uint8_t more_flags)
{
    struct log_header header = redraft->header;
    header.flags |= more_flags;
    g_queue_push_tail(&redraft->finished, log_message_new(&header, redraft->table_count,
                                                          buffer_slice(&redraft->descriptors),
                                                          buffer_slice(&redraft->entries)));
    redraft->header.piece++;
    redraft->entries.size = 0;
    redraft->begun = false;
}

static void fragment_entry(struct redraft *redraft)
{
    struct buffer whole = redraft->entries;
    const uint8_t *entry = whole.bytes + redraft->entry_start;
    size_t size = log_content_size(&redraft->entries, redraft->entry_start);
    redraft->entries = (struct buffer){0};
    put_bytes(&redraft->entries, whole.bytes, redraft->entry_start);
    for (struct reader content = {entry + LOG_ENTRY_HEAD_SIZE, size, false}; content.left > 0;) {
        struct buffer *fragment = redraft_open(redraft, CHANGE_FRAGMENT, load_u32(entry + 1));
        put_u8(fragment, entry[0]);
        put_u32(fragment, (uint32_t)size);
        put_slice(fragment,
                  read_slice(&content, MIN(content.left, (size_t)LOG_MESSAGE_TARGET_SIZE)));
        log_close_entry(&redraft->entries, redraft->entry_start);
        if (content.left > 0)
            seal(redraft, LOG_MORE);
    }
    buffer_free(&whole);
}

bool redraft_close(struct redraft *redraft)
{
    size_t size = log_content_size(&redraft->entries, redraft->entry_start);
    bool fits = size <= LOG_CHANGE_SIZE_LIMIT;
    if (!fits)
        redraft->entries.size = redraft->entry_start;
    else if (size > WHOLE_CHANGE_LIMIT && redraft->header.piece > 0)
        fragment_entry(redraft);
    else
        log_close_entry(&redraft->entries, redraft->entry_start);
    return fits;
}

void redraft_finish(struct redraft *redraft)
{
    seal(redraft, 0);
}

struct message *redraft_take(struct redraft *redraft)
{
    return g_queue_pop_head(&redraft->finished);
}
