/* A replica is the mirror's end of a feeder (feeder.h): it writes what that sends to the data_dir.
 * Of several feeders, it follows the one of the latest epoch. One thread uses it. */
#pragma once

#include "dataplane/channel/lane.h"
#include "dataplane/runtime/health.h"
#include "store/mirror/tenure.h"

/* All borrowed, for the replica's life. */
struct replica_options {
    struct state *state;
    struct tenure tenure;      /* As it is on disk. */
    const char *configuration; /* The text of the instance's own file. */
    const GPtrArray *lanes;    /* One for each other instance. */
    struct waker *waker;       /* Of the thread that polls. */
    struct health *health;
    bool has_no_threads; /* Each poll does the queues' work too. */
};

struct replica;

struct replica *replica_new(const struct replica_options *options);

/* NULL is allowed. */
void replica_free(struct replica *replica);

/* Returns how much it did. It blocks on the disk. */
unsigned replica_poll(struct replica *replica, uint64_t now);

/* What is on disk may have an earlier time. */
struct tenure replica_tenure(const struct replica *replica);

/* How far its copy of the queue of that name is on disk; 0 if it has none. */
uint64_t replica_position(struct replica *replica, const char *queue);
