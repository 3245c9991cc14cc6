#include "ctl/node/host.h"

#include <xxhash.h>

#include "dataplane/message/log_format.h"
#include "store/lmdb/folder.h"

struct runner *host_next_runner(struct host *host)
{
    return host->runners->pdata[host->next_runner++ % host->runners->len];
}

struct lane *host_lane(const struct host *host, const struct node_config *peer, const char *kind,
                       const char *name)
{
    return network_lane(host->network, host->site->node, peer, kind, name);
}

struct queue *host_queue(struct host *host, const char *name, uint64_t incarnation,
                         struct runner *writer, struct error *error)
{
    g_autofree char *directory = site_queue_directory(host->site, name);
    g_autofree char *subject = g_strconcat(host->site->node->name, " queue ", name, NULL);
    const struct queue_options options = {directory, subject, host->site->node->queue_limit,
                                          runner_waker(writer)};
    struct queue *queue = queue_open(&options, error);
    uint64_t held = queue != NULL ? log_header_of_head(queue_last_head(queue)).incarnation : 0;
    if (held != 0 && incarnation != 0 && held != incarnation) {
        queue_close(queue);
        queue = folder_delete(directory, error) ? queue_open(&options, error) : NULL;
    }
    if (queue != NULL)
        g_hash_table_insert(host->queues, g_strdup(name), queue);
    return queue;
}

void host_tune_queue(const GPtrArray *dials, struct queue *queue)
{
    queue_set_quota(queue, atomic_load(&dials_find(dials, DIAL_QUEUE_LIMIT, "")->value));
    queue_set_retain(queue, atomic_load(&dials_find(dials, DIAL_RETAIN, "")->value));
}

struct health *host_health(const struct host *host, const char *part, const char *name)
{
    g_autofree char *subject = g_strjoin(" ", host->site->node->name, part, name, NULL);
    return health_new(part, subject);
}

uint64_t subscription_terms(const struct subscription_config *subscription, uint64_t incarnation,
                            uint64_t generation)
{
    const char *definition = subscription->definition;
    return XXH3_64bits_withSeed(definition, strlen(definition), incarnation + generation);
}
