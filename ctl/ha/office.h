/* The rules for which instance of a mirrored node is the active one, and which mirrors it waits
 * for.
 *
 * The charter names a mirror as fresh only while the active instance releases nothing without it:
 * the wait begins before the name is put in, and ends after it is taken out. Only a fresh mirror
 * takes over by itself, so it has all that the sources have let go of. The lease only says when.
 * Should two instances be active all the same, the databases and the peers obey the later epoch.
 *
 * An office has no thread or clock. One thread at a time uses it, and blocks on the registry. */
#pragma once

#include <stdatomic.h>

#include "ctl/config/instances.h"
#include "ctl/ha/registry.h"
#include "store/mirror/tenure.h"

/* Another instance, as this one sees it. Zeroed memory is one that it knows nothing of. */
struct sibling {
    bool is_heard; /* Lately. The next three are what it said last. */
    bool is_active;
    uint32_t epoch;
    bool hands_over; /* To this one. */

    /* From its feeder, for the active instance. */
    bool keeps_up;
    bool is_close; /* Waiting for it would hold nothing up for long. */
    uint64_t serial;
};

struct office {
    struct registry *registry; /* NULL without etcd. Borrowed, as is the state. */
    struct state *state;
    unsigned self;
    unsigned synchronous; /* This and the next two have a bit for each instance. */
    unsigned heir;        /* Awaited whatever its mode, for a handover. */
    _Atomic unsigned awaited;
    unsigned fresh;
    uint64_t tickets[INSTANCE_LIMIT]; /* From when each came to be awaited. */

    /* After a step that returns true, this is the instance's new place, to be saved and taken. */
    struct tenure tenure;
    struct error problem; /* With the registry, at the last step. */
};

/* Once the members above `heir`, and the tenure, are set. */
void office_open(struct office *office);

/* For the active instance, a few times a second. `successor` is as in struct database. Returns true
 * if it has been replaced. */
bool office_serve(struct office *office, const struct sibling *siblings, uint32_t successor);

/* For the others, likewise. `has_listened` says that all the siblings have had time to be heard.
 * Returns true if it is to take over. */
bool office_watch(struct office *office, const struct sibling *siblings, bool has_listened,
                  int64_t wall);

/* Takes over whatever the charter says. It fails only on the registry, unless `is_forced`. */
bool office_seize(struct office *office, bool is_forced, int64_t wall);
