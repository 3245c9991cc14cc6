/* Where each transaction's time went, from its commit on the source to that on the target.
 *
 * Clocks are read for each message and batch, and not for each transaction: those that share both
 * are one *lot*, with the mean of their commit times. One thread. */
#pragma once

#include "dataplane/message/log_format.h"
#include "dataplane/runtime/histogram.h"

enum latency {
    LATENCY_CAPTURE,             /* From the commit until capture read it. */
    LATENCY_CAPTURE_TRANSACTION, /* Until all of it was ready for the send queue. */
    LATENCY_QUEUE,               /* Until apply read it. */
    LATENCY_APPLY,               /* Until the target had committed it. */
    LATENCY_END_TO_END,          /* The last three together. */
    LATENCY_TOTAL,               /* All four. */
    LATENCY_HEARTBEAT,           /* The same for a commit with no rows. */
    LATENCY_COUNT
};

struct latencies {
    struct histogram of[LATENCY_COUNT];
    /* In microseconds, set by any thread: how far the source node's clock is ahead of ours, and how
     * far its database's is. */
    _Atomic int64_t node_offset;
    _Atomic int64_t database_offset;
};

struct stopwatch;

/* The latencies are borrowed. */
struct stopwatch *stopwatch_new(struct latencies *latencies);
void stopwatch_free(struct stopwatch *stopwatch);

/* As apply begins to read a message, and when it has read all of it. */
void stopwatch_open(struct stopwatch *stopwatch, const struct log_header *header);
void stopwatch_close(struct stopwatch *stopwatch);

/* At a transaction's first change. */
void stopwatch_start(struct stopwatch *stopwatch, const struct transaction *transaction,
                     bool begins_batch);

/* All up to here is visible on the target. */
void stopwatch_stop(struct stopwatch *stopwatch, uint64_t position);

/* All the rest will be read again. */
void stopwatch_rewind(struct stopwatch *stopwatch);
