/* A publication through kills, faults, snapshots and moves. */
#include <glob.h>
#include <sys/stat.h>

#include "tests/system/events.h"
#include "tests/system/instances.h"
#include "tests/system/journey.h"

#define COUNTERS \
    "CREATE TABLE tally (id int PRIMARY KEY, n bigint); INSERT INTO tally VALUES (1, 0);"

/* Requires that the table's events count up by one, and returns the last number. */
static long count_up(const char *path, const char *table)
{
    long last = 0;
    for (char **line = events_lines(path); *line != NULL; line++) {
        json_auto_t *message = json_loads(*line, 0, NULL);
        json_auto_t *events = json_object_get(message, "events") != NULL
                                  ? json_incref(json_object_get(message, "events"))
                                  : json_pack("[O]", message);
        cr_assert_not_null(events, "this is no JSON: %s", *line);
        for (size_t index = 0; index < json_array_size(events); index++) {
            const json_t *event = json_array_get(events, index);
            const json_t *name = json_object_get(json_object_get(event, "source"), "table");
            long number = json_integer_value(json_object_get(json_object_get(event, "after"), "n"));
            if (g_strcmp0(json_string_value(name), table) == 0 && number != ++last)
                cr_assert_fail("%s has %ld where %ld belongs", table, number, last);
        }
    }
    return last;
}

static size_t count_files(const char *pattern)
{
    glob_t files = {0};
    glob(pattern, 0, NULL, &files);
    size_t count = files.gl_pathc;
    globfree(&files);
    return count;
}

static void await_events(const struct cluster *cluster, unsigned long count)
{
    cluster_await_above(cluster, "publications/0/events", count - 1);
}

static void kill_often(struct cluster *cluster, unsigned kills)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    for (; kills > 0; kills--) {
        await_events(cluster, 1);
        g_usleep((gulong)g_rand_int_range(random, 0, 60000));
        cluster_kill(cluster, NULL);
        cluster_start(cluster, NULL);
    }
}

Test(publishing, files_have_each_change_once_and_in_order_through_kills)
{
    struct shop shop = events_shop(
        FEED_TO_FILE "rotate_size = 200kB\n"
                     "[publication whole]\nsource = east\ntables = public.*\n"
                     "sink = file:whole\nmessages = transaction\nmessage_limit = 30kB\n");
    sql_run(shop.source, COUNTERS "CREATE TABLE ledger (n bigint PRIMARY KEY)");
    events_start(&shop);
    /* One in 50 is large enough to travel in pieces. */
    const char *script = scratch_write(
        "script", "\\set size case when random(1, 50) = 1 then 6000 else 2 end\n"
                  "WITH t AS (UPDATE tally SET n = n + :size RETURNING n)"
                  " INSERT INTO ledger SELECT generate_series(n - :size + 1, n) FROM t\n");
    struct child *writer =
        child_start(.arguments = STRINGS(server_program(shop.server, "pgbench"), "-n", "-R",
                                         test_light() ? "40" : "150", "-T", "600", "-f", script,
                                         shop.source));
    kill_often(shop.cluster, test_full() ? 60 : 12);
    pgbench_stop(writer, shop.source);
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, NULL);
    assert_value(shop.source, text_of("%ld", count_up(events_path(&shop), "ledger")),
                 "SELECT n FROM tally");
    assert_value(shop.source,
                 text_of("%ld", count_up(cluster_path(shop.cluster, "whole"), "ledger")),
                 "SELECT n FROM tally");
    cr_assert_gt(count_files(text_of("%s.*", events_path(&shop))), 3);
}

Test(publishing, a_standby_and_then_a_mirror_go_on_in_the_same_file)
{
    struct shop shop = shop_new(OVER_SOCKETS);
    shop_configure(&shop, "exclude = tally\n" FEED_TO_FILE "rotate_size = 50kB\n");
    struct cluster *cluster = shop.cluster;
    struct cluster_node *mirror = cluster_add_mirror(cluster, EAST(cluster), "spare");
    cluster_add_etcd(cluster);
    sql_run(shop.source, COUNTERS);
    events_start(&shop);
    struct child *writer = shop_keep_writing(shop.server, shop.source, 1,
                                             "UPDATE tally SET n = n + 1;\n\\sleep 2 ms\n");
    struct child *standby = cluster_start_standby(cluster, EAST(cluster));
    await_events(cluster, 200);
    cluster_kill(cluster, EAST(cluster));
    EAST(cluster)->process = standby;
    node_expect_log(EAST(cluster), "[running]");
    cluster_await_instance(cluster, mirror, "synchronous");
    await_events(cluster, 200);
    cluster_kill(cluster, EAST(cluster));
    cluster_await_instance(cluster, mirror, "active");
    await_events(cluster, 200);
    pgbench_stop(writer, shop.source);
    cluster_wait(cluster);
    cluster_stop(cluster, mirror);
    cluster_stop(cluster, WEST(cluster));
    assert_value(shop.source, text_of("%ld", count_up(events_path(&shop), "tally")),
                 "SELECT n FROM tally");
}

Test(publishing, a_snapshot_goes_on_after_a_kill_and_repeats_no_row)
{
    struct shop shop = events_shop(FEED_TO_FILE "snapshot = initial\nrotate_size = 4MB\n");
    long rows = test_light() ? 100000 : 300000;
    sql_run(shop.source,
            "DROP TABLE orders; CREATE TABLE ledger (n bigint, kind text, PRIMARY KEY (kind, n));"
            "INSERT INTO ledger SELECT g, 'it''s ' || g / 70000 FROM generate_series(%ld, 1, -1) g",
            rows);
    cluster_start(shop.cluster, NULL);
    for (int64_t start = g_get_monotonic_time();
         count_files(text_of("%s.*", events_path(&shop))) < 2; g_usleep(1000))
        cr_assert_lt(g_get_monotonic_time() - start, TEST_PATIENCE_SECONDS * G_TIME_SPAN_SECOND);
    cluster_kill(shop.cluster, NULL);
    events_start(&shop);
    long again =
        strtol(report_at(cluster_json(shop.cluster, 0, "status"), "publications/0/snapshot_rows"),
               NULL, 10);
    cr_assert(again > 0 && again < rows, "%ld rows were read after the kill", again);
    cluster_stop(shop.cluster, NULL);
    cr_assert_eq(count_up(events_path(&shop), "ledger"), rows);
}

Test(publishing, snapshots_among_changes_rebuild_the_tables)
{
    struct shop shop = events_shop(FEED_TO_FILE "snapshot = initial\nwrapper = yes\n");
    shop_run_on_both(&shop, "CREATE TABLE loose (a int, b int)");
    sql_run(shop.source, "INSERT INTO loose SELECT g %% 7, g FROM generate_series(1, 200) g");
    struct child *writer =
        shop_keep_writing(shop.server, shop.source, 100,
                          "UPDATE orders SET amount = amount + 1 WHERE id = :n; DELETE FROM orders "
                          "WHERE id = 101 - :n;\n"
                          "INSERT INTO orders VALUES (:n, 0, 'again') ON CONFLICT DO NOTHING;\n"
                          "UPDATE loose SET a = a + 1 WHERE b = :n;\n\\sleep 10 ms\n");
    events_start(&shop);
    assert_contains(cluster_command(shop.cluster, 0, "snapshot", "feed"), "the rows of 2 tables");
    kill_often(shop.cluster, 2);
    cluster_wait(shop.cluster);
    sql_run(shop.source,
            "SELECT pg_logical_emit_message(true, 'tailrace', 'snapshot loose publication=feed')");
    cluster_wait(shop.cluster);
    pgbench_stop(writer, shop.source);
    cluster_wait(shop.cluster);
    assert_contains(cluster_command(shop.cluster, 1, "snapshot", "feed", "lose"),
                    "matches no table");
    assert_contains(cluster_command(shop.cluster, 2, "snapshot", "fed"), "did you mean feed?");
    cluster_stop(shop.cluster, NULL);
    const char *text = file_text(events_path(&shop));
    assert_contains(text, "\"snapshot\":\"true\"");
    assert_contains(text, "\"snapshot\":\"incremental\"");
    events_replay(events_path(&shop), shop.target, REPLAY_BY_UPSERTS);
    cluster_require_equal(shop.cluster, shop.source, shop.target);
}

Test(publishing, a_broken_sink_holds_back_only_itself)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_configure(&shop, "[publication broken]\nsource = east\ntables = public.*\nsink = "
                          "file:absent/events\n" FEED_TO_FILE);
    assert_contains(cluster_command(shop.cluster, 0, "check"),
                    "publication broken will wait for its sink");
    cluster_start(shop.cluster, NULL);
    shop_expect_stop(&shop, "absent/events: No such file", "create its folder");
    cluster_await(shop.cluster, "publications/1/state", "publishing");
    sql_run(shop.source, "DELETE FROM orders WHERE id < 4");
    sql_await(shop.target, "SELECT count(*) = 97 FROM orders");
    cluster_await(shop.cluster, "publications/1/events", "3");
    cr_assert_str_eq(report_at(cluster_poll_status(shop.cluster), "publications/0/state"),
                     "stopped");

    cr_assert_eq(mkdir(cluster_path(shop.cluster, "absent"), 0755), 0);
    cluster_finish(shop.cluster);
    cr_assert_eq(events_check_json(cluster_path(shop.cluster, "absent/events")), 3);
}

Test(publishing, a_full_disk_loses_and_repeats_nothing)
{
    require_root();
    struct cluster_node disk = {.name = "sink", .data_dir = scratch_path("sink")};
    const char *folder = node_give_disk(&disk, 16);
    const char *path = text_of("%s/events", folder);
    const char *ballast = text_of("%s/ballast", folder);
    child_check(.arguments = STRINGS("fallocate", "--length", "7M", ballast));
    struct shop shop = events_shop(text_of(FEED "sink = file:%s\n", path));
    sql_run(shop.source, "CREATE TABLE ledger (n bigint PRIMARY KEY)");
    events_start(&shop);
    sql_run(shop.source, "INSERT INTO ledger SELECT generate_series(1, 26000)");
    shop_expect_stop(&shop, "No space left", "make room");
    cr_assert_eq(unlink(ballast), 0);
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, NULL);
    cr_assert_eq(count_up(path, "ledger"), 26000);
}

Test(publishing, stdout_gets_the_lines_and_one_that_is_not_read_stops_nothing_else)
{
    struct shop shop = shop_new(ONE_PROCESS);
    shop_configure(&shop, FEED "sink = stdout\n");
    events_start(&shop);
    sql_run(shop.source, "DELETE FROM orders WHERE id < 4");
    cluster_wait(shop.cluster);
    cr_assert_eq(
        events_check_json(scratch_write("output", child_output(EAST(shop.cluster)->process))), 3);
    cluster_stop(shop.cluster, NULL);

    const char *pipe = scratch_path("pipe");
    cr_assert_eq(mkfifo(pipe, 0600), 0);
    struct child *node = child_start(.arguments = STRINGS("sh", "-c", "exec \"$0\" run 1<>\"$1\"",
                                                          TAILRACE_PROGRAM, pipe),
                                     .folder = shop.cluster->folder);
    sql_run(shop.source, "INSERT INTO orders SELECT generate_series(1001, 3000)");
    sql_await(shop.target, "SELECT count(*) = 2097 FROM orders");
    assert_contains(cluster_command(shop.cluster, 1, "wait", "--timeout", "1"), "publication feed");
    cluster_await(shop.cluster, "publications/0/state", "retrying");
    child_signal(node, SIGTERM);
    cluster_collect(shop.cluster, node, 0);

    events_start(&shop);
    cr_assert_eq(
        events_check_json(scratch_write("output", child_output(EAST(shop.cluster)->process))),
        2000);
    cluster_stop(shop.cluster, NULL);
}

Test(publishing, a_pause_lasts_and_a_purged_queue_is_filled_again)
{
    struct shop shop = events_shop(FEED_TO_FILE);
    events_start(&shop);
    cluster_command(shop.cluster, 0, "pause", "publication", "feed");
    sql_run(shop.source, "DELETE FROM orders WHERE id = 1");
    cluster_stop(shop.cluster, NULL);
    cluster_start(shop.cluster, NULL);
    assert_contains(cluster_command(shop.cluster, 1, "wait", "--timeout", "2"), "is paused");
    cr_assert_str_empty(file_text(events_path(&shop)));
    cluster_command(shop.cluster, 0, "queue", "purge", "publish-feed", "--yes");
    cluster_command(shop.cluster, 0, "queue", "purge", "send", "--yes");
    cluster_command(shop.cluster, 0, "resume");
    cr_assert_str_eq(events_summary(&shop, 0), "d orders {'id':1} null\n");
    node_expect_log(EAST(shop.cluster), "again, from the WAL");
    cluster_stop(shop.cluster, NULL);
}

static struct shop shop_after_a_gap(const char *sections, bool loses_data_dir)
{
    struct shop shop = events_shop(sections);
    events_start(&shop);
    sql_run(shop.source, "DELETE FROM orders WHERE id = 1");
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, NULL);
    sql_run(shop.source, "DELETE FROM orders WHERE id > 2");
    if (loses_data_dir) {
        node_delete_data_dir(EAST(shop.cluster));
        cluster_start(shop.cluster, NULL);
    } else {
        cluster_start_as(shop.cluster, "run", "--cold", "--yes");
    }
    return shop;
}

Test(publishing, lost_changes_are_replaced_by_a_truncate_and_the_rows)
{
    static const char replacement[] =
        "t orders null null\nr orders null {'id':2,'amount':2,'note':'first'}\n";
    struct shop shop = shop_after_a_gap(FEED_TO_FILE, true);
    cr_assert_str_eq(events_summary(&shop, 1), replacement);
    node_expect_log(EAST(shop.cluster), "[events_lost]");
    cluster_stop(shop.cluster, NULL);

    shop = shop_after_a_gap(FEED_TO_FILE "reload = manual\n", false);
    shop_expect_stop(&shop, "every table lost changes", "tailrace snapshot feed");
    cluster_command(shop.cluster, 0, "snapshot", "feed");
    cr_assert_str_eq(events_summary(&shop, 1), replacement);
    cluster_stop(shop.cluster, NULL);
}

Test(publishing, a_snapshot_truncates_a_partitioned_table_once_and_by_its_name)
{
    struct shop shop = events_shop(
        FEED_TO_FILE
        "snapshot_life = 1ms\n"
        "[publication bare]\nsource = east\ntables = p\nsink = file:bare\ntruncates = no\n");
    sql_run(shop.source, "CREATE TABLE p (n int) PARTITION BY LIST (n);"
                         "CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);"
                         "CREATE TABLE p2 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1), (2)");
    events_start(&shop);
    cluster_command(shop.cluster, 0, "snapshot", "feed", "p2");
    cluster_command(shop.cluster, 0, "snapshot", "bare", "p2");
    cr_assert_str_eq(events_summary(&shop, 0),
                     "t p null null\nr p null {'n':1}\nr p null {'n':2}\n");
    cr_assert_eq(events_check_json(cluster_path(shop.cluster, "bare")), 1);
    cluster_stop(shop.cluster, NULL);
}

Test(publishing, a_snapshot_that_is_owed_follows_a_rename)
{
    struct shop shop = events_shop(FEED_TO_FILE "[table u]\nomit = b\n");
    sql_run(shop.source, "CREATE TABLE u (a int PRIMARY KEY, b int)");
    events_start(&shop);
    sql_run(shop.source, "ALTER TABLE u RENAME b TO c");
    sql_run(shop.source, "INSERT INTO u VALUES (1, 2)");
    shop_expect_stop(&shop, "public.u", "no such column");
    sql_run(shop.source, "ALTER TABLE u RENAME TO v");
    cr_assert_str_eq(events_summary(&shop, 0), "t v null null\nr v null {'a':1,'c':2}\n");
    cluster_stop(shop.cluster, NULL);
}

Test(publishing, no_event_goes_into_a_deleted_file_or_one_of_other_text)
{
    struct shop shop = events_shop(FEED_TO_FILE);
    file_write(events_path(&shop), "notes\n");
    assert_contains(cluster_command(shop.cluster, 0, "check"), "has other text than events");
    cluster_start(shop.cluster, NULL);
    shop_expect_stop(&shop, "has other text than events", "move it away");
    cr_assert_str_eq(file_text(events_path(&shop)), "notes\n");
    for (int id = 1; id <= 2; id++) {
        cr_assert_eq(unlink(events_path(&shop)), 0);
        sql_run(shop.source, "DELETE FROM orders WHERE id = %d", id);
        cr_assert_str_eq(events_summary(&shop, 0), text_of("d orders {'id':%d} null\n", id));
    }
    cluster_stop(shop.cluster, NULL);
}

Test(publishing, one_that_is_added_or_taken_out_leaves_the_others_alone)
{
    struct shop shop = shop_running(ONE_PROCESS);
    const char *without = shop.cluster->subscriptions;
    for (unsigned round = 1; round <= 2; round++) {
        sql_run(shop.source, "DELETE FROM orders WHERE id = 50 + %u", round);
        shop_configure(&shop, FEED_TO_FILE);
        cluster_command(shop.cluster, 0, "reconfigure", "--yes");
        cluster_wait(shop.cluster);
        sql_run(shop.source, "DELETE FROM orders WHERE id = %u", round);
        cr_assert_str_eq(events_summary(&shop, round - 1),
                         text_of("d orders {'id':%u} null\n", round));
        shop.cluster->subscriptions = without;
        cluster_write(shop.cluster);
        assert_contains(cluster_command(shop.cluster, 0, "reconfigure", "--yes"),
                        "deletes its queue of publication feed");
        cluster_wait(shop.cluster);
        cr_assert_eq(count_files(text_of("%s/queues/publish-*", EAST(shop.cluster)->data_dir)), 0);
    }
    cluster_finish(shop.cluster);
}

Test(publishing, one_that_a_start_was_without_comes_back_with_its_queue_and_a_gap)
{
    struct shop shop = shop_new(ONE_PROCESS);
    const char *without = shop.cluster->subscriptions;
    shop_configure(&shop, FEED_TO_FILE);
    const char *with = shop.cluster->subscriptions;
    events_start(&shop);
    cluster_command(shop.cluster, 0, "pause", "publication");
    sql_run(shop.source, "DELETE FROM orders WHERE id = 1");
    cluster_await_above(shop.cluster, "publications/0/queue/messages", 0);
    sql_await(shop.target, "SELECT count(*) = 99 FROM orders");
    cluster_stop(shop.cluster, NULL);
    shop.cluster->subscriptions = without;
    events_start(&shop);
    sql_run(shop.source, "DELETE FROM orders WHERE id > 2");
    cluster_finish(shop.cluster);
    shop.cluster->subscriptions = with;
    cluster_write(shop.cluster);
    cluster_command(shop.cluster, 0, "resume");
    events_start(&shop);
    cr_assert_str_eq(events_summary(&shop, 0),
                     "d orders {'id':1} null\nt orders null null\n"
                     "r orders null {'id':2,'amount':2,'note':'first'}\n");
    cluster_finish(shop.cluster);
}

Test(publishing, a_table_that_is_added_gets_a_snapshot_which_holds_no_change_back)
{
    struct shop shop = events_shop(FEED_TO_FILE "snapshot = initial\nexclude = late\n");
    sql_run(shop.source, "CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1)");
    events_start(&shop);
    PGconn *job = sql_connect(server_connection_string(shop.server, "postgres"));
    sql_session_run(job, "BEGIN; CREATE TABLE unfinished ()");
    shop.cluster->subscriptions = FEED_TO_FILE "snapshot = initial\n";
    cluster_write(shop.cluster);
    cluster_command(shop.cluster, 0, "reconfigure", "--yes");
    cluster_await_problem(shop.cluster, "retrying", "its snapshot waits for the open transaction");
    sql_run(shop.source, "DELETE FROM orders WHERE id = 1");
    await_events(shop.cluster, 1);
    PQfinish(job);
    cr_assert_str_eq(events_summary(&shop, SHOP_FIRST_ROWS),
                     "d orders {'id':1} null\nr late null {'id':1}\n");
    cluster_stop(shop.cluster, NULL);
}

Test(publishing, a_file_gets_no_event_again_after_a_restore)
{
    struct shop shop = events_shop(FEED_TO_FILE "rotate_size = 10kB\n");
    sql_run(shop.source, "CREATE TABLE ledger (n bigint PRIMARY KEY);"
                         "SELECT pg_create_physical_replication_slot('keeps_wal', true)");
    events_start(&shop);
    cluster_command(shop.cluster, 0, "-n", "east", "backup", "backup");
    sql_run(shop.source, "INSERT INTO ledger SELECT generate_series(1, 100)");
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, NULL);
    sql_run(shop.source, "INSERT INTO ledger SELECT generate_series(101, 110)");
    cluster_command(shop.cluster, 0, "-n", "east", "restore", "backup", "--yes");
    events_start(&shop);
    cluster_stop(shop.cluster, NULL);
    cr_assert_eq(count_up(events_path(&shop), "ledger"), 110);
}

/* ---- Debezium's slot ---- */

static struct shop shop_with_a_connector(const char *node, const char *settings)
{
    struct shop shop = events_shop(text_of(FEED_TO_FILE "%s", settings));
    EAST(shop.cluster)->settings = node;
    cluster_write(shop.cluster);
    sql_run(shop.source, "CREATE PUBLICATION dbz_publication FOR ALL TABLES");
    sql_run(shop.source, "SELECT pg_create_logical_replication_slot('debezium', 'pgoutput')");
    PGconn *straddler = sql_connect(shop.source);
    sql_session_run(straddler, "BEGIN; DELETE FROM orders WHERE id = 3");
    sql_run(shop.source, "DELETE FROM orders WHERE id = 1");
    sql_run(shop.source,
            "SELECT count(*) FROM pg_logical_slot_get_binary_changes('debezium', NULL, NULL,"
            " 'proto_version', '1', 'publication_names', 'dbz_publication')");
    sql_run(shop.source, "DELETE FROM orders WHERE id = 2; SELECT pg_switch_wal()");
    sql_session_run(straddler, "COMMIT; CHECKPOINT");
    PQfinish(straddler);
    return shop;
}

static void require_no_gap(const struct shop *shop, unsigned first)
{
    sql_run(shop->source, "DELETE FROM orders WHERE id = 4");
    cr_assert_str_eq(events_summary(shop, first),
                     "d orders {'id':2} null\nd orders {'id':3} null\nd orders {'id':4} null\n");
    cluster_stop(shop->cluster, NULL);
}

Test(publishing, goes_on_in_debeziums_slot)
{
    struct shop shop = shop_with_a_connector("slot = debezium\npublication = dbz_publication", "");
    events_start(&shop);
    require_no_gap(&shop, 0);
}

Test(publishing, goes_on_in_the_wal_from_where_debeziums_slot_stands)
{
    struct shop shop = shop_with_a_connector("log = pgoutput", "take_over = debezium\n");
    assert_contains(cluster_command(shop.cluster, 1, "check"), "give node east `slot = debezium`");
    EAST(shop.cluster)->settings = "";
    events_start(&shop);
    sql_run(shop.source, "SELECT pg_drop_replication_slot('debezium')");
    cluster_stop(shop.cluster, NULL);
    cluster_command(shop.cluster, 0, "check");
    events_start(&shop);
    require_no_gap(&shop, 0);
}

/* The send queue has that stretch of the log, but not those tables. */
Test(publishing, takes_over_on_a_node_that_captures_other_tables)
{
    struct shop shop =
        events_shop("[publication other]\nsource = east\ntables = none.*\nsink = file:other\n");
    EAST(shop.cluster)->settings = "retain = 1h";
    events_start(&shop);
    sql_run(shop.source, "SELECT pg_create_logical_replication_slot('debezium', 'pgoutput')");
    sql_run(shop.source, "DELETE FROM orders WHERE id IN (2, 3)");
    cluster_wait(shop.cluster);
    shop_configure(&shop, FEED_TO_FILE "take_over = debezium\n");
    cluster_command(shop.cluster, 0, "reconfigure", "--yes");
    cluster_wait(shop.cluster);
    require_no_gap(&shop, 0);
}

/* ---- Moves ---- */

static struct journey *journey_with(enum layout layout, const char *sections)
{
    struct journey *journey = journey_new(layout);
    shop_configure(&journey->shop, sections);
    return journey;
}

static void finish_with_each_write_once(struct journey *journey, const struct cluster_node *source,
                                        const char *path)
{
    journey_finish(journey, source);
    cr_assert_eq(count_up(path, "ledger"), journey->last);
    cr_assert_eq(count_up(path, "tally"), journey->last);
}

Test(publishing, continues_across_a_switchover_and_back)
{
    struct journey *journey = journey_with(OVER_SOCKETS, FEED_TO_FILE);
    journey_start(journey);
    journey_start_client(journey);
    journey_await_writes(journey, journey->east);
    cluster_command(journey->cluster, 0, "switchover", "--to", "west", "--yes");
    journey_await_writes(journey, journey->west);
    cluster_wait(journey->cluster);
    cr_assert_str_eq(report_at(cluster_json(journey->cluster, 0, "status"), "publications/0/node"),
                     "west");
    cluster_kill(journey->cluster, WEST(journey->cluster));
    cluster_start(journey->cluster, WEST(journey->cluster));
    cluster_wait(journey->cluster);
    cluster_command(journey->cluster, 0, "switchover", "--to", "east", "--yes");
    journey_await_writes(journey, journey->east);
    finish_with_each_write_once(journey, EAST(journey->cluster), events_path(&journey->shop));
}

Test(publishing, a_switchover_does_not_wait_for_a_broken_sink)
{
    struct journey *journey = journey_with(ONE_PROCESS, FEED "sink = file:absent/events\n");
    cluster_start(journey->cluster, NULL);
    cluster_await_problem(journey->cluster, "needs_operator", "No such file");
    cluster_await(journey->cluster, "subscriptions/0/tables/active", "3");
    await_fence(journey->west);
    journey_start_client(journey);
    journey_await_writes(journey, journey->east);
    cluster_command(journey->cluster, 0, "switchover", "--to", "west", "--yes");
    journey_await_writes(journey, journey->west);
    cluster_await(journey->cluster, "publications/1/state", "awaiting");
    cluster_kill(journey->cluster, NULL);
    cr_assert_eq(mkdir(cluster_path(journey->cluster, "absent"), 0755), 0);
    cluster_start(journey->cluster, NULL);
    finish_with_each_write_once(journey, WEST(journey->cluster),
                                cluster_path(journey->cluster, "absent/events"));
}

Test(publishing, a_switchover_that_would_leave_its_tables_behind_is_refused)
{
    struct journey *journey = journey_with(
        ONE_PROCESS, "[publication feed]\nsource = east\ntables = *\nsink = file:events\n");
    sql_run(journey->east, "CREATE SCHEMA own; CREATE TABLE own.notes (id int PRIMARY KEY)");
    journey_start(journey);
    assert_contains(cluster_command(journey->cluster, 1, "switchover", "--to", "west", "--yes"),
                    "but has own.notes");
    shop_configure(&journey->shop, "follows = none\n");
    cluster_command(journey->cluster, 0, "reconfigure", "--yes");
    cluster_wait(journey->cluster);
    cluster_command(journey->cluster, 0, "switchover", "--to", "west", "--yes");
    sql_run(journey->east, "INSERT INTO own.notes VALUES (1)");
    sql_run(journey->west, "DELETE FROM orders WHERE id = 1");
    cr_assert_str_eq(events_summary(&journey->shop, 0),
                     "c notes null {'id':1}\nd orders {'id':1} null\n");
    cluster_finish(journey->cluster);
}

Test(publishing, after_a_failover_the_rows_are_published_as_the_new_source_has_them)
{
    struct journey *journey =
        journey_with(OVER_SOCKETS, FEED_TO_FILE "snapshot = initial\nwrapper = yes\n");
    struct cluster *cluster = journey->cluster;
    const char *copy = server_create_database(journey->servers[1], "replayed");
    sql_run(copy,
            "CREATE TABLE orders (id int PRIMARY KEY, amount int, note text);"
            "CREATE TABLE tally (id int PRIMARY KEY, n bigint); CREATE TABLE ledger (LIKE tally)");
    journey_start(journey);
    cluster_command(cluster, 0, "pause", "link");
    sql_run(journey->east, "INSERT INTO orders VALUES (500, 0, 'stranded')");
    await_events(cluster, SHOP_FIRST_ROWS + 2);
    cluster_stop(cluster, EAST(cluster));
    cluster_command(cluster, 0, "-n", "west", "failover", "--to", "west", "--yes", "--force");
    sql_run(journey->west, "DELETE FROM orders WHERE id < 50");
    cluster_wait(cluster);
    cluster_start(cluster, EAST(cluster));
    node_expect_log(EAST(cluster), "has gone to node west in a failover");
    events_replay(events_path(&journey->shop), copy, REPLAY_BY_UPSERTS);
    cluster_require_equal(cluster, journey->west, copy);

    unsigned count = events_check_json(events_path(&journey->shop));
    cluster_command(cluster, 0, "resume");
    cluster_command(cluster, 0, "switchback", "--yes");
    cluster_finish(cluster);
    cr_assert_eq(events_check_json(events_path(&journey->shop)), count + 1);
    events_replay(events_path(&journey->shop), copy, REPLAY_BY_UPSERTS);
    cluster_require_equal(cluster, journey->east, copy);
}
