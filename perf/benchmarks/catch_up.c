/* Tailrace and built-in replication take turns at the same backlog, each into a server of its own.
 */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/harness/builtin.h"
#include "perf/harness/nodes.h"

enum {
    ROUNDS = 3,
    QUICK_DIVISOR = 50
};

struct contender {
    const char *name;
    const struct database *target;
    void *context;
    void (*start)(void *context);
    void (*stop)(void *context);
    struct samples rates;
};

struct backlog {
    unsigned size;
    unsigned last_mark;
    const char *digest;
};

static void start_tailrace(void *cluster)
{
    cluster_start(cluster, NULL);
}

static void stop_tailrace(void *cluster)
{
    nodes_stop(cluster);
}

static void start_builtin(void *builtin)
{
    builtin_start(builtin);
}

static void stop_builtin(void *builtin)
{
    builtin_stop(builtin);
}

static struct backlog make_backlog(const struct workload *workload, const struct database *source,
                                   unsigned size)
{
    workload->write(source->address, size);
    unsigned last_mark = database_mark(source);
    database_settle(source);
    return (struct backlog){size, last_mark, database_digest(source)};
}

/* The copy is verified before the contender is stopped, and with no further wait, so that a last
 * row which overtook the others would be found out. */
static void take_turn(struct contender *contender, const struct backlog *backlog)
{
    double seconds = database_time_arrival(contender->target, backlog->last_mark, contender->start,
                                           contender->context);
    database_verify(contender->target, backlog->digest);
    contender->stop(contender->context);
    database_settle(contender->target);
    samples_add(&contender->rates, backlog->size / seconds);
    report_progress("  %-8s %6.2f s", contender->name, seconds);
}

static void add_figures(struct report *report, const struct workload *workload, unsigned size,
                        const struct contender contenders[2])
{
    g_autofree char *name = g_strdup_printf("catch-up, %s (%u)", workload->name, size);
    double medians[2];
    for (unsigned index = 0; index < 2; index++) {
        const struct samples *rates = &contenders[index].rates;
        medians[index] = samples_median(rates);
        struct figure rate = {.unit = workload->unit, .value = medians[index], .samples = rates};
        report_add(report, rate, "%s: %s", name, contenders[index].name);
    }
    struct figure ratio = {.unit = "x",
                           .decimals = 2,
                           .value = medians[0] / medians[1],
                           .goal = GOAL_OVER,
                           .bound = workload->goal};
    report_add(report, ratio, "%s: ratio", name);
}

static void race(const struct run *run, const struct workload *workload, unsigned size)
{
    report_progress("catch-up: %s (%u)", workload->name, size);
    struct database source = database_new(run->version, workload);
    struct database ours = database_new(run->version, workload);
    struct database theirs = database_new(run->version, workload);
    if (workload->fill != NULL)
        workload->fill(source.server, source.address, size);
    struct cluster *cluster = nodes_new(&source, &ours, OVER_MEMIF, run->log);
    struct builtin builtin = builtin_new(&source, &theirs);
    struct contender contenders[] = {
        {"Tailrace", &ours, cluster, start_tailrace, stop_tailrace, {0}},
        {"built-in", &theirs, &builtin, start_builtin, stop_builtin, {0}}};
    for (unsigned index = 0; index < 2; index++) {
        contenders[index].stop(contenders[index].context);
        database_settle(contenders[index].target);
    }
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct backlog backlog = make_backlog(workload, &source, size);
        take_turn(&contenders[round % 2], &backlog);
        take_turn(&contenders[1 - round % 2], &backlog);
    }
    add_figures(run->report, workload, size, contenders);
    builtin_end(&builtin);
    database_end(&theirs);
    database_end(&ours);
    database_end(&source);
}

void benchmark_catch_up(const struct run *run)
{
    for (size_t index = 0; workloads[index] != NULL; index++) {
        unsigned usual = workloads[index]->size / (run->quick ? QUICK_DIVISOR : 1);
        if (run->workload == NULL || run->workload == workloads[index])
            race(run, workloads[index], run->backlog != 0 ? run->backlog : usual);
    }
}
