#include "apply/stopwatch.h"

#include "dataplane/base/clock.h"

/* Times are as each clock gave them, and unsigned so that those off a link cannot overflow. */
struct lot {
    uint64_t position; /* Of its last transaction. */
    uint64_t count;    /* 0 for a heartbeat. */
    uint64_t first_commit;
    uint64_t later_commits; /* The sum of their distances from the first. */
    uint64_t read_at;
    /* The stages of a transaction in pieces overlap, so the queue is timed by its first piece. */
    uint64_t first_sealed_at;
    uint64_t sealed_at;
    uint64_t taken_at;
};

struct stopwatch {
    struct latencies *latencies;
    struct log_header header;
    GArray *lots;
    bool is_open; /* The last lot can grow. */
};

struct stopwatch *stopwatch_new(struct latencies *latencies)
{
    struct stopwatch *stopwatch = g_new0(struct stopwatch, 1);
    stopwatch->latencies = latencies;
    stopwatch->lots = g_array_new(FALSE, FALSE, sizeof(struct lot));
    return stopwatch;
}

void stopwatch_free(struct stopwatch *stopwatch)
{
    g_array_unref(stopwatch->lots);
    g_free(stopwatch);
}

static struct lot *last_lot(const struct stopwatch *stopwatch)
{
    return &g_array_index(stopwatch->lots, struct lot, stopwatch->lots->len - 1);
}

void stopwatch_open(struct stopwatch *stopwatch, const struct log_header *header)
{
    stopwatch->header = *header;
    stopwatch->is_open = false;
    if (stopwatch->lots->len > 0 && last_lot(stopwatch)->position == header->through)
        last_lot(stopwatch)->sealed_at = (uint64_t)header->sealed_at;
}

void stopwatch_close(struct stopwatch *stopwatch)
{
    const struct log_header *header = &stopwatch->header;
    if ((header->flags & (LOG_BEAT | LOG_MORE)) != LOG_BEAT || header->time == 0)
        return;
    const struct lot beat = {.position = header->through, .first_commit = (uint64_t)header->time};
    g_array_append_val(stopwatch->lots, beat);
}

void stopwatch_start(struct stopwatch *stopwatch, const struct transaction *transaction,
                     bool begins_batch)
{
    if (begins_batch || !stopwatch->is_open) {
        const struct lot lot = {.first_commit = (uint64_t)transaction->commit_time,
                                .read_at = (uint64_t)stopwatch->header.read_at,
                                .first_sealed_at = (uint64_t)stopwatch->header.sealed_at,
                                .sealed_at = (uint64_t)stopwatch->header.sealed_at,
                                .taken_at = (uint64_t)clock_wall()};
        g_array_append_val(stopwatch->lots, lot);
        stopwatch->is_open = true;
    }
    struct lot *lot = last_lot(stopwatch);
    lot->position = transaction->position;
    lot->count++;
    lot->later_commits += (uint64_t)transaction->commit_time - lot->first_commit;
}

/* No stage gets more than is left, so the parts always add up, whatever error the offsets have. */
static int64_t take_span(int64_t *left, uint64_t from, uint64_t to)
{
    int64_t span = CLAMP((int64_t)(to - from), 0, *left);
    *left -= span;
    return span;
}

static void record(struct latencies *latencies, const struct lot *lot, uint64_t now)
{
    uint64_t node_offset = (uint64_t)atomic_load(&latencies->node_offset);
    uint64_t committed_at = lot->first_commit - (uint64_t)atomic_load(&latencies->database_offset);
    if (lot->count == 0) {
        histogram_add(&latencies->of[LATENCY_HEARTBEAT], (int64_t)(now - committed_at), 1);
        return;
    }
    committed_at += (uint64_t)((int64_t)lot->later_commits / (int64_t)lot->count);
    int64_t left = MAX((int64_t)(now - committed_at), 0);
    int64_t spans[LATENCY_HEARTBEAT] = {[LATENCY_TOTAL] = left};
    spans[LATENCY_CAPTURE] = take_span(&left, committed_at, lot->read_at - node_offset);
    spans[LATENCY_END_TO_END] = left;
    spans[LATENCY_CAPTURE_TRANSACTION] = take_span(&left, lot->read_at, lot->sealed_at);
    spans[LATENCY_QUEUE] = take_span(&left, lot->first_sealed_at - node_offset, lot->taken_at);
    spans[LATENCY_APPLY] = left;
    for (size_t index = 0; index < G_N_ELEMENTS(spans); index++)
        histogram_add(&latencies->of[index], spans[index], lot->count);
}

void stopwatch_stop(struct stopwatch *stopwatch, uint64_t position)
{
    GArray *lots = stopwatch->lots;
    uint64_t now = lots->len > 0 ? (uint64_t)clock_wall() : 0;
    unsigned count = 0;
    for (; count < lots->len && g_array_index(lots, struct lot, count).position <= position;
         count++)
        record(stopwatch->latencies, &g_array_index(lots, struct lot, count), now);
    if (count > 0)
        g_array_remove_range(lots, 0, count);
    stopwatch->is_open &= lots->len > 0;
}

void stopwatch_rewind(struct stopwatch *stopwatch)
{
    g_array_set_size(stopwatch->lots, 0);
    stopwatch->is_open = false;
}
