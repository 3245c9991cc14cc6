/* The mirror's physical layer: the tuples in the watched catalogs' files, committed or not.
 *
 * The WAL names a catalog's old tuple only by its place, and often logs the new one as a difference
 * from it. Pruning needs no following: offsets are stable, and reuse overwrites. */
#pragma once

#include "capture/catalog/journal.h"
#include "capture/wal/format.h"

struct pages;

struct tuple_place {
    uint64_t file;
    uint32_t block;
    uint16_t offset; /* From 1. */
};

struct pages *pages_new(void);
void pages_free(struct pages *pages);

/* From now on, every change is also written to this borrowed journal. */
void pages_record(struct pages *pages, struct buffer *journal);

void pages_watch(struct pages *pages, uint64_t file, enum catalog_kind kind);

/* Any file is allowed. */
void pages_forget(struct pages *pages, uint64_t file);

/* CATALOG_COUNT if the file is not watched. */
enum catalog_kind pages_catalog(const struct pages *pages, uint64_t file);

/* Borrowed until that place changes. Empty if there is none. */
struct slice pages_tuple(const struct pages *pages, struct tuple_place place);

/* Copies the tuple; an empty one clears the place. False if the file is not watched, or the place
 * or the tuple is impossible. */
bool pages_put(struct pages *pages, struct tuple_place place, struct slice tuple);

/* Replaces a page of a watched file; NULL empties it. A page copied from disk may be torn, so what
 * makes no sense is left out: the WAL then holds an image that replaces it. */
void pages_load(struct pages *pages, uint64_t file, uint32_t block, const uint8_t *page);

void pages_dump(const struct pages *pages, struct buffer *journal);

/* For JOURNAL_WATCH, JOURNAL_FORGET and JOURNAL_PLACE. */
bool pages_replay(struct pages *pages, const struct journal_entry *entry);
