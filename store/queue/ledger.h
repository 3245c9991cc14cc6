/* A queue's content on disk: payloads under rising sequence numbers, a summary, and the cursors.
 * One thread commits. Any thread may seek and read. */
#pragma once

#include "dataplane/channel/cursor.h"
#include "store/lmdb/environment.h"

struct ledger_summary {
    uint64_t first_sequence; /* Nothing is stored below it. */
    uint64_t next_sequence;
    uint64_t unit_sequence; /* Where the unfinished unit starts; else `next_sequence`. */
    uint64_t position;      /* The end of the last whole unit. */
    uint64_t messages;
    uint64_t bytes;
};

struct ledger_entry {
    struct message *message;
    struct log_mark mark;
};

struct ledger_cursor {
    const char *name;
    uint64_t released;
};

/* All borrowed. */
struct ledger_commit {
    const struct ledger_entry *entries; /* They take the next sequence numbers. */
    size_t entry_count;
    const struct ledger_cursor *cursors; /* They replace the stored ones. */
    size_t cursor_count;
    uint64_t released; /* Payloads up to here are deleted, a bounded amount at a time. */
};

/* Discards a unit that was left unfinished. */
bool ledger_recover(struct environment *environment, struct ledger_summary *summary,
                    struct error *error);

/* Updates `*summary` on success. `*more` says that released payloads remain. */
bool ledger_commit(struct environment *environment, const struct ledger_commit *commit,
                   struct ledger_summary *summary, bool *more, struct error *error);

/* 0 for a cursor that is not stored. */
bool ledger_released(struct environment *environment, const char *cursor, uint64_t *released,
                     struct error *error);

/* The sequence number from which the payloads reach past `position`. */
bool ledger_seek(struct environment *environment, uint64_t position, uint64_t *sequence,
                 struct error *error);

/* Adds copies of the first payload at or after `*sequence`, and of any stored with it, to
 * `messages`, and moves `*sequence` past them. With none left, it is the next that will be stored.
 */
bool ledger_read(struct environment *environment, uint64_t *sequence, GQueue *messages,
                 struct error *error);
