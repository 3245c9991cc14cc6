/* What a node gives to its parts: its site, its network, and threads for their stages. */
#pragma once

#include <jansson.h>

#include "capture/ignore.h"
#include "ctl/node/dials.h"
#include "ctl/node/network.h"
#include "ctl/setup/site.h"
#include "store/queue/queue.h"

struct host {
    struct site *site;
    struct network *network;
    GPtrArray *runners; /* One for each of the node's `cores`, or one that is not pinned. */
    unsigned next_runner;
    GPtrArray *dials;
    struct ignore_list *ignored;
    GHashTable *queues;  /* By name. Its parts own them. */
    struct post *post;   /* NULL unless it has application queues (post/post.h). */
    GHashTable *circles; /* By the struct subscription_config of their leads. */
};

/* Borrowed (circle/circle.h). NULL unless several nodes write. */
struct circle *host_circle(const struct host *host, const struct subscription_config *subscription);

/* The nodes that are or were its peers in that subscription, for g_strfreev. The log may still hold
 * what was applied from one that has retired, which must not pass for this node's own writes. */
char **host_peers_ever(const struct host *host, const struct subscription_config *subscription,
                       struct error *error);

/* Each pipeline takes the next, in turn, so that they spread over the cores. */
struct runner *host_next_runner(struct host *host);

/* The kinds of a subscription's lanes. A survey must not wait for a load, nor either for a
 * comparison. A load has one for its snapshot, and a numbered one for each worker. */
#define LANE_LOG "log"
#define LANE_SURVEY "survey"
#define LANE_COMPARE "compare"
#define LANE_SCHEMA "schema"
#define LANE_LOAD "load"
#define LANE_HAUL "haul%u"

struct lane *host_lane(const struct host *host, const struct node_config *peer, const char *kind,
                       const char *name);

/* One of a subscription's. It is named for the source too, so that two nodes that disagree on that
 * never meet. */
struct lane *host_flow_lane(const struct host *host, const struct node_config *peer,
                            const char *kind, const struct subscription_config *subscription);

/* The queue of that name in the node's data_dir, not yet started. One that holds another stream
 * than `incarnation` is deleted first, unless that is 0. */
struct queue *host_queue(struct host *host, const char *name, uint64_t incarnation,
                         struct waker *writer, struct error *error);

/* Gives it the values of the dials. */
void host_tune_queue(const GPtrArray *dials, struct queue *queue);

/* One that speaks as "NODE PART NAME". */
struct health *host_health(const struct host *host, const char *part, const char *name);

/* What the two ends of a subscription's channel must agree on. */
uint64_t subscription_terms(const struct subscription_config *subscription, uint64_t incarnation,
                            uint64_t generation);
