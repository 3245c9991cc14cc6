#include "capture/catalog/mirror.h"

/* One heap record on its way into the mirror. */
struct following {
    struct mirror *mirror;
    const struct wal_record *record;
    const struct heap_record *heap;
    enum catalog_kind kind;
    bool imaged; /* Its page is up to date already, and it may carry no tuples. */
};

struct mirror *mirror_new(uint32_t tablespace)
{
    struct mirror *mirror = g_new0(struct mirror, 1);
    mirror->pages = pages_new();
    mirror->catalog = catalog_new(tablespace);
    return mirror;
}

void mirror_free(struct mirror *mirror)
{
    if (mirror == NULL)
        return;
    pages_free(mirror->pages);
    catalog_free(mirror->catalog);
    buffer_free(&mirror->journal);
    buffer_free(&mirror->pending);
    buffer_free(&mirror->old_tuple);
    buffer_free(&mirror->new_tuple);
    g_free(mirror);
}

static bool replay_entry(struct mirror *mirror, const struct journal_entry *entry, uint64_t restart)
{
    switch (entry->action) {
    case JOURNAL_LAYOUT:
        return catalog_set_layout(mirror->catalog, entry->catalog, entry->new);
    case JOURNAL_COMMITTED:
        return catalog_change(mirror->catalog, entry->catalog, entry->old, entry->new);
    case JOURNAL_PENDING:
    case JOURNAL_OUTLINE:
        if (entry->place >= restart)
            journal_write(&mirror->pending, entry);
        return true;
    case JOURNAL_WATCH:
    case JOURNAL_FORGET:
    case JOURNAL_PLACE:
        return pages_replay(mirror->pages, entry);
    }
    return false;
}

bool mirror_replay(struct mirror *mirror, struct slice journal, uint64_t restart)
{
    struct reader reader = reader_of(journal);
    struct journal_entry entry;
    while (journal_read(&reader, &entry)) {
        if (!replay_entry(mirror, &entry, restart))
            return false;
    }
    return !reader.failed;
}

void mirror_record(struct mirror *mirror)
{
    pages_record(mirror->pages, &mirror->journal);
    catalog_record(mirror->catalog, &mirror->journal);
}

void mirror_dump(const struct mirror *mirror, struct buffer *journal)
{
    catalog_dump(mirror->catalog, journal);
    pages_dump(mirror->pages, journal);
    put_slice(journal, buffer_slice(&mirror->pending));
}

bool mirror_follow_images(struct mirror *mirror, uint32_t database, const struct wal_record *record,
                          const struct record_parts *parts, struct error *error)
{
    for (size_t index = 0; index < parts->block_count; index++) {
        const struct block_reference *block = &parts->blocks[index];
        if (block->image.size == 0 || !block->main_fork || block->database != database ||
            pages_catalog(mirror->pages, block->file) == CATALOG_COUNT)
            continue;
        uint8_t page[HEAP_PAGE_SIZE];
        if (!block_restore_image(block, page))
            return record_fail(record, "its page image does not expand", error);
        pages_load(mirror->pages, block->file, block->number, page);
    }
    return true;
}

static struct tuple_place new_place(const struct following *following, uint16_t offset)
{
    const struct block_reference *block = following->heap->block;
    return (struct tuple_place){block->file, block->number, offset};
}

/* VACUUM FULL and CLUSTER of a catalog begin by entering a transient table, whose file is then
 * filled by page images. For a mapped catalog, that file's number is the transient table's OID. */
static void watch_next_file(struct mirror *mirror, const struct class_row *class)
{
    enum catalog_kind kind = catalog_with_oid(class->rewrites);
    uint32_t number = class->file_number != 0 ? class->file_number : class->oid;
    if (kind != CATALOG_COUNT)
        pages_watch(mirror->pages, catalog_file(mirror->catalog, class, number), kind);
}

static void write_pending(const struct following *following, struct slice old, struct slice new)
{
    journal_write(&following->mirror->journal, &(struct journal_entry){
                                                   .action = JOURNAL_PENDING,
                                                   .catalog = following->kind,
                                                   .subject = following->record->xid,
                                                   .place = following->record->start,
                                                   .old = old,
                                                   .new = new,
                                               });
}

/* Returns the tuple as it is now stored; empty on failure. */
static struct slice store_new(const struct following *following, uint16_t offset,
                              struct slice tuple)
{
    struct pages *pages = following->mirror->pages;
    if (!following->imaged && !pages_put(pages, new_place(following, offset), tuple))
        return (struct slice){0};
    return pages_tuple(pages, new_place(following, offset));
}

static bool follow_insert(const struct following *following, uint16_t offset, struct slice tuple)
{
    struct mirror *mirror = following->mirror;
    union catalog_row row;
    tuple = store_new(following, offset, tuple);
    if (!catalog_parse(mirror->catalog, following->kind, tuple, &row))
        return false;
    write_pending(following, (struct slice){0}, tuple);
    if (following->kind == CATALOG_CLASS)
        watch_next_file(mirror, &row.class);
    return true;
}

static bool follow_multi_insert(const struct following *following)
{
    const struct heap_record *heap = following->heap;
    struct reader data = reader_of(heap->block->data);
    struct reader offsets = reader_of(heap->list);
    for (uint32_t index = 0; index < heap->count; index++) {
        uint16_t offset = heap->starts_page ? (uint16_t)(index + 1) : read_u16(&offsets);
        if (!follow_insert(following, offset, heap_next_inserted(heap, &data)))
            return false;
    }
    return true;
}

/* Builds the new tuple of an update from the old one and the difference. Empty on failure. */
static struct slice apply_difference(const struct following *following, struct slice old)
{
    const struct heap_record *heap = following->heap;
    struct reader data = reader_of(heap->block->data);
    size_t prefix = heap->shares_prefix ? read_u16(&data) : 0;
    size_t suffix = heap->shares_suffix ? read_u16(&data) : 0;
    struct slice logged = read_slice(&data, data.left);
    struct tuple middle = tuple_open(logged);
    struct slice columns = tuple_open(old).columns;
    if (middle.reader.failed || prefix + suffix > columns.size)
        return (struct slice){0};
    struct buffer *tuple = &following->mirror->new_tuple;
    tuple->size = 0;
    put_bytes(tuple, logged.bytes, logged.size - middle.columns.size);
    put_bytes(tuple, columns.bytes, prefix);
    put_slice(tuple, middle.columns);
    put_bytes(tuple, columns.bytes + columns.size - suffix, suffix);
    return buffer_slice(tuple);
}

static bool follow_update_or_delete(const struct following *following)
{
    const struct heap_record *heap = following->heap;
    struct tuple_place place = {heap->block->file, heap->old_block, heap->old_offset};
    struct buffer *old = &following->mirror->old_tuple;
    old->size = 0;
    put_slice(old, pages_tuple(following->mirror->pages, place));
    if (old->size == 0)
        return false;
    struct slice new = {0};
    if (heap->action == HEAP_UPDATE) {
        if (!following->imaged)
            new = apply_difference(following, buffer_slice(old));
        new = store_new(following, heap->offset, new);
        if (new.size == 0)
            return false;
    }
    write_pending(following, buffer_slice(old), new);
    return true;
}

/* Statistics and hints, which no transaction owns. Later differences build on them. */
static bool follow_in_place(const struct following *following)
{
    const struct heap_record *heap = following->heap;
    if (following->imaged)
        return true;
    struct slice old = pages_tuple(following->mirror->pages, new_place(following, heap->offset));
    struct tuple opened = tuple_open(old);
    if (opened.reader.failed || opened.columns.size != heap->block->data.size)
        return false;
    struct buffer *tuple = &following->mirror->new_tuple;
    tuple->size = 0;
    put_bytes(tuple, old.bytes, old.size - opened.columns.size);
    put_slice(tuple, heap->block->data);
    return store_new(following, heap->offset, buffer_slice(tuple)).size > 0;
}

static bool follow(const struct following *following)
{
    const struct heap_record *heap = following->heap;
    switch (heap->action) {
    case HEAP_INSERT:
        return follow_insert(following, heap->offset, heap->block->data);
    case HEAP_MULTI_INSERT:
        return follow_multi_insert(following);
    case HEAP_UPDATE:
    case HEAP_DELETE:
        return follow_update_or_delete(following);
    case HEAP_IN_PLACE:
        return follow_in_place(following);
    default:
        return false;
    }
}

bool mirror_follow_heap(struct mirror *mirror, const struct wal_record *record,
                        const struct heap_record *heap, struct slice *changes, struct error *error)
{
    const struct block_reference *block = heap->block;
    struct following following = {mirror, record, heap, pages_catalog(mirror->pages, block->file),
                                  block->image.size > 0};
    if (heap->starts_page && !following.imaged)
        pages_load(mirror->pages, block->file, block->number, NULL);
    size_t start = mirror->journal.size;
    if (!follow(&following)) {
        g_autofree char *fault =
            g_strdup_printf("it does not fit the mirror of %s", catalog_name(following.kind));
        return record_fail(record, fault, error);
    }
    *changes = start < mirror->journal.size
                   ? (struct slice){mirror->journal.bytes + start, mirror->journal.size - start}
                   : (struct slice){0};
    return true;
}

bool mirror_check_move(const struct mirror *mirror, uint32_t oid, uint64_t file,
                       struct error *error)
{
    enum catalog_kind kind = catalog_with_oid(oid);
    return kind == CATALOG_COUNT || pages_catalog(mirror->pages, file) == kind ||
           fail(error, ERROR_OPERATOR,
                "the catalog %s moved to another file in a way that capture cannot "
                "follow; " FIX_START_COLD,
                catalog_name(kind));
}
