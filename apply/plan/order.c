#include "apply/plan/order.h"

#include "dataplane/message/row.h"

enum {
    WORTHWHILE_COUNT = 256,
    DIGIT_BITS = 11,
    DIGIT_COUNT = 2,
    DIGIT_VALUES = 1 << DIGIT_BITS
};

struct entry {
    uint64_t prefix;
    struct folded_row *row;
};

/* Binary forms are big-endian, so their bytes sort much as their values do. */
static uint64_t prefix_of(struct slice key)
{
    uint8_t bytes[sizeof(uint64_t)] = {0};
    struct slice value = field_value(key);
    memcpy(bytes, value.bytes, MIN(value.size, sizeof bytes));
    return load_be64(bytes);
}

static void sort_by_digit(const struct entry *from, struct entry *to, size_t count, unsigned shift)
{
    uint32_t starts[DIGIT_VALUES + 1] = {0};
    for (size_t index = 0; index < count; index++)
        starts[(from[index].prefix >> shift) % DIGIT_VALUES + 1]++;
    for (size_t digit = 1; digit < DIGIT_VALUES; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t index = 0; index < count; index++)
        to[starts[(from[index].prefix >> shift) % DIGIT_VALUES]++] = from[index];
}

/* A radix sort, since comparisons would cost a good part of what the order saves. */
void order_by_key(struct folded_row **rows, size_t count)
{
    if (count < WORTHWHILE_COUNT)
        return;
    g_autofree struct entry *entries = g_new(struct entry, 2 * count);
    uint64_t differences = 0;
    for (size_t index = 0; index < count; index++) {
        entries[index] = (struct entry){prefix_of(rows[index]->key), rows[index]};
        differences |= entries[index].prefix ^ entries[0].prefix;
    }
    unsigned top = MAX(g_bit_storage(differences), (unsigned)(DIGIT_COUNT * DIGIT_BITS));
    sort_by_digit(entries, entries + count, count, top - DIGIT_COUNT * DIGIT_BITS);
    sort_by_digit(entries + count, entries, count, top - DIGIT_BITS);
    for (size_t index = 0; index < count; index++)
        rows[index] = entries[index].row;
}
