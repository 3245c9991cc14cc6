#include "ctl/node/host.h"

#include <xxhash.h>

struct runner *host_next_runner(struct host *host)
{
    return host->runners->pdata[host->next_runner++ % host->runners->len];
}

struct lane *host_lane(const struct host *host, const struct node_config *peer, const char *kind,
                       const char *name)
{
    return network_lane(host->network, host->site->node, peer, kind, name);
}

struct queue *host_queue(const struct host *host, const char *name, struct runner *writer,
                         struct error *error)
{
    g_autofree char *directory = site_queue_directory(host->site, name);
    g_autofree char *subject = g_strconcat(host->site->node->name, " queue ", name, NULL);
    return queue_open(&(struct queue_options){.directory = directory,
                                              .subject = subject,
                                              .quota = host->site->node->queue_limit,
                                              .writer = runner_waker(writer)},
                      error);
}

struct health *host_health(const struct host *host, const char *part, const char *name)
{
    g_autofree char *subject = g_strjoin(" ", host->site->node->name, part, name, NULL);
    return health_new(subject);
}

uint64_t subscription_terms(const struct subscription_config *subscription, uint64_t incarnation,
                            uint64_t generation)
{
    const char *definition = selection_text(subscription->selection);
    return XXH3_64bits_withSeed(definition, strlen(definition), incarnation + generation);
}
