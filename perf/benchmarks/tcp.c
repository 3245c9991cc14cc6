/* The same backlog over TCP, and over UDP. */
#include "perf/benchmarks/benchmark.h"
#include "perf/benchmarks/variant.h"

static void set_up(struct contender *contender, const struct run *run, enum layout layout)
{
    contender->cluster = nodes_configure(run, contender->source, &contender->target, layout);
    contender->cluster->settings = "transport = tcp";
    cluster_write(contender->cluster);
    tailrace_kind.start(contender);
}

void benchmark_tcp(const struct run *run)
{
    const struct contender_kind kind = {.name = "Over TCP",
                                        .set_up = set_up,
                                        .start = tailrace_kind.start,
                                        .stop = tailrace_kind.stop};
    variant_race(run,
                 &(struct variant){
                     .benchmark = "tcp", .kind = &kind, .with = "over TCP", .without = "over UDP"});
}
