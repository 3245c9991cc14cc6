/* Which of a table's rows have changed between two snapshots, as the send queue tells.
 *
 * A row keeps its place in the table until it changes. So a copy of some pages at one snapshot
 * becomes a copy of them at the next, if every key that was touched in between, old or new, is
 * deleted from it and copied again. The target's queue will not do for this: it lacks the updates
 * that the mapping left out, and they move rows too. */
#pragma once

#include <stdio.h>

#include "capture/snapshot/inventory.h"
#include "store/queue/queue.h"

/* All borrowed. */
struct trace {
    struct queue *queue; /* It has all up to `until` on disk. */
    uint64_t incarnation;
    const struct mappings *mappings;
    const struct source_table *source; /* In the later snapshot, and mapped. */
    uint64_t since;
    uint64_t until;
    FILE *keys; /* Each is written as u32 its size, and its fields. */
};

/* Blocks. Returns NULL, or else why the keys do not tell all, as the end of "because ...". */
const char *trace_keys(const struct trace *trace);
