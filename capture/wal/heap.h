/* Heap records, which are the same from PostgreSQL 15 to 18. All borrowed from the record. */
#pragma once

#include "capture/wal/record.h"
#include "dataplane/message/log_format.h"

enum heap_action {
    HEAP_OTHER, /* Changes no tuple's columns: a lock, a prune, a freeze. */
    HEAP_INSERT,
    HEAP_MULTI_INSERT,
    HEAP_UPDATE,
    HEAP_DELETE,
    HEAP_IN_PLACE,
    HEAP_CONFIRM, /* The speculative insert before it stands. */
    HEAP_CANCEL,  /* It does not. */
    HEAP_TRUNCATE,
};

/* Without holes, since one is cleared for every row. */
struct heap_record {
    const struct block_reference *block; /* NULL for HEAP_OTHER and HEAP_TRUNCATE. */
    enum heap_action action;
    bool starts_page;
    bool logical; /* It carries its new tuples whole, for decoding. */
    bool speculative;
    bool ends_batch; /* No later record of the same multi-insert follows. */
    uint16_t offset; /* Of the new tuple, or the one changed in place. */

    uint16_t old_offset;
    uint32_t old_block;
    struct slice old_tuple;
    enum old_row old_kind;
    /* An update that is not logical may leave out how its columns begin and end. */
    bool shares_prefix;
    bool shares_suffix;

    uint32_t database; /* HEAP_TRUNCATE only. */
    uint32_t count;    /* Of inserted tuples, or truncated tables. */
    struct slice list; /* Their u16 offsets unless it starts the page, or their u32 OIDs. */
};

bool heap_record_read(const struct wal_record *record, const struct record_parts *parts,
                      struct heap_record *heap);

/* The next tuple of a multi-insert, from a reader of the block's data. */
struct slice heap_next_inserted(const struct heap_record *heap, struct reader *data);
