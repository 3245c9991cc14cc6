/* Load messages: a target asks its source which tables there are, and for their rows. They are
 * flow-controlled by their lane, and never queued.
 *
 * The body is u8 step, u64 request, and the step's content. A survey opens a request and cancels
 * any earlier one, whose answers the target then drops. */
#pragma once

#include "dataplane/message/message.h"

/* Rows and descriptors are sent in messages of about this size. */
enum {
    LOAD_CHUNK_SIZE = 128 << 10
};

#define LOAD_NO_TABLE UINT32_MAX

enum load_step {
    /* From the target. */
    LOAD_SURVEY = 1, /* u8: whether to take a snapshot, and hold it for a copy. */
    LOAD_COPY,       /* For each table: u32 its index in the survey, u32 size, a byte a column. */
    LOAD_CANCEL,
    /* From the source. */
    LOAD_TABLES,    /* For some of the tables: u32 size, descriptor, and what would keep it from
                     * being followed: u8 error kind or 0, text, NUL. */
    LOAD_SURVEYED,  /* The stream (u64 incarnation, u8 beginning, u64 ordered position, u64 start),
                     * the log's identity, NUL, u64 generation, u64 snapshot position, definition,
                     * NUL. */
    LOAD_ROWS,      /* The next bytes of the current table's binary COPY. */
    LOAD_TABLE_END, /* The next table of the copy follows. */
    LOAD_DELAYED,   /* What the source is waiting for: text, NUL. The answer is still to come. */
    LOAD_FAILED, /* u8 error kind, u32 index of the table at fault or LOAD_NO_TABLE, text, NUL. */
};

struct load_message {
    enum load_step step;
    uint64_t request;
    struct slice content;
};

struct message *load_message_new(const struct load_message *load);

/* Verifies the message. The content is borrowed from it. */
bool load_message_read(const struct message *message, struct load_message *load,
                       struct error *error);

/* For content that makes no sense. Always returns false. */
bool load_fail_malformed(struct error *error);
