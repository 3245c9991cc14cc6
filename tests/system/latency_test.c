/* Latencies, counters and their history. */
#include <math.h>
#include <signal.h>

#include "tests/system/company.h"
#include "tests/system/shop.h"

#define FLOW "subscriptions/0/"
#define DELAY_SECONDS 1.5

static const char *const stages[] = {"capture", "capture_transaction", "queue", "apply"};

static double gain(const json_t *before, const json_t *after, const char *latency,
                   const char *member)
{
    const char *path = text_of(FLOW "latencies/%s/%s", latency, member);
    return report_number_at(after, path) - report_number_at(before, path);
}

static const json_t *settled_status(const struct shop *shop)
{
    cluster_wait(shop->cluster);
    return cluster_json(shop->cluster, 0, "status");
}

/* One transaction has been held up in that stage. The others' shares are bounded by it, and not by
 * the clock, since the machine may be busy. */
static void expect_delay_in(const struct shop *shop, const json_t *before, size_t stage)
{
    const json_t *after = settled_status(shop);
    double sum = 0;
    for (size_t index = 0; index < G_N_ELEMENTS(stages); index++) {
        double seconds = gain(before, after, stages[index], "sum_seconds");
        cr_assert_eq(gain(before, after, stages[index], "count"), 1);
        cr_assert(index == stage ? seconds >= 0.9 * DELAY_SECONDS
                                 : seconds < gain(before, after, stages[stage], "sum_seconds"),
                  "%s took %f s of a delay in %s", stages[index], seconds, stages[stage]);
        sum += seconds;
    }
    cr_assert_float_eq(gain(before, after, "total", "sum_seconds"), sum, 1e-4);
    cr_assert_float_eq(gain(before, after, "end_to_end", "sum_seconds"),
                       sum - gain(before, after, "capture", "sum_seconds"), 1e-4);
}

static void delay(void)
{
    g_usleep((gulong)(DELAY_SECONDS * G_USEC_PER_SEC));
}

static void delay_by_freezing(const struct shop *shop)
{
    const json_t *before = settled_status(shop);
    child_signal(EAST(shop->cluster)->process, SIGSTOP);
    shop_trade(shop);
    delay();
    child_signal(EAST(shop->cluster)->process, SIGCONT);
    expect_delay_in(shop, before, 0);
}

static void delay_by_pause(const struct shop *shop)
{
    const json_t *before = settled_status(shop);
    cluster_command(shop->cluster, 0, "pause", "link");
    shop_trade(shop);
    delay();
    cluster_command(shop->cluster, 0, "resume");
    expect_delay_in(shop, before, 2);
}

static void delay_by_lock(const struct shop *shop)
{
    const json_t *before = settled_status(shop);
    PGconn *holder = sql_connect(shop->target);
    sql_session_run(holder, "BEGIN; SELECT FROM orders WHERE id = 1 FOR UPDATE");
    shop_trade(shop);
    await_lock_wait(shop->target);
    delay();
    cr_assert_geq(report_number_at(cluster_json(shop->cluster, 0, "status"), FLOW "lag_seconds"),
                  DELAY_SECONDS);
    PQfinish(holder);
    expect_delay_in(shop, before, 3);
}

/* A queue that holds an older transaction takes only part of a large one. */
static void delay_by_full_queue(const struct shop *shop)
{
    const json_t *before = settled_status(shop);
    cluster_command(shop->cluster, 0, "set", "queue_limit", "1MB");
    cluster_command(shop->cluster, 0, "pause", "link");
    shop_trade(shop);
    sql_run(shop->source,
            "INSERT INTO orders SELECT -g, 0, repeat('x', 1000) FROM generate_series(1, 5000) g");
    cluster_await(shop->cluster, "nodes/0/capture/queue/full", "true");
    delay();
    cluster_command(shop->cluster, 0, "set", "queue_limit", "default");
    cluster_command(shop->cluster, 0, "resume");
    const json_t *after = settled_status(shop);
    cr_assert_geq(gain(before, after, "capture_transaction", "sum_seconds"), DELAY_SECONDS);
    cr_assert_lt(gain(before, after, "capture", "sum_seconds"),
                 gain(before, after, "capture_transaction", "sum_seconds"));
}

static void delay_each_stage(const char *log)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, "SELECT", text_of("log = %s", log), "");
    shop_trade(&shop);
    delay_by_freezing(&shop);
    delay_by_pause(&shop);
    delay_by_lock(&shop);
    delay_by_full_queue(&shop);
    assert_contains(cluster_command(shop.cluster, 0, "status"), "END TO END");
    cluster_finish(shop.cluster);
}

Test(latency, a_delay_in_each_stage_shows_in_that_one)
{
    delay_each_stage("files");
    if (test_full())
        delay_each_stage("pgoutput");
}

Test(latency, clocks_that_differ_are_corrected_for)
{
    struct shop shop = shop_between(OVER_SOCKETS, server_new(), server_new());
    shift_clock("+1000");
    server_restart(shop.server);
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    shift_clock(NULL); /* A sanitizer must be the first to catch those calls. */
#else
    shift_clock("-300");
#endif
    cluster_start(shop.cluster, EAST(shop.cluster));
    shift_clock(NULL);
    cluster_start(shop.cluster, WEST(shop.cluster));
    for (int look = 0;
         fabs(report_number_at(settled_status(&shop), FLOW "clock_offset_seconds") - 1000) > 0.1;
         look++) {
        cr_assert_lt(look, TEST_PATIENCE_SECONDS);
        g_usleep(G_USEC_PER_SEC / 2);
    }
    shop_trade(&shop);
    delay_by_pause(&shop);
    delay_by_lock(&shop);
    cr_assert_lt(report_number_at(settled_status(&shop), FLOW "latencies/total/sum_seconds"), 100);
    cluster_finish(shop.cluster);
}

Test(latency, an_idle_source_beats_and_the_history_keeps_what_it_should)
{
    struct shop shop = shop_between(ONE_PROCESS, server_new(), server_new());
    shop.cluster->settings = "heartbeat = 1s\nmonitor_interval = 1s\nmonitor_retention = 2h";
    EAST(shop.cluster)->settings = test_seed() % 2 == 0 ? "log = files" : "log = pgoutput";
    cluster_write(shop.cluster);
    cluster_start(shop.cluster, NULL);
    cluster_wait(shop.cluster);
    sql_run(shop.target,
            "INSERT INTO tailrace.monitor SELECT 'shop', 'orders', t - interval '1 min', t, "
            "'replicating', 7, 700,"
            " total_seconds, 0, 0, 0, 0, 0, 0, total_seconds, NULL, ARRAY[weight] FROM (VALUES"
            " (now() - interval '3 h', 1, 1), (now() - interval '90 min', 1, 1), (now() - interval "
            "'80 min', 5, 3)) old (t, total_seconds, weight)");
    sql_await(shop.target, "SELECT count(heartbeat_seconds) >= 3 FROM tailrace.monitor");
    assert_value(shop.target, "2", "SELECT count(*) FROM tailrace.monitor WHERE rows = 700");
    for (int trade = 0; trade < 3; trade++)
        shop_trade(&shop);
    sql_await(shop.target, "SELECT sum(rows) = 1406 AND sum(transactions) = 17 AND bool_or(capture "
                           "->> 'rows' = '6') FROM tailrace.monitor");
    cluster_finish(shop.cluster);

    const json_t *recent = cluster_json(shop.cluster, 0, "history", "--limit", "1");
    cr_assert_str_eq(report_at(recent, "history/0/rows"), "6");
    cr_assert_gt(report_number_at(recent, "history/0/total_99_seconds"), 0);
    const char *then =
        sql_value(shop.target, "SELECT to_char(now() + interval '1 h', 'YYYY-MM-DD HH24:MI+02')");
    const json_t *old = cluster_json(shop.cluster, 0, "history", "--since", "1 day", "--until",
                                     then, "--limit", "1");
    cr_assert_str_eq(report_at(old, "history/0/rows"), "1400");
    cr_assert_eq(report_number_at(old, "history/0/total_seconds"), 4);
    assert_contains(cluster_command(shop.cluster, 0, "history"), "PEAK LAG");
    assert_contains(cluster_command(shop.cluster, 0, "history", "--since", "2001-02-02", "--until",
                                    "2001-02-03"),
                    "no figures");
    assert_contains(cluster_command(shop.cluster, 2, "history", "--since", "noon"),
                    "is not a time");
}

Test(latency, the_source_knows_the_lag_of_a_target_that_gets_nothing)
{
    struct shop shop = shop_running_apart(OVER_SOCKETS, "SELECT", "queue_limit = 64MB", "");
    cluster_stop(shop.cluster, WEST(shop.cluster));
    struct child *writer = shop_keep_writing(
        shop.server, shop.source, 100, "UPDATE orders SET note = repeat('x', 1000) WHERE id = :n;");
    /* The first forecast may be from before the writer's start. */
    const char *path = "nodes/0/capture/queue/seconds_until_full";
    double seconds = 100000;
    for (int tries = 0; tries < 100 && seconds >= 100000; tries++, g_usleep(100000))
        seconds = report_number_at(cluster_await(shop.cluster, path, "."), path);
    cr_assert(seconds > 100 && seconds < 100000, "%f", seconds);
    cr_assert_gt(
        report_number_at(cluster_await(shop.cluster, FLOW "lag_seconds", "."), FLOW "lag_seconds"),
        2);
    assert_contains(cluster_command(shop.cluster, 0, "status"), "(full in ");
    pgbench_stop(writer, shop.source);
    cluster_start(shop.cluster, WEST(shop.cluster));
    cluster_finish(shop.cluster);
}

Test(latency, each_counter_counts_its_own)
{
    struct shop shop =
        shop_running_apart(ONE_PROCESS, "CREATE TABLE bulk (id int PRIMARY KEY, v text)", "",
                           "ok_sqlstates = 23514\napply_memory = 16MB\n[table orders]\nfilter = id "
                           "> 0\ndeletes = suppress\n");
    sql_run(shop.target, "ALTER TABLE orders ADD CHECK (amount >= 0)");
    sql_run(shop.source,
            "INSERT INTO orders VALUES (-1), (-2), (-3); DELETE FROM orders WHERE id IN (1, 2)");
    sql_run(shop.source, "INSERT INTO orders VALUES (200, -1)");
    sql_run(
        shop.source,
        "SELECT pg_logical_emit_message(true, 'tailrace', 'ignore'); INSERT INTO bulk VALUES (0)");
    cluster_wait(shop.cluster);
    sql_run(shop.source,
            "INSERT INTO bulk SELECT g, repeat('x', 1000) FROM generate_series(1, 9000) g");
    cluster_wait(shop.cluster);
    const json_t *status = cluster_await(shop.cluster, FLOW "tolerated_errors", "1");
    static const char *const counts[][2] = {{"nodes/0/capture/ignored_transactions", "1"},
                                            {"nodes/0/capture/spilled_transactions", "1"},
                                            {"nodes/0/capture/largest_transaction_rows", "9000"},
                                            {"nodes/0/capture/sending/0/filtered_rows", "3"},
                                            {"nodes/0/capture/sending/0/suppressed_rows", "2"},
                                            {FLOW "unapplied_rows", "1"},
                                            {FLOW "open_exceptions", "1"},
                                            {FLOW "oversized_transactions", "1"},
                                            {FLOW "deadlock_retries", "0"}};
    for (size_t index = 0; index < G_N_ELEMENTS(counts); index++)
        cr_expect_str_eq(report_at(status, counts[index][0]), counts[index][1], "%s is %s",
                         counts[index][0], report_at(status, counts[index][0]));
    cr_assert_gt(report_number_at(status, FLOW "serialized_transactions"), 0);
    cr_assert_gt(report_number_at(status, FLOW "idle_seconds"), 0);
    assert_value(shop.source, "t", "SELECT '%s' BETWEEN now() - interval '1 min' AND now()",
                 report_at(status, FLOW "applied_as_of"));
    cluster_stop(shop.cluster, NULL);
}
