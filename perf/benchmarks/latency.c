/* From sending a commit to the source until it is visible at the target. */
#include <unistd.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/contenders/field.h"
#include "perf/harness/probes.h"
#include "tests/support/sql.h"

enum {
    SINGLE_COMMITS = 1000,
    COMMITS_A_SECOND = 1000,
    SECONDS_AT_RATE = 4,
    QUICK_DIVISOR = 10
};

enum mode {
    ONE_AT_A_TIME,
    AT_RATE,
    MODES
};

static const char *const mode_names[MODES] = {"one at a time", "1,000 a second"};
static const unsigned percents[] = {50, 99};
static const struct chart chart = {"latency", "From commit to visible (lower is better)", NULL};

struct entrant {
    const char *name;
    struct contender *contender;
    enum layout layout;
    double goal; /* As a multiple of built-in replication's delay. */
    struct samples milliseconds[MODES][G_N_ELEMENTS(percents)];
};

static void measure(const struct run *run, struct entrant *entrant, enum mode mode,
                    const struct database *source, const struct database *target)
{
    unsigned divisor = run->quick ? QUICK_DIVISOR : 1;
    g_autoptr(GArray) delays =
        mode == ONE_AT_A_TIME
            ? probes_one_at_a_time(source, target, SINGLE_COMMITS / divisor)
            : probes_at_rate(source, target, COMMITS_A_SECOND, (double)SECONDS_AT_RATE / divisor);
    for (size_t index = 0; index < G_N_ELEMENTS(percents); index++)
        samples_add(&entrant->milliseconds[mode][index],
                    1000 * probes_percentile(delays, percents[index]));
    report_progress("  %-16s %-14s p50 %.3f ms, p99 %.3f ms", entrant->name, mode_names[mode],
                    1000 * probes_percentile(delays, 50), 1000 * probes_percentile(delays, 99));
}

static void take_turn(const struct run *run, struct entrant *entrant)
{
    struct contender *contender = entrant->contender;
    if (contender->cluster != NULL) {
        contender->cluster->layout = entrant->layout;
        cluster_write(contender->cluster);
    }
    contender_resume(contender);
    for (enum mode mode = 0; mode < MODES; mode++)
        measure(run, entrant, mode, contender->source, &contender->target);
    contender_pause(contender);
}

/* `peer` may be NULL. */
static void add_figures(struct report *report, const struct entrant *entrant, enum mode mode,
                        const struct entrant *peer)
{
    for (size_t index = 0; index < G_N_ELEMENTS(percents); index++) {
        g_autofree char *group = g_strdup_printf("%s, p%u", mode_names[mode], percents[index]);
        struct figure delay = median_figure(&entrant->milliseconds[mode][index], "ms", 3);
        delay.bar = (struct bar){&chart, group, entrant->name};
        report_add(report, delay, "latency, %s: %s", group, entrant->name);
        if (peer == NULL || peer == entrant)
            continue;
        struct figure ratio =
            ratio_figure(delay.value, samples_median(&peer->milliseconds[mode][index]));
        report_add(report, with_goal(ratio, GOAL_UNDER, entrant->goal), "latency, %s: %s over %s",
                   group, entrant->name, peer->name);
    }
}

/* A new server's first WAL file has holes, and filling them makes each flush slower. */
static void prepare_to_commit(const struct database *database)
{
    sql_run(database->address, "SELECT pg_switch_wal()");
    database_settle(database);
}

/* The floor is a commit that is heard at its own server: the part of every delay that is the
 * source's flush and the listener's waking. */
void benchmark_latency(const struct run *run)
{
    report_progress("latency");
    struct field *field = field_new(run, .workload = &empty_workload, .layout = OVER_SOCKETS);
    struct database lone = database_new(run->version, &empty_workload);
    prepare_to_commit(&field->source);
    prepare_to_commit(&lone);
    probes_prepare(&lone);
    for (unsigned index = 0; index < field->count; index++)
        probes_prepare(&field->contenders[index].target);
    struct entrant entrants[] = {{.name = "Tailrace, socket",
                                  .contender = &field->contenders[0],
                                  .layout = OVER_SOCKETS,
                                  .goal = 1},
                                 {.name = builtin_kind.name, .contender = &field->contenders[1]},
                                 {.name = "Tailrace, memif",
                                  .contender = &field->contenders[0],
                                  .layout = OVER_MEMIF,
                                  .goal = 1.5}};
    struct entrant floor = {.name = "no replication"};
    const struct entrant *peer = run->alone ? NULL : &entrants[1];
    unsigned count = G_N_ELEMENTS(entrants);
    if (peer == NULL)
        entrants[1] = entrants[--count];

    sync(); /* Or writing back the new servers' files would stall some turn's commits. */
    for (unsigned round = 0; round < run->rounds; round++) {
        for (unsigned turn = 0; turn < count; turn++)
            take_turn(run, &entrants[field_order(round, turn, count)]);
        measure(run, &floor, ONE_AT_A_TIME, &lone, &lone);
    }
    field_verify(field);
    for (enum mode mode = 0; mode < MODES; mode++) {
        for (unsigned index = 0; index < count; index++)
            add_figures(run->report, &entrants[index], mode, peer);
    }
    add_figures(run->report, &floor, ONE_AT_A_TIME, NULL);
    database_end(&lone);
    field_free(field);
}
