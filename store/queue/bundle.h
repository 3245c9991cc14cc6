/* A bundle: payloads with consecutive sequence numbers, as one value of SHELF_LOG. LMDB's cost is
 * mostly for each value, so small payloads share one.
 *
 *     key      be64 the last sequence number, u16 how many payloads, u64 the position that the last
 *              reaches, u64 messages and u64 bytes before it, u32 payload bytes, u32 CRC-32C
 *     value    for each: u64 the position that it reaches, u32 size, the payload
 *
 * The key says enough to find, count and delete a bundle, so a damaged value costs only its own
 * payloads. All return 0 or an LMDB code. */
#pragma once

#include "store/queue/ledger.h"

enum {
    BUNDLE_TARGET_SIZE = 32 << 10,
    BUNDLE_COUNT_LIMIT = 1024,
    BUNDLE_KEY_SIZE = 42,
};

/* What is left to read of one. Valid within its transaction, until that writes. */
struct bundle {
    uint64_t sequence; /* Of the next payload. */
    uint64_t end;
    uint64_t through;
    struct tally before; /* All that the queue has held before the next payload. */
    struct tally after;
    uint8_t key[BUNDLE_KEY_SIZE];
    struct reader rest;
};

struct bundled {
    uint64_t through;
    struct slice payload;
};

/* Stores the entries at the end, and counts them in the summary. Several must keep within the
 * limits above. */
int bundle_put(struct store_transaction *transaction, struct ledger_summary *summary,
               const struct ledger_entry *entries, size_t count);

/* The bundle that holds `sequence`, or else the next, or MDB_NOTFOUND. Its value is not read. */
int bundle_locate(struct store_transaction *transaction, uint64_t sequence, struct bundle *bundle);

/* Verifies a located bundle's value, for `bundle_next`. STORE_BAD_CHECKSUM if that is damaged. */
int bundle_open(struct store_transaction *transaction, struct bundle *bundle);

/* While its `sequence` is below its `end`. */
struct bundled bundle_next(struct bundle *bundle);

int bundle_delete(struct store_transaction *transaction, const struct bundle *bundle);
