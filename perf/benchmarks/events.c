/* A publication and the server's own decoder with wal2json take turns at writing one backlog to a
 * file. Each is timed from its start until that is on disk, and both must have every change. */
#include <glib.h>
#include <stdio.h>
#include <unistd.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/harness/nodes.h"
#include "perf/harness/process.h"
#include "tests/support/scratch.h"
#include "tests/support/settings.h"
#include "tests/support/sql.h"
#include "tests/support/text.h"

enum {
    GOAL = 5,
    WAL2JSON_VERSION = SERVER_OLDEST_VERSION /* Debian builds it for its own server. */
};

struct race {
    struct database source;
    struct cluster *cluster;
    const char *end; /* Of the backlog. */
    double seconds[2];
    double changes[2];
};

/* Counts the lines that begin so, and deletes the file. */
static double take_count(const char *path, const char *const *beginnings)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        test_abort("there is no %s", path);
    double count = 0;
    g_autofree char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        for (const char *const *beginning = beginnings; *beginning != NULL; beginning++)
            count += g_str_has_prefix(line, *beginning);
    }
    fclose(file);
    unlink(path);
    return count;
}

static void take_our_turn(struct race *race)
{
    g_autoptr(GTimer) timer = g_timer_new();
    cluster_start(race->cluster, NULL);
    cluster_wait(race->cluster);
    race->seconds[0] = g_timer_elapsed(timer, NULL);
    report_progress("  Tailrace %6.2f s; processor %.2f", race->seconds[0],
                    process_seconds(child_pid(EAST(race->cluster)->process)));
    cluster_stop(race->cluster, NULL);
    race->changes[0] = take_count(scratch_path("events"), STRINGS("{\"before\":"));
}

static void take_their_turn(struct race *race)
{
    const char *path = scratch_path("decoded");
    g_autoptr(GTimer) timer = g_timer_new();
    child_check(.arguments =
                    STRINGS(server_program(race->source.server, "pg_recvlogical"), "--start",
                            "--no-loop", "--slot=decoder", "--dbname", race->source.address,
                            "--endpos", race->end, "--file", path, "--option=format-version=2",
                            "--option=include-transaction=false"));
    race->seconds[1] = g_timer_elapsed(timer, NULL);
    report_progress("  wal2json %6.2f s", race->seconds[1]);
    race->changes[1] =
        take_count(path, STRINGS("{\"action\":\"I\"", "{\"action\":\"U\"", "{\"action\":\"D\""));
}

static struct race prepare(const struct run *run, const struct workload *workload, unsigned size)
{
    struct race race = {.source = database_new(WAL2JSON_VERSION, workload)};
    const char *address = race.source.address;
    if (sql_value(address,
                  "SELECT current_setting('output_plugin_libraries', true) IS NOT NULL")[0] ==
        't') {
        sql_run(address, "ALTER SYSTEM SET output_plugin_libraries = pgoutput, wal2json");
        server_restart(race.source.server);
    }
    if (workload->fill != NULL)
        workload->fill(race.source.server, address, size);
    race.cluster = cluster_new(ONE_PROCESS, address, address);
    race.cluster->node_count = 1;
    EAST(race.cluster)->settings = text_of("log = %s", run->log);
    race.cluster->subscriptions =
        text_of("[publication feed]\nsource = east\ntables = public.*\nsink = "
                "file:%s\nrotate_size = unlimited\n",
                scratch_path("events"));
    cluster_write(race.cluster);
    cluster_start(race.cluster, NULL);
    nodes_stop(race.cluster);
    return race;
}

static void race_on(const struct run *run, const struct workload *workload)
{
    static void (*const turns[])(struct race *) = {take_our_turn, take_their_turn};
    unsigned size = run_backlog(run, workload, 1);
    report_progress("events, %s (%u)", workload->name, size);
    struct race race = prepare(run, workload, size);
    const char *address = race.source.address;
    struct samples rates[2] = {0};
    for (unsigned round = 0; round < run->rounds; round++) {
        sql_run(address, "SELECT pg_create_logical_replication_slot('decoder', 'wal2json')");
        workload->write(address, size);
        database_mark(&race.source);
        race.end = sql_value(address, "SELECT pg_current_wal_flush_lsn()");
        database_settle(&race.source);
        turns[round % 2](&race);
        turns[1 - round % 2](&race);
        if (race.changes[0] != race.changes[1] || race.changes[0] < size)
            test_abort("Tailrace wrote %.0f changes, and wal2json %.0f", race.changes[0],
                       race.changes[1]);
        for (size_t index = 0; index < G_N_ELEMENTS(rates); index++)
            samples_add(&rates[index], race.changes[index] / race.seconds[index]);
        sql_await(address, "SELECT NOT active FROM pg_replication_slots WHERE plugin = 'wal2json'");
        sql_run(address, "SELECT pg_drop_replication_slot('decoder')");
    }
    struct figure ours = median_figure(&rates[0], "events/s", 0);
    struct figure theirs = median_figure(&rates[1], "events/s", 0);
    report_add(run->report, ours, "events, %s: Tailrace", workload->name);
    report_add(run->report, theirs, "events, %s: wal2json", workload->name);
    report_add(run->report, with_goal(ratio_figure(ours.value, theirs.value), GOAL_OVER, GOAL),
               "events, %s: Tailrace over wal2json", workload->name);
    database_end(&race.source);
}

void benchmark_events(const struct run *run)
{
    if (run->workload != NULL) {
        race_on(run, run->workload);
        return;
    }
    race_on(run, &tpcb_workload);
    race_on(run, &bulk_workload);
    race_on(run, &mixed_workload);
}
