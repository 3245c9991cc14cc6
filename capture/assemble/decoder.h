/* From WAL records to transactions in a log. One thread at a time.
 *
 * Rows wait with their transaction, undecoded, until it commits. Those of tables that are known
 * not to be selected are dropped at once. If such a table comes into a selection meanwhile it is
 * reloaded, from a snapshot that waits for every transaction then open. */
#pragma once

#include "capture/assemble/emitter.h"
#include "capture/ignore.h"

/* Where a decoder stands, between transactions. */
struct decoder_place {
    uint64_t position; /* The mirror reflects every record before this. */
    uint64_t previous; /* The start of the last of them; 0 if that is not known. */
    uint64_t restart;  /* The first record that an open transaction needs. */
};

/* All borrowed, for the decoder's life. */
struct decoder_options {
    const char *cluster;
    uint32_t version;
    uint32_t database;
    const struct selection *const *selections;
    size_t selection_count;
    const struct selection *const *published; /* As in struct asides. */
    const char *spill_directory;
    size_t memory_limit; /* For all open transactions together; 0 for none. */
    struct mirror *mirror;
    /* NULL while seeding: only the mirror's physical layer moves, and commits are discarded. */
    struct log_writer *log;
    /* Give it the records from `restart` on. */
    struct decoder_place place;
    int64_t time; /* Of the last commit before the place, or 0. */
    /* For a second capture, whose mirror stands still: a set of the files whose rows are wanted. */
    GHashTable *only_files;
    struct ignore_list *ignored; /* May be NULL. */
    const char *encoding;        /* The database's; NULL for UTF8. */
    bool describes_alterations;
    /* Pgoutput wrote the log's end. It skips some commits, and dates others by their origin. */
    bool has_inherited_end;
};

struct decoder;

/* Fails if a selected table cannot be captured at all. */
struct decoder *decoder_new(const struct decoder_options *options, struct error *error);

/* NULL is allowed. */
void decoder_free(struct decoder *decoder);

/* After a failure of either of these, the decoder can only be freed. The log is left between
 * transactions, without the one that failed. */
bool decoder_take(struct decoder *decoder, const struct wal_record *record, struct error *error);
bool decoder_emit(struct decoder *decoder, struct error *error);

/* Before each record: spills what has outgrown memory. After a failure, it may be tried again. */
bool decoder_make_room(struct decoder *decoder, struct error *error);

/* While it is, call `decoder_emit`, and keep the last record's bytes as they are. */
bool decoder_is_emitting(const struct decoder *decoder);

/* Whether a commit has carried the marker of `wait` since the last call. */
bool decoder_take_awaited(struct decoder *decoder);

struct decoder_place decoder_place(const struct decoder *decoder);

/* Between transactions: as in an anchor at the place's position. */
uint64_t decoder_anchor_restart(const struct decoder *decoder);

/* Whether it has failed because the WAL is not the one that was read before. */
bool decoder_met_fork(const struct decoder *decoder);

/* Of the open transaction that the place's `restart` belongs to; 0 if there is none. */
uint32_t decoder_oldest_xid(const struct decoder *decoder);

/* Between transactions: makes a restart need no WAL before that position, which is behind the
 * decoder. The transactions that began earlier stay whole unless there is a restart, and then their
 * tables are reloaded when they commit. False while it is still rereading. */
bool decoder_let_go(struct decoder *decoder, uint64_t before);

struct emitted decoder_totals(const struct decoder *decoder);

/* In place of the options' own. */
void decoder_limit_memory(struct decoder *decoder, size_t limit);
