/* The facts of PostgreSQL's WAL that more than one file needs. Little-endian, 8-byte aligned. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    WAL_OLDEST_VERSION = 15,
    WAL_NEWEST_VERSION = 18,
    WAL_PAGE_SIZE = 8192,
    WAL_SHORT_HEADER_SIZE = 24,
    WAL_LONG_HEADER_SIZE = 40,
    WAL_RECORD_HEADER_SIZE = 24,
    HEAP_PAGE_SIZE = 8192,
};

enum resource_manager {
    MANAGER_LOG = 0,
    MANAGER_TRANSACTION = 1,
    MANAGER_DATABASE = 4,
    MANAGER_RELATION_MAP = 7,
    MANAGER_STANDBY = 8,
    MANAGER_HEAP2 = 9,
    MANAGER_HEAP = 10,
    MANAGER_MESSAGE = 21,
};

/* The kind of MANAGER_STANDBY record that lists the open transactions. */
enum {
    STANDBY_RUNNING_TRANSACTIONS = 0x10
};

enum {
    WAL_PAST_LIMIT = 32
};

struct wal_timeline {
    uint32_t number;
    uint64_t end;
};

/* Whose WAL it is, and how it is cut. */
struct wal_identity {
    uint64_t system_identifier;
    uint32_t timeline;
    uint32_t segment_size;
    uint32_t version;                         /* The major one. */
    struct wal_timeline past[WAL_PAST_LIMIT]; /* The timelines that led to this, oldest first. */
    unsigned past_count;
};

/* The one that has the byte at that position. The present one has no end. */
static inline struct wal_timeline wal_timeline_at(const struct wal_identity *identity,
                                                  uint64_t position)
{
    for (unsigned index = 0; index < identity->past_count; index++) {
        if (position < identity->past[index].end)
            return identity->past[index];
    }
    return (struct wal_timeline){identity->timeline, UINT64_MAX};
}

/* A relation's file within one database. A number is unique only within its tablespace. */
static inline uint64_t file_key(uint32_t tablespace, uint32_t number)
{
    return (uint64_t)tablespace << 32 | number;
}

/* Xids wrap around. */
static inline bool xid_precedes(uint32_t one, uint32_t other)
{
    return (int32_t)(one - other) < 0;
}
