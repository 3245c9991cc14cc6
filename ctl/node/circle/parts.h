/* A circle's parts. For the files of this folder. */
#pragma once

#include "apply/peer/peerage.h"
#include "ctl/node/circle/circle.h"
#include "dataplane/runtime/thread.h"

struct circle {
    struct circle_options options;
    const struct database *database;
    struct queue *queue; /* The send queue. */
    const char **others;
    GPtrArray *inflows;
    char *return_name; /* Of this node's own; NULL at the lead. */
    _Atomic uint64_t opening;
    _Atomic uint64_t tables; /* The edition, doubled, and 1 more if they are whole. */
    _Atomic uint64_t hold;
    uint64_t hold_count; /* The loads' own. */

    /* Among peers. */
    struct peerage *peerage;
    char *cursor_name;
    struct health *index_health;
    struct health *barrier_health;
    struct thread thread;
    struct waker *waker;
};

static inline struct inflow *inflow_at(const struct circle *circle, unsigned index)
{
    return circle->inflows->pdata[index];
}

void circle_wake_inflows(const struct circle *circle);

/* Returns the message's position, or 0. */
uint64_t circle_commit_marker(struct pg *pg, const char *content, struct error *error);
uint64_t circle_commit_barrier(struct pg *pg, struct barrier barrier, struct error *error);

/* The thread that commits barriers. */
void *barriers_run(void *circle);
