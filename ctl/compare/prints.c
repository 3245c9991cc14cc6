#include "ctl/compare/prints.h"

#include <xxhash.h>

#include "capture/snapshot/snapshot.h"
#include "dataplane/runtime/thread.h"
#include "store/state/scratch.h"

enum {
    HASH_BITS = 64,
    BLOCK_PRINTS = 1024,
    /* A reader takes so many pages at a time, and a table with no more needs no further reader. */
    STRETCH_PAGES = 4096,
    ALL_PILES = PRINT_FANOUT,
    NO_PILE
};

/* The prints whose keys' hashes have one first byte. */
struct pile {
    struct print_sum sum;
    GArray *blocks; /* Of off_t, in the file. May be NULL. */
    GArray *rest;   /* Likewise. */
};

struct prints {
    const struct state *state;
    FILE *file;
    struct pile piles[PRINT_FANOUT];
    GArray *sorted;
    unsigned sorted_pile;
};

int print_compare(const void *left, const void *right)
{
    const struct print *one = left;
    const struct print *other = right;
    int order = place_compare(&one->key, &other->key);
    return order != 0 ? order : place_compare(&one->row, &other->row);
}

static unsigned byte_at(uint64_t hash, unsigned depth)
{
    return (uint8_t)(hash >> (HASH_BITS - CHAR_BIT * (depth + 1)));
}

struct print_range print_range_part(struct print_range range, unsigned part)
{
    return (struct print_range){range.first | (uint64_t)part
                                                  << (HASH_BITS - CHAR_BIT * (range.depth + 1)),
                                range.depth + 1};
}

void prints_free(struct prints *prints)
{
    if (prints == NULL)
        return;
    for (struct pile *pile = prints->piles; pile < prints->piles + PRINT_FANOUT; pile++) {
        g_clear_pointer(&pile->blocks, g_array_unref);
        g_clear_pointer(&pile->rest, g_array_unref);
    }
    if (prints->file != NULL)
        fclose(prints->file);
    g_array_unref(prints->sorted);
    g_free(prints);
}

static bool add_print(struct prints *prints, const struct print *print, struct error *error)
{
    struct pile *pile = &prints->piles[byte_at(print->key, 0)];
    pile->sum.count++;
    pile->sum.sum += print->row;
    if (pile->rest == NULL)
        pile->rest = g_array_new(FALSE, FALSE, sizeof *print);
    if (g_array_append_vals(pile->rest, print, 1)->len < BLOCK_PRINTS)
        return true;
    if (prints->file == NULL && (prints->file = state_open_scratch(prints->state, error)) == NULL)
        return false;
    if (pile->blocks == NULL)
        pile->blocks = g_array_new(FALSE, FALSE, sizeof(off_t));
    off_t offset = ftello(prints->file);
    g_array_append_val(pile->blocks, offset);
    bool written =
        fwrite(pile->rest->data, sizeof *print, BLOCK_PRINTS, prints->file) == BLOCK_PRINTS;
    g_array_set_size(pile->rest, 0);
    return written || state_fail_scratch(prints->state, error);
}

/* ---- Reading the table ---- */

struct scan {
    const struct print_order *order;
    struct prints *prints;
    unsigned key_count;
    uint64_t pages;
    pthread_mutex_t lock; /* For the prints, and for these: */
    uint64_t next_page;
    bool failed;
    struct error *error;
};

/* In text form, a tab or a line's end in a value is escaped. */
static struct print print_line(const struct scan *scan, const char *line, const char *end)
{
    struct print print = {.place = place_parse(line, &line)};
    if (scan->order->reading.with_partition)
        print.partition = strtoul(line, (char **)&line, 10);
    const char *key_end = line;
    for (unsigned key = 0; key < scan->key_count && key_end < end; key++) {
        key_end = memchr(key_end + 1, '\t', (size_t)(end - key_end - 1));
        key_end = key_end != NULL ? key_end : end;
    }
    print.row = XXH3_64bits_withSeed(line, (size_t)(end - line), scan->order->seed);
    print.key = scan->key_count > 0
                    ? XXH3_64bits_withSeed(line, (size_t)(key_end - line), scan->order->seed)
                    : print.row;
    return print;
}

static bool take_lines(struct scan *scan, struct slice lines, GArray *made, struct error *error)
{
    const char *line = (const char *)lines.bytes;
    g_array_set_size(made, 0);
    for (const char *end = NULL; lines.size > 0 && (end = memchr(line, '\n', lines.size)) != NULL;
         line = end + 1) {
        struct print print = print_line(scan, line, end);
        g_array_append_val(made, print);
        lines.size -= (size_t)(end + 1 - line);
    }
    bool added = true;
    pthread_mutex_lock(&scan->lock);
    for (unsigned index = 0; added && index < made->len; index++)
        added = add_print(scan->prints, &g_array_index(made, struct print, index), error);
    pthread_mutex_unlock(&scan->lock);
    return added;
}

/* The last stretch has no end, since a partitioned table has no size. */
static bool claim_stretch(struct scan *scan, struct page_range *pages)
{
    pthread_mutex_lock(&scan->lock);
    pages->first = scan->next_page;
    pages->end =
        pages->first + STRETCH_PAGES < scan->pages ? pages->first + STRETCH_PAGES : ALL_PAGES.end;
    scan->next_page = pages->end;
    bool claimed = !scan->failed && pages->first < ALL_PAGES.end;
    pthread_mutex_unlock(&scan->lock);
    return claimed;
}

static void read_stretches(struct scan *scan, struct pg *pg)
{
    struct error error;
    struct buffer lines = {0};
    g_autoptr(GArray) made = g_array_new(FALSE, FALSE, sizeof(struct print));
    bool sound = true;
    for (struct page_range pages; sound && claim_stretch(scan, &pages);) {
        sound = reading_of_pages(&scan->order->reading, pg, pages, &error);
        for (bool done = false; sound && !done; lines.size = 0)
            sound = pg_copy_read(pg, &lines, LOAD_CHUNK_SIZE, &done, &error) &&
                    take_lines(scan, buffer_slice(&lines), made, &error);
    }
    buffer_free(&lines);
    pthread_mutex_lock(&scan->lock);
    if (!sound && !scan->failed)
        *scan->error = error;
    scan->failed |= !sound;
    pthread_mutex_unlock(&scan->lock);
}

/* One that cannot connect, or would wait behind a lock that waits for ours, leaves it to the rest.
 */
static void *help(void *argument)
{
    struct scan *scan = argument;
    const struct print_order *order = scan->order;
    struct error ignored;
    g_autofree char *lock =
        g_strdup_printf("LOCK TABLE %s IN ACCESS SHARE MODE NOWAIT", order->reading.rows);
    g_autoptr(pg_handle) pg =
        snapshot_join(pg_database(order->pg), order->snapshot, "compare", &ignored);
    if (pg != NULL && pg_run(pg, lock, NULL, &ignored))
        read_stretches(scan, pg);
    return NULL;
}

static unsigned count_keys(const struct reading *reading)
{
    unsigned count = 0;
    for (size_t index = 0; index < reading->table->shape.column_count; index++)
        count += (reading->table->shape.columns[index].flags & COLUMN_KEY) != 0;
    return count;
}

struct prints *prints_take(const struct print_order *order, struct error *error)
{
    g_autofree char *oid = g_strdup_printf("%u", order->oid);
    g_autoptr(PGresult) size = pg_query_often(
        order->pg, "SELECT pg_relation_size($1::oid) / current_setting('block_size')::int",
        PG_ARGUMENTS(oid), error);
    if (size == NULL)
        return NULL;
    g_autoptr(prints_handle) prints = g_new0(struct prints, 1);
    prints->state = pg_database(order->pg)->state;
    prints->sorted = g_array_new(FALSE, FALSE, sizeof(struct print));
    prints->sorted_pile = NO_PILE;
    struct scan scan = {.order = order,
                        .prints = prints,
                        .key_count = count_keys(&order->reading),
                        .pages = (uint64_t)pg_number(size, 0, 0),
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .error = error};
    uint64_t helpers = MIN(order->workers - 1, scan.pages / STRETCH_PAGES);
    g_autofree struct thread *threads = g_new0(struct thread, helpers);
    for (unsigned index = 0; index < helpers; index++)
        thread_start(&threads[index], "compare", help, &scan);
    read_stretches(&scan, order->pg);
    for (unsigned index = 0; index < helpers; index++)
        thread_join(&threads[index]);
    if (!scan.failed && prints->file != NULL && fflush(prints->file) != 0)
        scan.failed = !state_fail_scratch(prints->state, error);
    return scan.failed ? NULL : g_steal_pointer(&prints);
}

/* ---- Ranges ---- */

struct print_sum prints_total(const struct prints *prints)
{
    struct print_sum total = {0};
    for (unsigned index = 0; index < PRINT_FANOUT; index++) {
        total.count += prints->piles[index].sum.count;
        total.sum += prints->piles[index].sum.sum;
    }
    return total;
}

static bool read_pile(struct prints *prints, const struct pile *pile, struct error *error)
{
    GArray *sorted = prints->sorted;
    for (unsigned index = 0; pile->blocks != NULL && index < pile->blocks->len; index++) {
        g_array_set_size(sorted, sorted->len + BLOCK_PRINTS);
        if (fseeko(prints->file, g_array_index(pile->blocks, off_t, index), SEEK_SET) != 0 ||
            fread(&g_array_index(sorted, struct print, sorted->len - BLOCK_PRINTS),
                  sizeof(struct print), BLOCK_PRINTS, prints->file) != BLOCK_PRINTS)
            return state_fail_scratch(prints->state, error);
    }
    if (pile->rest != NULL)
        g_array_append_vals(sorted, pile->rest->data, pile->rest->len);
    return true;
}

static bool sort_pile(struct prints *prints, unsigned wanted, struct error *error)
{
    if (prints->sorted_pile == wanted)
        return true;
    prints->sorted_pile = NO_PILE;
    g_array_set_size(prints->sorted, 0);
    for (unsigned index = 0; index < PRINT_FANOUT; index++) {
        if ((wanted == ALL_PILES || wanted == index) &&
            !read_pile(prints, &prints->piles[index], error))
            return false;
    }
    g_array_sort(prints->sorted, print_compare);
    prints->sorted_pile = wanted;
    return true;
}

/* How many of the sorted ones have keys below that. */
static size_t count_below(const GArray *sorted, uint64_t key)
{
    size_t low = 0;
    for (size_t high = sorted->len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (g_array_index(sorted, struct print, middle).key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool prints_list(struct prints *prints, struct print_range range, const struct print **list,
                 size_t *count, struct error *error)
{
    if (!sort_pile(prints, range.depth == 0 ? ALL_PILES : byte_at(range.first, 0), error))
        return false;
    uint64_t last = range.first | UINT64_MAX >> (CHAR_BIT * range.depth);
    size_t first = count_below(prints->sorted, range.first);
    *count =
        (last == UINT64_MAX ? prints->sorted->len : count_below(prints->sorted, last + 1)) - first;
    *list = *count > 0 ? &g_array_index(prints->sorted, struct print, first) : NULL;
    return true;
}

bool prints_split(struct prints *prints, struct print_range range,
                  struct print_sum parts[PRINT_FANOUT], struct error *error)
{
    const struct print *list = NULL;
    size_t count = 0;
    for (unsigned index = 0; index < PRINT_FANOUT; index++)
        parts[index] = range.depth == 0 ? prints->piles[index].sum : (struct print_sum){0};
    if (range.depth > 0 && !prints_list(prints, range, &list, &count, error))
        return false;
    for (size_t index = 0; index < count; index++) {
        struct print_sum *part = &parts[byte_at(list[index].key, range.depth)];
        part->count++;
        part->sum += list[index].row;
    }
    return true;
}
