#include "ctl/node/target/book.h"

#include <pthread.h>

#include "ctl/node/report.h"
#include "dataplane/base/lsn.h"

#define UNKNOWN_EDITION UINT64_MAX

struct page {
    struct book_entry entry;
    char detail[];
};

struct book {
    struct progress_key key;
    bool manual;
    uint64_t epoch;
    uint64_t edition;        /* What the pages are known to equal. */
    uint64_t locked_edition; /* At the start of the transaction. */
    pthread_mutex_t lock; /* For changes and reports. The thread that changes reads without it. */
    GHashTable *pages;
    unsigned counts[PHASE_COUNT];
    unsigned shown[PHASE_COUNT]; /* Of those, what reports count. */
    char *blamed;
    char *blame;
};

struct book *book_new(const struct progress_key *key, bool manual)
{
    struct book *book = g_new0(struct book, 1);
    book->key = *key;
    book->manual = manual;
    pthread_mutex_init(&book->lock, NULL);
    book->pages = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return book;
}

void book_free(struct book *book)
{
    g_hash_table_unref(book->pages);
    pthread_mutex_destroy(&book->lock);
    g_free(book->blamed);
    g_free(book->blame);
    g_free(book);
}

static const struct page *find_page(const struct book *book, const char *table)
{
    return g_hash_table_lookup(book->pages, table);
}

/* One that is gone and was never ours came and went before it could be loaded. */
static bool is_shown(const char *table, struct table_life life)
{
    return life.phase != PHASE_REMOVED && !label_is_bookmark(table) &&
           (life.phase != PHASE_GONE || life.contents == CONTENTS_OURS);
}

/* With the mutex. The detail may be the old page's. */
static void put_page(struct book *book, const char *table, struct book_entry entry,
                     const char *detail)
{
    const struct page *old = find_page(book, table);
    if (old != NULL) {
        book->counts[old->entry.life.phase]--;
        book->shown[old->entry.life.phase] -= is_shown(table, old->entry.life);
    }
    if (entry.life.phase == PHASE_UNKNOWN) {
        g_hash_table_remove(book->pages, table);
        return;
    }
    size_t size = strlen(detail) + 1;
    struct page *page = g_malloc(sizeof *page + size);
    page->entry = entry;
    memcpy(page->detail, detail, size);
    book->counts[entry.life.phase]++;
    book->shown[entry.life.phase] += is_shown(table, entry.life);
    g_hash_table_insert(book->pages, g_strdup(table), page);
}

static bool read_pages(struct book *book, struct pg *pg, struct error *error)
{
    g_autoptr(PGresult) rows = tables_read(pg, &book->key, error);
    if (rows == NULL)
        return false;
    pthread_mutex_lock(&book->lock);
    g_hash_table_remove_all(book->pages);
    memset(book->counts, 0, sizeof book->counts);
    memset(book->shown, 0, sizeof book->shown);
    for (int row = 0; row < PQntuples(rows); row++) {
        const struct book_entry entry = {
            .life = {table_phase_parse(PQgetvalue(rows, row, STORED_PHASE)),
                     table_contents_parse(PQgetvalue(rows, row, STORED_CONTENTS)),
                     lsn_parse(PQgetvalue(rows, row, STORED_POSITION)),
                     table_method_parse(PQgetvalue(rows, row, STORED_METHOD))},
            .oid = (uint32_t)pg_number(rows, row, STORED_OID),
            .retry_after = pg_number(rows, row, STORED_RETRY_AFTER)};
        put_page(book, PQgetvalue(rows, row, STORED_NAME), entry,
                 PQgetvalue(rows, row, STORED_DETAIL));
    }
    pthread_mutex_unlock(&book->lock);
    return true;
}

bool book_lock(struct book *book, struct pg *pg, struct error *error)
{
    if (!tables_lock(pg, &book->key, book->epoch, &book->locked_edition, error) ||
        (book->locked_edition != book->edition && !read_pages(book, pg, error)))
        return false;
    book->edition = book->locked_edition;
    return true;
}

bool book_begin(struct book *book, struct pg *pg, struct error *error)
{
    return pg_run(pg, "BEGIN", NULL, error) && book_lock(book, pg, error);
}

bool book_commit(struct book *book, struct pg *pg, struct error *error)
{
    bool changed = book->edition == UNKNOWN_EDITION;
    if ((changed && !tables_raise_edition(pg, &book->key, error)) ||
        !pg_run(pg, "COMMIT", NULL, error))
        return false;
    book->edition = book->locked_edition + changed;
    return true;
}

bool book_open(struct book *book, struct pg *pg, uint64_t epoch, struct error *error)
{
    book->epoch = epoch;
    book->edition = UNKNOWN_EDITION;
    return book_begin(book, pg, error) && book_commit(book, pg, error);
}

/* A reason lasts while the table waits to be copied for it. */
static const char *detail_after(const struct page *old, enum table_phase phase,
                                struct book_note note)
{
    if (table_is_halted(phase))
        return note.event == TABLE_STOPPED || note.event == TABLE_REMOVED ? note.detail
               : old != NULL                                              ? old->detail
                                                                          : "";
    if (phase != PHASE_FAILED && phase != PHASE_OUTDATED && phase != PHASE_GONE &&
        !table_needs_copy(phase))
        return "";
    bool was_failed = old != NULL && old->entry.life.phase == PHASE_FAILED;
    if (note.detail != NULL && (phase != PHASE_FAILED || note.event == TABLE_REFUSED))
        return note.detail;
    return old != NULL && was_failed == (phase == PHASE_FAILED) ? old->detail : "";
}

static bool same_entry(struct book_entry one, struct book_entry other)
{
    return one.life.phase == other.life.phase && one.life.contents == other.life.contents &&
           one.life.position == other.life.position && one.life.method == other.life.method &&
           one.oid == other.oid && one.retry_after == other.retry_after;
}

bool book_note(struct book *book, struct pg *pg, const char *table, struct book_note note,
               struct error *error)
{
    const struct page *old = find_page(book, table);
    const struct book_entry before = book_find(book, table);
    const struct table_rules rules = {book->manual, book_find(book, LABEL_OF_NEWCOMERS).life.phase};
    const struct book_entry entry = {
        .life = table_step(before.life, note.event, note.position, rules).life,
        .oid = note.oid != 0 || note.event == TABLE_COPIED ? note.oid : before.oid,
        .retry_after = note.event == TABLE_REFUSED ? note.retry_after : before.retry_after};
    const struct stored_table stored = {table_state_name(entry.life.phase),
                                        table_phase_name(entry.life.phase),
                                        detail_after(old, entry.life.phase, note),
                                        table_contents_name(entry.life.contents),
                                        entry.life.position,
                                        entry.oid,
                                        entry.retry_after,
                                        table_method_name(entry.life.method)};
    if (same_entry(entry, before) && (old == NULL || strcmp(old->detail, stored.detail) == 0))
        return true;
    book->edition = UNKNOWN_EDITION;
    if (!tables_store(pg, &book->key, table, entry.life.phase != PHASE_UNKNOWN ? &stored : NULL,
                      error))
        return false;
    pthread_mutex_lock(&book->lock);
    put_page(book, table, entry, stored.detail);
    pthread_mutex_unlock(&book->lock);
    return true;
}

bool book_rename(struct book *book, struct pg *pg, const char *table, const char *label,
                 struct error *error)
{
    book->edition = UNKNOWN_EDITION;
    if (!tables_rename(pg, &book->key, table, label, error))
        return false;
    const struct page *page = find_page(book, table);
    pthread_mutex_lock(&book->lock);
    put_page(book, label, book_find(book, table), page != NULL ? page->detail : "");
    put_page(book, table, (struct book_entry){0}, "");
    pthread_mutex_unlock(&book->lock);
    return true;
}

bool book_note_all(struct book *book, struct pg *pg, enum table_phase phase, struct book_note note,
                   struct error *error)
{
    g_autoptr(GPtrArray) tables = book_tables(book, phase);
    bool noted = true;
    for (unsigned index = 0; noted && index < tables->len; index++)
        noted = book_note(book, pg, tables->pdata[index], note, error);
    return noted;
}

/* ---- Reading ---- */

uint64_t book_edition(const struct book *book)
{
    return book->edition != UNKNOWN_EDITION ? book->edition : book->locked_edition;
}

bool book_is_whole(const struct book *book)
{
    return book->counts[PHASE_ACTIVE] + book->counts[PHASE_GONE] + book->counts[PHASE_REMOVED] ==
           g_hash_table_size(book->pages);
}

struct book_entry book_find(const struct book *book, const char *table)
{
    const struct page *page = find_page(book, table);
    return page != NULL ? page->entry : (struct book_entry){0};
}

unsigned book_count(const struct book *book, enum table_phase phase)
{
    return book->counts[phase];
}

uint64_t book_lowest_position(const struct book *book, enum table_phase phase)
{
    uint64_t lowest = UINT64_MAX;
    GHashTableIter walk;
    void *page = NULL;
    g_hash_table_iter_init(&walk, book->pages);
    while (book->counts[phase] > 0 && g_hash_table_iter_next(&walk, NULL, &page)) {
        const struct table_life *life = &((const struct page *)page)->entry.life;
        if (life->phase == phase)
            lowest = MIN(lowest, life->position);
    }
    return lowest;
}

uint64_t book_highest_position(const struct book *book, enum table_phase phase)
{
    uint64_t highest = 0;
    GHashTableIter walk;
    void *page = NULL;
    g_hash_table_iter_init(&walk, book->pages);
    while (book->counts[phase] > 0 && g_hash_table_iter_next(&walk, NULL, &page)) {
        const struct table_life *life = &((const struct page *)page)->entry.life;
        highest = life->phase == phase ? MAX(highest, life->position) : highest;
    }
    return highest;
}

uint64_t book_lowest_partial(const struct book *book, uint64_t least)
{
    uint64_t lowest = UINT64_MAX;
    GHashTableIter walk;
    void *page = NULL;
    g_hash_table_iter_init(&walk, book->pages);
    while (book->counts[PHASE_FAILED] + book->counts[PHASE_WAITING] > 0 &&
           g_hash_table_iter_next(&walk, NULL, &page)) {
        const struct table_life *life = &((const struct page *)page)->entry.life;
        if ((life->phase == PHASE_FAILED || life->phase == PHASE_WAITING) &&
            life->contents == CONTENTS_PARTIAL && life->position >= least)
            lowest = MIN(lowest, life->position);
    }
    return lowest;
}

static int compare_labels(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

GPtrArray *book_tables(const struct book *book, enum table_phase phase)
{
    GPtrArray *tables = g_ptr_array_new_with_free_func(g_free);
    GHashTableIter walk;
    void *table = NULL;
    void *page = NULL;
    g_hash_table_iter_init(&walk, book->pages);
    while (g_hash_table_iter_next(&walk, &table, &page)) {
        if (phase == PHASE_COUNT || ((const struct page *)page)->entry.life.phase == phase)
            g_ptr_array_add(tables, g_strdup(table));
    }
    g_ptr_array_sort(tables, compare_labels);
    return tables;
}

bool book_require_sound(const struct book *book, struct error *error)
{
    unsigned count = book->counts[PHASE_FAILED] + book->counts[PHASE_OUTDATED];
    if (count == 0)
        return true;
    bool failed = book->counts[PHASE_FAILED] > 0;
    g_autoptr(GPtrArray) tables = book_tables(book, failed ? PHASE_FAILED : PHASE_OUTDATED);
    const char *table = tables->pdata[0];
    const char *detail = find_page(book, table)->detail;
    g_autofree char *quoted = g_shell_quote(table);
    if (failed)
        fail(error, ERROR_OPERATOR, "%s", detail);
    else
        fail(error, ERROR_OPERATOR,
             "%s %s, and takes no changes until it is reloaded; run tailrace reload %s", table,
             detail, quoted);
    return count > 1 && fail_within(error, "%u tables are not being replicated; the first", count);
}

/* ---- Reports ---- */

void book_blame(struct book *book, const char *table, const char *reason)
{
    if (table == NULL && book->blamed == NULL)
        return;
    pthread_mutex_lock(&book->lock);
    g_free(book->blamed);
    g_free(book->blame);
    book->blamed = g_strdup(table);
    book->blame = g_strdup(reason);
    pthread_mutex_unlock(&book->lock);
}

static json_t *describe(const struct page *page)
{
    static const char *const phases[PHASE_COUNT] = {
        [PHASE_WAITING] = "waiting for its copy",
        [PHASE_COPYING] = "being copied",
        [PHASE_CATCHING_UP] = "catching up",
        [PHASE_JOINING] = "ahead of the other tables",
        [PHASE_OUTDATED] = "needs `tailrace reload`",
        [PHASE_GONE] = "gone from the source",
        [PHASE_AWAITED] = "waiting for your load, and then for `tailrace loaded`",
        [PHASE_STOPPED] = "waiting for `tailrace start`"};
    bool compares =
        page->entry.life.phase == PHASE_COPYING && page->entry.life.method == METHOD_REPAIR;
    const char *phase = compares ? "being compared and repaired" : phases[page->entry.life.phase];
    if (phase == NULL || page->detail[0] == '\0')
        return report_text(phase != NULL ? phase : page->detail);
    g_autofree char *text = g_strconcat(phase, ": it ", page->detail, NULL);
    return report_text(text);
}

static bool is_unready(enum table_phase phase)
{
    return phase != PHASE_ACTIVE && phase != PHASE_GONE;
}

static bool is_blamed(const struct book *book, const char *table, enum table_phase phase)
{
    return table_in_main_stream(phase) && g_strcmp0(table, book->blamed) == 0;
}

static void add_to_count(json_t *report, enum table_phase phase, json_int_t more)
{
    json_t *count = json_object_get(report, table_state_name(phase));
    json_integer_set(count, json_integer_value(count) + more);
}

/* Returns how many are unready. */
static unsigned report_counts(const struct book *book, json_t *report)
{
    unsigned unready = 0;
    for (enum table_phase phase = 0; phase < PHASE_COUNT; phase++) {
        add_to_count(report, phase, book->shown[phase]);
        unready += is_unready(phase) ? book->shown[phase] : 0;
    }
    const struct page *page = book->blamed != NULL ? find_page(book, book->blamed) : NULL;
    if (page != NULL && is_shown(book->blamed, page->entry.life) &&
        is_blamed(book, book->blamed, page->entry.life.phase)) {
        add_to_count(report, page->entry.life.phase, -1);
        add_to_count(report, PHASE_FAILED, 1);
    }
    return unready;
}

static void report_page(const struct book *book, const char *table, const struct page *page,
                        json_t *report)
{
    struct table_life life = page->entry.life;
    json_t *unready = json_object_get(report, "unready");
    if (is_unready(life.phase) && json_array_size(unready) < UNREADY_LIMIT)
        json_array_append_new(unready, json_string(table));
    json_t *list = json_object_get(report, "list");
    if (list == NULL)
        return;
    bool blamed = is_blamed(book, table, life.phase);
    json_object_set_new(list, table,
                        json_string(table_state_name(blamed ? PHASE_FAILED : life.phase)));
    if (blamed || life.phase != PHASE_ACTIVE)
        json_object_set_new(json_object_get(report, "details"), table,
                            blamed ? report_text(book->blame) : describe(page));
}

/* `wait` asks fifty times a second, so without names it goes through no more pages than it must. */
json_t *book_report(struct book *book, bool names)
{
    json_t *report = json_pack("{si si si si s[]}", "inactive", 0, "loading", 0, "active", 0,
                               "failed", 0, "unready");
    if (names)
        json_object_update_new(report, json_pack("{s{} s{}}", "list", "details"));
    GHashTableIter walk;
    void *table = NULL;
    void *page = NULL;
    pthread_mutex_lock(&book->lock);
    json_object_set_new(report, "outdated", json_integer(book->counts[PHASE_OUTDATED]));
    json_object_set_new(report, "awaited", json_integer(book->counts[PHASE_AWAITED]));
    enum table_phase newcomers = book_find(book, LABEL_OF_NEWCOMERS).life.phase;
    json_object_set_new(report, "halted",
                        table_is_halted(newcomers) ? json_string(table_phase_name(newcomers))
                                                   : json_null());
    unsigned unready = report_counts(book, report);
    const json_t *named = json_object_get(report, "unready");
    g_hash_table_iter_init(&walk, book->pages);
    while ((names || json_array_size(named) < MIN(unready, UNREADY_LIMIT)) &&
           g_hash_table_iter_next(&walk, &table, &page)) {
        const struct table_life life = ((const struct page *)page)->entry.life;
        if ((names || is_unready(life.phase)) && is_shown(table, life))
            report_page(book, table, page, report);
    }
    pthread_mutex_unlock(&book->lock);
    return report;
}
