/* The source's side of loads: a thread that answers one target's surveys and copies for one
 * subscription (dataplane/message/load_format.h). It decides nothing, and keeps no state. */
#pragma once

#include "capture/capture.h"
#include "ctl/config/config.h"
#include "ctl/node/marker.h"
#include "dataplane/channel/lane.h"

/* All borrowed, for the provider's life. */
struct provider_options {
    const struct database *database;
    const struct log_plan *plan;
    const struct subscription_config *subscription;
    struct capture *capture;
    struct marker *marker;
    struct lane *lane;
    struct stream stream;
    const struct counter *start; /* The stream's, once that is noted. */
    const atomic_bool *spent;    /* The stream's ordered position, for this target. */
    const atomic_bool *paused;   /* The link. */
    uint64_t generation;
    uint64_t retained_limit; /* The node's max_retained_wal, or 0. */
};

struct provider;

struct provider *provider_new(const struct provider_options *options);
void provider_start(struct provider *provider);

/* After the halt is raised. */
void provider_stop(struct provider *provider);
void provider_free(struct provider *provider);
