#include "store/queue/bundle.h"

enum {
    KEY_SIZE = sizeof(uint64_t) + sizeof(uint16_t),
    HEAD_SIZE = sizeof(uint64_t) + sizeof(uint32_t),
};

static struct slice make_key(uint8_t key[KEY_SIZE], uint64_t last, uint16_t count)
{
    store_be64(key, last);
    store_be16(key + sizeof last, count);
    return (struct slice){key, KEY_SIZE};
}

/* The last payload, which may be large, goes straight to LMDB. */
int bundle_put(struct store_transaction *transaction, uint64_t end,
               const struct ledger_entry *entries, size_t count)
{
    uint8_t front[BUNDLE_TARGET_SIZE + BUNDLE_COUNT_LIMIT * HEAD_SIZE];
    uint8_t *at = front;
    const struct message *message = entries[0].message;
    for (size_t index = 0; index < count; index++) {
        message = entries[index].message;
        store_u64(at, entries[index].mark.through);
        store_u32(at + sizeof(uint64_t), (uint32_t)message->size);
        at += HEAD_SIZE;
        if (index + 1 < count)
            at = mempcpy(at, message->bytes, message->size);
    }
    uint8_t key[KEY_SIZE];
    return shelf_put(transaction, SHELF_LOG, make_key(key, end - 1, (uint16_t)count),
                     (struct slice){front, (size_t)(at - front)},
                     (struct slice){message->bytes, message->size});
}

static int describe(struct slice key, size_t size, struct bundle *bundle)
{
    struct reader reader = reader_of(key);
    uint64_t end = read_be64(&reader) + 1;
    uint16_t count = read_be16(&reader);
    size_t heads = (size_t)count * HEAD_SIZE;
    *bundle = (struct bundle){end - count, end, size - heads, count, {0}};
    return reader_finished(&reader) && count > 0 && count <= end && size >= heads ? 0
                                                                                  : MDB_CORRUPTED;
}

int bundle_locate(struct store_transaction *transaction, uint64_t sequence, struct bundle *bundle)
{
    uint8_t bytes[KEY_SIZE];
    struct slice key = make_key(bytes, sequence, 0);
    size_t size = 0;
    int code = shelf_locate(transaction, SHELF_LOG, &key, &size);
    return code != 0 ? code : describe(key, size, bundle);
}

struct bundled bundle_next(struct bundle *bundle)
{
    struct bundled next = {.through = read_u64(&bundle->rest)};
    next.payload = read_slice(&bundle->rest, read_u32(&bundle->rest));
    bundle->sequence++;
    bundle->payload_bytes -= next.payload.size;
    return next;
}

int bundle_open(struct store_transaction *transaction, uint64_t sequence, struct bundle *bundle)
{
    uint8_t bytes[KEY_SIZE];
    struct slice key = make_key(bytes, sequence, 0);
    struct slice value;
    int code = shelf_find(transaction, SHELF_LOG, &key, &value);
    if (code != 0 || (code = describe(key, value.size, bundle)) != 0)
        return code;
    bundle->rest = reader_of(value);
    struct bundle walk = *bundle;
    while (walk.sequence < walk.end) {
        if (walk.sequence == sequence)
            *bundle = walk;
        bundle_next(&walk);
    }
    return reader_finished(&walk.rest) ? 0 : MDB_CORRUPTED;
}

int bundle_delete(struct store_transaction *transaction, const struct bundle *bundle)
{
    uint8_t key[KEY_SIZE];
    return shelf_delete(transaction, SHELF_LOG, make_key(key, bundle->end - 1, bundle->count));
}
