#include "capture/catalog/pages.h"

#include <glib.h>

enum {
    PAGE_HEADER_SIZE = 24,
    PAGE_LOWER_OFFSET = 12,
    ITEM_SIZE = 4,
    ITEM_NORMAL = 1,
    OFFSET_LIMIT = (HEAP_PAGE_SIZE - PAGE_HEADER_SIZE) / ITEM_SIZE,
};

struct stored_tuple {
    uint16_t size;
    uint8_t bytes[];
};

struct watched_file {
    uint64_t key;
    enum catalog_kind kind;
    GHashTable *blocks; /* From a block number to an array of stored tuples, by offset. */
};

struct pages {
    /* A handful, and searched for every heap record. */
    GArray *files;
    struct buffer *journal;
};

static void clear_file(void *file)
{
    g_hash_table_unref(((struct watched_file *)file)->blocks);
}

struct pages *pages_new(void)
{
    struct pages *pages = g_new0(struct pages, 1);
    pages->files = g_array_new(FALSE, FALSE, sizeof(struct watched_file));
    g_array_set_clear_func(pages->files, clear_file);
    return pages;
}

void pages_free(struct pages *pages)
{
    g_array_unref(pages->files);
    g_free(pages);
}

void pages_record(struct pages *pages, struct buffer *journal)
{
    pages->journal = journal;
}

static struct watched_file *find_file(const struct pages *pages, uint64_t key)
{
    for (unsigned index = 0; index < pages->files->len; index++) {
        struct watched_file *file = &g_array_index(pages->files, struct watched_file, index);
        if (file->key == key)
            return file;
    }
    return NULL;
}

static void write_watch(struct buffer *journal, const struct watched_file *file)
{
    journal_write(journal, &(struct journal_entry){.action = JOURNAL_WATCH,
                                                   .catalog = file->kind,
                                                   .subject = file->key});
}

static void write_place(struct buffer *journal, struct tuple_place place, struct slice tuple)
{
    journal_write(journal,
                  &(struct journal_entry){.action = JOURNAL_PLACE,
                                          .subject = place.file,
                                          .place = (uint64_t)place.block << 16 | place.offset,
                                          .new = tuple});
}

void pages_watch(struct pages *pages, uint64_t file, enum catalog_kind kind)
{
    pages_forget(pages, file);
    struct watched_file watched = {
        file, kind, g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref)};
    g_array_append_val(pages->files, watched);
    write_watch(pages->journal, &watched);
}

void pages_forget(struct pages *pages, uint64_t file)
{
    const struct watched_file *watched = find_file(pages, file);
    if (watched == NULL)
        return;
    g_array_remove_index(
        pages->files, (unsigned)(watched - &g_array_index(pages->files, struct watched_file, 0)));
    journal_write(pages->journal,
                  &(struct journal_entry){.action = JOURNAL_FORGET, .subject = file});
}

enum catalog_kind pages_catalog(const struct pages *pages, uint64_t file)
{
    const struct watched_file *watched = find_file(pages, file);
    return watched != NULL ? watched->kind : CATALOG_COUNT;
}

static GPtrArray *find_page(const struct pages *pages, uint64_t file, uint32_t block)
{
    const struct watched_file *watched = find_file(pages, file);
    return watched != NULL ? g_hash_table_lookup(watched->blocks, GUINT_TO_POINTER(block)) : NULL;
}

static struct slice tuple_at(const GPtrArray *page, unsigned offset)
{
    const struct stored_tuple *tuple =
        page != NULL && offset < page->len ? page->pdata[offset] : NULL;
    return tuple != NULL ? (struct slice){tuple->bytes, tuple->size} : (struct slice){0};
}

struct slice pages_tuple(const struct pages *pages, struct tuple_place place)
{
    return tuple_at(find_page(pages, place.file, place.block), place.offset);
}

/* Without the hint and lock bits, which would make every page image look like news. */
static struct stored_tuple *store_tuple(struct slice tuple)
{
    struct stored_tuple *stored = g_malloc(sizeof *stored + tuple.size);
    stored->size = (uint16_t)tuple.size;
    memcpy(stored->bytes, tuple.bytes, tuple.size);
    store_u16(stored->bytes, load_u16(tuple.bytes) & TUPLE_COUNT_MASK);
    store_u16(stored->bytes + 2, load_u16(tuple.bytes + 2) & TUPLE_HAS_NULLS);
    return stored;
}

bool pages_put(struct pages *pages, struct tuple_place place, struct slice tuple)
{
    const struct watched_file *file = find_file(pages, place.file);
    if (file == NULL || place.offset == 0 || place.offset > OFFSET_LIMIT ||
        tuple.size > HEAP_PAGE_SIZE || (tuple.size > 0 && tuple_open(tuple).reader.failed))
        return false;
    GPtrArray *page = g_hash_table_lookup(file->blocks, GUINT_TO_POINTER(place.block));
    if (page == NULL) {
        page = g_ptr_array_new_with_free_func(g_free);
        g_hash_table_insert(file->blocks, GUINT_TO_POINTER(place.block), page);
    }
    if (place.offset >= page->len)
        g_ptr_array_set_size(page, place.offset + 1);
    struct slice before = tuple_at(page, place.offset);
    struct stored_tuple *replaced = page->pdata[place.offset];
    page->pdata[place.offset] = tuple.size > 0 ? store_tuple(tuple) : NULL;
    if (pages->journal != NULL && !slice_equal(before, tuple_at(page, place.offset)))
        write_place(pages->journal, place, tuple_at(page, place.offset));
    g_free(replaced);
    return true;
}

static struct slice page_item(const uint8_t *page, unsigned offset)
{
    uint32_t item = load_u32(page + PAGE_HEADER_SIZE + (size_t)(offset - 1) * ITEM_SIZE);
    size_t start = item & 0x7FFF;
    size_t size = item >> 17;
    if ((item >> 15 & 3) != ITEM_NORMAL || size <= TUPLE_UNLOGGED_SIZE ||
        start + size > HEAP_PAGE_SIZE)
        return (struct slice){0};
    struct slice tuple = {page + start + TUPLE_UNLOGGED_SIZE, size - TUPLE_UNLOGGED_SIZE};
    return tuple_open(tuple).reader.failed ? (struct slice){0} : tuple;
}

void pages_load(struct pages *pages, uint64_t file, uint32_t block, const uint8_t *page)
{
    unsigned lower = page != NULL ? load_u16(page + PAGE_LOWER_OFFSET) : 0;
    unsigned count = lower >= PAGE_HEADER_SIZE && lower <= HEAP_PAGE_SIZE
                         ? (lower - PAGE_HEADER_SIZE) / ITEM_SIZE
                         : 0;
    const GPtrArray *held = find_page(pages, file, block);
    unsigned last = MAX(count, held != NULL ? held->len - 1 : 0);
    for (unsigned offset = 1; offset <= last; offset++)
        pages_put(pages, (struct tuple_place){file, block, (uint16_t)offset},
                  offset <= count ? page_item(page, offset) : (struct slice){0});
}

static void dump_page(uint64_t file, uint32_t block, const GPtrArray *page, struct buffer *journal)
{
    for (unsigned offset = 1; offset < page->len; offset++) {
        if (page->pdata[offset] != NULL)
            write_place(journal, (struct tuple_place){file, block, (uint16_t)offset},
                        tuple_at(page, offset));
    }
}

void pages_dump(const struct pages *pages, struct buffer *journal)
{
    for (unsigned index = 0; index < pages->files->len; index++) {
        const struct watched_file *file = &g_array_index(pages->files, struct watched_file, index);
        write_watch(journal, file);
        GHashTableIter blocks;
        void *block = NULL;
        void *page = NULL;
        g_hash_table_iter_init(&blocks, file->blocks);
        while (g_hash_table_iter_next(&blocks, &block, &page))
            dump_page(file->key, GPOINTER_TO_UINT(block), page, journal);
    }
}

bool pages_replay(struct pages *pages, const struct journal_entry *entry)
{
    struct tuple_place place = {entry->subject, (uint32_t)(entry->place >> 16),
                                (uint16_t)entry->place};
    if (entry->action == JOURNAL_PLACE)
        return pages_put(pages, place, entry->new);
    if (entry->action == JOURNAL_WATCH)
        pages_watch(pages, entry->subject, entry->catalog);
    else
        pages_forget(pages, entry->subject);
    return true;
}
