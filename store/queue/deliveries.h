/* When a queue's messages were released, so that they can be kept for a time after that. Times are
 * rounded up, to a sixty-fourth of that span, which bounds the record. Zeroed memory is an empty
 * one. */
#pragma once

#include "dataplane/base/bytes.h"

/* Pairs of u64 time and u64 position, both rising. Times and spans are in microseconds. */
struct deliveries {
    struct buffer pairs;
};

/* Notes how far the queue is released now, and returns how far it was a span ago. */
uint64_t deliveries_expired(struct deliveries *deliveries, uint64_t released, uint64_t now,
                            uint64_t span);
