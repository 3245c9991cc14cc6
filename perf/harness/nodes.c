#include "perf/harness/nodes.h"

struct cluster *nodes_new(const struct database *source, const struct database *target,
                          enum layout layout)
{
    struct cluster *cluster = cluster_new(layout, source->address, target->address);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    return cluster;
}

void nodes_stop(struct cluster *cluster)
{
    cluster_wait(cluster);
    cluster_stop(cluster, NULL);
}

const char *nodes_port(enum layout layout)
{
    return layout == OVER_MEMIF ? "memif" : "socket";
}

const char *nodes_role(unsigned node)
{
    return node == NODES_SOURCE ? "source" : "target";
}
