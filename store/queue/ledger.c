#include "store/queue/ledger.h"

/* A stored value is the u64 position that its payload reaches, and then the payload. */
enum {
    HEAD_SIZE = sizeof(uint64_t),
    TRIM_STEP_BYTES = 32 << 20,
    TRIM_STEP_MESSAGES = 50000
};

static const char summary_name[] = "summary";
static const char cursors_name[] = "cursors";

struct stored {
    uint64_t sequence;
    uint64_t through;
    struct slice payload;
};

static int find(struct store_transaction *transaction, uint64_t sequence, struct stored *stored)
{
    uint8_t key_bytes[sizeof sequence];
    store_be64(key_bytes, sequence);
    struct slice key = {key_bytes, sizeof key_bytes};
    struct slice value;
    int code = shelf_find(transaction, SHELF_LOG, &key, &value);
    if (code != 0)
        return code;
    if (key.size != sizeof sequence || value.size < HEAD_SIZE)
        return MDB_CORRUPTED;
    *stored = (struct stored){load_be64(key.bytes), load_u64(value.bytes),
                              (struct slice){value.bytes + HEAD_SIZE, value.size - HEAD_SIZE}};
    return 0;
}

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

/* Discarded units leave holes in the numbering, so a missing entry is no fault. */
static int erase(struct store_transaction *transaction, uint64_t sequence,
                 struct ledger_summary *summary)
{
    uint8_t key[sizeof sequence];
    store_be64(key, sequence);
    size_t size = 0;
    int code = shelf_delete(transaction, SHELF_LOG, (struct slice){key, sizeof key}, &size);
    if (code == 0) {
        summary->messages--;
        summary->bytes -= size - HEAD_SIZE;
    }
    return code == MDB_NOTFOUND ? 0 : code;
}

/* All in one transaction, so that no reader sees a later piece after missing an earlier one. */
static int discard_unfinished(struct store_transaction *transaction, struct ledger_summary *summary)
{
    int code = 0;
    for (; code == 0 && summary->unit_sequence < summary->next_sequence; summary->unit_sequence++)
        code = erase(transaction, summary->unit_sequence, summary);
    return code;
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

static int append(struct store_transaction *transaction, const struct ledger_entry *entry,
                  struct ledger_summary *summary)
{
    int code = entry->mark.first ? discard_unfinished(transaction, summary) : 0;
    if (code != 0)
        return code;
    uint8_t key[sizeof(uint64_t)];
    uint8_t head[HEAD_SIZE];
    store_be64(key, summary->next_sequence++);
    store_u64(head, entry->mark.through);
    summary->messages++;
    summary->bytes += entry->message->size;
    if (entry->mark.last) {
        summary->unit_sequence = summary->next_sequence;
        summary->position = entry->mark.through;
    }
    return shelf_put(transaction, SHELF_LOG, (struct slice){key, sizeof key},
                     (struct slice){head, sizeof head},
                     (struct slice){entry->message->bytes, entry->message->size});
}

/* Stored positions never fall, so this is a binary search. */
static int first_past(struct store_transaction *transaction, const struct ledger_summary *summary,
                      uint64_t position, uint64_t *sequence)
{
    uint64_t low = summary->first_sequence;
    uint64_t high = summary->next_sequence;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        struct stored stored;
        int code = find(transaction, middle, &stored);
        if (code != 0 && code != MDB_NOTFOUND)
            return code;
        if (code == 0 && stored.through <= position)
            low = stored.sequence + 1;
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

static int trim(struct store_transaction *transaction, struct commit_work *work)
{
    struct ledger_summary *summary = &work->summary;
    struct stored oldest;
    int code = find(transaction, summary->first_sequence, &oldest);
    if (code != 0 || oldest.through > work->commit->released)
        return code == MDB_NOTFOUND ? 0 : code;
    uint64_t end = 0;
    code = first_past(transaction, summary, work->commit->released, &end);
    const struct ledger_summary before = *summary;
    while (code == 0 && summary->first_sequence < end &&
           before.bytes - summary->bytes < TRIM_STEP_BYTES &&
           before.messages - summary->messages < TRIM_STEP_MESSAGES)
        code = erase(transaction, summary->first_sequence++, summary);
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
    for (size_t index = 0; code == 0 && index < work->commit->entry_count; index++)
        code = append(transaction, &work->commit->entries[index], &work->summary);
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
    struct message *message;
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
    struct stored stored;
    int code = find(transaction, lookup->sequence, &stored);
    if (code == MDB_NOTFOUND) {
        struct ledger_summary summary;
        code = read_summary(transaction, &summary);
        lookup->sequence = summary.next_sequence;
    } else if (code == 0) {
        lookup->message = message_allocate(stored.payload.size);
        memcpy(lookup->message->bytes, stored.payload.bytes, stored.payload.size);
        lookup->sequence = stored.sequence + 1;
    }
    return code;
}

bool ledger_read(struct environment *environment, uint64_t *sequence, struct message **message,
                 struct error *error)
{
    struct lookup lookup = {.sequence = *sequence};
    bool read = environment_read(environment, copy_next, &lookup, error);
    *sequence = lookup.sequence;
    *message = lookup.message;
    return read;
}
