/* The book of a subscription's tables at its target: their lives, in memory and in tailrace.tables.
 *
 * Each thread that changes them has a book of its own, which learns of the others' changes at the
 * start of a transaction. Any thread may ask for a report. */
#pragma once

#include <jansson.h>

#include "ctl/procedure/table_life.h"
#include "store/control/tables.h"

/* The entry whose phase a new table gets, while the whole subscription is stopped or removed. */
#define LABEL_OF_NEWCOMERS "tailrace.new_tables"

/* That one, and those that only keep a position. */
static inline bool label_is_bookmark(const char *label)
{
    return g_str_has_prefix(label, "tailrace.");
}

struct book_entry {
    struct table_life life;
    uint32_t oid;        /* Of the target's table that holds our copy. */
    int64_t retry_after; /* For a failed table, as clock_wall counts. */
};

/* What has happened to a table. Only the event is required. */
struct book_note {
    enum table_event event;
    uint64_t position;
    const char *detail;  /* Why, for the operator. */
    uint32_t oid;        /* With TABLE_ADVANCED, TABLE_COPIED and TABLE_INHERITED. */
    int64_t retry_after; /* With TABLE_REFUSED. */
};

struct book;

/* The key's strings are borrowed. `manual` is the setting `reload = manual`. */
struct book *book_new(const struct progress_key *key, bool manual);
void book_free(struct book *book);

/* Under that epoch of the loads (tables_claim), from now on. Replaces what is in memory, as it must
 * be after a transaction that may not have committed. */
bool book_open(struct book *book, struct pg *pg, uint64_t epoch, struct error *error);

/* In the caller's transaction: waits for others that change the tables, and takes in what they
 * changed. Hold the lock only briefly, since apply cannot start again without it. */
bool book_lock(struct book *book, struct pg *pg, struct error *error);

/* The same, in a new transaction. */
bool book_begin(struct book *book, struct pg *pg, struct error *error);

/* Under the lock: takes a step in the table's life. Tables go by their labels
 * (qualified_name_text). */
bool book_note(struct book *book, struct pg *pg, const char *table, struct book_note note,
               struct error *error);

/* The same, for each table in that phase, or with PHASE_COUNT for all. */
bool book_note_all(struct book *book, struct pg *pg, enum table_phase phase, struct book_note note,
                   struct error *error);

/* Under the lock: gives the table's entry to another label, in place of any that this had. */
bool book_rename(struct book *book, struct pg *pg, const char *table, const char *label,
                 struct error *error);

bool book_commit(struct book *book, struct pg *pg, struct error *error);

/* As of its last commit. */
uint64_t book_edition(const struct book *book);

/* Whether every table that is replicated has its rows, as of the same transaction. */
bool book_is_whole(const struct book *book);

struct book_entry book_find(const struct book *book, const char *table);
unsigned book_count(const struct book *book, enum table_phase phase);

/* The lowest position of the tables in that phase; UINT64_MAX if there are none. */
uint64_t book_lowest_position(const struct book *book, enum table_phase phase);

/* Or the highest; 0 if there are none. */
uint64_t book_highest_position(const struct book *book, enum table_phase phase);

/* The lowest of those whose first copy has failed part of the way, and not before `least`. */
uint64_t book_lowest_partial(const struct book *book, uint64_t least);

/* Sorted copies of the labels in that phase, or with PHASE_COUNT of all, for g_ptr_array_unref. */
GPtrArray *book_tables(const struct book *book, enum table_phase phase);

/* Fails, naming the first, if any tables are failed or outdated. */
bool book_require_sound(const struct book *book, struct error *error);

/* Shows the table at which apply is stopped as failed, with the reason, until a call with NULLs. */
void book_blame(struct book *book, const char *table, const char *reason);

enum {
    UNREADY_LIMIT = 20
};

/* How many tables are in each state, and as "unready" the first that may lack rows. With `names`,
 * also the state of each under "list", and under "details" what those that are not active are
 * waiting for. */
json_t *book_report(struct book *book, bool names);

typedef struct book book_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(book_handle, book_free)
