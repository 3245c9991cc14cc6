/* The book of a subscription's tables at its target: their states, in memory and in
 * tailrace.tables. The subscriber's thread changes it, and any thread may ask for a report. */
#pragma once

#include <jansson.h>

#include "ctl/procedure/table_life.h"
#include "store/control/progress.h"

struct book_entry {
    enum table_state state;
    uint64_t position; /* Of the snapshot or the notice that settled it last. */
    uint32_t oid;      /* Of the target's table that holds our copy. */
};

struct book;

/* The key's strings are borrowed. */
struct book *book_new(const struct progress_key *key);
void book_free(struct book *book);

/* Replaces what is in memory, as it must be after a transaction that may not have committed. */
bool book_read(struct book *book, struct pg *pg, struct error *error);

/* Tables go by their labels (qualified_name_text). */
struct book_entry book_find(const struct book *book, const char *table);

/* Copies of the labels, for g_ptr_array_unref. */
GPtrArray *book_tables(const struct book *book);

bool book_needs_load(const struct book *book);

/* Takes a step in the table's life, and stores it in the caller's transaction. `position` is that
 * of the snapshot or the notice, if there is one. */
bool book_note(struct book *book, struct pg *pg, const char *table, enum table_event event,
               uint64_t position, struct error *error);

/* TABLE_COPIED, into the target's table `oid`. */
bool book_note_copied(struct book *book, struct pg *pg, const char *table, uint32_t oid,
                      uint64_t position, struct error *error);

/* How many tables are in each state; and with `names`, under "list", the state of each. A table
 * whose load is later than `applied` is ahead of the others, and shows as "catching_up". */
json_t *book_report(struct book *book, uint64_t applied, bool names);
