#include "store/queue/ledger.h"

#include "store/queue/bundle.h"

enum {
    SUMMARY_NUMBERS = 10
};

static const char summary_name[] = "summary";
static const char notes_name[] = "notes";

struct work {
    struct ledger_summary summary;
    struct buffer *notes;
    const struct ledger_commit *commit;
    const struct ledger_summary *before;
    bool more;
};

static void point_at_numbers(struct ledger_summary *summary, uint64_t *numbers[SUMMARY_NUMBERS])
{
    uint64_t *const all[SUMMARY_NUMBERS] = {&summary->next_sequence,     &summary->unit_sequence,
                                            &summary->position,          &summary->start,
                                            &summary->stored.messages,   &summary->stored.bytes,
                                            &summary->deleted.messages,  &summary->deleted.bytes,
                                            &summary->released.messages, &summary->released.bytes};
    memcpy((void *)numbers, (const void *)all, sizeof all);
}

static int write_summary(struct store_transaction *transaction, struct ledger_summary *summary)
{
    uint64_t *numbers[SUMMARY_NUMBERS];
    uint8_t bytes[SUMMARY_NUMBERS * sizeof(uint64_t)];
    point_at_numbers(summary, numbers);
    for (size_t index = 0; index < SUMMARY_NUMBERS; index++)
        store_u64(bytes + index * sizeof(uint64_t), *numbers[index]);
    return shelf_put(transaction, SHELF_NAMED, slice_of_text(summary_name),
                     (struct slice){bytes, sizeof bytes},
                     (struct slice){summary->head, sizeof summary->head});
}

/* Verifying the shelf also shows a name that is damaged, and so would not be found. */
static int load(struct store_transaction *transaction, void *context)
{
    struct work *work = context;
    struct slice value;
    int code = shelf_verify(transaction, SHELF_NAMED);
    if (code == 0)
        code = shelf_get(transaction, SHELF_NAMED, slice_of_text(summary_name), &value);
    if (code != 0)
        return code == MDB_NOTFOUND ? 0 : code;
    uint64_t *numbers[SUMMARY_NUMBERS];
    struct reader reader = reader_of(value);
    point_at_numbers(&work->summary, numbers);
    for (size_t index = 0; index < SUMMARY_NUMBERS; index++)
        *numbers[index] = read_u64(&reader);
    if (reader.left != QUEUE_HEAD_SIZE)
        return MDB_CORRUPTED;
    memcpy(work->summary.head, reader.at, reader.left);
    code = shelf_get(transaction, SHELF_NAMED, slice_of_text(notes_name), &value);
    if (code == 0)
        put_slice(work->notes, value);
    return code;
}

bool ledger_load(struct environment *environment, struct ledger_summary *summary,
                 struct buffer *notes, struct error *error)
{
    struct work work = {.notes = notes};
    bool loaded = environment_read(environment, load, &work, error);
    *summary = loaded ? work.summary : (struct ledger_summary){0};
    return loaded;
}

/* All in one transaction, so that no reader sees a later piece after missing an earlier one. This
 * leaves a hole in the numbering. */
static int discard_unfinished(struct store_transaction *transaction, struct ledger_summary *summary)
{
    while (summary->unit_sequence < summary->next_sequence) {
        struct bundle piece;
        int code = bundle_locate(transaction, summary->unit_sequence, &piece);
        if (code != 0 || (code = bundle_delete(transaction, &piece)) != 0)
            return code;
        summary->unit_sequence = piece.end;
        summary->stored.messages -= piece.after.messages - piece.before.messages;
        summary->stored.bytes -= piece.after.bytes - piece.before.bytes;
    }
    return 0;
}

static int recover(struct store_transaction *transaction, void *context)
{
    struct work *work = context;
    work->summary = *work->before;
    int code = discard_unfinished(transaction, &work->summary);
    return code != 0 ? code : write_summary(transaction, &work->summary);
}

bool ledger_recover(struct environment *environment, struct ledger_summary *summary,
                    struct error *error)
{
    struct work work = {.before = summary};
    if (summary->unit_sequence == summary->next_sequence)
        return true;
    if (!environment_write(environment, recover, &work, error))
        return false;
    *summary = work.summary;
    return true;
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
    const struct ledger_entry *last = &entries[count - 1];
    int code = entries[0].mark.first ? discard_unfinished(transaction, summary) : 0;
    if (code == 0)
        code = bundle_put(transaction, summary, entries, count);
    if (last->mark.last) {
        summary->unit_sequence = summary->next_sequence;
        summary->position = last->mark.through;
        memcpy(summary->head, last->message->bytes, MIN(last->message->size, sizeof summary->head));
    }
    return code;
}

/* Moves a located bundle to its first payload past `position`, if its value can be read. */
static void pass_within(struct store_transaction *transaction, struct bundle *bundle,
                        uint64_t position)
{
    if (bundle->end - bundle->sequence == 1 || bundle_open(transaction, bundle) != 0)
        return;
    for (struct bundle ahead = *bundle;
         ahead.sequence < ahead.end && bundle_next(&ahead).through <= position;)
        *bundle = ahead;
}

/* Finds the first payload below `high` that reaches past `position`, or gives MDB_NOTFOUND. Stored
 * positions never fall, so this is a binary search, after a look at the oldest. */
static int first_past(struct store_transaction *transaction, uint64_t low, uint64_t high,
                      uint64_t position, struct bundle *found)
{
    int outcome = MDB_NOTFOUND;
    for (uint64_t middle = low; low < high; middle = low + (high - low) / 2) {
        struct bundle bundle;
        int code = bundle_locate(transaction, middle, &bundle);
        if (code != 0 && code != MDB_NOTFOUND)
            return code;
        if (code == 0 && bundle.through <= position) {
            low = bundle.end;
            continue;
        }
        if (code == 0 && bundle.sequence < high) {
            *found = bundle;
            outcome = 0;
        }
        high = middle;
    }
    if (outcome == 0)
        pass_within(transaction, found, position);
    return outcome;
}

static int trim(struct store_transaction *transaction, struct work *work)
{
    const struct ledger_commit *commit = work->commit;
    struct ledger_summary *summary = &work->summary;
    for (;;) {
        struct bundle oldest;
        int code = bundle_locate(transaction, 0, &oldest);
        if (code != 0)
            return code == MDB_NOTFOUND ? 0 : code;
        bool crowded = summary->stored.bytes - summary->deleted.bytes > commit->keep_bytes;
        work->more = oldest.end <= summary->unit_sequence &&
                     oldest.through <= (crowded ? commit->released : commit->expired);
        if (!work->more ||
            summary->deleted.bytes - work->before->deleted.bytes >= commit->step_bytes)
            return 0;
        if ((code = bundle_delete(transaction, &oldest)) != 0)
            return code;
        work->more = false;
        summary->deleted = oldest.after;
        summary->start = oldest.through;
    }
}

static int count_released(struct store_transaction *transaction, struct work *work)
{
    struct bundle first;
    struct ledger_summary *summary = &work->summary;
    /* An unfinished unit may yet be discarded. */
    int code = first_past(transaction, 0, summary->next_sequence,
                          MIN(work->commit->released, summary->position), &first);
    summary->released = code == 0 ? first.before : summary->stored;
    return code == MDB_NOTFOUND ? 0 : code;
}

/* What is released before it was written is deleted again at once, and mostly stays off the disk.
 */
static int commit_all(struct store_transaction *transaction, void *context)
{
    struct work *work = context;
    const struct ledger_commit *commit = work->commit;
    work->summary = *work->before;
    work->more = false;
    int code = 0;
    for (size_t index = 0; code == 0 && index < commit->entry_count;) {
        size_t count = bundle_length(&commit->entries[index], commit->entry_count - index);
        code = append(transaction, &commit->entries[index], count, &work->summary);
        index += count;
    }
    if (code == 0)
        code = trim(transaction, work);
    if (code == 0)
        code = count_released(transaction, work);
    if (code == 0)
        code = shelf_put(transaction, SHELF_NAMED, slice_of_text(notes_name), (struct slice){0},
                         commit->notes);
    return code != 0 ? code : write_summary(transaction, &work->summary);
}

bool ledger_commit(struct environment *environment, const struct ledger_commit *commit,
                   struct ledger_summary *summary, bool *more, struct error *error)
{
    struct work work = {.commit = commit, .before = summary};
    if (!environment_write(environment, commit_all, &work, error))
        return false;
    *summary = work.summary;
    *more = work.more;
    return true;
}

struct search {
    uint64_t position;
    uint64_t sequence;
    uint64_t end;
};

static int seek(struct store_transaction *transaction, void *context)
{
    struct search *search = context;
    struct bundle first;
    int code = first_past(transaction, search->sequence, search->end, search->position, &first);
    search->sequence = MAX(search->sequence, code == 0 ? first.sequence : search->end);
    return code == MDB_NOTFOUND ? 0 : code;
}

bool ledger_seek(struct environment *environment, uint64_t position, uint64_t *sequence,
                 uint64_t end, struct error *error)
{
    struct search search = {position, *sequence, end};
    if (!environment_read(environment, seek, &search, error))
        return false;
    *sequence = search.sequence;
    return true;
}

static int copy_next(struct store_transaction *transaction, void *context)
{
    struct ledger_reading *reading = context;
    struct bundle bundle;
    int code = bundle_locate(transaction, reading->sequence, &bundle);
    if (code == MDB_NOTFOUND)
        reading->sequence = MAX(reading->sequence, reading->end);
    if (code != 0)
        return code == MDB_NOTFOUND ? 0 : code;
    code = bundle_open(transaction, &bundle);
    if (code != 0 && code != STORE_BAD_CHECKSUM)
        return code;
    if (code != 0)
        reading->lost = bundle.through;
    while (code == 0 && bundle.sequence < bundle.end) {
        struct slice payload = bundle_next(&bundle).payload;
        if (bundle.sequence <= reading->sequence)
            continue;
        struct message *message = message_allocate(payload.size);
        g_queue_push_tail(&reading->messages, message);
        memcpy(message->bytes, payload.bytes, payload.size);
    }
    reading->sequence = bundle.end;
    return 0;
}

bool ledger_read(struct environment *environment, struct ledger_reading *reading,
                 struct error *error)
{
    if (environment_read(environment, copy_next, reading, error))
        return true;
    g_queue_clear_full(&reading->messages, message_release);
    return false;
}
