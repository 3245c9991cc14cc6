/* A bundle: payloads with consecutive sequence numbers, as one value of SHELF_LOG. LMDB's cost is
 * mostly for each value, so small payloads share one.
 *
 *     key      be64 the last sequence number, be16 how many payloads
 *     value    for each: u64 the position that it reaches, u32 size, the payload
 *
 * All return 0 or an LMDB code. */
#pragma once

#include "store/queue/ledger.h"

enum {
    BUNDLE_TARGET_SIZE = 32 << 10,
    BUNDLE_COUNT_LIMIT = 1024,
};

/* What is left to read of one. Valid within its transaction, until that writes. */
struct bundle {
    uint64_t sequence; /* Of the next payload. */
    uint64_t end;
    size_t payload_bytes;
    uint16_t count; /* Of the whole. */
    struct reader rest;
};

struct bundled {
    uint64_t through;
    struct slice payload;
};

/* The entries take the sequence numbers just before `end`. Several must keep within the limits
 * above. */
int bundle_put(struct store_transaction *transaction, uint64_t end,
               const struct ledger_entry *entries, size_t count);

/* The bundle that holds `sequence`, or else the next, or MDB_NOTFOUND. It is described whole, and
 * its value is not read, so it is not for `bundle_next`. */
int bundle_locate(struct store_transaction *transaction, uint64_t sequence, struct bundle *bundle);

/* The same bundle, verified, and with its payloads before `sequence` passed over. */
int bundle_open(struct store_transaction *transaction, uint64_t sequence, struct bundle *bundle);

/* While its `sequence` is below its `end`. */
struct bundled bundle_next(struct bundle *bundle);

int bundle_delete(struct store_transaction *transaction, const struct bundle *bundle);
