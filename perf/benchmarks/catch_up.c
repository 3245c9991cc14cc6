/* The contenders take turns at the same backlog, each into a server of its own. */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/contenders/backlog.h"
#include "perf/harness/ceiling.h"
#include "tests/support/sql.h"

enum {
    PGLOGICAL_DIVISOR = 10,
    PGLOGICAL_VERSION = 15
};

static const struct chart headline = {
    "catch-up", "Catching up with a backlog, as a multiple of built-in replication's rate",
    "built-in logical replication"};
static const struct chart share_chart = {"ceiling",
                                         "Share of the rate that the target alone can take", NULL};
static const struct chart pglogical_chart = {
    "pglogical", "Catching up on PostgreSQL 15, as a multiple of built-in replication's rate",
    "built-in logical replication"};

static bool is_chosen(const struct run *run, const struct workload *workload)
{
    return run->workload == NULL || run->workload == workload;
}

static void add_ceiling(struct report *report, const struct field *field, const char *name,
                        const struct samples *rates, const struct samples *ceiling_rates)
{
    struct figure ceiling = median_figure(ceiling_rates, field->workload->unit, 0);
    report_add(report, ceiling, "%s: ceiling", name);
    report_add(report, ratio_figure(ceiling.value, samples_median(&rates[1])),
               "%s: ceiling over %s", name, builtin_kind.name);
    for (unsigned index = 0; index < field->count; index++) {
        const char *who = field->contenders[index].kind->name;
        struct figure share = {.unit = "%",
                               .value = 100 * samples_median(&rates[index]) / ceiling.value,
                               .bar = {&share_chart, field->workload->description, who}};
        report_add(report, share, "%s: %s's share of it", name, who);
    }
}

static void race_builtin(const struct run *run, const struct workload *workload, unsigned size)
{
    g_autofree char *name = g_strdup_printf("catch-up, %s (%u)", workload->name, size);
    report_progress("%s", name);
    struct field *field = field_new(run, .workload = workload, .size = size, .layout = OVER_MEMIF);
    bool alone = run->alone;
    struct ceiling ceiling =
        alone ? (struct ceiling){0} : ceiling_new(run->version, workload, size);
    struct samples rates[FIELD_LIMIT] = {0};
    struct samples ceiling_rates = {0};
    for (unsigned round = 0; round < run->rounds; round++) {
        backlog_race(field, size, round, rates);
        if (alone)
            continue;
        double seconds = ceiling_time(&ceiling);
        samples_add(&ceiling_rates, size / seconds);
        report_progress("  %-9s %6.2f s", "ceiling", seconds);
    }
    backlog_report(run->report, field, name, rates, &headline, workload->goal);
    if (!alone) {
        add_ceiling(run->report, field, name, rates, &ceiling_rates);
        ceiling_end(&ceiling);
    }
    field_free(field);
}

void benchmark_catch_up(const struct run *run)
{
    for (size_t index = 0; workloads[index] != NULL; index++) {
        struct workload workload = *workloads[index];
        if (run->quick && workload.create_fewer != NULL)
            workload.create = workload.create_fewer;
        if (is_chosen(run, workloads[index]))
            race_builtin(run, &workload, run_backlog(run, &workload, 1));
    }
}

static bool has_pglogical(void)
{
    if (!server_version_installed(PGLOGICAL_VERSION))
        return false;
    struct database database = database_new(PGLOGICAL_VERSION, &empty_workload);
    const char *found = sql_value(
        database.address, "SELECT name FROM pg_available_extensions WHERE name = 'pglogical'");
    database_end(&database);
    return found[0] != '\0';
}

static void race_pglogical(const struct run *run, const struct workload *workload, unsigned size)
{
    g_autofree char *name =
        g_strdup_printf("on %d, %s (%u)", PGLOGICAL_VERSION, workload->name, size);
    report_progress("pglogical: %s", name);
    struct field *field = field_new(run, .workload = workload, .size = size, .layout = OVER_MEMIF,
                                    .version = PGLOGICAL_VERSION,
                                    .kinds = {&tailrace_kind, &builtin_kind, &pglogical_kind});
    struct samples rates[FIELD_LIMIT] = {0};
    for (unsigned round = 0; round < run->rounds; round++)
        backlog_race(field, size, round, rates);
    backlog_report(run->report, field, name, rates, &pglogical_chart, 0);
    field_free(field);
}

void benchmark_pglogical(const struct run *run)
{
    if (run->alone || !has_pglogical()) {
        report_note(run->report, "pglogical was not raced: %s.",
                    run->alone ? "--alone leaves out the peers"
                               : "it is missing, so run deploy/install --benchmarks");
        return;
    }
    for (size_t index = 0; workloads[index] != NULL; index++) {
        bool spared = run->quick && run->workload == NULL && index > 0;
        if (is_chosen(run, workloads[index]) && !spared)
            race_pglogical(run, workloads[index],
                           run_backlog(run, workloads[index], PGLOGICAL_DIVISOR));
    }
}
