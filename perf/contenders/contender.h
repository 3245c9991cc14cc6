/* Something that replicates every table of a source into a target of its own. */
#pragma once

#include <libpq-fe.h>

#include "perf/harness/nodes.h"

struct contender;

struct contender_kind {
    const char *name;
    const char *server_setting; /* What its source and its target need, or NULL. */

    /* Brings the source's rows to the target, and leaves it running. It need not wait. */
    void (*set_up)(struct contender *contender, const struct run *run, enum layout layout);

    /* Waits for nothing. */
    void (*start)(struct contender *contender);

    /* The source must be quiet, and a peer's target must have caught up. */
    void (*stop)(struct contender *contender);
};

extern const struct contender_kind tailrace_kind, builtin_kind, pglogical_kind;

struct contender {
    const struct contender_kind *kind;
    const struct database *source;
    struct database target;
    struct cluster *cluster; /* Tailrace's nodes. NULL for a peer. */
    PGconn *session;         /* At the target, so that no start has to wait for a connection. */
};

/* Starts it, and returns once its target has all that the source has, and has settled. */
void contender_resume(struct contender *contender);

/* Waits until its target has all that the source has, and stops it. */
void contender_pause(struct contender *contender);

/* Processor seconds so far, of all of each one's processes. A peer's nodes have none. */
struct usage {
    double nodes[NODES_COUNT];
    double servers[NODES_COUNT];
};

struct usage contender_usage(const struct contender *contender);
struct usage contender_usage_since(const struct contender *contender, const struct usage *before);

/* For peers. A slot's restart position trails what it has sent, so the next start would decode the
 * last backlog again. This waits until the slot is free, and replaces it with a new one. */
void contender_renew_slot(const struct contender *contender, const char *slot, const char *plugin);
