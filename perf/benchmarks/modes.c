/* Catching up where both nodes could write. Each contender has a source of its own, so that
 * built-in replication does not pay for the whole old rows that the others have logged. */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/contenders/backlog.h"

#define GOAL 1.5

enum {
    DIVISOR = 2
};

static const struct {
    const char *name;
    const char *settings;
} entries[] = {{"two-way", "mode = two-way\nconflict_rule = changed\nwinner = east"},
               {"peer-to-peer", "mode = peer-to-peer"},
               {"built-in, one way", NULL}};

enum {
    ENTRY_COUNT = G_N_ELEMENTS(entries),
    BUILTIN = ENTRY_COUNT - 1
};

static struct field *enter(const struct run *run, const struct workload *workload, unsigned size,
                           unsigned entry)
{
    struct run own = *run;
    g_autofree char *settings = g_strjoin("\n", run->settings, entries[entry].settings, NULL);
    own.settings = settings;
    return field_new(&own, .workload = workload, .size = size, .layout = OVER_MEMIF,
                     .kinds = {entry == BUILTIN ? &builtin_kind : &tailrace_kind});
}

static void race(const struct run *run, const struct workload *workload)
{
    unsigned size = run_backlog(run, workload, DIVISOR);
    unsigned count = run->alone ? BUILTIN : ENTRY_COUNT;
    struct field *fields[ENTRY_COUNT];
    struct samples rates[ENTRY_COUNT] = {0};
    report_progress("modes, %s (%u)", workload->name, size);
    for (unsigned entry = 0; entry < count; entry++)
        fields[entry] = enter(run, workload, size, entry);
    for (unsigned turn = 0; turn < run->rounds * count; turn++) {
        unsigned entry = field_order(turn / count, turn % count, count);
        report_progress(" %s", entries[entry].name);
        backlog_race(fields[entry], size, 0, &rates[entry]);
    }
    for (unsigned entry = 0; entry < count; entry++) {
        report_add(run->report, median_figure(&rates[entry], workload->unit, 0),
                   "modes, %s (%u): %s", workload->name, size, entries[entry].name);
        field_free(fields[entry]);
    }
    for (unsigned entry = 0; !run->alone && entry < BUILTIN; entry++)
        report_add(
            run->report,
            with_goal(ratio_figure(samples_median(&rates[entry]), samples_median(&rates[BUILTIN])),
                      GOAL_OVER, GOAL),
            "modes, %s (%u): %s over %s", workload->name, size, entries[entry].name,
            builtin_kind.name);
}

void benchmark_modes(const struct run *run)
{
    race(run, run->workload != NULL ? run->workload : &tpcb_workload);
    if (run->workload == NULL && !run->quick) {
        race(run, &updates_workload);
        race(run, &inserts_workload);
    }
}
