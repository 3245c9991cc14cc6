/* The two tables of an environment (environment.h), inside a transaction. Every value has a
 * checksum. All return 0 or an LMDB code. */
#pragma once

#include <lmdb.h>

#include "dataplane/base/bytes.h"

enum shelf {
    SHELF_NAMED, /* Keys are text. */
    SHELF_LOG,   /* Keys start with big-endian sequence numbers. */
    SHELF_COUNT
};

/* Beside LMDB's own codes. */
enum {
    STORE_BAD_CHECKSUM = -40000,
    STORE_FAULT,
    STORE_CUT_SHORT,
};

struct store_transaction {
    MDB_txn *handle;
    MDB_dbi shelves[SHELF_COUNT];
};

/* Stores `head` followed by `body`. On SHELF_LOG, the key must be the highest. */
int shelf_put(struct store_transaction *transaction, enum shelf shelf, struct slice key,
              struct slice head, struct slice body);

/* The rest give MDB_NOTFOUND where there is nothing. */
int shelf_get(struct store_transaction *transaction, enum shelf shelf, struct slice key,
              struct slice *value);

/* The first entry at or after `*key`, which is set to that entry's. It gives the size of the value,
 * without reading it. */
int shelf_locate(struct store_transaction *transaction, enum shelf shelf, struct slice *key,
                 size_t *size);

int shelf_delete(struct store_transaction *transaction, enum shelf shelf, struct slice key);

/* Reads every value. */
int shelf_verify(struct store_transaction *transaction, enum shelf shelf);

static inline MDB_val to_lmdb(struct slice slice)
{
    return (MDB_val){slice.size, (void *)slice.bytes};
}
