/* The input of the WAL target.
 *
 * Its first part is a `struct wal_plan`, and its second a journal that builds the catalog mirror.
 * With PLAN_RAW, all that follows is the WAL from the plan's position on. Otherwise each further
 * part is a record, which gets its length, checksum, link and page headers from the target:
 *
 *     u32 xid, u8 info, u8 resource manager, body
 */
#pragma once

#include <stdint.h>

#define PLAN_CLUSTER "fuzz"

/* Unless the WAL is raw, its segments are this small, so that an input can cross them. */
enum {
    WAL_SMALL_SEGMENT_BITS = 14
};

enum plan_flag {
    PLAN_RAW = 1,
    PLAN_SEEDING = 2, /* The decoder has no log. */
    PLAN_LET_GO = 4,  /* Of the open transactions' WAL, before the restart. */
    PLAN_LATIN1 = 8,
};

struct wal_plan {
    uint64_t system_identifier;
    uint64_t position;
    uint32_t tablespace;
    uint32_t database;
    uint16_t fetch_size;    /* The most that the source gives at once; 0 for no limit. */
    uint16_t restart_after; /* So many records, from a checkpoint; 0 for never. */
    uint8_t version;        /* Counted from the oldest. */
    uint8_t segment_bits;
    uint8_t flags;
    uint8_t failing_fetch; /* Counted from 1. */
};
