/* Writes a log message again with other entries and descriptors, for the same interval. A piece
 * whose change is too large for one message becomes several, so the pieces are numbered anew. One
 * thread. Zeroed memory is ready for use. */
#pragma once

#include "dataplane/message/log_format.h"

struct redraft {
    struct log_header header; /* Of the next message. */
    bool shifted;             /* Its number is not the original's. */
    struct buffer descriptors;
    uint32_t table_count;
    struct buffer entries;
    struct slice begin; /* The entry of the transaction being written. */
    bool begun;         /* It is in `entries`. */
    size_t entry_start;
    GQueue finished;
};

void redraft_clear(struct redraft *redraft);

/* Drops any messages that were not taken. */
void redraft_start(struct redraft *redraft, const struct log_header *header);

/* In place of all the rest: true if the original will do, since its number is the right one. */
bool redraft_keep(struct redraft *redraft);

/* Before any entry. Returns its index. */
uint32_t redraft_add_table(struct redraft *redraft, struct slice descriptor);

/* A BEGIN is borrowed, and is written only if a change follows it. */
void redraft_begin(struct redraft *redraft, struct slice entry);
void redraft_copy(struct redraft *redraft, struct slice entry);

/* Append the content to the returned buffer, and close it. That is false past the limit. */
struct buffer *redraft_open(struct redraft *redraft, enum change_kind kind, uint32_t table);
bool redraft_close(struct redraft *redraft);

/* The same for a row change. As with a log writer, call `redraft_new_row` after the old row. */
struct buffer *redraft_open_row(struct redraft *redraft, enum change_kind kind, uint32_t table,
                                enum old_row old_kind);
void redraft_new_row(struct redraft *redraft);

void redraft_finish(struct redraft *redraft);

/* The next finished message, for the caller to release; or NULL. */
struct message *redraft_take(struct redraft *redraft);
