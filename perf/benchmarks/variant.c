#include "perf/benchmarks/variant.h"

#include "perf/contenders/backlog.h"

static void race(const struct run *run, const struct variant *variant,
                 const struct workload *workload)
{
    unsigned size = run_backlog(run, workload, 1);
    report_progress("%s, %s (%u)", variant->benchmark, workload->name, size);
    struct run both = *run;
    both.alone = false;
    struct field *field =
        field_new(&both, .workload = workload, .size = size, .layout = OVER_SOCKETS,
                  .kinds = {variant->kind, &tailrace_kind});
    struct samples rates[FIELD_LIMIT] = {0};
    for (unsigned round = 0; round < run->rounds; round++) {
        struct backlog backlog = backlog_write(field, size);
        for (unsigned turn = 0; turn < field->count; turn++) {
            unsigned index = field_order(round, turn, field->count);
            struct contender *contender = &field->contenders[index];
            double seconds = backlog_time(&backlog, contender);
            if (index == 0 && variant->time_rest != NULL)
                seconds += variant->time_rest(contender->cluster);
            samples_add(&rates[index], size / seconds);
            backlog_finish(&backlog, contender);
        }
    }
    for (unsigned index = 0; index < field->count; index++)
        report_add(run->report, median_figure(&rates[index], workload->unit, 0), "%s, %s (%u): %s",
                   variant->benchmark, workload->name, size,
                   index == 0 ? variant->with : variant->without);
    const struct figure share = {
        .unit = "%", .value = 100 * samples_median(&rates[0]) / samples_median(&rates[1])};
    report_add(run->report,
               variant->goal_percent > 0 ? with_goal(share, GOAL_OVER, variant->goal_percent)
                                         : share,
               "%s, %s (%u): share kept", variant->benchmark, workload->name, size);
    field_free(field);
}

void variant_race(const struct run *run, const struct variant *variant)
{
    race(run, variant, run->workload != NULL ? run->workload : &tpcb_workload);
    if (run->workload == NULL && !run->quick)
        race(run, variant, &inserts_workload);
}
