#include "store/queue/ledger.h"

#include "store/queue/bundle.h"

enum {
    TRIM_STEP_BYTES = 32 << 20
};

static const char summary_name[] = "summary";
static const char cursors_name[] = "cursors";

static int read_summary(struct store_transaction *transaction, struct ledger_summary *summary)
{
    struct slice value;
    *summary = (struct ledger_summary){0};
    int code = shelf_get(transaction, SHELF_NAMED, slice_of_text(summary_name), &value);
    if (code != 0)
        return code == MDB_NOTFOUND ? 0 : code;
    struct reader reader = reader_of(value);
    summary->first_sequence = read_u64(&reader);
    summary->next_sequence = read_u64(&reader);
    summary->unit_sequence = read_u64(&reader);
    summary->position = read_u64(&reader);
    summary->messages = read_u64(&reader);
    summary->bytes = read_u64(&reader);
    return reader_finished(&reader) ? 0 : MDB_CORRUPTED;
}

static int put_named(struct store_transaction *transaction, const char *name, struct buffer *value)
{
    int code = shelf_put(transaction, SHELF_NAMED, slice_of_text(name), (struct slice){0},
                         buffer_slice(value));
    buffer_free(value);
    return code;
}

static int write_summary(struct store_transaction *transaction,
                         const struct ledger_summary *summary)
{
    struct buffer value = {0};
    put_u64(&value, summary->first_sequence);
    put_u64(&value, summary->next_sequence);
    put_u64(&value, summary->unit_sequence);
    put_u64(&value, summary->position);
    put_u64(&value, summary->messages);
    put_u64(&value, summary->bytes);
    return put_named(transaction, summary_name, &value);
}

static int erase(struct store_transaction *transaction, const struct bundle *bundle,
                 struct ledger_summary *summary)
{
    summary->messages -= bundle->end - bundle->sequence;
    summary->bytes -= bundle->payload_bytes;
    return bundle_delete(transaction, bundle);
}

/* All in one transaction, so that no reader sees a later piece after missing an earlier one. This
 * leaves a hole in the numbering. */
static int discard_unfinished(struct store_transaction *transaction, struct ledger_summary *summary)
{
    int code = 0;
    while (code == 0 && summary->unit_sequence < summary->next_sequence) {
        struct bundle piece;
        code = bundle_locate(transaction, summary->unit_sequence, &piece);
        summary->unit_sequence = code == 0 ? piece.end : summary->next_sequence;
        if (code == 0)
            code = erase(transaction, &piece, summary);
    }
    return code == MDB_NOTFOUND ? 0 : code;
}

static int recover(struct store_transaction *transaction, void *context)
{
    struct ledger_summary *summary = context;
    int code = read_summary(transaction, summary);
    if (code != 0 || summary->unit_sequence == summary->next_sequence)
        return code;
    code = discard_unfinished(transaction, summary);
    return code != 0 ? code : write_summary(transaction, summary);
}

bool ledger_recover(struct environment *environment, struct ledger_summary *summary,
                    struct error *error)
{
    return environment_write(environment, recover, summary, error);
}

static bool is_whole(const struct ledger_entry *entry)
{
    return entry->mark.first && entry->mark.last;
}

/* A piece stays alone, so that it can be discarded. */
static size_t bundle_length(const struct ledger_entry *entries, size_t count)
{
    size_t length = 1;
    size_t size = entries[0].message->size;
    while (length < count && length < BUNDLE_COUNT_LIMIT && is_whole(entries) &&
           is_whole(&entries[length]) &&
           (size += entries[length].message->size) <= BUNDLE_TARGET_SIZE)
        length++;
    return length;
}

static int append(struct store_transaction *transaction, const struct ledger_entry *entries,
                  size_t count, struct ledger_summary *summary)
{
    int code = entries[0].mark.first ? discard_unfinished(transaction, summary) : 0;
    if (code != 0)
        return code;
    summary->next_sequence += count;
    summary->messages += count;
    for (size_t index = 0; index < count; index++)
        summary->bytes += entries[index].message->size;
    if (entries[count - 1].mark.last) {
        summary->unit_sequence = summary->next_sequence;
        summary->position = entries[count - 1].mark.through;
    }
    return bundle_put(transaction, summary->next_sequence, entries, count);
}

/* Stored positions never fall, so this is a binary search. */
static int first_past(struct store_transaction *transaction, const struct ledger_summary *summary,
                      uint64_t position, uint64_t *sequence)
{
    uint64_t low = summary->first_sequence;
    uint64_t high = summary->next_sequence;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        struct bundle bundle;
        int code = bundle_open(transaction, middle, &bundle);
        if (code != 0 && code != MDB_NOTFOUND)
            return code;
        if (code == 0 && bundle_next(&bundle).through <= position)
            low = bundle.sequence;
        else
            high = middle;
    }
    *sequence = low;
    return 0;
}

struct commit_work {
    const struct ledger_commit *commit;
    struct ledger_summary summary;
    bool more;
};

/* A bundle that is partly released stays, and the summary says where its live part begins. */
static int trim_bundle(struct store_transaction *transaction, uint64_t end,
                       struct ledger_summary *summary)
{
    struct bundle bundle;
    int code = bundle_locate(transaction, summary->first_sequence, &bundle);
    if (code == 0 && (bundle.sequence < summary->first_sequence || bundle.end > end))
        code = bundle_open(transaction, summary->first_sequence, &bundle);
    if (code != 0)
        return code;
    summary->first_sequence = MIN(bundle.end, end);
    if (bundle.end <= end)
        return erase(transaction, &bundle, summary);
    while (bundle.sequence < end) {
        summary->bytes -= bundle_next(&bundle).payload.size;
        summary->messages--;
    }
    return 0;
}

static int trim(struct store_transaction *transaction, struct commit_work *work)
{
    struct ledger_summary *summary = &work->summary;
    struct bundle oldest;
    int code = bundle_open(transaction, summary->first_sequence, &oldest);
    if (code != 0 || bundle_next(&oldest).through > work->commit->released)
        return code == MDB_NOTFOUND ? 0 : code;
    uint64_t end = 0;
    code = first_past(transaction, summary, work->commit->released, &end);
    uint64_t bytes_before = summary->bytes;
    while (code == 0 && summary->first_sequence < end &&
           bytes_before - summary->bytes < TRIM_STEP_BYTES)
        code = trim_bundle(transaction, end, summary);
    work->more = summary->first_sequence < end;
    return code;
}

static int write_cursors(struct store_transaction *transaction, const struct ledger_commit *commit)
{
    struct buffer value = {0};
    for (size_t index = 0; index < commit->cursor_count; index++) {
        put_string(&value, commit->cursors[index].name);
        put_u64(&value, commit->cursors[index].released);
    }
    return put_named(transaction, cursors_name, &value);
}

static int commit_all(struct store_transaction *transaction, void *context)
{
    struct commit_work *work = context;
    work->more = false;
    int code = read_summary(transaction, &work->summary);
    if (code == 0)
        code = trim(transaction, work);
    for (size_t index = 0; code == 0 && index < work->commit->entry_count;) {
        const struct ledger_entry *entries = &work->commit->entries[index];
        size_t count = bundle_length(entries, work->commit->entry_count - index);
        code = append(transaction, entries, count, &work->summary);
        index += count;
    }
    if (code == 0)
        code = write_cursors(transaction, work->commit);
    for (size_t index = 0; index < work->commit->entry_count; index++)
        work->more |= work->commit->entries[index].mark.through <= work->commit->released;
    return code != 0 ? code : write_summary(transaction, &work->summary);
}

bool ledger_commit(struct environment *environment, const struct ledger_commit *commit,
                   struct ledger_summary *summary, bool *more, struct error *error)
{
    struct commit_work work = {.commit = commit};
    if (!environment_write(environment, commit_all, &work, error))
        return false;
    *summary = work.summary;
    *more = work.more;
    return true;
}

struct lookup {
    const char *cursor;
    uint64_t position;
    uint64_t sequence;
    GQueue *messages;
};

static int read_released(struct store_transaction *transaction, void *context)
{
    struct lookup *lookup = context;
    struct slice value;
    int code = shelf_get(transaction, SHELF_NAMED, slice_of_text(cursors_name), &value);
    if (code != 0)
        return code == MDB_NOTFOUND ? 0 : code;
    struct reader reader = reader_of(value);
    while (reader.left > 0 && !reader.failed) {
        const char *name = read_string(&reader);
        uint64_t released = read_u64(&reader);
        if (strcmp(name, lookup->cursor) == 0)
            lookup->position = released;
    }
    return reader.failed ? MDB_CORRUPTED : 0;
}

bool ledger_released(struct environment *environment, const char *cursor, uint64_t *released,
                     struct error *error)
{
    struct lookup lookup = {.cursor = cursor};
    bool read = environment_read(environment, read_released, &lookup, error);
    *released = lookup.position;
    return read;
}

static int seek(struct store_transaction *transaction, void *context)
{
    struct lookup *lookup = context;
    struct ledger_summary summary;
    int code = read_summary(transaction, &summary);
    return code != 0 ? code
                     : first_past(transaction, &summary, lookup->position, &lookup->sequence);
}

bool ledger_seek(struct environment *environment, uint64_t position, uint64_t *sequence,
                 struct error *error)
{
    struct lookup lookup = {.position = position};
    bool read = environment_read(environment, seek, &lookup, error);
    *sequence = lookup.sequence;
    return read;
}

static int copy_next(struct store_transaction *transaction, void *context)
{
    struct lookup *lookup = context;
    struct bundle bundle;
    int code = bundle_open(transaction, lookup->sequence, &bundle);
    if (code == MDB_NOTFOUND) {
        struct ledger_summary summary;
        code = read_summary(transaction, &summary);
        lookup->sequence = summary.next_sequence;
        return code;
    }
    while (code == 0 && bundle.sequence < bundle.end) {
        struct slice payload = bundle_next(&bundle).payload;
        struct message *message = message_allocate(payload.size);
        memcpy(message->bytes, payload.bytes, payload.size);
        g_queue_push_tail(lookup->messages, message);
        lookup->sequence = bundle.sequence;
    }
    return code;
}

bool ledger_read(struct environment *environment, uint64_t *sequence, GQueue *messages,
                 struct error *error)
{
    struct lookup lookup = {.sequence = *sequence, .messages = messages};
    bool read = environment_read(environment, copy_next, &lookup, error);
    *sequence = lookup.sequence;
    return read;
}
