/* One round of a load, at the target: carries out what the tables' state machine requests, on a
 * connection of its own, while apply goes on with the other tables.
 *
 * A round copies tables from one snapshot, in one transaction that also stores their states and the
 * snapshot's position. Readers therefore see all of them filled at once, an interrupted round
 * leaves no row behind, and apply knows which changes the copy already has. */
#pragma once

#include "ctl/node/target/clerk.h"
#include "dataplane/runtime/counter.h"

struct load_counters {
    struct counter snapshot; /* Its position, once it is taken. */
    struct counter commits;  /* To the book, in all rounds. */
    struct counter bytes;
    struct counter rows;
};

/* All borrowed. */
struct load {
    const struct database *database;
    const struct progress_key *key;
    const struct subscription_config *subscription;
    struct surveyor *surveyor;
    struct health *health;
    struct load_counters *counters;
    struct waker *owner;   /* Woken at each commit to the book. */
    struct progress terms; /* As they stood when the round was ordered. */
    uint64_t epoch;        /* Of the loads' claim. */
    bool hurried;          /* Failed tables are tried whatever their pause. */
    bool continues;        /* The last round had more tables than it could take. A round sets it. */
};

/* A table that cannot be loaded is noted as failed, which is no failure of the round. */
bool load_round(struct load *load, struct error *error);
