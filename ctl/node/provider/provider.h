/* The source's side of loads and comparisons: a thread that answers one lane of one target, for one
 * subscription (dataplane/message/load_format.h). It decides nothing, and keeps nothing beyond a
 * snapshot. */
#pragma once

#include "capture/capture.h"
#include "ctl/config/config.h"
#include "ctl/node/host.h"
#include "ctl/node/marker.h"
#include "dataplane/channel/lane.h"
#include "store/queue/queue.h"

/* Where a provider shows its snapshot to those of a load's other lanes. */
struct board {
    pthread_mutex_t lock;
    struct offer *offer;
};

#define BOARD_INITIALIZER ((struct board){.lock = PTHREAD_MUTEX_INITIALIZER})

/* All borrowed, for the provider's life. */
struct provider_options {
    const struct host *host;
    const struct node_config *target;
    const struct database *database;
    const struct log_plan *plan;
    const struct subscription_config *subscription;
    struct capture *capture;
    struct marker *marker;
    struct lane *lane;
    struct board *board; /* May be NULL. */
    struct queue *queue;
    struct stream stream;
    const struct counter *start; /* The stream's, once that is noted. */
    const atomic_bool *spent;    /* The stream's ordered position, for this target. */
    const atomic_bool *paused;   /* The link. */
    uint64_t generation;
    uint64_t
        released; /* By the queue's earlier readers, before this process gave it any new one. */
};

struct provider;

struct provider *provider_new(const struct provider_options *options);
void provider_start(struct provider *provider);

/* After the halt is raised. */
void provider_stop(struct provider *provider);
void provider_free(struct provider *provider);
