/* A first load, beside the table sync of built-in replication; and `diff` on the large table. */
#include <glib.h>

#include "perf/benchmarks/benchmark.h"
#include "perf/harness/nodes.h"
#include "tests/support/settings.h"
#include "tests/support/sql.h"

enum {
    LARGE_ROWS = 10000000,
    SMALL_TABLES = 1000,
    SMALL_ROWS = 1000,
    QUICK_DIVISOR = 50,
    FIRST_VERSION_WITH_BINARY_SYNC = 16
};

#define LOAD_GOAL 1.5
#define DIFF_GOAL_PERCENT 1.0

struct shape {
    unsigned tables;
    unsigned rows; /* In each. */
};

static struct database make_database(const struct run *run, struct shape shape, bool filled)
{
    struct database database = database_new(run->version, &empty_workload);
    sql_run(database.address,
            "DO $$ BEGIN SET synchronous_commit = off; FOR n IN 1..%u LOOP EXECUTE format('CREATE "
            "TABLE t%%1$s (id int,"
            " amount bigint, at timestamptz, note text); INSERT INTO t%%1$s SELECT g, g * 7, "
            "timestamptz"
            " ''2030-01-01'' + g * interval ''1 s'', md5(g::text) FROM generate_series(1, %u) g;"
            " ALTER TABLE t%%1$s ADD PRIMARY KEY (id)', n); COMMIT; END LOOP; END $$",
            shape.tables, filled ? shape.rows : 0);
    database_settle(&database);
    return database;
}

/* From the first start, with its set-up, until the tables are analyzed and replicating. */
static double time_tailrace(const struct run *run, const struct database *source,
                            const struct database *target)
{
    struct cluster *cluster = nodes_configure(run, source, target, OVER_MEMIF);
    g_autoptr(GTimer) timer = g_timer_new();
    cluster_start(cluster, NULL);
    cluster_command(cluster, 0, "wait");
    double seconds = g_timer_elapsed(timer, NULL);
    nodes_stop(cluster);
    cluster_command(cluster, 0, "remove", "--yes");
    return seconds;
}

/* At its best settings. Its workers wait for wal_retrieve_retry_interval. It does not analyze. */
static double time_builtin(const struct run *run, const struct database *source,
                           const struct database *target)
{
    sql_run(target->address, "ALTER SYSTEM SET max_sync_workers_per_subscription = %u",
            MAX(2, MIN(g_get_num_processors(), 3)));
    sql_run(target->address, "ALTER SYSTEM SET wal_retrieve_retry_interval = 10");
    sql_run(target->address, "SELECT pg_reload_conf()");
    PGconn *session = sql_connect(target->address);
    g_autoptr(GTimer) timer = g_timer_new();
    sql_run(source->address, "CREATE PUBLICATION builtin FOR TABLES IN SCHEMA public");
    sql_session_run(session,
                    "CREATE SUBSCRIPTION builtin CONNECTION '%s' PUBLICATION builtin"
                    " WITH (binary = %s, synchronous_commit = off)",
                    source->far_address,
                    run->version >= FIRST_VERSION_WITH_BINARY_SYNC ? "on" : "off");
    while (sql_session_value(
               session, "SELECT bool_and(srsubstate IN ('s', 'r')) FROM pg_subscription_rel")[0] !=
           't')
        g_usleep(G_USEC_PER_SEC / 50);
    double seconds = g_timer_elapsed(timer, NULL);
    sql_session_run(session, "DROP SUBSCRIPTION builtin");
    sql_run(source->address, "DROP PUBLICATION builtin");
    PQfinish(session);
    return seconds;
}

static void race(const struct run *run, struct shape shape, const char *name)
{
    static const char *const contenders[] = {"Tailrace", "built-in"};
    report_progress("load, %s", name);
    struct database source = make_database(run, shape, true);
    const char *digest = database_digest(&source);
    unsigned count = run->alone ? 1 : 2;
    struct samples times[2] = {0};
    for (unsigned turn = 0; turn < run->rounds * count; turn++) {
        unsigned who = (turn + turn / count) % count;
        struct database target = make_database(run, shape, false);
        double seconds = (who == 0 ? time_tailrace : time_builtin)(run, &source, &target);
        report_progress("  %-9s %6.2f s", contenders[who], seconds);
        samples_add(&times[who], seconds);
        database_verify(&target, digest);
        database_end(&target);
    }
    database_end(&source);
    for (unsigned who = 0; who < count; who++)
        report_add(run->report, median_figure(&times[who], "s", 2), "load, %s: %s", name,
                   contenders[who]);
    if (!run->alone)
        report_add(run->report,
                   with_goal(ratio_figure(samples_median(&times[1]), samples_median(&times[0])),
                             GOAL_OVER, LOAD_GOAL),
                   "load, %s: Tailrace over built-in", name);
}

static struct shape large_table(const struct run *run)
{
    return (struct shape){1, run->backlog != 0 ? run->backlog
                                               : LARGE_ROWS / (run->quick ? QUICK_DIVISOR : 1U)};
}

void benchmark_load(const struct run *run)
{
    g_autofree char *name = g_strdup_printf("one table of %u rows", large_table(run).rows);
    race(run, large_table(run), name);
}

void benchmark_load_small(const struct run *run)
{
    struct shape shape = {SMALL_TABLES / (run->quick ? QUICK_DIVISOR : 1U), SMALL_ROWS};
    g_autofree char *name = g_strdup_printf("%u tables of %u rows", shape.tables, shape.rows);
    race(run, shape, name);
}

/* Both ways, as the link counts it: after compression, with its own packets. */
static double bytes_on_link(const struct cluster *cluster)
{
    const json_t *status = cluster_json(cluster, 0, "status");
    return strtod(report_at(status, "links/0/bytes_sent"), NULL) +
           strtod(report_at(status, "links/0/bytes_received"), NULL);
}

void benchmark_diff(const struct run *run)
{
    struct shape shape = large_table(run);
    report_progress("diff, %u rows", shape.rows);
    struct database source = make_database(run, shape, true);
    struct database target = make_database(run, shape, false);
    struct cluster *cluster = nodes_new(run, &source, &target, OVER_MEMIF);
    double loaded = bytes_on_link(cluster);
    g_autofree char *key = g_strdup_printf("id=%u", shape.rows / 3);
    sql_run(target.address, "UPDATE t1 SET note = 'x' || substr(note, 2) WHERE %s", key);
    database_settle(&target);
    double before = bytes_on_link(cluster);
    g_autoptr(GTimer) timer = g_timer_new();
    const json_t *report = cluster_json(cluster, 1, "diff");
    double seconds = g_timer_elapsed(timer, NULL);
    double bytes = bytes_on_link(cluster) - before;
    if (!g_str_equal(report_at(report, "comparisons/0/differences/0/rows/0/key"), key) ||
        report_at(report, "comparisons/0/differences/0/rows/1")[0] != '\0')
        test_abort("diff did not find just the row with %s: %s", key, report_at(report, ""));
    report_add(run->report, (struct figure){.unit = "s", .decimals = 2, .value = seconds},
               "diff, one byte in %u rows: time", shape.rows);
    report_add(run->report, (struct figure){.unit = "kB", .value = bytes / 1000},
               "diff, one byte in %u rows: sent", shape.rows);
    report_add(run->report,
               with_goal((struct figure){.unit = "%", .decimals = 3, .value = 100 * bytes / loaded},
                         GOAL_UNDER, DIFF_GOAL_PERCENT),
               "diff, one byte in %u rows: share of what their load sent", shape.rows);
    cluster_command(cluster, 0, "repair", "--yes");
    nodes_finish(cluster, &source, &target);
}
