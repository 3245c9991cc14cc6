#include "ctl/node/host.h"

#include <xxhash.h>

#include "dataplane/message/log_format.h"
#include "store/lmdb/folder.h"

struct runner *host_next_runner(struct host *host)
{
    return host->runners->pdata[host->next_runner++ % host->runners->len];
}

struct circle *host_circle(const struct host *host, const struct subscription_config *subscription)
{
    return g_hash_table_lookup(host->circles, subscription_lead(subscription));
}

static bool feeds_otherwise(const struct site *site, const struct subscription_config *lead,
                            const char *node)
{
    for (unsigned index = 0; index < site->config->subscriptions->len; index++) {
        const struct subscription_config *other = site->config->subscriptions->pdata[index];
        if (subscription_lead(other) != lead && subscription_has_target(other, site->node) &&
            strcmp(other->source->name, node) == 0)
            return true;
    }
    return false;
}

char **host_peers_ever(const struct host *host, const struct subscription_config *subscription,
                       struct error *error)
{
    const struct subscription_config *lead = subscription_lead(subscription);
    struct state *state = host->site->database.state;
    g_autofree char *prefix = g_strconcat(MARK_PEER, lead->name, "/", NULL);
    g_autofree const char **current = subscription_other_writers(lead, host->site->node);
    g_autoptr(GPtrArray) marks = state_names(state, prefix, error);
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    g_strv_builder_addv(names, current);
    for (unsigned index = 0; marks != NULL && index < marks->len; index++) {
        const char *node = (const char *)marks->pdata[index] + strlen(prefix);
        if (!g_strv_contains(current, node) && !feeds_otherwise(host->site, lead, node))
            g_strv_builder_add(names, node);
    }
    for (const char **node = current; marks != NULL && *node != NULL; node++) {
        bool is_known = false;
        if (!topology_has_mark(state, prefix, *node, &is_known, error) ||
            (!is_known && !topology_set_mark(state, prefix, *node, true, error)))
            return NULL;
    }
    return marks != NULL ? g_strv_builder_end(names) : NULL;
}

struct lane *host_lane(const struct host *host, const struct node_config *peer, const char *kind,
                       const char *name)
{
    return network_lane(host->network, host->site->node, peer, kind, name);
}

struct lane *host_flow_lane(const struct host *host, const struct node_config *peer,
                            const char *kind, const struct subscription_config *subscription)
{
    g_autofree char *name =
        g_strconcat(subscription->name, " of ", subscription->source->name, NULL);
    return host_lane(host, peer, kind, name);
}

struct queue *host_queue(struct host *host, const char *name, uint64_t incarnation,
                         struct waker *writer, struct error *error)
{
    g_autofree char *directory = site_queue_directory(host->site, name);
    g_autofree char *subject = g_strconcat(host->site->node->name, " queue ", name, NULL);
    const struct queue_options options = {directory, subject, host->site->node->queue_limit,
                                          writer};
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
    queue_set_quota(queue, dials_read(dials, DIAL_QUEUE_LIMIT, ""));
    queue_set_retain(queue, dials_read(dials, DIAL_RETAIN, ""));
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
