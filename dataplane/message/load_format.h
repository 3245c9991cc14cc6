/* Load messages: a target asks its source which tables there are, and for their rows. They are
 * flow-controlled by their lane, and never queued.
 *
 * The body is u8 step, u64 request, and the step's content. Each request cancels any earlier one
 * on its lane, whose answers the target then drops.
 *
 * All requests after LOAD_CANCEL start with u64 the position of a snapshot, which a survey holds. A
 * table is u32 its index in that survey. Columns are u32 how many, and for each whether it is
 * wanted. A place is u64 a row's page and item, as 48 and 16 bits. */
#pragma once

#include "dataplane/message/message.h"

/* Rows and descriptors are sent in messages of about this size. */
enum {
    LOAD_CHUNK_SIZE = 128 << 10
};

#define LOAD_NO_TABLE UINT32_MAX

enum load_step {
    /* From the target. */
    /* u8: whether to take a snapshot, and hold it until the next or a cancel. Then a load's needs
     * as JSON (ctl/node/circle/loads.c) or nothing, NUL. */
    LOAD_SURVEY = 1,
    /* These four are about the schema, and are JSON both ways (ctl/node/provider/schema.c). An
     * answer comes as LOAD_ROWS, up to LOAD_END. */
    LOAD_POLL,
    LOAD_FACTS,
    LOAD_STATEMENTS,
    LOAD_LARGE_OBJECT, /* Its answer is its bytes. */
    /* These two are for a move of the writing role (ctl/node/provider/move.c), likewise. */
    LOAD_PORTRAIT,
    LOAD_BACKLOG,
    LOAD_CANCEL,
    LOAD_MEASURE, /* Tables. The answer is LOAD_SIZES. */
    LOAD_COPY,    /* For each: a table, columns, u64 first page, u64 end. The answers are rows. */
    LOAD_FETCH,   /* A table, columns, u8 whether as lines to compare, places. Likewise. */
    /* A table, no columns, u64 an earlier position. The answers are LOAD_KEYS and LOAD_PLACES for
     * what has changed since, up to LOAD_END; or LOAD_LOST. */
    LOAD_TRACE,
    LOAD_PRINT, /* A table, columns, u64 seed. The answer is LOAD_SUMS, with one. */
    LOAD_SPLIT, /* A range of those prints: u64 first hash, u8 depth. The answer is LOAD_SUMS. */
    LOAD_LIST,  /* Likewise. The answers are LOAD_PRINTS, up to LOAD_END. */
    /* From the source. */
    LOAD_TABLES,   /* For some of the tables: u32 size, descriptor, and what would keep it from
                    * being followed: u8 error kind or 0, text, NUL. */
    LOAD_SURVEYED, /* The stream (u64 incarnation, u8 beginning, u64 ordered position, u64 start),
                    * the log's identity, NUL, u64 generation, u64 snapshot position, definition,
                    * NUL, u8 whether the log is exact, u64 opening, u64 clock, the cut as JSON,
                    * NUL. */
    LOAD_SIZES,    /* For each: u32 file, u64 pages, u64 bytes with its large values. */
    LOAD_ROWS,     /* The next bytes of a COPY, up to LOAD_END. */
    LOAD_KEYS,     /* The fields (row.h) of one key after another. */
    LOAD_PLACES,   /* Of the rows that have those keys in the snapshot. */
    LOAD_LOST,     /* Why the changes cannot be traced, NUL. */
    LOAD_SUMS,     /* For each: u64 how many prints, u64 the sum of their rows' hashes. */
    LOAD_PRINTS,   /* For each: u64 the key's hash, u64 the row's, a place. */
    LOAD_END,
    LOAD_DELAYED, /* What the source is waiting for: text, NUL. The answer is still to come. */
    LOAD_FAILED,  /* u8 error kind, u32 index of the table at fault or LOAD_NO_TABLE, text, NUL. */
};

/* From the first up to the end. */
struct page_range {
    uint64_t first;
    uint64_t end;
};

#define ALL_PAGES ((struct page_range){0, UINT32_MAX})

enum {
    PLACE_ITEM_BITS = 16,
    /* In one request, or one statement. */
    PLACE_LIMIT = 20000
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
