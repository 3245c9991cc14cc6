#include "capture/assemble/decoder.h"

#include "capture/assemble/new_files.h"
#include "capture/history/fork.h"
#include "capture/wal/outcome.h"
#include "dataplane/base/lsn.h"
#include "store/control/marker.h"

enum {
    LOG_PARAMETER_CHANGE = 0x60,
    WAL_LEVEL_OFFSET = 20,
    WAL_LEVEL_LOGICAL = 2,
    OLDEST_RUNNING_OFFSET = 16,
    PARENTAGE_COUNT = 256,
};

static const char malformed[] = "it is malformed";

struct decoder {
    struct decoder_options options;
    struct mirror *mirror;
    struct relations *relations;
    struct pendings *pendings;
    struct new_files *new_files;
    struct emitter *emitter;

    uint64_t position;
    uint64_t previous;
    /* The record lies before `position`: it is read only for the sake of open transactions. */
    bool rereading;
    struct reader saved_changes; /* The mirror's pending ones, not yet reached. */
    struct record_parts parts;
    /* Of recent subtransactions, by xid. It serves only to name a transaction to the operator. */
    struct parentage {
        uint32_t xid;
        uint32_t top_xid;
    } parentages[PARENTAGE_COUNT];

    /* Where the log ended at the start, until the WAL has been found to agree with that. */
    struct anchor unchecked;
    int64_t last_time;
    bool forked;

    bool emitting;
    bool awaited;
    struct outcome outcome;
    struct merge merge;
};

struct decoder *decoder_new(const struct decoder_options *options, struct error *error)
{
    struct decoder *decoder = g_new0(struct decoder, 1);
    decoder->options = *options;
    decoder->mirror = options->mirror;
    decoder->relations =
        relations_new(decoder->mirror->catalog, options->selections, options->selection_count);
    decoder->pendings = pendings_new(options->spill_directory,
                                     options->memory_limit != 0 ? options->memory_limit : SIZE_MAX);
    decoder->merge.pendings = decoder->pendings;
    decoder->new_files =
        new_files_new(decoder->mirror->catalog, decoder->relations, options->published != NULL);
    if (options->log != NULL) {
        decoder->emitter = emitter_new(decoder->mirror, decoder->relations, options->log,
                                       options->describes_alterations, options->published);
        decoder->unchecked = log_writer_anchor(options->log);
        decoder->unchecked.time = options->has_inherited_end ? 0 : decoder->unchecked.time;
    }
    decoder->last_time = options->time;
    decoder->position = options->place.position;
    decoder->previous = options->place.previous;
    decoder->rereading = options->place.restart < decoder->position;
    decoder->saved_changes = reader_of(buffer_slice(&decoder->mirror->pending));
    mirror_record(decoder->mirror);
    if (relations_check_storage(decoder->relations, error))
        return decoder;
    decoder_free(decoder);
    return NULL;
}

void decoder_free(struct decoder *decoder)
{
    if (decoder == NULL)
        return;
    emitter_free(decoder->emitter);
    merge_free(&decoder->merge);
    pendings_free(decoder->pendings);
    new_files_free(decoder->new_files);
    relations_free(decoder->relations);
    g_free(decoder);
}

static struct pending *open_pending(struct decoder *decoder, uint32_t xid, uint64_t position)
{
    struct pending *pending = pendings_open(decoder->pendings, xid, position);
    const struct parentage *parentage = &decoder->parentages[xid % PARENTAGE_COUNT];
    if (parentage->xid == xid)
        pending->top_xid = parentage->top_xid;
    return pending;
}

static void restore_outline(struct decoder *decoder, const struct journal_entry *entry)
{
    struct pending *pending =
        pendings_restore(decoder->pendings, (uint32_t)entry->subject, entry->place, entry->new);
    if (entry->old.size > 0)
        pending->origin = g_strndup((const char *)entry->old.bytes, entry->old.size);
}

/* Queues the catalog changes in a journal, up to those of the record at `position`. */
static void queue_catalog_changes(struct decoder *decoder, struct reader *journal,
                                  uint64_t position)
{
    struct journal_entry entry;
    for (struct reader ahead = *journal; journal_read(&ahead, &entry); *journal = ahead) {
        if (entry.action != JOURNAL_PENDING && entry.action != JOURNAL_OUTLINE)
            continue;
        if (entry.place > position)
            return;
        if (entry.action == JOURNAL_OUTLINE) {
            restore_outline(decoder, &entry);
            continue;
        }
        struct pending_head head = {
            .position = entry.place, .kind = PENDING_CATALOG, .catalog = (uint8_t)entry.catalog};
        pending_append(decoder->pendings,
                       open_pending(decoder, (uint32_t)entry.subject, entry.place), &head,
                       entry.old, entry.new);
        union catalog_row row;
        if (entry.catalog == CATALOG_CLASS &&
            catalog_parse(decoder->mirror->catalog, CATALOG_CLASS, entry.new, &row))
            new_files_observe(decoder->new_files, (uint32_t)entry.subject, &row.class,
                              entry.old.size == 0);
    }
}

static bool take_catalog_record(struct decoder *decoder, const struct wal_record *record,
                                const struct heap_record *heap, struct error *error)
{
    struct slice changes;
    if (decoder->rereading)
        return true;
    if (!mirror_follow_heap(decoder->mirror, record, heap, &changes, error))
        return false;
    struct reader journal = reader_of(changes);
    queue_catalog_changes(decoder, &journal, record->start);
    return true;
}

static bool queue_batch(struct decoder *decoder, struct pending *pending, struct pending_head head,
                        const struct heap_record *heap)
{
    struct reader data = reader_of(heap->block->data);
    for (uint32_t index = 0; index < heap->count && !data.failed; index++) {
        head.shares_toast = !heap->ends_batch || index + 1 < heap->count;
        pending_append(decoder->pendings, pending, &head, (struct slice){0},
                       heap_next_inserted(heap, &data));
    }
    return reader_finished(&data);
}

static bool is_wanted(struct decoder *decoder, const struct heap_record *heap)
{
    GHashTable *only_files = decoder->options.only_files;
    if (only_files != NULL && !g_hash_table_contains(only_files, &heap->block->file))
        return false;
    const struct relation *relation = relations_in_file(decoder->relations, heap->block->file);
    if (relation == NULL)
        return new_files_admit(decoder->new_files, heap->block->file);
    return relation->role == ROLE_TOAST ? heap->action != HEAP_DELETE
                                        : relation->role != ROLE_IGNORED;
}

static bool queue_rows(struct decoder *decoder, const struct wal_record *record,
                       const struct heap_record *heap)
{
    /* A seed knows no tables yet, and needs only to know where each open transaction began. */
    if (decoder->emitter == NULL) {
        open_pending(decoder, record->xid, record->start);
        return true;
    }
    if (!is_wanted(decoder, heap))
        return true;
    struct pending *pending = open_pending(decoder, record->xid, record->start);
    struct pending_head head = {
        .position = record->start,
        .file = heap->block->file,
        .kind = heap->speculative ? PENDING_SPECULATIVE : PENDING_INSERT,
        .old_kind = (uint8_t)heap->old_kind,
    };
    if (heap->action == HEAP_MULTI_INSERT)
        return queue_batch(decoder, pending, head, heap);
    if (heap->action != HEAP_INSERT)
        head.kind = heap->action == HEAP_UPDATE ? PENDING_UPDATE : PENDING_DELETE;
    pending_append(decoder->pendings, pending, &head, heap->old_tuple, heap->block->data);
    return true;
}

static bool take_heap(struct decoder *decoder, const struct wal_record *record, struct error *error)
{
    struct heap_record heap;
    if (!heap_record_read(record, &decoder->parts, &heap))
        return record_fail(record, malformed, error);
    if (heap.action == HEAP_TRUNCATE && heap.database == decoder->options.database)
        pending_append(decoder->pendings, open_pending(decoder, record->xid, record->start),
                       &(struct pending_head){.position = record->start, .kind = PENDING_TRUNCATE},
                       (struct slice){0}, heap.list);
    if (heap.block == NULL || heap.block->database != decoder->options.database)
        return true;
    if (heap.action == HEAP_CONFIRM || heap.action == HEAP_CANCEL) {
        struct pending *pending = pendings_find(decoder->pendings, record->xid);
        if (pending != NULL)
            pending_decide(decoder->pendings, pending, heap.block->file,
                           heap.action == HEAP_CONFIRM);
        return true;
    }
    if (!heap.logical && pages_catalog(decoder->mirror->pages, heap.block->file) != CATALOG_COUNT)
        return take_catalog_record(decoder, record, &heap, error);
    if (!heap.logical && heap.action != HEAP_DELETE)
        return true;
    return queue_rows(decoder, record, &heap) || record_fail(record, malformed, error);
}

/* Index 0 is the transaction itself, and the rest are its subtransactions. */
static size_t part_count(const struct outcome *outcome)
{
    return 1 + outcome->subtransactions.size / sizeof(uint32_t);
}

static struct pending *find_part(struct decoder *decoder, size_t index)
{
    const struct outcome *outcome = &decoder->outcome;
    return pendings_find(decoder->pendings, index == 0 ? outcome->xid
                                                       : load_u32(outcome->subtransactions.bytes +
                                                                  (index - 1) * sizeof(uint32_t)));
}

static void end_transaction(struct decoder *decoder)
{
    for (size_t index = 0; index < part_count(&decoder->outcome); index++) {
        struct pending *pending = find_part(decoder, index);
        if (pending == NULL)
            continue;
        new_files_end(decoder->new_files, pending->xid);
        pendings_drop(decoder->pendings, pending);
    }
    struct reader files = reader_of(decoder->outcome.dropped_files);
    while (files.left > 0 && !decoder->rereading) {
        uint32_t tablespace = read_u32(&files);
        uint32_t database = read_u32(&files);
        uint64_t file = file_key(tablespace, read_u32(&files));
        if (database != decoder->options.database)
            continue;
        pages_forget(decoder->mirror->pages, file);
        relations_forget(decoder->relations, file);
    }
}

static bool begin_emitting(struct decoder *decoder, const struct wal_record *record,
                           struct error *error)
{
    struct transaction transaction = {
        .position = record->end,
        .xid = decoder->outcome.xid,
        .commit_time = decoder->outcome.time,
        .origin = "",
    };
    const char *ignored = ignore_list_meet(decoder->options.ignored, &transaction);
    for (size_t index = 0; index < part_count(&decoder->outcome); index++) {
        struct pending *pending = find_part(decoder, index);
        if (pending == NULL)
            continue;
        if (!merge_add(&decoder->merge, pending))
            return record_fail(record, "it lists a transaction twice", error);
        decoder->awaited |= pending->awaited;
        if (pending->origin != NULL && transaction.origin[0] == '\0')
            transaction.origin = pending->origin;
        ignored = pending->ignored != NULL ? pending->ignored : ignored;
    }
    transaction.restart = pendings_first_open(decoder->pendings, record->start);
    decoder->last_time = transaction.commit_time;
    emitter_begin(decoder->emitter, &decoder->merge, &transaction, ignored);
    decoder->emitting = true;
    return true;
}

static bool take_outcome(struct decoder *decoder, const struct wal_record *record,
                         struct error *error)
{
    struct outcome *outcome = &decoder->outcome;
    if (!outcome_read(record, decoder->parts.main, decoder->options.version, outcome))
        return record_fail(record, "it is malformed or unknown", error);
    if (outcome->kind == OUTCOME_COMMIT && outcome->database == decoder->options.database &&
        !decoder->rereading && decoder->emitter != NULL)
        return begin_emitting(decoder, record, error);
    if (outcome->kind != OUTCOME_NONE)
        end_transaction(decoder);
    return true;
}

static void take_text_marker(struct decoder *decoder, const struct wal_record *record,
                             struct slice content)
{
    const char *encoding = decoder->options.encoding;
    encoding = encoding != NULL ? encoding : ENCODING_UTF8;
    g_autofree char *ignored = marker_read_ignore(content, encoding);
    g_autofree char *signal = marker_read_signal(content, encoding);
    if (ignored == NULL && signal == NULL)
        return;
    struct pending *pending = open_pending(decoder, record->xid, record->start);
    if (signal != NULL)
        pending_append(decoder->pendings, pending,
                       &(struct pending_head){.position = record->start, .kind = PENDING_SIGNAL},
                       (struct slice){0}, (struct slice){(uint8_t *)signal, strlen(signal) + 1});
    else if (pending->ignored == NULL)
        pending->ignored = g_steal_pointer(&ignored);
}

static void take_message(struct decoder *decoder, const struct wal_record *record)
{
    struct reader reader = reader_of(decoder->parts.main);
    uint32_t database = read_u32(&reader);
    bool transactional = read_u8(&reader) != 0;
    read_slice(&reader, 3);
    size_t prefix_size = read_u64(&reader);
    size_t content_size = read_u64(&reader);
    struct slice prefix = read_slice(&reader, prefix_size);
    struct slice content = read_slice(&reader, content_size);
    if (reader.failed || database != decoder->options.database ||
        !slice_equal(prefix, (struct slice){(const uint8_t *)MARKER_PREFIX, sizeof MARKER_PREFIX}))
        return;
    if (!transactional) {
        marker_warn_of_stray(record->start);
        return;
    }
    bool awaited = marker_is_awaited(content);
    g_autofree char *origin = marker_read_origin(content, decoder->options.cluster);
    if (origin == NULL)
        take_text_marker(decoder, record, content);
    if (!awaited && origin == NULL)
        return;
    struct pending *pending = open_pending(decoder, record->xid, record->start);
    pending->awaited |= awaited;
    if (pending->origin == NULL)
        pending->origin = g_steal_pointer(&origin);
}

static uint32_t main_word(const struct decoder *decoder, size_t offset)
{
    struct reader reader = reader_of(decoder->parts.main);
    read_slice(&reader, offset);
    return read_u32(&reader);
}

static bool check_relation_map(struct decoder *decoder, struct error *error)
{
    struct reader reader = reader_of(decoder->parts.main);
    if (read_u32(&reader) != decoder->options.database || decoder->rereading ||
        decoder->options.only_files != NULL)
        return true;
    uint32_t tablespace = read_u32(&reader);
    read_u64(&reader); /* The map's size and magic number. */
    for (uint32_t count = read_u32(&reader); count > 0 && !reader.failed; count--) {
        uint32_t oid = read_u32(&reader);
        if (!mirror_check_move(decoder->mirror, oid, file_key(tablespace, read_u32(&reader)),
                               error))
            return false;
    }
    return true;
}

static bool fail_at(const struct wal_record *record, const char *event, struct error *error)
{
    return fail(error, ERROR_OPERATOR, "at " LSN_FORMAT " in the WAL, %s; " FIX_START_COLD,
                LSN_PARTS(record->start), event);
}

static void end_crashed(void *context, uint32_t xid)
{
    struct decoder *decoder = context;
    new_files_end(decoder->new_files, xid);
}

static bool dispatch(struct decoder *decoder, const struct wal_record *record, struct error *error)
{
    switch (record->manager) {
    case MANAGER_HEAP:
    case MANAGER_HEAP2:
        return take_heap(decoder, record, error);
    case MANAGER_TRANSACTION:
        return take_outcome(decoder, record, error);
    case MANAGER_MESSAGE:
        take_message(decoder, record);
        return true;
    case MANAGER_STANDBY:
        if (record->info == STANDBY_RUNNING_TRANSACTIONS &&
            decoder->parts.main.size > OLDEST_RUNNING_OFFSET + sizeof(uint32_t))
            pendings_purge(decoder->pendings, main_word(decoder, OLDEST_RUNNING_OFFSET),
                           end_crashed, decoder);
        return true;
    case MANAGER_RELATION_MAP:
        return check_relation_map(decoder, error);
    case MANAGER_DATABASE:
        /* A seed may begin before the database was made, and copies it as it is now. */
        return main_word(decoder, 0) != decoder->options.database || decoder->options.log == NULL ||
               decoder->rereading ||
               fail_at(record, "the database was dropped or moved to another tablespace", error);
    default:
        return record->info != LOG_PARAMETER_CHANGE ||
               main_word(decoder, WAL_LEVEL_OFFSET) >= WAL_LEVEL_LOGICAL ||
               fail_at(record,
                       "wal_level was lowered below logical, so later changes were not logged in "
                       "full; set it back",
                       error);
    }
}

static bool concerns_us(uint8_t manager)
{
    const unsigned managers = 1U << MANAGER_LOG | 1U << MANAGER_TRANSACTION |
                              1U << MANAGER_DATABASE | 1U << MANAGER_RELATION_MAP |
                              1U << MANAGER_STANDBY | 1U << MANAGER_HEAP2 | 1U << MANAGER_HEAP |
                              1U << MANAGER_MESSAGE;
    return manager <= MANAGER_MESSAGE && (managers >> manager & 1) != 0;
}

/* The commits up to the log's end are passed over as captured, so they had better be the same. */
static bool check_history(struct decoder *decoder, const struct wal_record *record,
                          struct error *error)
{
    struct anchor *end = &decoder->unchecked;
    decoder->forked = decoder->previous != 0 && record->previous != decoder->previous;
    if (end->time != 0 && record->end > end->position) {
        decoder->forked |= decoder->last_time != 0 && decoder->last_time != end->time;
        end->time = 0;
    }
    return !decoder->forked || fork_fail(MAX(record->start, end->position), error);
}

static bool advance(struct decoder *decoder, const struct wal_record *record, struct error *error)
{
    decoder->rereading = record->start < decoder->position;
    if (decoder->saved_changes.left > 0)
        queue_catalog_changes(decoder, &decoder->saved_changes, record->start);
    if (decoder->rereading)
        return true;
    if (!check_history(decoder, record, error))
        return false;
    decoder->position = record->end;
    decoder->previous = record->start;
    return true;
}

bool decoder_take(struct decoder *decoder, const struct wal_record *record, struct error *error)
{
    if (!advance(decoder, record, error))
        return false;
    if (!concerns_us(record->manager))
        return true;
    if (!record_split(record, &decoder->parts))
        return record_fail(record, malformed, error);
    if (decoder->parts.top_xid != 0)
        decoder->parentages[record->xid % PARENTAGE_COUNT] =
            (struct parentage){record->xid, decoder->parts.top_xid};
    if (!decoder->rereading && !mirror_follow_images(decoder->mirror, decoder->options.database,
                                                     record, &decoder->parts, error))
        return false;
    return dispatch(decoder, record, error);
}

bool decoder_emit(struct decoder *decoder, struct error *error)
{
    bool done = false;
    if (!emitter_step(decoder->emitter, &done, error))
        return false;
    if (done)
        end_transaction(decoder);
    decoder->emitting = !done;
    return true;
}

bool decoder_is_emitting(const struct decoder *decoder)
{
    return decoder->emitting;
}

bool decoder_take_awaited(struct decoder *decoder)
{
    bool awaited = decoder->awaited;
    decoder->awaited = false;
    return awaited;
}

bool decoder_make_room(struct decoder *decoder, struct error *error)
{
    return pendings_make_room(decoder->pendings, error);
}

/* Until a new record comes, the open transactions may not all have been met again. */
static bool is_resuming(const struct decoder *decoder)
{
    return decoder->position == decoder->options.place.position;
}

struct decoder_place decoder_place(const struct decoder *decoder)
{
    if (is_resuming(decoder))
        return decoder->options.place;
    const struct pending *oldest = pendings_oldest(decoder->pendings);
    return (struct decoder_place){decoder->position, decoder->previous,
                                  oldest != NULL ? oldest->first_position : decoder->position};
}

uint64_t decoder_anchor_restart(const struct decoder *decoder)
{
    return is_resuming(decoder) ? 0 : pendings_first_open(decoder->pendings, decoder->previous);
}

bool decoder_met_fork(const struct decoder *decoder)
{
    return decoder->forked;
}

uint32_t decoder_oldest_xid(const struct decoder *decoder)
{
    const struct pending *oldest = pendings_oldest(decoder->pendings);
    return oldest != NULL ? oldest->top_xid : 0;
}

bool decoder_let_go(struct decoder *decoder, uint64_t before)
{
    if (is_resuming(decoder))
        return false;
    struct buffer outline = {0};
    for (struct pending *oldest = NULL; (oldest = pendings_oldest(decoder->pendings)) != NULL &&
                                        oldest->first_position < before;) {
        outline.size = 0;
        pending_outline(oldest, &outline);
        const char *origin = oldest->origin != NULL ? oldest->origin : "";
        journal_write(&decoder->mirror->journal,
                      &(struct journal_entry){.action = JOURNAL_OUTLINE,
                                              .subject = oldest->xid,
                                              .place = decoder->position,
                                              .old = {(const uint8_t *)origin, strlen(origin)},
                                              .new = buffer_slice(&outline)});
        pendings_renew(decoder->pendings, oldest, decoder->position);
    }
    buffer_free(&outline);
    return true;
}

struct emitted decoder_totals(const struct decoder *decoder)
{
    struct emitted totals = emitter_totals(decoder->emitter);
    pendings_measure(decoder->pendings, &totals.spilled, &totals.memory);
    return totals;
}

void decoder_limit_memory(struct decoder *decoder, size_t limit)
{
    pendings_limit_memory(decoder->pendings, limit != 0 ? limit : SIZE_MAX);
}
