/* What a change becomes under its table's projection. One thread. */
#pragma once

#include "capture/filter/projection.h"
#include "capture/filter/redraft.h"
#include "dataplane/message/log_reader.h"
#include "dataplane/runtime/counter.h"

/* The changes that were not sent. */
struct withheld {
    struct counter filtered;   /* Outside the filter, or of no subscribed column. */
    struct counter suppressed; /* Deletes. */
};

/* The caller fills in the first three. */
struct transform {
    struct redraft *redraft;
    bool whole_rows;
    struct transaction transaction;
    uint64_t sequence; /* Of the last event in that transaction. */
    struct withheld withheld;

    struct projection *projection;
    uint32_t table;
    bool old_is_full;
    struct slice old_fields[TABLE_COLUMN_LIMIT];
    struct slice new_fields[TABLE_COLUMN_LIMIT];
};

/* For an insert, an update or a delete: fills both rows, as far as the log tells them. An insert's
 * old row is its new one, and a delete's new row its old one. False if they do not fit the table,
 * or lack what the projection needs. */
bool transform_read(struct transform *transform, struct projection *projection,
                    const struct change *change);

/* Writes what is to be sent for that or a truncate, if anything. If it cannot, it returns why, as
 * the reason of a notice; otherwise NULL. */
const char *transform_write(struct transform *transform, struct projection *projection,
                            const struct change *change);

/* Fields in binary. */
void put_text_field(struct buffer *row, const char *text);
void put_number_field(struct buffer *row, uint64_t number);
void put_time_field(struct buffer *row, int64_t time);
