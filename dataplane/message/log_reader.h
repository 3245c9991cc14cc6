/* Walks the changes of log messages, checking every length. One thread. */
#pragma once

#include "dataplane/message/log_format.h"

struct change {
    enum change_kind kind;
    uint32_t table;                 /* For `log_reader_table`. Not for CHANGE_BEGIN. */
    struct transaction transaction; /* CHANGE_BEGIN only. */
    enum old_row old_kind;
    struct slice old_row;
    struct slice new_row;
    const char *reason; /* Notices only. */
    /* Owns the bytes above. Retain it to keep them past the next call on the reader. */
    struct message *holder;
};

/* Zeroed memory is a reader with no message. */
struct log_reader {
    struct message *message;
    struct log_header header;
    GArray *descriptors; /* Of struct slice. */
    struct reader entries;
    bool begun;
    struct message *joined; /* The content that fragments are being joined into. */
    size_t joined_size;
    size_t whole_size;
};

/* Moves to a message, and retains it. Give it the pieces of a transaction in order. */
bool log_reader_open(struct log_reader *reader, struct message *message, struct error *error);

/* Releases everything. The reader can be opened again. */
void log_reader_clear(struct log_reader *reader);

size_t log_reader_table_count(const struct log_reader *reader);

/* The bytes for `table_decode`. */
struct slice log_reader_table(const struct log_reader *reader, uint32_t index);

enum log_step {
    LOG_STEP_CHANGE,
    LOG_STEP_END,
    LOG_STEP_MALFORMED
};

/* The next change. Fragments are joined, and never returned. */
enum log_step log_reader_next(struct log_reader *reader, struct change *change,
                              struct error *error);

/* The next entry as it is stored, for a caller that only passes entries on. Fills the change's
 * kind and table, and a BEGIN's transaction. */
enum log_step log_reader_next_entry(struct log_reader *reader, struct change *change,
                                    struct slice *entry, struct error *error);

/* Fills in the rest of the change from that entry, which is no BEGIN. LOG_STEP_END means that it
 * was a fragment, and that more are to come. */
enum log_step log_reader_decode(struct log_reader *reader, struct change *change,
                                struct slice entry, struct error *error);

/* The time of an anchor at `position`, which the message covers or starts at. 0 if it cannot tell.
 */
int64_t log_time_at(struct message *message, uint64_t position);
