#include "store/queue/deliveries.h"

#include <glib.h>

enum {
    PAIR_SIZE = 2 * sizeof(uint64_t),
    STEPS_A_SPAN = 64
};

static uint8_t *pair_at(const struct deliveries *deliveries, size_t index)
{
    return deliveries->pairs.bytes + index * PAIR_SIZE;
}

static uint64_t time_at(const struct deliveries *deliveries, size_t index)
{
    return load_u64(pair_at(deliveries, index));
}

static uint64_t position_at(const struct deliveries *deliveries, size_t index)
{
    return load_u64(pair_at(deliveries, index) + sizeof(uint64_t));
}

/* A position that has fallen takes back the notes beyond it. */
static void note(struct deliveries *deliveries, uint64_t released, uint64_t time)
{
    size_t count = deliveries->pairs.size / PAIR_SIZE;
    for (; count > 0 && position_at(deliveries, count - 1) >= released; count--)
        time = MIN(time, time_at(deliveries, count - 1));
    if (count > 0 && time_at(deliveries, count - 1) >= time)
        time = time_at(deliveries, --count);
    deliveries->pairs.size = count * PAIR_SIZE;
    put_u64(&deliveries->pairs, time);
    put_u64(&deliveries->pairs, released);
}

uint64_t deliveries_expired(struct deliveries *deliveries, uint64_t released, uint64_t now,
                            uint64_t span)
{
    if (span == 0) {
        deliveries->pairs.size = 0;
        return released;
    }
    uint64_t step = span / STEPS_A_SPAN + 1;
    note(deliveries, released, (now / step + 1) * step);
    size_t old = 0;
    while (old < deliveries->pairs.size / PAIR_SIZE && time_at(deliveries, old) + span <= now)
        old++;
    if (old == 0)
        return 0;
    deliveries->pairs.size -= (old - 1) * PAIR_SIZE;
    memmove(pair_at(deliveries, 0), pair_at(deliveries, old - 1), deliveries->pairs.size);
    return position_at(deliveries, 0);
}
