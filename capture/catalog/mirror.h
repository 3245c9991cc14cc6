/* The catalog mirror: what the source's catalogs held at any point of its WAL, learnt from that
 * WAL itself, so that it is right at any lag and needs nothing installed on the source.
 *
 * Its physical layer (pages.h) follows each record as it is read, and turns it into whole old and
 * new tuples. Those wait with their transaction, and move the logical layer (catalog.h) when it
 * commits. One thread at a time. */
#pragma once

#include "capture/catalog/catalog.h"
#include "capture/catalog/pages.h"
#include "capture/wal/heap.h"

struct mirror {
    struct pages *pages;
    struct catalog *catalog;
    /* All that has happened since it was last taken. */
    struct buffer journal;
    /* JOURNAL_PENDING and JOURNAL_OUTLINE entries from `mirror_replay`, in WAL order. Their records
     * must not touch the physical layer twice, so whoever rereads that WAL takes them from here. */
    struct buffer pending;
    struct buffer old_tuple;
    struct buffer new_tuple;
};

struct mirror *mirror_new(uint32_t tablespace);

/* NULL is allowed. */
void mirror_free(struct mirror *mirror);

/* Repeats a journal. Keeps the pending changes from the WAL position `restart` on. */
bool mirror_replay(struct mirror *mirror, struct slice journal, uint64_t restart);

/* After any replay: starts to fill `journal`. */
void mirror_record(struct mirror *mirror);

void mirror_dump(const struct mirror *mirror, struct buffer *journal);

/* Takes the record's images of watched pages. Call it for every record that may have some. */
bool mirror_follow_images(struct mirror *mirror, uint32_t database, const struct wal_record *record,
                          const struct record_parts *parts, struct error *error);

/* Then, for a heap record on a watched file: follows it, and gives what that added to the
 * journal, borrowed until the mirror next changes. The JOURNAL_PENDING entries are its changes. */
bool mirror_follow_heap(struct mirror *mirror, const struct wal_record *record,
                        const struct heap_record *heap, struct slice *changes, struct error *error);

/* Fails if the file, which now holds the relation `oid`, should have been watched. */
bool mirror_check_move(const struct mirror *mirror, uint32_t oid, uint64_t file,
                       struct error *error);
