/* Whether time and memory grow faster than the backlog. */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/contenders/backlog.h"
#include "perf/harness/heap_watch.h"
#include "perf/harness/process.h"

enum {
    QUICK_SMALLER_BACKLOG = 2000,
    GROWTH = 10
};

struct cost {
    double seconds;
    double megabytes;
};

struct turn {
    struct contender *contender;
    struct heap_watch *watch;
    pid_t pids[HEAP_WATCH_LIMIT];
    unsigned count;
};

static void start_watched(void *context)
{
    struct turn *turn = context;
    turn->contender->kind->start(turn->contender);
    for (unsigned node = 0; turn->contender->cluster != NULL && node < NODES_COUNT; node++)
        turn->pids[turn->count++] = child_pid(turn->contender->cluster->nodes[node].process);
    turn->watch = heap_watch_start(turn->pids, turn->count);
}

/* A peer does its work inside the servers, so what they gain is counted for all. */
static struct cost take_turn(struct contender *contender, const struct backlog *backlog)
{
    struct turn turn = {
        .contender = contender,
        .pids = {server_pid(contender->source->server), server_pid(contender->target.server)},
        .count = 2};
    struct cost cost = {0};
    for (unsigned index = 0; index < turn.count; index++)
        cost.megabytes -= process_family_heap_megabytes(turn.pids[index]);
    cost.seconds =
        database_time_arrival(&contender->target, backlog->last_mark, start_watched, &turn);
    double peaks[HEAP_WATCH_LIMIT];
    heap_watch_finish(turn.watch, peaks);
    for (unsigned index = 0; index < turn.count; index++)
        cost.megabytes += peaks[index];
    backlog_finish(backlog, contender);
    report_progress("  %-9s %7u in %.2f s, %.0f MB", contender->kind->name, backlog->size,
                    cost.seconds, cost.megabytes);
    return cost;
}

static void add_figures(struct report *report, const struct contender *contender,
                        const unsigned sizes[2], const struct cost costs[2])
{
    const char *name = contender->kind->name;
    for (unsigned index = 0; index < 2; index++) {
        report_add(report,
                   (struct figure){.unit = "s", .decimals = 2, .value = costs[index].seconds},
                   "growth, %s: time for %u", name, sizes[index]);
        report_add(report, (struct figure){.unit = "MB", .value = costs[index].megabytes},
                   "growth, %s: memory for %u", name, sizes[index]);
    }
    enum goal goal = contender->kind == &tailrace_kind ? GOAL_UNDER : GOAL_NONE;
    report_add(report, with_goal(ratio_figure(costs[1].seconds, costs[0].seconds), goal, GROWTH),
               "growth, %s: time, the larger over the smaller", name);
    report_add(report,
               with_goal(ratio_figure(costs[1].megabytes, costs[0].megabytes), goal, GROWTH),
               "growth, %s: memory, the larger over the smaller", name);
}

void benchmark_growth(const struct run *run)
{
    report_progress("growth");
    unsigned smaller = run->quick ? QUICK_SMALLER_BACKLOG : tpcb_workload.size;
    const unsigned sizes[2] = {smaller, GROWTH * smaller};
    struct field *field =
        field_new(run, .workload = &tpcb_workload, .size = run->quick ? 0 : tpcb_workload.size,
                  .layout = OVER_MEMIF);
    struct cost costs[FIELD_LIMIT][2];
    for (unsigned round = 0; round < 2; round++) {
        struct backlog backlog = backlog_write(field, sizes[round]);
        for (unsigned turn = 0; turn < field->count; turn++) {
            unsigned index = field_order(round, turn, field->count);
            costs[index][round] = take_turn(&field->contenders[index], &backlog);
        }
    }
    for (unsigned index = 0; index < field->count; index++)
        add_figures(run->report, &field->contenders[index], sizes, costs[index]);
    field_free(field);
}
