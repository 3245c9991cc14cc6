/* From the bytes of the WAL to whole, verified records. One thread at a time.
 *
 * The bytes cannot tell the end of the log from damage: recycled files hold valid old pages, and
 * the last page is rewritten while we read. So the reader never looks past a position that the
 * server has flushed, and below it every fault is damage. */
#pragma once

#include "capture/source/source.h"
#include "capture/wal/format.h"

struct wal_record {
    uint64_t start;
    uint64_t end;
    uint64_t previous; /* The start of the record before it. */
    uint32_t xid;
    uint8_t manager;
    uint8_t info;      /* The manager's four bits. */
    struct slice body; /* Borrowed until the next call on the reader. */
};

enum wal_step {
    WAL_RECORD,
    WAL_AGAIN,     /* It has done its share of work without finishing a record. */
    WAL_WAITING,   /* For the source's descriptor. */
    WAL_CAUGHT_UP, /* No further record ends at or below the limit. */
    WAL_FAILED,    /* The next call starts the same record again, from fresh bytes. */
};

struct wal_reader;

/* Takes over the source. `position` is the start of a record, or the end of one. */
struct wal_reader *wal_reader_new(struct wal_source *source, const struct wal_identity *identity,
                                  uint64_t position);

/* NULL is allowed. */
void wal_reader_free(struct wal_reader *reader);

/* For one that starts at a segment: passes over the rest of a record that began before. */
void wal_reader_skip_continued(struct wal_reader *reader);

enum wal_step wal_reader_next(struct wal_reader *reader, uint64_t flushed,
                              struct wal_record *record, struct error *error);

/* The first byte that it has not been given. */
uint64_t wal_reader_wanted(const struct wal_reader *reader);

int wal_reader_descriptor(const struct wal_reader *reader);
