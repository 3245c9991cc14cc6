/* Application queues on one node. */
#include <signal.h>
#include <sys/stat.h>

#include "ctl/socket/socket.h"
#include "dataplane/base/clock.h"
#include "dataplane/client/unix_socket.h"
#include "tests/system/instances.h"
#include "tests/system/mailroom.h"

#define JOBS "[queue jobs]\nnodes = east\n"

enum {
    LONG_WAIT = TEST_PATIENCE_SECONDS * 1000
};

static void restart(struct cluster *cluster)
{
    cluster_kill(cluster, EAST(cluster));
    cluster_start(cluster, EAST(cluster));
    cluster_wait(cluster);
}

Test(messages, units_priorities_selection_and_browsing)
{
    struct cluster *cluster = mailroom_running(1, JOBS "[queue Answers]\nnodes = east\n");
    struct tailrace *producer = mail_connect(EAST(cluster));
    struct tailrace *consumer = mail_connect(EAST(cluster), .queue = "jobs");
    mail_put(producer, "jobs", "undone");
    cr_assert_str_eq(mail_get(consumer, 9, 50), "");
    mail_require(producer, tailrace_rollback(producer));
    mail_put(producer, "jobs", "low1 low2");
    mail_put(producer, "jobs", "high", .priority = 9);
    mail_put(producer, "JOBS", "named", .id = "n", .correlation = "c", .reply_to = "answers");
    mail_put(producer, "jobs", "other", .correlation = "d", .priority = 3);
    mail_require(producer, tailrace_commit(producer));
    cr_assert_str_eq(cluster_command(cluster, 0, "queue", "browse", "jobs"),
                     "low1\nlow2\nhigh\nnamed\nother\n");

    struct tailrace_message message;
    mail_expect(
        consumer,
        tailrace_get(consumer, &(struct tailrace_selector){"n", "d"}, 0, &message, &(size_t){1}),
        TAILRACE_EMPTY, NULL);
    mail_require(consumer, tailrace_get(consumer, &(struct tailrace_selector){.id = "n"}, 0,
                                        &message, &(size_t){1}));
    cr_assert_str_eq(
        text_of("%s %s %s", (char *)message.body, message.correlation, message.reply_to),
        "named c answers");
    mail_put(consumer, "answers", "yes", .correlation = "n");
    cr_assert_str_eq(cluster_command(cluster, 0, "queue", "get", "answers"), "");
    mail_require(consumer, tailrace_commit(consumer));
    restart(cluster);
    cr_assert_str_eq(cluster_command(cluster, 0, "queue", "get", "answers", "--correlation", "x"),
                     "");
    cr_assert_str_eq(cluster_command(cluster, 0, "queue", "get", "answers", "--correlation", "n"),
                     "yes\n");
    cr_assert_str_eq(mail_get(consumer, 9, 0), "high other low1 low2");
    mail_require(consumer, tailrace_commit(consumer));

    struct child *waiter =
        cluster_spawn(cluster, "queue", "get", "answers", "--wait", "forever", "--limit", "1");
    mail_await(cluster, EAST(cluster), "answers", "consumers", "1");
    cluster_command(cluster, 0, "queue", "put", "answers", "late", "later");
    cr_assert_str_eq(cluster_collect(cluster, waiter, 0), "late\n");

    waiter = cluster_spawn(cluster, "queue", "get", "answers", "--wait", "forever", "--json");
    cr_assert(child_await_text(waiter, "later", TEST_PATIENCE_SECONDS));
    child_signal(waiter, SIGINT);
    json_auto_t *taken = json_loads(cluster_collect(cluster, waiter, 0), 0, NULL);
    cr_assert_str_eq(report_at(taken, "messages/0/body"), "later");
    tailrace_close(producer);
    tailrace_close(consumer);
    cluster_stop(cluster, NULL);
}

Test(messages, a_group_goes_to_one_consumer_at_a_time_and_in_order)
{
    struct cluster *cluster = mailroom_running(1, JOBS);
    struct tailrace *one = mail_connect(EAST(cluster), .queue = "jobs");
    struct tailrace *other = mail_connect(EAST(cluster), .queue = "jobs");
    mail_put(one, "jobs", "a1 a2", .group = "a");
    mail_put(one, "jobs", "a3", .group = "a", .priority = 9);
    mail_put(one, "jobs", "b1", .group = "b");
    mail_require(one, tailrace_commit(one));
    cr_assert_str_eq(mail_get(one, 1, 0), "a1");
    cr_assert_str_eq(mail_get(other, 9, 0), "b1");
    cr_assert_str_eq(mail_get(one, 1, 0), "a2");
    tailrace_close(one);
    mail_require(other, tailrace_commit(other));
    cr_assert_str_eq(mail_take(other, 3), "a1 a2 a3");
    tailrace_close(other);
    cluster_stop(cluster, NULL);
}

Test(messages, a_poison_message_becomes_a_dead_letter_and_can_be_retried)
{
    struct cluster *cluster =
        mailroom_running(1, JOBS "backout_limit = 3\n[queue slow]\nnodes = east\n"
                                 "retry_delay = 1h\ndead_letter = jobs\n");
    struct tailrace *consumer = mail_connect(EAST(cluster), .queue = "jobs");
    mail_put(consumer, "jobs", "before poison after", .group = "g", .id = "same");
    mail_require(consumer, tailrace_commit(consumer));
    cr_assert_str_eq(mail_get(consumer, 9, 0), "before poison after");
    mail_require(consumer, tailrace_rollback(consumer));
    cr_assert_str_eq(mail_take(consumer, 1), "before");
    for (unsigned count = 1; count < 3; count++) {
        struct tailrace_message messages[2];
        size_t got = 2;
        mail_require(consumer, tailrace_get(consumer, NULL, 0, messages, &got));
        cr_assert(got == 1 && messages[0].backouts == count);
        mail_require(consumer, tailrace_rollback(consumer));
        cluster_stop(cluster, NULL);
        cluster_start(cluster, NULL);
    }
    cr_assert_str_eq(mail_take(consumer, 1), "after");
    json_t *dead = cluster_json(cluster, 0, "queue", "browse", "jobs.dead");
    cr_assert_str_eq(text_of("%s %s %s %s", report_at(dead, "messages/0/body"),
                             report_at(dead, "messages/0/origin"),
                             report_at(dead, "messages/0/reason"),
                             report_at(dead, "messages/0/backouts")),
                     "poison jobs backouts 3");
    assert_contains(cluster_command(cluster, 2, "queue", "retry", "slow"), "queue retry jobs");
    assert_contains(cluster_command(cluster, 0, "queue", "retry", "jobs.dead"), "put back: 1");
    json_t *again = cluster_json(cluster, 0, "queue", "get", "jobs");
    cr_assert_str_eq(text_of("%s %s %s", report_at(again, "messages/0/id"),
                             report_at(again, "messages/0/backouts"), report_at(again, "count")),
                     "same 0 1");
    tailrace_close(consumer);

    consumer = mail_connect(EAST(cluster), .queue = "slow");
    mail_put(consumer, "slow", "g1 g2", .group = "g");
    mail_put(consumer, "slow", "free");
    mail_require(consumer, tailrace_commit(consumer));
    cr_assert_str_eq(mail_get(consumer, 1, 0), "g1");
    mail_require(consumer, tailrace_rollback(consumer));
    cr_assert_str_eq(mail_get(consumer, 9, 0), "free");
    tailrace_close(consumer);
    cluster_stop(cluster, NULL);
}

Test(messages, expire_pause_and_vanish_as_they_are_told)
{
    struct cluster *cluster = mailroom_running(
        1, JOBS
        "retry_delay = 1s\n[queue kept]\nnodes = east\nexpiry = 1s\non_expiry = dead-letter\n");
    struct tailrace *client = mail_connect(EAST(cluster), .queue = "jobs");
    mail_put(client, "jobs", "brief", .lifetime_ms = 1);
    mail_put(client, "jobs", "lasting", .lifetime_ms = 3600000);
    mail_put(client, "jobs", "loose", .flags = TAILRACE_NON_PERSISTENT);
    mail_put(client, "kept", "stale");
    mail_require(client, tailrace_commit(client));
    mail_await(cluster, EAST(cluster), "jobs", "expired", "1");
    cr_assert_str_eq(mail_get(client, 9, 0), "lasting loose");
    mail_require(client, tailrace_rollback(client));
    cr_assert_str_eq(mail_get(client, 1, LONG_WAIT), "lasting");
    mail_await(cluster, EAST(cluster), "kept.dead", "waiting", "1");
    node_expect_log(EAST(cluster), "messages of queue jobs have expired: 1");
    restart(cluster);
    cr_assert_str_eq(cluster_command(cluster, 0, "queue", "get", "jobs"), "lasting\n");
    cr_assert_str_eq(
        report_at(cluster_json(cluster, 0, "queue", "get", "kept.dead"), "messages/0/reason"),
        "expired");
    tailrace_close(client);
    cluster_stop(cluster, NULL);
}

Test(messages, limits_are_refused_at_once_with_the_reason)
{
    struct cluster *cluster = mailroom_new(
        1, JOBS "max_depth = 5\nmax_size = 1kB\n[queue large]\nnodes = east\nmax_size = 15MB\n");
    EAST(cluster)->settings = "queue_limit = 20MB";
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    struct tailrace *client = mail_connect(EAST(cluster), .queue = "large");
    g_autofree char *body = g_strnfill(TAILRACE_SIZE_LIMIT + 1, 'x');
    struct tailrace_message pair[] = {{.body = body, .size = 1024}, {.body = body, .size = 1025}};
    mail_expect(client, tailrace_put(client, "jobs", pair, 2), TAILRACE_TOO_LARGE,
                "1025 bytes is over the 1024 that queue jobs takes; raise its `max_size`");
    mail_expect(client, tailrace_put(client, "job", pair, 1), TAILRACE_UNKNOWN_QUEUE, "no queue");
    pair[0].priority = 10;
    mail_expect(client, tailrace_put(client, "jobs", pair, 1), TAILRACE_INVALID, "from 0 to 9");
    mail_put(client, "jobs", "reserved");
    const char *refusal = mail_put_lines(cluster, EAST(cluster), "jobs", mail_numbers(1, 9), 1);
    assert_contains(refusal, "message 5 and those after it were not put");
    assert_contains(refusal, "queue jobs is full");
    mail_require(client, tailrace_commit(client));
    cr_assert_str_eq(cluster_command(cluster, 0, "queue", "get", "jobs"), "1\n2\n3\n4\nreserved\n");

    struct tailrace_message largest = {.body = body, .size = TAILRACE_SIZE_LIMIT + 1};
    mail_expect(client, tailrace_put(client, "large", &largest, 1), TAILRACE_TOO_LARGE, "15MB");
    largest.size--;
    for (int count = 0; count < 2; count++) {
        mail_require(client, tailrace_put(client, "large", &largest, 1));
        mail_require(client, tailrace_commit(client));
    }
    mail_expect(client, tailrace_put(client, "large", &largest, 1), TAILRACE_FULL, "queue_limit");
    restart(cluster);
    cr_assert_eq(strlen(mail_take(client, 2)), 2 * TAILRACE_SIZE_LIMIT + 1);
    mail_put(client, "large", "again");
    tailrace_close(client);
    cluster_stop(cluster, NULL);
}

Test(messages, an_exclusive_consumer_has_a_waiting_successor)
{
    struct cluster *cluster =
        mailroom_running(1, JOBS "[queue sole]\nnodes = east\nexclusive = yes\n");
    for (int of_queue = 0; of_queue < 2; of_queue++) {
        const char *queue = of_queue ? "sole" : "jobs";
        struct tailrace *first =
            mail_connect(EAST(cluster), .queue = queue, .flags = of_queue ? 0 : TAILRACE_EXCLUSIVE);
        struct child *successor =
            cluster_spawn(cluster, "queue", "get", queue, "--wait", "forever", "--limit", "2");
        mail_await(cluster, EAST(cluster), queue, "consumers", "2");
        mail_put_lines(cluster, EAST(cluster), queue, "1\n2\n3\n", 0);
        cr_assert_str_eq(cluster_command(cluster, 0, "queue", "get", queue), "");
        cr_assert_str_eq(mail_take(first, 1), "1");
        cr_assert_str_eq(mail_get(first, 1, 0), "2");
        tailrace_close(first);
        cr_assert_str_eq(cluster_collect(cluster, successor, 0), "2\n3\n");
    }
    cluster_stop(cluster, NULL);
}

Test(messages, triggers_start_on_the_first_on_each_and_at_a_depth)
{
    const char *get = TAILRACE_PROGRAM " queue get $TAILRACE_QUEUE";
    struct cluster *cluster = mailroom_running(
        1, text_of("[queue first]\nnodes = east\ntrigger = echo run >>runs && %s >>first\n"
                   "[queue each]\nnodes = east\ntrigger = %s --limit 1 >>each\ntrigger_on = every\n"
                   "[queue deep]\nnodes = east\ntrigger_depth = 3\n"
                   "trigger = echo $TAILRACE_DEPTH >>deep && %s >>deep\n"
                   "[queue broken]\nnodes = east\ntrigger_on = every\nbackout_limit = 2\ntrigger = "
                   "%s >/dev/full\n",
                   get, get, get, get));
    cluster_command(cluster, 0, "queue", "put", "deep", "x", "y");
    cluster_command(cluster, 0, "queue", "put", "first", "a", "b");
    mail_put_lines(cluster, EAST(cluster), "each", mail_numbers(10, 21), 0);
    mail_await(cluster, EAST(cluster), "first", "got", "2");
    mail_await(cluster, EAST(cluster), "each", "got", "12");
    cr_assert_str_eq(file_text(cluster_path(cluster, "runs")), "run\n");
    cr_assert_str_eq(file_text(cluster_path(cluster, "first")), "a\nb\n");
    cr_assert_eq(strlen(file_text(cluster_path(cluster, "each"))), 12 * 3);
    cr_assert_str_eq(mail_fact(cluster, EAST(cluster), "deep", "waiting"), "2");
    cluster_command(cluster, 0, "queue", "put", "deep", "z");
    mail_await(cluster, EAST(cluster), "deep", "got", "3");
    cr_assert_str_eq(file_text(cluster_path(cluster, "deep")), "3\nx\ny\nz\n");
    cluster_command(cluster, 0, "queue", "put", "broken", "$(touch hurt)");
    node_expect_log(EAST(cluster), "the trigger of queue broken failed");
    mail_await(cluster, EAST(cluster), "broken.dead", "waiting", "1");
    cr_assert_not(g_file_test(cluster_path(cluster, "hurt"), G_FILE_TEST_EXISTS));
    cluster_stop(cluster, NULL);
}

Test(messages, lines_read_as_people_save_them_and_the_socket_takes_them_too)
{
    struct cluster *cluster = mailroom_running(1, JOBS);
    mail_put_lines(cluster, EAST(cluster), "jobs",
                   "\xEF\xBB\xBF"
                   "one\r\n\r\n'$x\" \xFF\nlast",
                   0);
    json_t *all = cluster_json(cluster, 0, "queue", "get", "jobs");
    cr_assert_str_eq(text_of("%s|%s|%s|%s|%s", report_at(all, "messages/0/body"),
                             report_at(all, "messages/1/body"),
                             report_at(all, "messages/2/body_base64"),
                             report_at(all, "messages/3/body"), report_at(all, "count")),
                     "one||JyR4IiD/|last|4");
    assert_contains(mail_put_lines(cluster, EAST(cluster), "jobs", "\xFF\xFEx", 2), "UTF-16");
    assert_contains(mail_put_lines(cluster, EAST(cluster), "jbos", "x", 2), "did you mean jobs?");
    assert_contains(cluster_command(cluster, 2, "queue", "get", "jobs", "--priority", "1"),
                    "takes no --priority");
    struct error error;
    const char *data_dir = EAST(cluster)->data_dir;
    json_decref(socket_request(data_dir, "queue put jobs 'a b' c --priority 2", NEVER, &error));
    json_auto_t *answer = socket_request(data_dir, "queue get jobs --limit 1", NEVER, &error);
    cr_assert_str_eq(report_at(answer, "messages/0/body"), "a b");
    assert_contains(
        child_run(.arguments = STRINGS("sh", "-c", TAILRACE_PROGRAM " queue get jobs >/dev/full"),
                  .folder = cluster->folder)
            .errors,
        "stay on the queue");
    assert_contains(cluster_command(cluster, 0, "queue", "purge", "jobs", "--yes"), "1 messages");
    cr_assert_str_eq(cluster_command(cluster, 0, "queue", "get", "jobs"), "");
    cluster_command(cluster, 0, "queue", "put", "jobs", "--group=$(x)", "--", "-5", "--", "bad");
    assert_contains(
        cluster_command(cluster, 1, "queue", "get", "jobs", "--wait=1s", "--exec",
                        "read -r line && echo \"$TAILRACE_GROUP $line\" && test $line != bad"),
        "$(x) -5\n$(x) --\n$(x) bad\ntailrace: the command failed");
    cluster_stop(cluster, NULL);
    cr_assert_str_eq(
        report_at(cluster_json(cluster, 0, "queue", "list", "jobs"), "queues/0/waiting"), "1");
    assert_contains(cluster_command(cluster, 0, "remove", "--yes"), "queue jobs will be lost: 1");
    cr_assert(!g_file_test(data_dir, G_FILE_TEST_EXISTS));
}

Test(messages, the_library_says_what_a_restart_or_a_takeover_rolled_back)
{
    struct cluster *cluster = mailroom_running(1, JOBS);
    struct tailrace *client = mail_connect(EAST(cluster), .queue = "jobs", .name = "loader");
    mail_put(client, "jobs", "1 2 3");
    mail_require(client, tailrace_commit_at(client, "three"));
    cr_assert_str_eq(mail_get(client, 2, 0), "1 2");
    mail_put(client, "jobs", "4");
    struct child *standby = cluster_start_standby(cluster, EAST(cluster));
    cluster_kill(cluster, EAST(cluster));
    EAST(cluster)->process = standby;
    mail_expect(client, tailrace_commit(client), TAILRACE_ROLLED_BACK, "1 put and 2 gets");
    cr_assert(tailrace_rolled_back(client).puts == 1 && tailrace_rolled_back(client).gets == 2);
    cr_assert_str_eq(mail_take(client, 3), "1 2 3");
    struct tailrace *rival = NULL;
    enum tailrace_status status = tailrace_connect(
        &(struct tailrace_options){EAST(cluster)->data_dir, .name = "loader", .patience_ms = 50},
        &rival);
    mail_expect(rival, status, TAILRACE_UNAVAILABLE, "another connection has the name loader");
    tailrace_close(rival);
    tailrace_close(client);

    client = mail_connect(EAST(cluster), .name = "loader", .patience_ms = 300);
    cr_assert_str_eq(tailrace_bookmark(client), "three");
    mail_put(client, "jobs", "5");
    cluster_kill(cluster, EAST(cluster));
    mail_expect(client, tailrace_commit(client), TAILRACE_IN_DOUBT, "it is not known");
    mail_expect(client, tailrace_rollback(client), TAILRACE_IN_DOUBT, "tailrace_commit again");
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    mail_expect(client, tailrace_commit(client), TAILRACE_ROLLED_BACK, "1 put and 0 gets");
    tailrace_close(client);
    cluster_stop(cluster, NULL);
}

Test(messages, the_example_answers_and_a_client_that_talks_nonsense_hurts_nobody)
{
    struct cluster *cluster = mailroom_running(1, JOBS "[queue answers]\nnodes = east\n");
    struct child *example =
        child_start(.arguments = STRINGS(EXAMPLE_CONSUMER, EAST(cluster)->data_dir, "jobs"));
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    for (int round = 0; round < 200; round++) {
        uint8_t noise[64] = {(uint8_t)g_rand_int_range(random, 0, 60), 0, 0,
                             round % 9 == 0 ? 99 : 0, (uint8_t)(round % 8)};
        for (size_t index = 5; index < sizeof noise; index++)
            noise[index] = (uint8_t)g_rand_int_range(random, 0, 3);
        int descriptor = socket_at(EAST(cluster)->data_dir, QUEUE_SOCKET_FILE, connect);
        cr_assert_eq(write(descriptor, noise, sizeof noise), sizeof noise);
        close(descriptor);
    }
    cluster_command(cluster, 0, "queue", "put", "jobs", "hello", "--id=q", "--reply-to=answers");
    cr_assert_str_eq(cluster_command(cluster, 0, "queue", "get", "answers", "--correlation=q",
                                     "--wait=60", "--limit=1"),
                     "done\n");
    child_signal(example, SIGTERM);
    cr_assert_str_eq(cluster_collect(cluster, example, 0), "hello\n");
    cluster_stop(cluster, NULL);
}

Test(messages, a_damaged_journal_closes_the_queues_until_it_is_salvaged)
{
    struct cluster *cluster = mailroom_running(1, JOBS);
    g_autofree char *filler = g_strnfill(40000, 'x');
    for (const char *const *word = STRINGS("first", "CASUALTY", "last"); *word != NULL; word++)
        cluster_command(cluster, 0, "queue", "put", "jobs", text_of("%s%s", *word, filler), "--id",
                        *word);
    cluster_command(cluster, 0, "backup", scratch_path("backup"));
    cluster_stop(cluster, NULL);
    const char *path = node_queue_file(EAST(cluster), "@journal");
    g_autofree char *bytes = NULL;
    size_t size = 0;
    cr_assert(g_file_get_contents(path, &bytes, &size, NULL));
    for (char *found; (found = memmem(bytes, size, "CASUALTY", 8)) != NULL;)
        *found = '?';
    cr_assert(g_file_set_contents(path, bytes, (gssize)size, NULL));
    for (int start = 0; start < 2; start++) {
        cluster_start(cluster, NULL);
        cluster_await_problem(cluster, "needs_operator", "tailrace queue salvage");
        assert_contains(cluster_command(cluster, 1, "queue", "get", "jobs", "--timeout=0.1"),
                        "damaged");
        if (start == 0)
            cluster_stop(cluster, NULL);
    }
    assert_contains(cluster_command(cluster, 0, "queue", "salvage", "--yes"), "at most 2 messages");
    mail_await(cluster, EAST(cluster), "jobs", "waiting", "2");
    json_t *left = cluster_json(cluster, 0, "queue", "get", "jobs");
    cr_assert_str_eq(
        text_of("%s %s", report_at(left, "messages/0/id"), report_at(left, "messages/1/id")),
        "first last");
    cluster_stop(cluster, NULL);
    assert_contains(cluster_command(cluster, 0, "restore", scratch_path("backup"), "--yes"),
                    "restored");
    cluster_start(cluster, NULL);
    mail_await(cluster, EAST(cluster), "jobs", "waiting", "3");
    cluster_stop(cluster, NULL);
    cr_assert_eq(unlink(path), 0);
    cluster_start(cluster, NULL);
    node_expect_log(EAST(cluster), "its journal is gone");
    cluster_stop(cluster, NULL);
}

Test(messages, one_that_stays_keeps_no_waste_and_outlasts_its_queue)
{
    struct cluster *cluster = mailroom_running(1, JOBS "[queue old]\nnodes = east\n");
    cluster_command(cluster, 0, "queue", "put", "old", "patient");
    struct tailrace *client = mail_connect(EAST(cluster), .queue = "jobs");
    g_autofree char *body = g_strnfill(1 << 20, 'x');
    for (int count = 0; count < 100; count++) {
        struct tailrace_message message = {.body = body, .size = 1 << 20};
        mail_require(client, tailrace_put(client, "jobs", &message, 1));
        mail_require(client, tailrace_commit(client));
        mail_require(client, tailrace_get(client, NULL, 0, &message, &(size_t){1}));
    }
    tailrace_close(client);
    cluster_stop(cluster, NULL);
    const json_t *list = cluster_json(cluster, 0, "queue", "list", "@journal");
    cr_assert_lt(report_number_at(list, "queues/0/bytes"), 45 << 20);
    const char *both = cluster->subscriptions;
    cluster->subscriptions = JOBS;
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_await_problem(cluster, "retrying", "tailrace queue purge old");
    cluster->subscriptions = both;
    cluster_write(cluster);
    cluster_command(cluster, 0, "reconfigure", "--yes");
    cr_assert_str_eq(cluster_command(cluster, 0, "queue", "get", "old"), "patient\n");
    cluster_stop(cluster, NULL);
}

Test(messages, a_dead_letter_whose_queue_is_gone_keeps_no_other_from_being_retried)
{
    const char *kept = JOBS "on_expiry = dead-letter\n";
    struct cluster *cluster = mailroom_running(
        1,
        text_of("%s[queue old]\nnodes = east\non_expiry = dead-letter\ndead_letter = jobs.dead\n",
                kept));
    struct tailrace *producer = mail_connect(EAST(cluster));
    mail_put(producer, "old", "orphan", .lifetime_ms = 1);
    mail_require(producer, tailrace_commit(producer));
    mail_await(cluster, EAST(cluster), "jobs.dead", "waiting", "1");
    mail_put(producer, "jobs", "wanted", .lifetime_ms = 1);
    mail_require(producer, tailrace_commit(producer));
    mail_await(cluster, EAST(cluster), "jobs.dead", "waiting", "2");
    tailrace_close(producer);
    cluster->subscriptions = kept;
    cluster_write(cluster);
    cluster_command(cluster, 0, "reconfigure", "--yes");
    assert_contains(cluster_command(cluster, 1, "queue", "retry", "jobs.dead"),
                    "the dead letters of old stay");
    cr_assert_str_eq(cluster_command(cluster, 0, "queue", "get", "jobs"), "wanted\n");
    cr_assert_str_eq(cluster_command(cluster, 0, "queue", "browse", "jobs.dead"), "orphan\n");
    cluster_stop(cluster, NULL);
}

Test(messages, a_full_queue_keeps_its_dead_letters_as_they_are_and_holds_back_no_others)
{
    struct cluster *cluster = mailroom_running(
        1, JOBS "on_expiry = dead-letter\n[queue small]\nnodes = east\n"
                "max_depth = 1\non_expiry = dead-letter\ndead_letter = jobs.dead\n");
    struct tailrace *producer = mail_connect(EAST(cluster));
    mail_put(producer, "small", "crowded", .lifetime_ms = 1);
    mail_require(producer, tailrace_commit(producer));
    mail_await(cluster, EAST(cluster), "jobs.dead", "waiting", "1");
    mail_put(producer, "small", "other");
    mail_put(producer, "jobs", "wanted", .lifetime_ms = 1);
    mail_put(producer, "jobs.dead", "stray");
    mail_require(producer, tailrace_commit(producer));
    mail_await(cluster, EAST(cluster), "jobs.dead", "waiting", "3");
    tailrace_close(producer);
    const char *said = cluster_command(cluster, 1, "queue", "retry", "jobs.dead");
    assert_contains(said, "put back: 1.");
    assert_contains(said, "the dead letters of small stay: queue small is full");
    assert_contains(said, "put straight on jobs.dead");
    json_t *left = cluster_json(cluster, 0, "queue", "browse", "jobs.dead");
    cr_assert_str_eq(report_at(left, "messages/0/body"), "crowded");
    cr_assert_str_eq(report_at(left, "messages/0/backouts"), "0");
    cr_assert_str_eq(cluster_command(cluster, 0, "queue", "get", "jobs"), "wanted\n");
    cluster_stop(cluster, NULL);
}

Test(messages, the_installed_library_builds_the_example_by_pkg_config_and_has_no_dpdk)
{
    g_autofree char *build = g_path_get_dirname(TAILRACE_PROGRAM);
    child_check(.arguments = STRINGS("cmake", "--install", build, "--prefix", scratch_path("usr")));
    const char *symbols =
        child_check(.arguments =
                        STRINGS("sh", "-ec",
                                "export PKG_CONFIG_PATH=$(echo usr/lib*/pkgconfig);"
                                "cc -std=c99 -Wall -Werror usr/share/tailrace/examples/consumer.c"
                                " $(pkg-config --cflags --libs libtailrace) -o consumer;"
                                "readelf --dynamic consumer usr/lib*/libtailrace.so;"
                                "nm --dynamic usr/lib*/libtailrace.so"));
    assert_contains(symbols, "[libtailrace.so.0]");
    assert_contains(symbols, " T tailrace_put");
    cr_assert(!g_regex_match_simple("rte_| T (?!tailrace_)", symbols, 0, 0), "%s", symbols);
}

Test(messages, an_array_that_is_put_again_gets_new_ids_and_names_are_bounded)
{
    struct cluster *cluster = mailroom_running(1, JOBS);
    struct tailrace *client = mail_connect(EAST(cluster));
    struct tailrace_message one = {0};
    static struct tailrace_message many[1000];
    mail_require(client, tailrace_put(client, "jobs", &one, 1));
    g_autofree char *first = g_strdup(one.id);
    mail_require(client, tailrace_put(client, "jobs", many, G_N_ELEMENTS(many)));
    mail_require(client, tailrace_put(client, "jobs", &one, 1));
    cr_assert(g_str_has_suffix(first, "-1") && g_str_has_suffix(one.id, "-3ea"), "%s", one.id);
    tailrace_close(client);
    for (unsigned number = 0; number < 1000; number++) {
        client = mail_connect(EAST(cluster), .name = text_of("%u", number));
        mail_put(client, "jobs", "x", .flags = TAILRACE_NON_PERSISTENT);
        mail_require(client, tailrace_commit(client));
        tailrace_close(client);
    }
    enum tailrace_status status = tailrace_connect(
        &(struct tailrace_options){EAST(cluster)->data_dir, .name = "new"}, &client);
    mail_expect(client, status, TAILRACE_FULL, "1000 names");
    tailrace_close(client);
    tailrace_close(mail_connect(EAST(cluster), .name = "7"));
    cluster_stop(cluster, NULL);
}

Test(messages, a_deep_queue_and_dead_letters_raise_alerts)
{
    struct cluster *cluster =
        mailroom_running(1, JOBS "max_depth = 5\non_expiry = dead-letter\n[alerts]\nfor = 0\n");
    cluster_command(cluster, 0, "queue", "put", "jobs", "1", "2", "3", "4");
    cluster_await(cluster, "alerts/0/message", "the queue holds 4 messages of 5");
    assert_contains(cluster_command(cluster, 0, "top"), "APPLICATION QUEUE");
    cluster_command(cluster, 0, "queue", "get", "jobs");
    cluster_command(cluster, 0, "queue", "put", "jobs", "5", "--expiry", "1ms");
    cluster_await(cluster, "alerts/0/subject", "jobs.dead at east");
    cluster_stop(cluster, NULL);
}
