/* The parts of a record: the pages that it refers to, and its main data. All borrowed from it. */
#pragma once

#include "capture/wal/reader.h"

enum {
    RECORD_BLOCK_LIMIT = 33
};

struct block_reference {
    uint8_t id;
    bool main_fork;
    uint32_t database;
    uint64_t file;
    uint32_t number;
    struct slice data;
    struct slice image; /* Empty if there is none. */
    uint8_t image_flags;
    uint16_t hole_offset;
    uint16_t hole_size;
};

struct record_parts {
    struct slice main;
    uint32_t top_xid; /* In a subtransaction's first record; otherwise 0. */
    size_t block_count;
    struct block_reference blocks[RECORD_BLOCK_LIMIT];
};

bool record_split(const struct wal_record *record, struct record_parts *parts);

/* By id, since ids have gaps. NULL unless it is there and in a main fork. */
const struct block_reference *record_block(const struct record_parts *parts, uint8_t id);

/* The page as it was after the change. */
bool block_restore_image(const struct block_reference *block, uint8_t page[HEAP_PAGE_SIZE]);

/* For a record that passed its checksum and still makes no sense. Always returns false. */
bool record_fail(const struct wal_record *record, const char *fault, struct error *error);
