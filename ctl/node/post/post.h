/* A node's post: the thread that runs its broker (store/broker/), with the queue socket and the
 * triggers. It shares no thread with replication, and a node whose file has no [queue] has none. */
#pragma once

#include "ctl/node/host.h"
#include "ctl/socket/caller.h"
#include "dataplane/client/client.h"
#include "store/broker/broker.h"

/* Takes a node's name twice. */
#define POST_LEAVER_FORMAT                                                                     \
    "node %s leaves the file, and any messages that it has or has yet to pass on stay in its " \
    "data_dir; `tailrace -n %s queue list` counts them, on its machine and with the old file"

struct post;

/* Whether the node has queues, or has had some. */
bool post_is_needed(const struct site *site);

/* For a stopped node, whose data_dir is open: as post_report, from its journal. Blocks. */
json_t *post_survey(const struct site *site, struct error *error);

/* The host is borrowed. */
struct post *post_new(struct host *host, struct error *error);

/* It needs neither set-up nor the database. */
bool post_start(struct post *post, struct error *error);

/* As for a source (source.h). Both allow NULL. */
void post_stop(struct post *post);
void post_free(struct post *post);

/* The rest is for any thread. */

/* As broker_report. NULL gives an empty array. Adds to `problems`. */
json_t *post_report(const struct post *post, json_t *problems);

/* How a part of the node reaches the queues, as that caller. All is borrowed by the dialer. */
struct post_door {
    struct post *post;
    const struct caller *caller;
};

struct dialer post_dialer(struct post_door *door);

/* Has the broker to itself for `order`, and returns once what that did is safe. Blocks. */
bool post_order(struct post *post,
                bool (*order)(struct broker *broker, void *context, struct error *error),
                void *context, struct error *error);
