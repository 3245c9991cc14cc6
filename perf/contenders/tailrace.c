/* Two nodes, each at the site of its database. */
#include "perf/contenders/contender.h"

static void start(struct contender *contender)
{
    const struct site *sites[NODES_COUNT] = {contender->source->site, contender->target.site};
    for (unsigned node = 0; node < NODES_COUNT; node++) {
        site_enter(sites[node]);
        cluster_start(contender->cluster, &contender->cluster->nodes[node]);
        site_leave(sites[node]);
    }
}

static void set_up(struct contender *contender, const struct run *run, enum layout layout)
{
    contender->cluster = nodes_configure(run, contender->source, &contender->target, layout);
    start(contender);
}

static void stop(struct contender *contender)
{
    nodes_stop(contender->cluster);
}

const struct contender_kind tailrace_kind = {
    .name = "Tailrace", .set_up = set_up, .start = start, .stop = stop};
