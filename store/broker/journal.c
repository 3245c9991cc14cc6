#include "store/broker/journal.h"

#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"
#include "dataplane/message/log_format.h"

/* Nothing wakes it when a mirror has caught up. */
#define MIRROR_LOOK_PAUSE (250 * MICROSECOND)

enum {
    RECORD_HEAD_SIZE = MESSAGE_FRAME_SIZE + LOG_HEADER_SIZE + 1,
    OPERATION_HEAD_SIZE = 5,
    RECORD_FIRST = 1,
    RECORD_LAST = 2,

    SMALLEST_RECORD = 16 << 10,
    RECORD_SIZE = 256 << 10, /* Unless one operation is larger. */
    CACHE_SIZE = 64 << 20,
    CROWD_SIZE = 64 << 20,
    TOLERATED_WASTE = 32 << 20, /* Beside as much again as the items take. */
};

/* One that is in memory. It is known by its first position, which is one past its `after`. */
struct record {
    GList link;
    uint64_t position;
    struct message *message;
};

struct seal {
    uint64_t end;
    uint64_t floor;
    uint64_t ticket; /* For the mirrors, once it is on disk. */
};

struct journal {
    struct queue *queue;
    struct state *state;
    struct cursor *cursor;

    GQueue items; /* In the order of their records. */
    uint64_t item_bytes;
    uint64_t anew_until; /* Items up to here are stragglers, whatever the waste. */

    uint64_t position; /* The end of the last record that was closed. */
    uint64_t floor;    /* As of the last seal. */
    uint64_t safe;
    uint64_t durable; /* At the last look. */
    uint64_t hurried;
    bool is_damaged;
    struct message *open; /* Its size is its capacity. */
    size_t open_size;
    bool is_within; /* Some record has been closed since the last seal. */
    GQueue unsent;
    GQueue seals; /* Those that are not yet safe. */

    GHashTable *cache;
    GQueue cached; /* The oldest first. */
    uint64_t cached_bytes;
};

static void free_record(void *record)
{
    message_release(((struct record *)record)->message);
    g_free(record);
}

struct journal *journal_new(const struct journal_options *options)
{
    struct journal *journal = g_new0(struct journal, 1);
    journal->queue = options->queue;
    journal->state = options->state;
    journal->cursor = queue_disk_cursor(options->queue, "broker", options->waker);
    journal->cache = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_record);
    /* A full one could not even note a removal, so the broker keeps to the quota itself. */
    queue_overdraw(options->queue, true);
    queue_keep_when_damaged(options->queue);
    return journal;
}

void journal_free(struct journal *journal)
{
    g_queue_clear_full(&journal->unsent, message_release);
    g_queue_clear_full(&journal->seals, g_free);
    g_hash_table_unref(journal->cache);
    message_release(journal->open);
    g_free(journal);
}

/* ---- Items ---- */

void journal_forget(struct journal *journal, struct journal_item *item)
{
    if (item->record == 0)
        return;
    g_queue_unlink(&journal->items, &item->link);
    journal->item_bytes -= item->size;
    item->record = 0;
}

void journal_adopt(struct journal *journal, struct journal_item *item,
                   const struct journal_item *place)
{
    journal_forget(journal, item);
    *item = (struct journal_item){
        {.data = item->link.data}, place->record, place->offset, place->size, place->kind};
    g_queue_push_tail_link(&journal->items, &item->link);
    journal->item_bytes += item->size;
}

static struct journal_item *oldest_item(const struct journal *journal)
{
    return (struct journal_item *)journal->items.head;
}

struct journal_item *journal_straggler(struct journal *journal)
{
    struct journal_item *oldest = oldest_item(journal);
    if (oldest == NULL || oldest->record > journal->position || journal_is_crowded(journal))
        return NULL;
    bool is_wasteful =
        journal->position - oldest->record > 2 * journal->item_bytes + TOLERATED_WASTE;
    return is_wasteful || oldest->record <= journal->anew_until ? oldest : NULL;
}

uint64_t journal_item_bytes(const struct journal *journal)
{
    return journal->item_bytes;
}

/* ---- The cache ---- */

static void evict(struct journal *journal, struct record *record)
{
    g_queue_unlink(&journal->cached, &record->link);
    journal->cached_bytes -= record->message->size;
    g_hash_table_remove(journal->cache, &record->position);
}

/* What is not on disk yet can be had nowhere else. */
static void trim_cache(struct journal *journal)
{
    uint64_t durable = appender_durable_position(queue_appender(journal->queue));
    for (GList *link = journal->cached.head, *next = NULL; link != NULL; link = next) {
        struct record *record = link->data;
        next = link->next;
        if (journal->cached_bytes <= CACHE_SIZE && record->position > journal->floor)
            return;
        if (record->position <= durable)
            evict(journal, record);
    }
}

static void cache(struct journal *journal, uint64_t position, struct message *message)
{
    struct record *record = g_new(struct record, 1);
    *record = (struct record){{.data = record}, position, message};
    g_hash_table_insert(journal->cache, &record->position, record);
    g_queue_push_tail_link(&journal->cached, &record->link);
    journal->cached_bytes += message->size;
}

static struct message *fetch(struct journal *journal, uint64_t position)
{
    const struct record *record = g_hash_table_lookup(journal->cache, &position);
    if (record != NULL)
        return record->message;
    trim_cache(journal);
    cursor_seek(journal->cursor, position - 1);
    g_autoptr(message_handle) message = cursor_next(journal->cursor);
    struct log_header header;
    struct error ignored;
    if (message == NULL || !log_header_read(message, &header, &ignored) ||
        header.after != position - 1)
        return NULL;
    cache(journal, position, message_retain(message));
    return message;
}

struct slice journal_fetch(struct journal *journal, const struct journal_item *item)
{
    const struct message *message =
        item->record > journal->position ? journal->open : fetch(journal, item->record);
    bool is_there = message != NULL && (size_t)item->offset + item->size <= message->size;
    return is_there ? (struct slice){message->bytes + item->offset, item->size} : (struct slice){0};
}

/* ---- Writing ---- */

static void close_record(struct journal *journal, bool is_last)
{
    struct message *message = message_resize(g_steal_pointer(&journal->open), journal->open_size);
    const struct journal_item *oldest = oldest_item(journal);
    uint64_t after = journal->position;
    if (is_last && !journal->is_damaged)
        journal->floor = oldest != NULL ? oldest->record - 1 : after;
    journal->position += message->size;
    log_header_write(&(struct log_header){.after = after,
                                          .through = journal->position,
                                          .time = clock_wall(),
                                          .restart = journal->floor},
                     message->bytes + MESSAGE_FRAME_SIZE);
    message->bytes[RECORD_HEAD_SIZE - 1] =
        (uint8_t)((journal->is_within ? 0 : RECORD_FIRST) | (is_last ? RECORD_LAST : 0));
    message_frame(message, MESSAGE_LOG);
    journal->is_within = !is_last;
    cache(journal, after + 1, message_retain(message));
    g_queue_push_tail(&journal->unsent, message);
}

static void open_record(struct journal *journal)
{
    journal->open = message_allocate(SMALLEST_RECORD);
    journal->open_size = RECORD_HEAD_SIZE;
}

uint8_t *journal_append(struct journal *journal, uint8_t kind, size_t size,
                        struct journal_item *item)
{
    size_t whole = OPERATION_HEAD_SIZE + size;
    if (journal->open != NULL && journal->open_size + whole > RECORD_SIZE)
        close_record(journal, false);
    if (journal->open == NULL)
        open_record(journal);
    size_t needed = journal->open_size + whole;
    if (needed > journal->open->size)
        journal->open = message_resize(journal->open, MAX(needed, RECORD_SIZE));
    uint8_t *head = journal->open->bytes + journal->open_size;
    store_u8(head, kind);
    store_u32(head + 1, (uint32_t)size);
    if (item != NULL)
        journal_adopt(journal, item,
                      &(struct journal_item){.record = journal->position + 1,
                                             .offset = (uint32_t)(needed - size),
                                             .size = (uint32_t)size,
                                             .kind = kind});
    journal->open_size = needed;
    return head + OPERATION_HEAD_SIZE;
}

static void add_seal(struct journal *journal)
{
    struct seal seal = {.end = journal->position, .floor = journal->floor};
    g_queue_push_tail(&journal->seals, g_memdup2(&seal, sizeof seal));
}

static void send_records(struct journal *journal)
{
    struct appender *appender = queue_appender(journal->queue);
    while (journal->unsent.length > 0 && appender_has_room(appender))
        appender_append_log(appender, g_queue_pop_head(&journal->unsent));
    /* One commit may take only a part. */
    uint64_t durable = appender_durable_position(appender);
    if (durable != journal->durable && durable < journal->hurried)
        queue_hurry(journal->queue);
    journal->durable = durable;
}

bool journal_awaits_hurry(const struct journal *journal)
{
    return journal->durable >= journal->hurried && journal->durable < journal->position;
}

void journal_hurry(struct journal *journal)
{
    journal->hurried = journal->position;
    queue_hurry(journal->queue);
}

/* Returns whether it now waits for a mirror. */
static bool settle_seals(struct journal *journal)
{
    uint64_t durable = appender_durable_position(queue_appender(journal->queue));
    uint64_t ticket = 0;
    for (GList *link = journal->seals.head; link != NULL; link = link->next) {
        struct seal *seal = link->data;
        if (seal->end > durable)
            break;
        if (seal->ticket == 0 && journal->state != NULL)
            seal->ticket = ticket = ticket != 0 ? ticket : state_ticket(journal->state);
    }
    for (struct seal *seal; (seal = g_queue_peek_head(&journal->seals)) != NULL;) {
        if (seal->end > durable)
            return false;
        if (journal->state != NULL && !state_is_mirrored(journal->state, seal->ticket))
            return true;
        journal->safe = seal->end;
        cursor_release(journal->cursor, seal->floor);
        g_free(g_queue_pop_head(&journal->seals));
    }
    return false;
}

uint64_t journal_seal(struct journal *journal, uint64_t now)
{
    if (journal->open != NULL) {
        close_record(journal, true);
        add_seal(journal);
    }
    send_records(journal);
    bool awaits_mirror = settle_seals(journal);
    trim_cache(journal);
    return awaits_mirror ? now + MIRROR_LOOK_PAUSE : NEVER;
}

uint64_t journal_mark(const struct journal *journal)
{
    return journal->position + (journal->open != NULL);
}

bool journal_is_safe(const struct journal *journal, uint64_t mark)
{
    return mark <= journal->safe;
}

bool journal_is_crowded(const struct journal *journal)
{
    return journal->position - journal->safe > CROWD_SIZE;
}

/* ---- Replaying ---- */

struct replay {
    struct journal *journal;
    journal_replayer give;
    void *context;
    uint64_t position;
    GQueue records; /* Since the last seal. */
    uint64_t lost_at;
    bool has_lost;
};

static void note_loss(struct replay *replay, uint64_t position)
{
    replay->lost_at = replay->has_lost ? replay->lost_at : position;
    replay->has_lost = true;
}

static void give_operations(struct replay *replay, const struct message *record)
{
    uint64_t after = log_header_of_head((struct slice){record->bytes, record->size}).after;
    struct reader rest = {record->bytes + RECORD_HEAD_SIZE, record->size - RECORD_HEAD_SIZE, false};
    while (rest.left > 0 && !rest.failed) {
        struct journal_item place = {.record = after + 1, .kind = read_u8(&rest)};
        place.size = read_u32(&rest);
        place.offset = (uint32_t)(record->size - rest.left);
        struct slice bytes = read_slice(&rest, place.size);
        if (rest.failed || !replay->give(replay->context, bytes, &place))
            note_loss(replay, after);
    }
}

/* The floor can lie among the records of one seal, so the first that is read need not be a first.
 */
static bool replay_record(void *context, struct message *record)
{
    struct replay *replay = context;
    struct log_header header = log_header_of_head((struct slice){record->bytes, record->size});
    if (header.through != 0 && header.through <= replay->position)
        return true;
    if (record->size < RECORD_HEAD_SIZE || header.after != replay->position)
        note_loss(replay, replay->position);
    if (record->size < RECORD_HEAD_SIZE || header.through == 0)
        return true;
    uint8_t flags = record->bytes[RECORD_HEAD_SIZE - 1];
    replay->position = header.through;
    if ((flags & RECORD_FIRST) != 0)
        g_queue_clear_full(&replay->records, message_release);
    g_queue_push_tail(&replay->records, message_retain(record));
    while ((flags & RECORD_LAST) != 0 && replay->records.length > 0) {
        g_autoptr(message_handle) each = g_queue_pop_head(&replay->records);
        give_operations(replay, each);
    }
    return true;
}

bool journal_replay(struct journal *journal, journal_replayer replay, void *context,
                    struct error *error)
{
    journal->floor = log_header_of_head(queue_last_head(journal->queue)).restart;
    journal->position = appender_position(queue_appender(journal->queue));
    struct replay progress = {journal, replay, context, .position = journal->floor};
    bool is_read =
        queue_browse(journal->queue, journal->floor,
                     &(struct queue_visitor){.visit = replay_record, .context = &progress}, error);
    g_queue_clear_full(&progress.records, message_release);
    add_seal(journal);
    if (progress.position != journal->position)
        note_loss(&progress, progress.position);
    if (!is_read || queue_report(journal->queue).is_damaged)
        return fail(error, ERROR_OPERATOR, "its file cannot be read");
    return !progress.has_lost || fail(error, ERROR_OPERATOR, "a part after " LSN_FORMAT " is lost",
                                      LSN_PARTS(progress.lost_at));
}

void journal_note_damage(struct journal *journal)
{
    journal->is_damaged = true;
}

/* A seal that has no operation still moves the floor. */
void journal_begin_anew(struct journal *journal)
{
    journal->is_damaged = false;
    if (queue_report(journal->queue).is_damaged)
        queue_purge(journal->queue);
    journal->anew_until = journal_mark(journal);
    if (journal->open == NULL)
        open_record(journal);
}

bool journal_is_beginning_anew(const struct journal *journal)
{
    const struct journal_item *oldest = oldest_item(journal);
    return oldest != NULL && oldest->record <= journal->anew_until;
}
