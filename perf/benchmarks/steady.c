/* The highest steady load that is followed with less than a second of lag. Each contender has a
 * source of its own, so that it never has to work off the other's steps. */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/contenders/field.h"
#include "perf/harness/probes.h"
#include "perf/workloads/writers.h"

enum {
    STEPS = 5,
    QUICK_STEPS = 1,
    STEP_SECONDS = 10,
    QUICK_STEP_SECONDS = 1,
    PROBES_A_SECOND = 20,
    MOST_LAG_SECONDS = 1,
    FLAT_OUT = 100000000
};

static const struct chart chart = {"steady",
                                   "The highest steady load followed with under 1 s of lag", NULL};

struct search {
    struct field *field;
    double followed; /* The highest rate that was. */
    double too_high; /* The lowest that was not, or 0 if there is none. */
    bool source_is_limit;
};

/* The first step is as fast as the source can write, and each later one halves the doubt. */
static void take_step(const struct run *run, struct search *search)
{
    struct contender *contender = &search->field->contenders[0];
    double seconds = run->quick ? QUICK_STEP_SECONDS : STEP_SECONDS;
    bool flat_out = search->too_high == 0;
    double offered = flat_out ? FLAT_OUT : (search->followed + search->too_high) / 2;
    database_settle(contender->source);
    contender_resume(contender);
    struct writers writers = writers_start_paced(contender->source->address, offered, seconds);
    g_autoptr(GArray) lags =
        probes_at_rate(contender->source, &contender->target, PROBES_A_SECOND, seconds);
    double written = writers_finish(&writers) / seconds;
    contender_pause(contender);
    database_settle(&contender->target);

    double lag = probes_percentile(lags, 100);
    if (lag < MOST_LAG_SECONDS)
        search->followed = MAX(search->followed, written);
    else
        search->too_high = written;
    search->source_is_limit = flat_out && lag < MOST_LAG_SECONDS;
    report_progress("  %-9s %6.0f tx/s, lag at most %.3f s", contender->kind->name, written, lag);
}

static void conclude(struct report *report, struct search *search)
{
    const char *name = search->field->contenders[0].kind->name;
    field_verify(search->field);
    field_free(search->field);
    struct figure rate = {
        .unit = "tx/s", .value = search->followed, .bar = {&chart, "TPC-B", name}};
    report_add(report, rate, "steady load with lag under 1 s: %s", name);
    if (search->source_is_limit)
        report_note(report,
                    "Steady load: %s followed all that the source could write on these cores.",
                    name);
    else
        report_add(report, (struct figure){.unit = "tx/s", .value = search->too_high},
                   "steady load: the lowest at which %s lagged", name);
}

void benchmark_steady(const struct run *run)
{
    report_progress("steady load");
    const struct contender_kind *kinds[] = {&tailrace_kind, &builtin_kind};
    struct search searches[G_N_ELEMENTS(kinds)] = {0};
    unsigned count = run->alone ? 1 : G_N_ELEMENTS(kinds);
    for (unsigned index = 0; index < count; index++) {
        searches[index].field =
            field_new(run, .workload = &tpcb_workload, .size = run->quick ? 0 : tpcb_workload.size,
                      .kinds = {kinds[index]}, .layout = OVER_MEMIF);
        probes_prepare(&searches[index].field->contenders[0].target);
    }
    for (unsigned step = 0; step < (run->quick ? QUICK_STEPS : STEPS); step++) {
        for (unsigned turn = 0; turn < count; turn++) {
            struct search *search = &searches[field_order(step, turn, count)];
            if (!search->source_is_limit)
                take_step(run, search);
        }
    }
    for (unsigned index = 0; index < count; index++)
        conclude(run->report, &searches[index]);
    if (count > 1 && searches[0].followed > 0 && searches[1].followed > 0)
        report_add(run->report, ratio_figure(searches[0].followed, searches[1].followed),
                   "steady load with lag under 1 s: %s over %s", kinds[0]->name, kinds[1]->name);
}
