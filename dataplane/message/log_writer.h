/* Builds log messages from transactions. Small transactions share a message; a large one is cut
 * into pieces. Finished messages wait inside until they are taken, so take them between changes
 * to keep memory bounded. One thread. */
#pragma once

#include "dataplane/message/log_format.h"
#include "dataplane/message/table.h"

/* Messages are finished at about this size. */
enum {
    LOG_MESSAGE_TARGET_SIZE = 128 << 10
};

struct log_writer;

/* The first message will cover from `position`. */
struct log_writer *log_writer_new(uint64_t incarnation, uint64_t position);
void log_writer_free(struct log_writer *writer);

/* For a writer that continues a stream: the anchor is at its position, and an
 * earlier writer may have sent all up to `sent`. A reader can then stand inside one of the new
 * messages, so up to there they list even the commits that changed nothing, for it to check its
 * anchor by. */
void log_writer_resume(struct log_writer *writer, struct anchor anchor, uint64_t sent);

/* Between transactions: where the last one left it. */
struct anchor log_writer_anchor(const struct log_writer *writer);

/* Between transactions: moves the interval over log that has no commit in it. */
void log_writer_pass(struct log_writer *writer, uint64_t position, uint64_t restart);

/* The position of the last commit written, whether or not its message is finished. */
uint64_t log_writer_position(const struct log_writer *writer);

/* Positions must rise. A transaction that ends with no change leaves no entry, but still moves the
 * interval. `transaction->origin` is borrowed until the commit. */
void log_writer_begin(struct log_writer *writer, const struct transaction *transaction);
void log_writer_commit(struct log_writer *writer);

/* Forgets the open transaction, from any point inside it. Pieces already finished are never
 * completed, so no reader applies them. */
void log_writer_abandon(struct log_writer *writer);

/* A row change. Append the old row's fields (row.h), if any, to the returned buffer; call
 * `log_writer_new_row`; append the new row's, if any; call `log_writer_end_row`, which returns
 * false past LOG_CHANGE_SIZE_LIMIT. The writer retains the table for as long as it needs it. */
struct buffer *log_writer_begin_row(struct log_writer *writer, enum change_kind kind,
                                    struct table *table, enum old_row old_kind);
void log_writer_new_row(struct log_writer *writer);
bool log_writer_end_row(struct log_writer *writer);

/* Write the tables of one TRUNCATE statement one after another. */
void log_writer_truncate(struct log_writer *writer, struct table *table);

/* For a notice of any kind. The reason completes "the table ...", as "was
 * rewritten". */
void log_writer_notice(struct log_writer *writer, enum change_kind kind, struct table *table,
                       const char *reason);

/* For a notice that comes with table_of_signals. */
void log_writer_announce(struct log_writer *writer, enum change_kind kind, const char *text);

/* Inside a transaction: all later ones get higher versions than this. */
void log_writer_raise_clock(struct log_writer *writer, uint64_t version);

/* The message that is being built covers a heartbeat. */
void log_writer_note_beat(struct log_writer *writer);

/* It covers commits that were never read, so it cannot check the anchor of a reader inside it. */
void log_writer_note_unlisted(struct log_writer *writer);

/* Between transactions: whether a flush would finish a message that holds changes. */
bool log_writer_has_changes(const struct log_writer *writer);

/* Between transactions: finishes the current message, if the interval has moved at all. */
void log_writer_flush(struct log_writer *writer);

/* Whether a finished message waits, and the oldest such, for the caller to release. */
bool log_writer_ready(const struct log_writer *writer);
struct message *log_writer_take(struct log_writer *writer);
