#include "perf/harness/nodes.h"

#include <string.h>

#include "tests/support/settings.h"
#include "tests/support/text.h"

struct cluster *nodes_configure(const struct run *run, const struct database *source,
                                const struct database *target, enum layout layout)
{
    static unsigned made;
    struct cluster *cluster = cluster_new(layout, source->address, target->address);
    /* Or two contenders with one source would share a slot, and let go of each other's WAL. */
    cluster->name = text_of("race%u", made++);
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

void nodes_require_no_reload(const struct cluster *cluster)
{
    for (unsigned node = 0; node < cluster->node_count; node++) {
        struct child *process = cluster->nodes[node].process;
        if (process != NULL && strstr(child_errors(process), "[table_reload]") != NULL)
            test_abort("a table was reloaded, so the figure would be no catch-up's:\n%s",
                       child_errors(process));
    }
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
