#include "store/queue/bundle.h"

#include "dataplane/base/checksum.h"

enum {
    HEAD_SIZE = sizeof(uint64_t) + sizeof(uint32_t),
    KEY_CHECKSUM_OFFSET = BUNDLE_KEY_SIZE - sizeof(uint32_t),
};

static struct slice make_key(uint8_t key[BUNDLE_KEY_SIZE], const struct ledger_summary *after,
                             struct tally before, uint64_t through)
{
    store_be64(key, after->next_sequence - 1);
    store_u16(key + 8, (uint16_t)(after->stored.messages - before.messages));
    store_u64(key + 10, through);
    store_u64(key + 18, before.messages);
    store_u64(key + 26, before.bytes);
    store_u32(key + 34, (uint32_t)(after->stored.bytes - before.bytes));
    store_u32(key + KEY_CHECKSUM_OFFSET, checksum(key, KEY_CHECKSUM_OFFSET));
    return (struct slice){key, BUNDLE_KEY_SIZE};
}

/* The last payload, which may be large, goes straight to LMDB. */
int bundle_put(struct store_transaction *transaction, struct ledger_summary *summary,
               const struct ledger_entry *entries, size_t count)
{
    uint8_t front[BUNDLE_TARGET_SIZE + BUNDLE_COUNT_LIMIT * HEAD_SIZE];
    uint8_t *at = front;
    const struct tally before = summary->stored;
    const struct message *message = entries[0].message;
    for (size_t index = 0; index < count; index++) {
        message = entries[index].message;
        store_u64(at, entries[index].mark.through);
        store_u32(at + sizeof(uint64_t), (uint32_t)message->size);
        at += HEAD_SIZE;
        if (index + 1 < count)
            at = mempcpy(at, message->bytes, message->size);
        summary->stored.bytes += message->size;
    }
    summary->stored.messages += count;
    summary->next_sequence += count;
    uint8_t key[BUNDLE_KEY_SIZE];
    return shelf_put(
        transaction, SHELF_LOG, make_key(key, summary, before, entries[count - 1].mark.through),
        (struct slice){front, (size_t)(at - front)}, (struct slice){message->bytes, message->size});
}

static int describe(struct slice key, size_t size, struct bundle *bundle)
{
    struct reader reader = reader_of(key);
    bundle->end = read_be64(&reader) + 1;
    uint16_t count = read_u16(&reader);
    bundle->sequence = bundle->end - count;
    bundle->through = read_u64(&reader);
    bundle->before.messages = read_u64(&reader);
    bundle->before.bytes = read_u64(&reader);
    size_t payload_bytes = read_u32(&reader);
    bundle->after =
        (struct tally){bundle->before.messages + count, bundle->before.bytes + payload_bytes};
    uint32_t sum = read_u32(&reader);
    if (!reader_finished(&reader) || sum != checksum(key.bytes, KEY_CHECKSUM_OFFSET) ||
        size != payload_bytes + (size_t)count * HEAD_SIZE)
        return STORE_BAD_CHECKSUM;
    memcpy(bundle->key, key.bytes, key.size);
    return 0;
}

int bundle_locate(struct store_transaction *transaction, uint64_t sequence, struct bundle *bundle)
{
    uint8_t bytes[sizeof sequence];
    store_be64(bytes, sequence);
    struct slice key = {bytes, sizeof bytes};
    size_t size = 0;
    int code = shelf_locate(transaction, SHELF_LOG, &key, &size);
    if (code == 0)
        code = describe(key, size, bundle);
    return code == 0 && bundle->end <= sequence ? MDB_CORRUPTED : code;
}

struct bundled bundle_next(struct bundle *bundle)
{
    struct bundled next = {.through = read_u64(&bundle->rest)};
    next.payload = read_slice(&bundle->rest, read_u32(&bundle->rest));
    bundle->sequence++;
    bundle->before.messages++;
    bundle->before.bytes += next.payload.size;
    return next;
}

int bundle_open(struct store_transaction *transaction, struct bundle *bundle)
{
    struct slice value;
    int code =
        shelf_get(transaction, SHELF_LOG, (struct slice){bundle->key, BUNDLE_KEY_SIZE}, &value);
    if (code != 0)
        return code == MDB_NOTFOUND ? MDB_CORRUPTED : code;
    bundle->rest = reader_of(value);
    struct bundle walk = *bundle;
    while (walk.sequence < walk.end)
        bundle_next(&walk);
    return reader_finished(&walk.rest) ? 0 : STORE_BAD_CHECKSUM;
}

int bundle_delete(struct store_transaction *transaction, const struct bundle *bundle)
{
    int code = shelf_delete(transaction, SHELF_LOG, (struct slice){bundle->key, BUNDLE_KEY_SIZE});
    return code == MDB_NOTFOUND ? MDB_CORRUPTED : code;
}
