/* The mirror's durable form: the list of all that has been done to it.
 *
 * A checkpoint stores only what was added since the last one, so its cost follows the DDL and not
 * the size of the catalogs. A dump of a mirror is the shortest journal that rebuilds it. */
#pragma once

#include "capture/catalog/rows.h"

enum journal_action {
    JOURNAL_LAYOUT = 1, /* `new` describes the catalog. */
    JOURNAL_WATCH,      /* `subject` is a file. */
    JOURNAL_FORGET,     /* Likewise. */
    JOURNAL_PLACE,      /* In that file, `place` (block, offset) holds `new`, or nothing. */
    JOURNAL_COMMITTED,  /* In the logical layer, `new` replaces `old`. Either may be empty. */
    JOURNAL_PENDING,    /* The same, queued by the xid `subject` at the WAL position `place`. */
    /* `new` stands for all that the xid `subject` wrote before `place`, with the origin `old`. */
    JOURNAL_OUTLINE,
};

struct journal_entry {
    enum journal_action action;
    enum catalog_kind catalog;
    uint64_t subject;
    uint64_t place;
    struct slice old;
    struct slice new;
};

/* A NULL journal records nothing. */
void journal_write(struct buffer *journal, const struct journal_entry *entry);

/* The tuples are borrowed. False at the end, or with the reader failed. */
bool journal_read(struct reader *reader, struct journal_entry *entry);
