/* Where the instances of a node agree on which is the active one. etcd.h implements it. */
#pragma once

#include <stdint.h>

#include "dataplane/base/error.h"

enum lease {
    LEASE_NONE,
    LEASE_OURS,
    LEASE_ANOTHERS,
};

/* Zeroed memory is that of a node that has never run. Instances are known by their places. */
struct charter {
    uint64_t revision; /* It changes with each swap. */
    uint32_t epoch;
    uint32_t previous; /* The epoch whose data the active instance began with. */
    unsigned active;
    unsigned fresh; /* A bit for each mirror without which the active instance releases nothing. */
    enum lease lease;
};

struct registry {
    const struct registry_operations *operations;
};

/* They block. */
struct registry_operations {
    /* It also renews our lease. */
    bool (*read)(struct registry *registry, struct charter *charter, struct error *error);
    /* Stores the charter, and takes the lease, unless the revision is no longer that. After a
     * failure it may still happen, until another swap has. */
    bool (*swap)(struct registry *registry, const struct charter *charter, struct error *error);
};
