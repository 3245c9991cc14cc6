/* A queue's content on disk: payloads under rising sequence numbers, a summary, and the owner's
 * notes. One thread commits. Any thread may seek and read. */
#pragma once

#include "store/lmdb/environment.h"
#include "store/queue/queue.h"

struct tally {
    uint64_t messages;
    uint64_t bytes;
};

/* Zeroed memory is that of a new queue. */
struct ledger_summary {
    uint64_t next_sequence;
    uint64_t unit_sequence; /* Where the unfinished unit starts; else `next_sequence`. */
    uint64_t position;      /* The end of the last whole unit. */
    uint64_t start;         /* The end of the last one deleted. */
    struct tally stored;    /* These three count from the first payload ever. */
    struct tally released;
    struct tally deleted;
    uint8_t head[QUEUE_HEAD_SIZE]; /* How the last whole unit's last payload began. */
};

struct ledger_entry {
    struct message *message;
    struct log_mark mark;
};

/* All borrowed. */
struct ledger_commit {
    const struct ledger_entry *entries; /* They take the next sequence numbers. */
    size_t entry_count;
    struct slice notes; /* They replace the stored ones. */

    uint64_t expired;  /* Payloads up to here are deleted. */
    uint64_t released; /* So are those up to here, while the ledger holds more than: */
    uint64_t keep_bytes;
    uint64_t step_bytes; /* It stops deleting once it has deleted this much. */
};

/* Appends the notes to the buffer. */
bool ledger_load(struct environment *environment, struct ledger_summary *summary,
                 struct buffer *notes, struct error *error);

/* Discards a unit that was left unfinished. This and the next update `*summary` on success. */
bool ledger_recover(struct environment *environment, struct ledger_summary *summary,
                    struct error *error);

/* `*more` says that there is more to delete. */
bool ledger_commit(struct environment *environment, const struct ledger_commit *commit,
                   struct ledger_summary *summary, bool *more, struct error *error);

/* The first sequence number, from `*sequence` up to `end`, whose payload reaches past `position`.
 */
bool ledger_seek(struct environment *environment, uint64_t position, uint64_t *sequence,
                 uint64_t end, struct error *error);

struct ledger_reading {
    uint64_t sequence; /* The next to read. */
    uint64_t end;      /* All below this have been committed. */
    GQueue messages;
    uint64_t lost; /* The position that the last damaged payload reached. */
};

/* Adds copies of the next payload, and of any stored with it, to the messages, and moves past them.
 * If those are damaged, it only moves. With none left, it moves to the end. */
bool ledger_read(struct environment *environment, struct ledger_reading *reading,
                 struct error *error);
