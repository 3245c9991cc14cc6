#include "store/lmdb/shelf.h"

#include <limits.h>

#include "dataplane/base/checksum.h"

enum {
    CHECKSUM_SIZE = sizeof(uint32_t)
};

/* The key is covered too, so that a value cannot pass under the wrong one. */
static uint32_t value_checksum(MDB_val key, MDB_val stored)
{
    return ~checksum_add(checksum_add(CHECKSUM_START, key.mv_data, key.mv_size),
                         (uint8_t *)stored.mv_data + CHECKSUM_SIZE, stored.mv_size - CHECKSUM_SIZE);
}

static int unwrap(MDB_val key, MDB_val stored, struct slice *value)
{
    if (stored.mv_size < CHECKSUM_SIZE || stored.mv_size > INT_MAX ||
        load_u32(stored.mv_data) != value_checksum(key, stored))
        return STORE_BAD_CHECKSUM;
    *value =
        (struct slice){(uint8_t *)stored.mv_data + CHECKSUM_SIZE, stored.mv_size - CHECKSUM_SIZE};
    return 0;
}

int shelf_put(struct store_transaction *transaction, enum shelf shelf, struct slice key,
              struct slice head, struct slice body)
{
    MDB_val name = to_lmdb(key);
    MDB_val stored = {.mv_size = CHECKSUM_SIZE + head.size + body.size};
    int code = mdb_put(transaction->handle, transaction->shelves[shelf], &name, &stored,
                       shelf == SHELF_LOG ? MDB_RESERVE | MDB_APPEND : MDB_RESERVE);
    if (code != 0)
        return code;
    uint8_t *at = (uint8_t *)stored.mv_data + CHECKSUM_SIZE;
    if (head.size > 0)
        memcpy(at, head.bytes, head.size);
    if (body.size > 0)
        memcpy(at + head.size, body.bytes, body.size);
    store_u32(stored.mv_data, value_checksum(to_lmdb(key), stored));
    return 0;
}

int shelf_get(struct store_transaction *transaction, enum shelf shelf, struct slice key,
              struct slice *value)
{
    MDB_val name = to_lmdb(key);
    MDB_val stored;
    int code = mdb_get(transaction->handle, transaction->shelves[shelf], &name, &stored);
    return code != 0 ? code : unwrap(name, stored, value);
}

static int find_entry(struct store_transaction *transaction, enum shelf shelf, struct slice *key,
                      MDB_val *stored)
{
    MDB_cursor *cursor;
    int code = mdb_cursor_open(transaction->handle, transaction->shelves[shelf], &cursor);
    if (code != 0)
        return code;
    MDB_val name = to_lmdb(*key);
    /* LMDB refuses to look for an empty key. */
    code = mdb_cursor_get(cursor, &name, stored, key->size > 0 ? MDB_SET_RANGE : MDB_FIRST);
    mdb_cursor_close(cursor);
    if (code == 0)
        *key = (struct slice){name.mv_data, name.mv_size};
    return code;
}

int shelf_locate(struct store_transaction *transaction, enum shelf shelf, struct slice *key,
                 size_t *size)
{
    MDB_val stored;
    int code = find_entry(transaction, shelf, key, &stored);
    if (code != 0)
        return code;
    *size = stored.mv_size - CHECKSUM_SIZE;
    return stored.mv_size < CHECKSUM_SIZE ? STORE_BAD_CHECKSUM : 0;
}

int shelf_delete(struct store_transaction *transaction, enum shelf shelf, struct slice key)
{
    MDB_val name = to_lmdb(key);
    return mdb_del(transaction->handle, transaction->shelves[shelf], &name, NULL);
}

int shelf_verify(struct store_transaction *transaction, enum shelf shelf)
{
    MDB_cursor *cursor;
    int code = mdb_cursor_open(transaction->handle, transaction->shelves[shelf], &cursor);
    if (code != 0)
        return code;
    MDB_val name;
    MDB_val stored;
    struct slice value;
    while (code == 0 && (code = mdb_cursor_get(cursor, &name, &stored, MDB_NEXT)) == 0)
        code = unwrap(name, stored, &value);
    mdb_cursor_close(cursor);
    return code == MDB_NOTFOUND ? 0 : code;
}
