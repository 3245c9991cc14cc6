#include "perf/harness/nodes.h"

#include "tests/support/text.h"

struct cluster *nodes_configure(const struct run *run, const struct database *source,
                                const struct database *target, enum layout layout)
{
    struct cluster *cluster = cluster_new(layout, source->address, target->address);
    cluster->nodes[NODES_SOURCE].settings = text_of("log = %s\n", run->log);
    cluster->subscriptions = text_of("%s%s\n", cluster->subscriptions, run->settings);
    if (source->site != NULL) {
        cluster->nodes[NODES_SOURCE].host = source->site->host;
        cluster->nodes[NODES_TARGET].host = target->site->host;
    }
    cluster_write(cluster);
    return cluster;
}

struct cluster *nodes_new(const struct run *run, const struct database *source,
                          const struct database *target, enum layout layout)
{
    struct cluster *cluster = nodes_configure(run, source, target, layout);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    return cluster;
}

void nodes_stop(struct cluster *cluster)
{
    cluster_wait(cluster);
    cluster_stop(cluster, NULL);
}

void nodes_finish(struct cluster *cluster, const struct database *source,
                  const struct database *target)
{
    nodes_stop(cluster);
    database_verify(target, database_digest(source));
    database_end(target);
    database_end(source);
}

const char *nodes_port(enum layout layout)
{
    return layout == OVER_MEMIF ? "memif" : "socket";
}

const char *nodes_role(unsigned node)
{
    return node == NODES_SOURCE ? "source" : "target";
}
