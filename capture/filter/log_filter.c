#include "capture/filter/log_filter.h"

#include "dataplane/message/log_reader.h"

/* Schema changes make new descriptors for ever, so the verdicts are forgotten now and then. */
enum {
    VERDICT_LIMIT = 100000
};

enum verdict {
    VERDICT_UNKNOWN,
    VERDICT_SEND,
    VERDICT_DROP
};

struct log_filter {
    const struct selection *selection;
    const char *target;
    GHashTable *verdicts; /* By fingerprint. */
    struct log_reader reader;
    struct buffer table_verdicts; /* For the current message, a byte each. */
    struct buffer body;
};

struct log_filter *log_filter_new(const struct selection *selection, const char *target)
{
    struct log_filter *filter = g_new0(struct log_filter, 1);
    filter->selection = selection;
    filter->target = target;
    filter->verdicts = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    return filter;
}

void log_filter_free(struct log_filter *filter)
{
    if (filter == NULL)
        return;
    g_hash_table_unref(filter->verdicts);
    log_reader_clear(&filter->reader);
    buffer_free(&filter->table_verdicts);
    buffer_free(&filter->body);
    g_free(filter);
}

static enum verdict judge(struct log_filter *filter, struct slice descriptor)
{
    uint64_t fingerprint = table_fingerprint(descriptor);
    enum verdict verdict = GPOINTER_TO_UINT(g_hash_table_lookup(filter->verdicts, &fingerprint));
    if (verdict != VERDICT_UNKNOWN)
        return verdict;
    /* A malformed descriptor is sent on, for apply to stop at. */
    struct table *table = table_decode(descriptor);
    bool sent = table == NULL || table_stands_for_all(table) ||
                selection_matches(filter->selection, &table->shape);
    verdict = sent ? VERDICT_SEND : VERDICT_DROP;
    table_release(table);
    if (g_hash_table_size(filter->verdicts) >= VERDICT_LIMIT)
        g_hash_table_remove_all(filter->verdicts);
    g_hash_table_insert(filter->verdicts, g_memdup2(&fingerprint, sizeof fingerprint),
                        GUINT_TO_POINTER(verdict));
    return verdict;
}

static struct message *rewrite(struct log_filter *filter, struct error *error)
{
    struct log_reader *reader = &filter->reader;
    struct slice before_entries = message_body(reader->message);
    before_entries.size -= reader->entries.left;
    buffer_reset(&filter->body);

    struct slice unsent_begin = {0};
    bool echo = false;
    struct change change;
    struct slice entry;
    enum log_step step;
    while ((step = log_reader_next_entry(reader, &change, &entry, error)) == LOG_STEP_CHANGE) {
        if (change.kind == CHANGE_BEGIN) {
            unsent_begin = entry;
            echo = strcmp(change.transaction.origin, filter->target) == 0;
        } else if (!echo && filter->table_verdicts.bytes[change.table] == VERDICT_SEND) {
            put_slice(&filter->body, unsent_begin);
            put_slice(&filter->body, entry);
            unsent_begin.size = 0;
        }
    }
    const struct slice parts[] = {before_entries, buffer_slice(&filter->body)};
    return step == LOG_STEP_END ? message_new(MESSAGE_LOG, parts, G_N_ELEMENTS(parts)) : NULL;
}

struct message *log_filter_apply(void *filter, struct message *message, struct error *error)
{
    struct log_filter *self = filter;
    if (!log_reader_open(&self->reader, message, error))
        return NULL;
    bool whole = (self->reader.header.flags & LOG_FOREIGN) == 0;
    buffer_reset(&self->table_verdicts);
    for (uint32_t index = 0; index < log_reader_table_count(&self->reader); index++) {
        enum verdict verdict = judge(self, log_reader_table(&self->reader, index));
        put_u8(&self->table_verdicts, (uint8_t)verdict);
        whole &= verdict == VERDICT_SEND;
    }
    return whole ? message_retain(message) : rewrite(self, error);
}
