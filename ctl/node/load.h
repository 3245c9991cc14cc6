/* Loads, at the target: carries out what the tables' state machine (ctl/procedure) requests, while
 * apply stands still.
 *
 * A load copies tables from one snapshot, in one transaction that also stores their states and the
 * snapshot's position. Readers therefore see all of them filled at once, an interrupted load leaves
 * no row behind, and apply knows which changes the copy already has. */
#pragma once

#include "apply/apply.h"
#include "ctl/config/config.h"
#include "ctl/node/book.h"
#include "ctl/node/survey.h"
#include "dataplane/runtime/health.h"

struct load_counters {
    struct counter active; /* 1 while rows are being copied, or a snapshot is awaited. */
    struct counter bytes;
    struct counter rows;
    struct counter failed; /* 1 if the last load got past its checks, and then failed. */
};

/* All borrowed. The connection holds the subscription's claim, and has become a replica. */
struct load {
    struct pg *pg;
    const struct progress_key *key;
    struct progress *progress;
    const struct subscription_config *subscription;
    struct book *book;
    struct surveyor *surveyor;
    struct health *health;
    struct load_counters *counters;
};

/* Before each run of apply, with the outcome of the last: marks tables for a load, or finds that
 * apply can go on, or fails until the operator has mended the target. */
bool load_consider(const struct load *load, const struct apply_outcome *halt, struct error *error);

/* Compares the source's tables with the book, and loads until none is left to load. */
bool load_settle(const struct load *load, struct error *error);
