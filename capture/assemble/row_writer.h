/* From a selected table's tuples to a row change in a log message. */
#pragma once

#include "capture/assemble/pending.h"
#include "capture/assemble/toast.h"
#include "capture/catalog/relation.h"
#include "dataplane/message/log_writer.h"

/* Zeroed memory, with the first two set, is ready. */
struct row_writer {
    struct log_writer *log;
    const struct catalog *catalog;
    struct toast toast;
    struct buffer expanded;
    /* Where the old row's fields start in the message. */
    size_t old_fields[TABLE_COLUMN_LIMIT];
};

/* Whether it holds every large value that an inserted tuple points to. It may not, if the table
 * came into a selection between the chunks and the row. */
bool row_writer_has_values(struct row_writer *writer, const struct relation *relation,
                           struct slice inserted);

/* `table` is the relation's descriptor, or its aside. The error names the table, and the column if
 * there is one. After it, abandon the transaction. */
bool row_writer_write(struct row_writer *writer, const struct relation *relation,
                      struct table *table, const struct pending_change *change,
                      struct error *error);

void row_writer_free(struct row_writer *writer);
