/* Commit and abort records, of plain and of prepared transactions. */
#pragma once

#include "capture/wal/record.h"

enum outcome_kind {
    OUTCOME_NONE, /* Another record of the transaction manager. */
    OUTCOME_COMMIT,
    OUTCOME_ABORT,
};

enum {
    DROPPED_FILE_SIZE = 12
};

struct outcome {
    enum outcome_kind kind;
    uint32_t xid;
    uint32_t database;            /* 0 if the record does not say. */
    int64_t time;                 /* Microseconds since 1970. */
    struct slice subtransactions; /* Their u32 xids; for a commit, those that survived. */
    struct slice dropped_files;   /* A u32 tablespace, database and number for each. */
};

bool outcome_read(const struct wal_record *record, struct slice main, uint32_t version,
                  struct outcome *outcome);
