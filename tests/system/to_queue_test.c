/* Publications whose sink is an application queue. */
#include "tests/system/events.h"
#include "tests/system/journey.h"
#include "tests/system/mailroom.h"

/* Gets that many events, and gives each as "op id", or with `groups` as its group. */
static char **take_events(struct tailrace *consumer, size_t total, bool groups)
{
    g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
    while (total > 0) {
        struct tailrace_message messages[64];
        size_t count = MIN(total, G_N_ELEMENTS(messages));
        mail_require(consumer,
                     tailrace_get(consumer, NULL, TEST_PATIENCE_SECONDS * 1000, messages, &count));
        for (size_t index = 0; index < count; index++) {
            const json_t *event = report_parse(messages[index].body);
            const char *side = strcmp(report_at(event, "op"), "d") == 0 ? "before/id" : "after/id";
            g_strv_builder_add(
                lines, groups ? messages[index].group
                              : text_of("%s %s", report_at(event, "op"), report_at(event, side)));
        }
        mail_require(consumer, tailrace_commit(consumer));
        total -= count;
    }
    return g_strv_builder_end(lines);
}

Test(to_queue, each_change_comes_once_and_in_order_through_kills_and_a_full_queue)
{
    enum {
        ROUNDS = 6,
        ROWS = 1500
    };
    struct shop shop =
        events_shop(FEED "sink = queue:changes\n[queue changes]\nnodes = east\nmax_depth = 400\n");
    sql_run(shop.source, "CREATE TABLE numbers (id int PRIMARY KEY)");
    events_start(&shop);
    struct tailrace *consumer = mail_connect(EAST(shop.cluster), .queue = "changes");
    sql_run(shop.source, "INSERT INTO numbers SELECT generate_series(1, %d)", ROUNDS * ROWS);
    cluster_await_problem(shop.cluster, "retrying", "queue changes is full");
    for (unsigned round = 0; round < ROUNDS; round++) {
        g_auto(GStrv) events = take_events(consumer, ROWS, false);
        for (unsigned index = 0; index < ROWS; index++)
            cr_assert_str_eq(events[index], text_of("c %u", round * ROWS + index + 1));
        cluster_kill(shop.cluster, NULL);
        cluster_start(shop.cluster, NULL);
    }
    cluster_wait(shop.cluster);
    cr_assert_str_eq(mail_get(consumer, 1, 0), "");
    tailrace_close(consumer);
    cluster_stop(shop.cluster, NULL);
}

Test(to_queue, rows_can_be_groups_and_one_that_is_too_large_stops_it)
{
    struct shop shop =
        events_shop(FEED "sink = queue:all\ngroup_by = row\n[queue changes]\nnodes = east\n"
                         "max_size = 4kB\n[topic all]\nsubscribers = changes\npublishers = east\n");
    sql_run(shop.source, "CREATE TABLE notes (id int PRIMARY KEY, text text)");
    events_start(&shop);
    struct tailrace *consumer = mail_connect(EAST(shop.cluster), .queue = "changes");
    sql_run(shop.source,
            "INSERT INTO notes VALUES (1); UPDATE notes SET id = 2; DELETE FROM notes");
    g_auto(GStrv) groups = take_events(consumer, 4, true);
    cr_assert(g_str_has_prefix(groups[0], "feed.public.notes/"));
    cr_assert(strcmp(groups[0], groups[1]) == 0 && strcmp(groups[2], groups[3]) == 0 &&
              strcmp(groups[1], groups[2]) != 0);
    sql_run(shop.source, "INSERT INTO notes VALUES (3, ''), (4, repeat('x', 5000)), (5, '')");
    cluster_await_problem(shop.cluster, "needs_operator", "raise its `max_size`");
    cluster_stop(shop.cluster, NULL);
    cluster_start_as(shop.cluster, "run", "--set", "max_size=1MB");
    g_auto(GStrv) events = take_events(consumer, 3, false);
    g_autofree char *joined = g_strjoinv(",", events);
    cr_assert_str_eq(joined, "c 3,c 4,c 5");
    tailrace_close(consumer);
    cluster_stop(shop.cluster, NULL);
}

Test(to_queue, goes_on_in_order_across_a_switchover)
{
    struct journey *journey = journey_new(OVER_SOCKETS);
    struct cluster *cluster = journey->cluster;
    shop_configure(
        &journey->shop,
        "[publication feed]\nsource = east\ntables = public.numbers\nsink = queue:changes\n"
        "[queue changes]\nnodes = west\n");
    sql_run(journey->east, "CREATE TABLE numbers (id int PRIMARY KEY)");
    journey_start(journey);
    sql_run(journey->east, "INSERT INTO numbers SELECT generate_series(1, 500)");
    cluster_command(cluster, 0, "switchover", "--to", "west", "--yes");
    sql_run(journey->west, "INSERT INTO numbers SELECT generate_series(501, 600)");
    cluster_wait(cluster);
    struct tailrace *consumer = mail_connect(EAST(cluster), .queue = "changes");
    g_auto(GStrv) events = take_events(consumer, 600, false);
    for (unsigned index = 0; index < 600; index++)
        cr_assert_str_eq(events[index], text_of("c %u", index + 1));
    cr_assert_str_eq(mail_get(consumer, 1, TAILRACE_WHILE_COMING), "");
    tailrace_close(consumer);
    cluster_stop(cluster, NULL);
}
