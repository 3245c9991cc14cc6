/* One round of a load, at the target: carries out what the tables' state machine requests, on
 * connections of its own, while apply goes on with the other tables.
 *
 * A round has one snapshot. Its workers copy small tables whole, a few to a transaction, and large
 * ones by ranges of pages. Each transaction also stores what it has done, so an interrupted round
 * loses only those that were open. A round ends when its snapshot is too old, and the next resumes
 * the large tables just as it would after a kill (capture/snapshot/trace.h). */
#pragma once

#include "ctl/node/circle/circle.h"
#include "ctl/node/dials.h"
#include "ctl/node/load/gauge.h"
#include "ctl/node/target/clerk.h"
#include "dataplane/runtime/counter.h"

struct load_counters {
    struct counter snapshot;  /* Its position, once it is taken. */
    _Atomic uint64_t commits; /* To the book, in all rounds. */
    _Atomic uint64_t hauls;   /* Rounds that had tables to load. */
    struct gauge gauge;
};

/* How far the target's schema has followed the source's. */
struct schema_standing {
    bool follows;      /* Tables are still created or altered. */
    uint64_t position; /* It has all that the log says up to here. */
    uint64_t digest;   /* Of the source's, when it was last equal to that. */
};

/* All borrowed. */
struct load {
    const struct database *database;
    const struct progress_key *key;
    const struct subscription_config *subscription;
    struct circle *circle; /* NULL unless several nodes write. */
    struct surveyor *surveyor;
    struct surveyor *haulers; /* One for each of the subscription's load_workers. */
    const struct dial *rate;
    struct health *health;
    struct load_counters *counters;
    struct waker *owner;   /* Woken at commits to the book. */
    struct progress terms; /* As they stood when the round was ordered. */
    struct schema_standing schema;
    uint64_t epoch; /* Of the loads' claim. */
    bool hurried;   /* Failed tables are tried whatever their pause. */

    /* A round sets these. */
    bool continues;             /* It ended for the age of its snapshot. */
    atomic_bool keeps_snapshot; /* A copy could not be resumed. */
};

/* A table that cannot be loaded is noted as failed, which is no failure of the round. */
bool load_round(struct load *load, struct error *error);
