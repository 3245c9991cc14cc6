/* A change as the source made it, kept with its step so that a failure can be put on record, or
 * written in another way. */
#pragma once

#include "dataplane/message/log_reader.h"
#include "dataplane/message/table.h"

/* All borrowed. */
struct source_change {
    struct table *table;
    struct route *route; /* NULL if the target has no table that fits. */
    enum change_kind kind;
    enum old_row old_kind;
    struct slice old_row;
    struct slice new_row;
    uint64_t position;
    uint32_t xid;
    int64_t commit_time;
    uint64_t version;
    bool skipped; /* It is only to be recorded. */
    bool suspect; /* Its foreign keys are checked at once (key_checks.h). */
};

/* Its rows as fields, one for each column. Either is NULL if the change has none. An update that
 * kept its key has its new row for an old one. */
struct source_rows {
    struct slice *old_fields;
    struct slice *new_fields;
    struct slice fields[];
};

/* For g_free. NULL if the rows do not match the descriptor. What the new row leaves unchanged is
 * taken from the old one, if that has it. */
struct source_rows *source_change_rows(const struct source_change *change);

/* For tailrace.exceptions: u32 CRC-32C of the rest, u8 version, u8 kind, u8 old row's kind, and the
 * descriptor, the old row and the new row, each after its u32 size. */
void source_change_encode(const struct source_change *change, struct buffer *bytes);

/* Fills in the kinds and the rows, which are borrowed, and the table, which is for the caller to
 * release. False if the bytes are not those of a change. */
bool source_change_decode(struct slice bytes, struct source_change *change);

/* "insert", "update", "delete" or "truncate". */
const char *change_kind_name(enum change_kind kind);
