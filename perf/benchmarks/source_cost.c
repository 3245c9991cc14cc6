/* What the source loses to replication, under pgbench. Here the target takes from the same cores,
 * so the processor time of the source's side is given too: it is what a source on a machine of its
 * own would pay. */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/contenders/field.h"

enum {
    SECONDS = 6,
    QUICK_SECONDS = 1
};

static const char nobody[] = "no replication";
static const struct chart chart = {
    "source-cost", "pgbench at the source, with the target on the same cores", NULL};

struct outcome {
    struct samples rates;
    struct samples microseconds; /* For each transaction, in the source's server and node. */
};

/* With NULL, nothing replicates. Time counts until the target has caught up, so that falling behind
 * saves none. */
static void take_turn(const struct run *run, struct field *field, struct contender *contender,
                      struct outcome *outcome)
{
    const struct contender *watched = contender != NULL ? contender : &field->contenders[0];
    database_settle(&field->source);
    if (contender != NULL)
        contender_resume(contender);
    struct usage before = contender_usage(watched);
    struct pgbench_result result = tpcb_run_pgbench(field->source.server, field->source.address,
                                                    run->quick ? QUICK_SECONDS : SECONDS);
    if (contender != NULL)
        database_await_mark(&contender->target, database_mark(&field->source));
    struct usage used = contender_usage_since(watched, &before);
    if (contender != NULL) {
        contender_pause(contender);
        database_settle(&contender->target);
    }
    samples_add(&outcome->rates, result.per_second);
    samples_add(&outcome->microseconds,
                1e6 * (used.servers[NODES_SOURCE] + used.nodes[NODES_SOURCE]) /
                    result.transactions);
    report_progress("  %-14s %6.0f tx/s", contender != NULL ? contender->kind->name : nobody,
                    result.per_second);
}

static void add_figures(struct report *report, const char *name, const struct outcome *outcome,
                        const struct outcome *unburdened)
{
    struct figure rate = median_figure(&outcome->rates, "tx/s", 0);
    rate.bar = (struct bar){&chart, "TPC-B", name};
    report_add(report, rate, "source cost, %s: pgbench", name);
    if (outcome != unburdened) {
        struct figure lost = {.unit = "%",
                              .decimals = 1,
                              .value = 100 * (1 - rate.value / samples_median(&unburdened->rates))};
        report_add(report, lost, "source cost, %s: rate lost", name);
    }
    report_add(report, median_figure(&outcome->microseconds, "us", 0),
               "source cost, %s: source's CPU a transaction", name);
}

void benchmark_source_cost(const struct run *run)
{
    report_progress("source cost");
    struct field *field =
        field_new(run, .workload = &tpcb_workload, .size = run->quick ? 0 : tpcb_workload.size,
                  .layout = OVER_MEMIF);
    unsigned count = field->count;
    struct outcome outcomes[FIELD_LIMIT + 1] = {0};
    for (unsigned round = 0; round < run->rounds; round++) {
        for (unsigned turn = 0; turn <= count; turn++) {
            unsigned index = field_order(round, turn, count + 1);
            take_turn(run, field, index < count ? &field->contenders[index] : NULL,
                      &outcomes[index]);
        }
    }
    field_verify(field);
    for (unsigned index = 0; index <= count; index++)
        add_figures(run->report, index < count ? field->contenders[index].kind->name : nobody,
                    &outcomes[index], &outcomes[count]);
    field_free(field);
}
