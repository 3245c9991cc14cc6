#include "capture/assemble/pending.h"

#include <assert.h>

#include "capture/assemble/spill.h"
#include "capture/wal/format.h"

enum {
    /* Ended transactions are kept for reuse, so that small ones allocate nothing. */
    SPARE_LIMIT = 64,
    SPARE_CAPACITY_LIMIT = 128 << 10,
    /* A log is spilled whenever it reaches this size, which bounds the time that a write takes. */
    EXTENT_SIZE = 1 << 20,
    /* More than one, since each record can add a log. */
    EVICTIONS_A_CALL = 4,
    SEAT_COUNT = 1024,
};

static_assert(offsetof(struct pending_head, position) == 0, "a change starts with its position");

/* A part of a log that is on disk. */
struct extent {
    struct extent *next;
    uint64_t first_position;
    struct spill_place place;
    size_t outline_size;
    uint8_t outline[];
};

struct pendings {
    /* By xid. Those are given out in turn, so an open transaction seldom finds its seat taken. */
    struct pending *seats[SEAT_COUNT];
    GHashTable *unseated;
    GQueue open; /* By their first position. */
    GQueue spare;
    unsigned outlined;

    struct spill *spill;
    struct pending *large; /* To be spilled. */
    GQueue resident;       /* Those whose memory is counted, oldest first. */
    size_t memory;
    size_t memory_limit;
    uint64_t spilled;
    struct buffer outline;
};

struct pendings *pendings_new(const char *spill_directory, size_t memory_limit)
{
    struct pendings *pendings = g_new0(struct pendings, 1);
    pendings->unseated = g_hash_table_new(NULL, NULL);
    pendings->memory_limit = memory_limit;
    pendings->spill = spill_new(spill_directory);
    return pendings;
}

static void free_pending(struct pending *pending)
{
    buffer_free(&pending->log);
    g_free(pending);
}

void pendings_free(struct pendings *pendings)
{
    while (pendings->open.head != NULL)
        pendings_drop(pendings, pendings->open.head->data);
    while (pendings->spare.head != NULL)
        free_pending(g_queue_pop_head_link(&pendings->spare)->data);
    g_hash_table_unref(pendings->unseated);
    spill_free(pendings->spill);
    buffer_free(&pendings->outline);
    g_free(pendings);
}

struct pending *pendings_find(struct pendings *pendings, uint32_t xid)
{
    struct pending *seated = pendings->seats[xid % SEAT_COUNT];
    if (seated != NULL && seated->xid == xid)
        return seated;
    if (g_hash_table_size(pendings->unseated) == 0)
        return NULL;
    return g_hash_table_lookup(pendings->unseated, GUINT_TO_POINTER(xid));
}

struct pending *pendings_open(struct pendings *pendings, uint32_t xid, uint64_t position)
{
    struct pending *pending = pendings_find(pendings, xid);
    if (pending != NULL)
        return pending;
    GList *spare = g_queue_pop_head_link(&pendings->spare);
    pending = spare != NULL ? spare->data : g_new0(struct pending, 1);
    *pending = (struct pending){.xid = xid,
                                .top_xid = xid,
                                .first_position = position,
                                .log = pending->log,
                                .link.data = pending,
                                .resident_link.data = pending};
    g_queue_push_tail_link(&pendings->open, &pending->link);
    if (pendings->seats[xid % SEAT_COUNT] == NULL)
        pendings->seats[xid % SEAT_COUNT] = pending;
    else
        g_hash_table_insert(pendings->unseated, GUINT_TO_POINTER(xid), pending);
    return pending;
}

static void uncount(struct pendings *pendings, struct pending *pending)
{
    if (pending->counted > 0)
        g_queue_unlink(&pendings->resident, &pending->resident_link);
    pendings->memory -= pending->counted;
    pending->counted = 0;
}

static void drop_extent(struct pendings *pendings, struct pending *pending)
{
    struct extent *extent = pending->extents;
    pending->extents = extent->next;
    spill_release(pendings->spill, extent->place);
    g_free(extent);
}

static void close_window(struct pending *pending)
{
    buffer_free(pending->window);
    g_clear_pointer(&pending->window, g_free);
    pending->read = 0;
}

void pendings_drop(struct pendings *pendings, struct pending *pending)
{
    if (pendings->large == pending)
        pendings->large = NULL;
    pendings->outlined -= pending->outlined;
    uncount(pendings, pending);
    while (pending->extents != NULL)
        drop_extent(pendings, pending);
    if (pending->window != NULL)
        close_window(pending);
    if (pendings->seats[pending->xid % SEAT_COUNT] == pending)
        pendings->seats[pending->xid % SEAT_COUNT] = NULL;
    else
        g_hash_table_remove(pendings->unseated, GUINT_TO_POINTER(pending->xid));
    g_queue_unlink(&pendings->open, &pending->link);
    g_free(pending->origin);
    g_free(pending->ignored);
    pending->log.size = 0;
    if (pendings->spare.length < SPARE_LIMIT && pending->log.capacity <= SPARE_CAPACITY_LIMIT)
        g_queue_push_head_link(&pendings->spare, &pending->link);
    else
        free_pending(pending);
}

void pendings_purge(struct pendings *pendings, uint32_t oldest_running,
                    void (*ended)(void *context, uint32_t xid), void *context)
{
    for (GList *link = pendings->open.head; link != NULL;) {
        struct pending *pending = link->data;
        link = link->next;
        if (!xid_precedes(pending->xid, oldest_running))
            continue;
        ended(context, pending->xid);
        pendings_drop(pendings, pending);
    }
}

struct pending *pendings_oldest(const struct pendings *pendings)
{
    return pendings->open.head != NULL ? pendings->open.head->data : NULL;
}

uint64_t pendings_first_open(const struct pendings *pendings, uint64_t position)
{
    const GList *link = pendings->open.head;
    while (link != NULL && ((const struct pending *)link->data)->merged)
        link = link->next;
    if (pendings->outlined > 0)
        return 0;
    return link != NULL ? MIN(((const struct pending *)link->data)->first_position, position)
                        : position;
}

static void note_outlined(struct pendings *pendings, struct pending *pending)
{
    pendings->outlined += !pending->outlined;
    pending->outlined = true;
}

static void note_size(struct pendings *pendings, struct pending *pending)
{
    if (pending->log.size >= EXTENT_SIZE && pending->speculative == 0)
        pendings->large = pending;
    else if (pendings->large == pending)
        pendings->large = NULL;
}

/* The head goes last, by when the caller's stores to it have settled. */
static inline void put_change(struct buffer *log, const struct pending_head *head, struct slice old,
                              struct slice new)
{
    size_t start = log->size;
    buffer_extend(log, sizeof *head);
    put_slice(log, old);
    put_slice(log, new);
    uint8_t *stored = memcpy(log->bytes + start, head, sizeof *head);
    store_u32(stored + offsetof(struct pending_head, old_size), (uint32_t)old.size);
    store_u32(stored + offsetof(struct pending_head, new_size), (uint32_t) new.size);
}

static inline void take_change(struct reader *log, struct pending_change *change)
{
    memcpy(&change->head, read_slice(log, sizeof change->head).bytes, sizeof change->head);
    change->old = read_slice(log, change->head.old_size);
    change->new = read_slice(log, change->head.new_size);
}

void pending_append(struct pendings *pendings, struct pending *pending,
                    const struct pending_head *head, struct slice old, struct slice new)
{
    if (head->kind == PENDING_SPECULATIVE)
        pending->speculative = pending->log.size + 1;
    pending->changes_catalogs |= head->kind == PENDING_CATALOG;
    put_change(&pending->log, head, old, new);
    if (pending->counted == 0)
        g_queue_push_tail_link(&pendings->resident, &pending->resident_link);
    pendings->memory += pending->log.capacity - pending->counted;
    pending->counted = pending->log.capacity;
    note_size(pendings, pending);
}

void pending_decide(struct pendings *pendings, struct pending *pending, uint64_t file,
                    bool confirmed)
{
    if (pending->speculative == 0)
        return;
    uint8_t *head = pending->log.bytes + pending->speculative - 1;
    if (load_u64(head + offsetof(struct pending_head, file)) != file)
        return;
    if (confirmed)
        head[offsetof(struct pending_head, kind)] = PENDING_INSERT;
    pending->speculative = 0;
    note_size(pendings, pending);
}

/* ---- Outlines ---- */

static void outline_log(struct slice log, struct buffer *outline)
{
    g_autoptr(GHashTable) files = g_hash_table_new(NULL, NULL);
    uint64_t last_file = 0;
    for (struct reader reader = reader_of(log); reader.left > 0;) {
        struct pending_change change;
        take_change(&reader, &change);
        const struct pending_head *head = &change.head;
        if (head->kind == PENDING_CATALOG || head->kind == PENDING_TRUNCATE ||
            head->kind == PENDING_SIGNAL) {
            put_change(outline, head, change.old, change.new);
        } else if (head->file != last_file) {
            last_file = head->file;
            struct pending_head lost = {
                .position = head->position, .file = head->file, .kind = PENDING_LOST};
            if (g_hash_table_add(files, GSIZE_TO_POINTER(head->file)))
                put_change(outline, &lost, (struct slice){0}, (struct slice){0});
        }
    }
}

void pending_outline(const struct pending *pending, struct buffer *outline)
{
    for (const struct extent *extent = pending->extents; extent != NULL; extent = extent->next)
        put_bytes(outline, extent->outline, extent->outline_size);
    outline_log(buffer_slice(&pending->log), outline);
}

void pendings_renew(struct pendings *pendings, struct pending *pending, uint64_t position)
{
    g_queue_unlink(&pendings->open, &pending->link);
    g_queue_push_tail_link(&pendings->open, &pending->link);
    pending->first_position = position;
    note_outlined(pendings, pending);
}

struct pending *pendings_restore(struct pendings *pendings, uint32_t xid, uint64_t position,
                                 struct slice outline)
{
    struct pending *pending = pendings_find(pendings, xid);
    if (pending != NULL)
        pendings_drop(pendings, pending);
    pending = pendings_open(pendings, xid, position);
    note_outlined(pendings, pending);
    for (struct reader reader = reader_of(outline); reader.left >= sizeof(struct pending_head);) {
        struct pending_change change;
        take_change(&reader, &change);
        pending_append(pendings, pending, &change.head, change.old, change.new);
    }
    return pending;
}

/* ---- Spilling ---- */

static bool spill_log(struct pendings *pendings, struct pending *pending, struct error *error)
{
    struct spill_place place;
    if (!spill_write(pendings->spill, buffer_slice(&pending->log), &place, error))
        return false;
    struct buffer *outline = &pendings->outline;
    outline_log(buffer_slice(&pending->log), outline);
    struct extent *extent = g_malloc(sizeof *extent + outline->size);
    *extent = (struct extent){.first_position = load_u64(pending->log.bytes),
                              .place = place,
                              .outline_size = outline->size};
    memcpy(extent->outline, outline->bytes, outline->size);
    buffer_reset(outline);
    pendings->spilled += pending->extents == NULL;
    *(pending->extents == NULL ? &pending->extents : &pending->last_extent->next) = extent;
    pending->last_extent = extent;
    pending->log.size = 0;
    return true;
}

/* One whose speculative insert is undecided must stay, and comes back with its next change. */
static bool evict_oldest(struct pendings *pendings, struct error *error)
{
    struct pending *pending = pendings->resident.head->data;
    if (pending->speculative == 0) {
        if (pending->log.size > 0 && !spill_log(pendings, pending, error))
            return false;
        buffer_free(&pending->log);
    }
    uncount(pendings, pending);
    return true;
}

bool pendings_make_room(struct pendings *pendings, struct error *error)
{
    if (pendings->large != NULL && !spill_log(pendings, pendings->large, error))
        return false;
    pendings->large = NULL;
    for (int count = 0; pendings->memory > pendings->memory_limit && count < EVICTIONS_A_CALL;
         count++) {
        if (!evict_oldest(pendings, error))
            return false;
    }
    return true;
}

void pendings_limit_memory(struct pendings *pendings, size_t limit)
{
    pendings->memory_limit = limit;
}

void pendings_measure(const struct pendings *pendings, uint64_t *spilled, uint64_t *memory)
{
    *spilled = pendings->spilled;
    *memory = pendings->memory;
}

/* ---- Reading ---- */

static bool is_in_window(const struct pending *pending)
{
    return pending->window != NULL && pending->read < pending->window->size;
}

uint64_t pending_next_position(const struct pending *pending)
{
    if (is_in_window(pending))
        return load_u64(pending->window->bytes + pending->read);
    if (pending->extents != NULL)
        return pending->extents->first_position;
    size_t read = pending->window != NULL ? 0 : pending->read;
    return read < pending->log.size ? load_u64(pending->log.bytes + read) : PENDING_END;
}

void pending_set_aside(struct pending *pending)
{
    if (pending->window != NULL && !is_in_window(pending))
        close_window(pending);
}

static bool open_window(struct pendings *pendings, struct pending *pending, struct error *error)
{
    if (pending->window == NULL)
        pending->window = g_new0(struct buffer, 1);
    pending->read = 0;
    bool read = spill_read(pendings->spill, pending->extents->place, pending->window, error);
    drop_extent(pendings, pending);
    return read;
}

bool pending_read(struct pendings *pendings, struct pending *pending, struct pending_change *change,
                  struct error *error)
{
    if (pending->extents == NULL)
        pending_set_aside(pending);
    else if (!is_in_window(pending) && !open_window(pendings, pending, error))
        return false;
    const struct buffer *part = pending->window != NULL ? pending->window : &pending->log;
    struct reader reader =
        reader_of((struct slice){part->bytes + pending->read, part->size - pending->read});
    take_change(&reader, change);
    pending->read = part->size - reader.left;
    return true;
}
