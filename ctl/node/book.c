#include "ctl/node/book.h"

#include <pthread.h>

#include "ctl/node/report.h"
#include "dataplane/base/lsn.h"

struct book {
    struct progress_key key;
    pthread_mutex_t lock; /* For changes and reports. The thread that changes reads without it. */
    GHashTable *entries;
};

struct book *book_new(const struct progress_key *key)
{
    struct book *book = g_new0(struct book, 1);
    book->key = *key;
    pthread_mutex_init(&book->lock, NULL);
    book->entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return book;
}

void book_free(struct book *book)
{
    g_hash_table_unref(book->entries);
    pthread_mutex_destroy(&book->lock);
    g_free(book);
}

static void put_entry(struct book *book, const char *table, struct book_entry entry)
{
    if (entry.state == TABLE_UNKNOWN)
        g_hash_table_remove(book->entries, table);
    else
        g_hash_table_insert(book->entries, g_strdup(table), g_memdup2(&entry, sizeof entry));
}

bool book_read(struct book *book, struct pg *pg, struct error *error)
{
    g_autoptr(PGresult) rows = progress_tables(pg, &book->key, error);
    if (rows == NULL)
        return false;
    pthread_mutex_lock(&book->lock);
    g_hash_table_remove_all(book->entries);
    for (int row = 0; row < PQntuples(rows); row++)
        put_entry(book, PQgetvalue(rows, row, 0),
                  (struct book_entry){table_state_parse(PQgetvalue(rows, row, 1)),
                                      lsn_parse(PQgetvalue(rows, row, 2)),
                                      (uint32_t)pg_number(rows, row, 3)});
    pthread_mutex_unlock(&book->lock);
    return true;
}

struct book_entry book_find(const struct book *book, const char *table)
{
    const struct book_entry *entry = g_hash_table_lookup(book->entries, table);
    return entry != NULL ? *entry : (struct book_entry){.state = TABLE_UNKNOWN};
}

static int compare_labels(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

GPtrArray *book_tables(const struct book *book)
{
    GPtrArray *tables = g_ptr_array_new_with_free_func(g_free);
    GHashTableIter walk;
    void *table = NULL;
    g_hash_table_iter_init(&walk, book->entries);
    while (g_hash_table_iter_next(&walk, &table, NULL))
        g_ptr_array_add(tables, g_strdup(table));
    g_ptr_array_sort(tables, compare_labels);
    return tables;
}

static gboolean entry_needs_load(void *table, void *entry, void *unused)
{
    (void)table;
    (void)unused;
    return table_needs_load(((const struct book_entry *)entry)->state);
}

bool book_needs_load(const struct book *book)
{
    return g_hash_table_find(book->entries, entry_needs_load, NULL) != NULL;
}

static bool take_step(struct book *book, struct pg *pg, const char *table, struct book_entry entry,
                      enum table_event event, uint64_t position, struct error *error)
{
    struct table_step step = table_step(entry.state, event);
    if ((step.requests & TABLE_TAKE_POSITION) != 0)
        entry.position = position;
    else if (step.state == entry.state)
        return true;
    entry.state = step.state;
    if (!progress_store_table(pg, &book->key, table,
                              entry.state != TABLE_UNKNOWN ? table_state_name(entry.state) : NULL,
                              entry.position, entry.oid, error))
        return false;
    pthread_mutex_lock(&book->lock);
    put_entry(book, table, entry);
    pthread_mutex_unlock(&book->lock);
    return true;
}

bool book_note(struct book *book, struct pg *pg, const char *table, enum table_event event,
               uint64_t position, struct error *error)
{
    return take_step(book, pg, table, book_find(book, table), event, position, error);
}

bool book_note_copied(struct book *book, struct pg *pg, const char *table, uint32_t oid,
                      uint64_t position, struct error *error)
{
    struct book_entry entry = book_find(book, table);
    entry.oid = oid;
    return take_step(book, pg, table, entry, TABLE_COPIED, position, error);
}

json_t *book_report(struct book *book, uint64_t applied, bool names)
{
    static const char catching_up[] = "catching_up";
    json_t *report = json_pack("{si}", catching_up, 0);
    for (enum table_state state = TABLE_WAITING; state < TABLE_ABSENT; state++)
        json_object_set_new(report, table_state_name(state), json_integer(0));
    json_t *list = json_object();
    GHashTableIter walk;
    void *table = NULL;
    void *value = NULL;
    pthread_mutex_lock(&book->lock);
    g_hash_table_iter_init(&walk, book->entries);
    while (g_hash_table_iter_next(&walk, &table, &value)) {
        const struct book_entry *entry = value;
        bool ahead = entry->state == TABLE_ACTIVE && entry->position > applied;
        const char *state = ahead ? catching_up : table_state_name(entry->state);
        json_t *count = json_object_get(report, state);
        json_integer_set(count, json_integer_value(count) + 1);
        if (names && count != NULL)
            json_object_set_new(list, table, json_string(state));
    }
    pthread_mutex_unlock(&book->lock);
    if (names)
        json_object_set(report, "list", list);
    json_decref(list);
    return report;
}
