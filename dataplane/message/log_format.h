/* Log messages: committed transactions, in commit order.
 *
 * A position is the end of a commit record. A message covers the interval (after, through], with
 * or without rows, so a reader can always tell a repeat or a gap. It holds whole transactions, or
 * one piece of a large one; all pieces share one interval. It also holds the descriptor of every
 * table that it mentions, so it can be read with no other message at hand.
 *
 *     body     header, u32 table count, (u32 size, descriptor) for each, then entries
 *     header   u64 incarnation, u64 after, u64 through, u32 piece, u8 flags,
 *              u64 time before, u64 time, u64 restart, u64 read at, u64 sealed at,
 *              u64 clock
 *     entry    u8 kind, u32 table index, u32 size, content
 *
 *     BEGIN                   u64 position, u32 xid, u64 commit time, u64 version, origin, NUL
 *     INSERT, UPDATE, DELETE  u8 old row's kind, u32 its size, old row, new row
 *     TRUNCATE                nothing
 *     a notice                the reason, NUL
 *     FRAGMENT                u8 kind, u32 size of the whole content, its next bytes
 *
 * Every piece starts with its transaction's BEGIN. Content too large for one message is split
 * into fragments, which the reader joins. */
#pragma once

#include "dataplane/message/message.h"

enum {
    LOG_HEADER_SIZE = 77,
    LOG_SEALED_AT_OFFSET = 61,
    LOG_ENTRY_HEAD_SIZE = 9,
    LOG_ROW_HEAD_SIZE = 5, /* This is also the size of a fragment's own head. */
    /* One change, old and new row together. PostgreSQL takes no larger statement. */
    LOG_CHANGE_SIZE_LIMIT = 1 << 30,
};

enum log_flag {
    LOG_MORE = 1,    /* Another piece follows. */
    LOG_FOREIGN = 2, /* Some transaction in it has an origin. */
    /* It was captured a second time, and does not list every commit. See log_writer_resume. */
    LOG_UNLISTED = 4,
    LOG_DETAILED = 8, /* It has a fragment, or an update with all of its old row. */
    LOG_IGNORES = 16, /* It has a CHANGE_IGNORED. */
    LOG_BEAT = 32,    /* It covers a heartbeat. */
};

/* A position, with what it takes to find it again in a source's log, and to tell that log from one
 * that has forked off it. Any of those may be 0, for not known. */
struct anchor {
    uint64_t position;
    int64_t time;     /* Of the last commit at or before the position. */
    uint64_t restart; /* Reading from here meets every later transaction whole. */
    uint64_t clock;   /* Every later transaction with rows has a higher version. */
};

enum {
    ANCHOR_SIZE = 32
};

void anchor_put(struct buffer *buffer, struct anchor anchor);
struct anchor anchor_read(struct reader *reader);

struct log_header {
    /* Changes whenever capture cannot continue its previous stream. */
    uint64_t incarnation;
    uint64_t after;
    uint64_t through;
    uint32_t piece;
    uint8_t flags;
    int64_t time_before; /* As in an anchor at `after`. */
    int64_t time;        /* These three: as in one at `through`, unless a piece follows. */
    uint64_t restart;
    uint64_t clock;
    /* For latencies, by the source node's clock: when its first transaction's commit was read, and
     * when it left its writer. */
    int64_t read_at;
    int64_t sealed_at;
};

static inline struct anchor log_header_anchor(const struct log_header *header)
{
    return (struct anchor){header->through, header->time, header->restart, header->clock};
}

enum change_kind {
    CHANGE_BEGIN = 1,
    CHANGE_INSERT,
    CHANGE_UPDATE,
    CHANGE_DELETE,
    CHANGE_TRUNCATE,
    /* The table's contents changed in a way that rows do not describe, or it is new. */
    CHANGE_RELOAD,
    /* No table has this name any more, or it left its partitioned parent. */
    CHANGE_GONE,
    CHANGE_FRAGMENT,
    /* For all tables, and first in its transaction: the log around here was captured a second time,
     * without the rows of those that are not SPARED. They need a copy that is no older than the
     * position which the transaction has for its version. */
    CHANGE_RECAPTURED,
    CHANGE_SPARED,
    CHANGE_SIGNAL, /* With table_of_signals. Its reason is the signal's text. */
    /* The transaction's changes to the table are left out. Its reason is how many, a space, and
     * why. A sender turns it into a row of table_of_ignored. */
    CHANGE_IGNORED,
    /* With table_of_signals, before any row that needs it: the target's tables must be altered
     * first. Its reason is "" if a CHANGE_ALTERED follows, and otherwise only the source knows how.
     */
    CHANGE_ALTERING,
    CHANGE_ALTERED, /* Its reason is JSON, as capture/assemble/alterations.h describes it. */
};

/* How the reason of a CHANGE_RELOAD begins for a new table, and for one whose rows went astray. */
#define REASON_CREATED "was created"
#define REASON_LOSS "lost"
/* Under pgoutput, the loss of a table that has had no change in the log before. */
#define REASON_LATE REASON_LOSS " any changes from before it was first seen"
/* And for one that has all of its rows and keys as before. */
#define REASON_GAINED "gained a column"
/* This one follows a CHANGE_GONE for the former name, in the same transaction. */
#define REASON_RENAMED "was renamed"

static inline bool change_is_notice(enum change_kind kind)
{
    return kind >= CHANGE_RELOAD && kind != CHANGE_FRAGMENT;
}

enum old_row {
    OLD_ROW_ABSENT, /* An insert, or an update that kept its key. */
    OLD_ROW_KEY,    /* Full width, with every column but the key's null. */
    OLD_ROW_FULL,
};

/* Room for a thousand years of commit times, and for a node's number below them. */
#define VERSION_LIMIT (UINT64_C(1) << 55)

struct transaction {
    uint64_t position;
    uint32_t xid;
    int64_t commit_time; /* Microseconds since 1970. */
    /* Orders writes among peers. Given 0, a writer makes it the commit time, or as much more as
     * passes the stream's clock. */
    uint64_t version;
    const char *origin; /* The node where it first happened; "" for the source itself. */
    /* For a writer only: as in an anchor at its position. With 0, its time makes no anchor. */
    uint64_t restart;
};

void log_header_write(const struct log_header *header, uint8_t bytes[LOG_HEADER_SIZE]);

/* A sealed message. `descriptors` is `table_count` of them, each after its size. */
struct message *log_message_new(const struct log_header *header, uint32_t table_count,
                                struct slice descriptors, struct slice entries);

/* Appends an entry's head, all but its size, and returns where it starts. */
static inline size_t log_open_entry(struct buffer *entries, enum change_kind kind, uint32_t table)
{
    size_t start = entries->size;
    uint8_t *head = buffer_extend(entries, LOG_ENTRY_HEAD_SIZE);
    store_u8(head, (uint8_t)kind);
    store_u32(head + 1, table);
    return start;
}

/* These three are for the last entry, which starts there. */
static inline size_t log_content_size(const struct buffer *entries, size_t start)
{
    return entries->size - start - LOG_ENTRY_HEAD_SIZE;
}

static inline void log_end_old_row(struct buffer *entries, size_t start)
{
    store_u32(entries->bytes + start + LOG_ENTRY_HEAD_SIZE + 1,
              (uint32_t)(log_content_size(entries, start) - LOG_ROW_HEAD_SIZE));
}

static inline void log_close_entry(struct buffer *entries, size_t start)
{
    store_u32(entries->bytes + start + LOG_ENTRY_HEAD_SIZE - sizeof(uint32_t),
              (uint32_t)log_content_size(entries, start));
}

/* For a sealed or verified message. Fails if it is not a well-formed start of a log message. */
bool log_header_read(const struct message *message, struct log_header *header, struct error *error);

/* The header in the first bytes of a log message; zeroed if they are not that. */
struct log_header log_header_of_head(struct slice head);

/* Where a consumer stands in a stream. */
struct log_place {
    uint64_t incarnation;
    uint64_t position;
    uint32_t next_piece;    /* Not zero while a transaction is partly read. */
    uint64_t piece_through; /* That transaction's position. */
    uint64_t forebear;      /* An earlier incarnation of the same log, or 0. */
};

enum log_verdict {
    LOG_TAKE,    /* And drop its transactions up to the position held before the call. */
    LOG_RESTART, /* As LOG_TAKE, after discarding the pieces read so far. */
    LOG_SKIP,    /* Seen already. */
    LOG_BROKEN,  /* A gap, or another stream. */
};

/* Judges the next message, and moves the place over it if it is taken. */
enum log_verdict log_admit(struct log_place *place, const struct log_header *header,
                           struct error *error);
