/* Application queues among several nodes. */
#include <signal.h>

#include "tests/system/instances.h"
#include "tests/system/mailroom.h"

#define WORK "[queue work]\nnodes = west, north\n"

static const char *get_through(const struct cluster *cluster, const struct cluster_node *node,
                               const char *queue)
{
    return cluster_command(cluster, 0, "-n", node->name, "queue", "get", queue);
}

static unsigned number_of(const char *text)
{
    return (unsigned)g_ascii_strtoull(text, NULL, 10);
}

/* Requires each number from 1 to that once, in any order. */
static void assert_each_once(const char *text, unsigned last)
{
    g_auto(GStrv) words = g_strsplit_set(text, " \n", -1);
    g_autofree unsigned *counts = g_new0(unsigned, last + 1);
    for (char **word = words; *word != NULL; word++) {
        cr_assert_leq(number_of(*word), last);
        counts[number_of(*word)]++;
    }
    for (unsigned number = 1; number <= last; number++)
        cr_assert_eq(counts[number], 1, "%u came %u times", number, counts[number]);
}

Test(shared_queues, any_node_serves_and_a_put_outlasts_the_hosts_absence)
{
    struct cluster *cluster = mailroom_running(3, "[queue jobs]\nnodes = west\nmax_depth = 300\n");
    cluster_kill(cluster, WEST(cluster));
    mail_put_lines(cluster, EAST(cluster), "jobs", mail_numbers(1, 200), 0);
    assert_contains(cluster_command(cluster, 1, "wait", "--timeout=0"), "node west is not running");
    cluster_kill(cluster, EAST(cluster));
    cluster_start(cluster, EAST(cluster));
    assert_contains(mail_put_lines(cluster, EAST(cluster), "jobs", mail_numbers(201, 400), 1),
                    "message 101 and those after it were not put");
    assert_contains(
        cluster_command(cluster, 1, "-n", "east", "queue", "get", "jobs", "--timeout=0.2"),
        "no node that hosts queue jobs can be reached");
    cluster_start(cluster, WEST(cluster));
    mail_await(cluster, WEST(cluster), "jobs", "waiting", "300");

    struct tailrace *guest = mail_connect(NORTH(cluster), .queue = "jobs");
    mail_expect(guest, tailrace_put(guest, "jobs", &(struct tailrace_message){0}, 1), TAILRACE_FULL,
                "max_depth");
    cr_assert_str_eq(mail_get(guest, 1, 0), "1");
    cluster_kill(cluster, NORTH(cluster));
    mail_await(cluster, WEST(cluster), "jobs", "held", "0");
    cr_assert_str_eq(mail_fact(cluster, WEST(cluster), "jobs", "backouts"), "0");
    cr_assert_str_eq(get_through(cluster, EAST(cluster), "jobs"), mail_numbers(1, 300));
    cluster_start(cluster, NORTH(cluster));
    mail_expect(guest, tailrace_commit(guest), TAILRACE_ROLLED_BACK, "0 puts and 1 get");
    tailrace_close(guest);
    cluster_stop(cluster, NULL);
}

Test(shared_queues, a_mirror_has_every_committed_message_when_its_node_dies)
{
    struct cluster *cluster = mailroom_new(2, "[queue jobs]\nnodes = west\n");
    cluster_add_etcd(cluster);
    struct cluster_node *spare = cluster_add_mirror(cluster, WEST(cluster), "spare");
    cluster_start(cluster, NULL);
    cluster_await_instance(cluster, spare, "synchronous");
    struct tailrace *client =
        mail_connect(spare, .data_dir = text_of("%s:%s", WEST(cluster)->data_dir, spare->data_dir),
                     .queue = "jobs");
    mail_put(client, "jobs", "1 2 3", .group = "g");
    mail_require(client, tailrace_commit(client));
    cr_assert_str_eq(mail_take(client, 1), "1");
    mail_put(client, "jobs", "4", .group = "g");
    mail_require(client, tailrace_commit(client));
    cr_assert_str_eq(mail_get(client, 1, 0), "2");
    cluster_kill(cluster, WEST(cluster));
    cluster_command(cluster, 0, "-n", "east", "queue", "put", "jobs", "5", "--group", "g");
    mail_expect(client, tailrace_commit(client), TAILRACE_ROLLED_BACK, "1 get");
    cr_assert_str_eq(mail_take(client, 4), "2 3 4 5");
    tailrace_close(client);
    cluster_stop(cluster, spare);
    cluster_stop(cluster, EAST(cluster));
}

Test(shared_queues, instances_share_by_weight_and_priority)
{
    struct cluster *cluster = mailroom_running(
        3, WORK "weights = west:3\n[queue ranked]\nnodes = west, north\npriorities = north:1\n");
    cr_assert_str_eq(get_through(cluster, EAST(cluster), "work"), "");
    mail_await(cluster, WEST(cluster), "work", "consumers", "0");
    mail_await(cluster, NORTH(cluster), "work", "consumers", "0");
    mail_put_lines(cluster, EAST(cluster), "work", mail_numbers(1, 400), 0);
    mail_put_lines(cluster, EAST(cluster), "ranked", mail_numbers(1, 10), 0);
    mail_await(cluster, WEST(cluster), "work", "waiting", "300");
    mail_await(cluster, NORTH(cluster), "work", "waiting", "100");
    mail_await(cluster, NORTH(cluster), "ranked", "waiting", "10");
    mail_await(cluster, EAST(cluster), "ranked", "outbound", "0");
    assert_each_once(cluster_command(cluster, 0, "queue", "browse", "work"), 400);
    assert_each_once(get_through(cluster, EAST(cluster), "work"), 400);
    cluster_stop(cluster, NORTH(cluster));
    mail_put_lines(cluster, EAST(cluster), "ranked", mail_numbers(11, 15), 0);
    mail_await(cluster, WEST(cluster), "ranked", "waiting", "5");
    cluster_stop(cluster, EAST(cluster));
    cluster_stop(cluster, WEST(cluster));
}

static void put_in_groups(const struct cluster_node *node, unsigned first, unsigned last)
{
    struct tailrace *producer = mail_connect(node);
    for (unsigned number = first; number <= last; number++)
        mail_put(producer, "work", text_of("%u", number), .group = text_of("g%u", number % 20));
    mail_require(producer, tailrace_commit(producer));
    tailrace_close(producer);
}

static void assert_groups_in_order(const char *text, unsigned last)
{
    unsigned latest[20] = {0};
    g_auto(GStrv) words = g_strsplit_set(text, " \n", -1);
    for (char **word = words; *word != NULL && **word != '\0'; word++) {
        cr_assert_gt(number_of(*word), latest[number_of(*word) % 20], "in %s", text);
        latest[number_of(*word) % 20] = number_of(*word);
    }
    assert_each_once(text, last);
}

Test(shared_queues, messages_follow_the_consumers_and_leave_a_drained_node)
{
    struct cluster *cluster = mailroom_running(3, WORK);
    put_in_groups(EAST(cluster), 1, 200);
    mail_await(cluster, EAST(cluster), "work", "outbound", "0");
    unsigned at_west = number_of(mail_fact(cluster, WEST(cluster), "work", "waiting"));
    cr_assert(at_west > 0 && at_west < 200 && at_west % 10 == 0, "west has %u", at_west);

    struct tailrace *consumer = mail_connect(WEST(cluster), .queue = "work");
    mail_await(cluster, WEST(cluster), "work", "waiting", "200");
    mail_put_lines(cluster, NORTH(cluster), "work", "0\n0\n0\n0\n", 0);
    cr_assert_str_eq(mail_fact(cluster, NORTH(cluster), "work", "waiting"), "0");
    mail_await(cluster, WEST(cluster), "work", "waiting", "204");
    const char *before = mail_get(consumer, 30, 0);

    assert_contains(cluster_command(cluster, 2, "queue", "drain", "work"), "-n west");
    cluster_command(cluster, 0, "-n", "west", "queue", "drain", "work");
    put_in_groups(EAST(cluster), 201, 300);
    mail_await(cluster, WEST(cluster), "work", "waiting", "0");
    mail_require(consumer, tailrace_commit(consumer));
    mail_await(cluster, NORTH(cluster), "work", "waiting", "274");
    g_auto(GStrv) rest = g_strsplit(text_of(" %s ", mail_take(consumer, 274)), " 0 0 0 0 ", -1);
    g_autofree char *grouped = g_strstrip(g_strjoinv(" ", rest));
    assert_groups_in_order(text_of("%s %s", before, grouped), 300);
    cr_assert_str_eq(mail_fact(cluster, NORTH(cluster), "work", "consumers"), "1");
    tailrace_close(consumer);

    cluster_kill(cluster, WEST(cluster));
    cluster_start(cluster, WEST(cluster));
    mail_await(cluster, WEST(cluster), "work", "state", "drained");
    cluster_command(cluster, 0, "queue", "resume", "work");
    mail_await(cluster, WEST(cluster), "work", "state", "hosted");
    cluster_stop(cluster, NULL);
}

static void move_work(struct cluster *cluster, const char *nodes)
{
    cluster->subscriptions = text_of("[queue work]\nnodes = %s\n", nodes);
    cluster_write(cluster);
}

/* The others have never heard its titles, and begin with their own. */
Test(shared_queues, groups_follow_a_queue_that_leaves_its_only_node_and_then_spreads)
{
    struct cluster *cluster = mailroom_new(3, "[queue work]\nnodes = west\n");
    cluster_start(cluster, WEST(cluster));
    put_in_groups(WEST(cluster), 1, 100);
    cluster_stop(cluster, WEST(cluster));
    move_work(cluster, "east");
    cluster_start(cluster, NULL);
    mail_await(cluster, EAST(cluster), "work", "waiting", "100");
    assert_groups_in_order(get_through(cluster, EAST(cluster), "work"), 100);
    move_work(cluster, "east, north");
    cluster_command(cluster, 0, "reconfigure", "--yes");
    cluster_command(cluster, 0, "-n", "east", "queue", "drain", "work");
    put_in_groups(EAST(cluster), 1, 1);
    mail_await(cluster, NORTH(cluster), "work", "waiting", "1");
    put_in_groups(WEST(cluster), 2, 100);
    mail_await(cluster, NORTH(cluster), "work", "waiting", "100");
    assert_groups_in_order(get_through(cluster, NORTH(cluster), "work"), 100);
    cluster_stop(cluster, NULL);
}

/* West hands them to east before the new hosts have met, and so before they have any titles. */
Test(shared_queues, groups_follow_a_queue_to_hosts_that_start_one_by_one)
{
    struct cluster *cluster = mailroom_new(3, "[queue work]\nnodes = west\n");
    cluster_start(cluster, WEST(cluster));
    put_in_groups(WEST(cluster), 1, 100);
    cluster_stop(cluster, WEST(cluster));
    move_work(cluster, "east, north");
    cluster_start(cluster, WEST(cluster));
    cluster_start(cluster, EAST(cluster));
    mail_await(cluster, EAST(cluster), "work", "waiting", "100");
    cluster_start(cluster, NORTH(cluster));
    put_in_groups(NORTH(cluster), 101, 200);
    cluster_command(cluster, 0, "-n", "north", "queue", "drain", "work");
    mail_await(cluster, EAST(cluster), "work", "waiting", "200");
    assert_groups_in_order(get_through(cluster, EAST(cluster), "work"), 200);
    cluster_stop(cluster, NULL);
}

Test(shared_queues, a_node_does_not_leave_the_file_with_its_messages_in_silence)
{
    struct cluster *cluster = mailroom_running(3, "[queue jobs]\nnodes = west\n");
    cluster_stop(cluster, WEST(cluster));
    mail_put_lines(cluster, NORTH(cluster), "jobs", mail_numbers(1, 3), 0);
    cluster_stop(cluster, NORTH(cluster));
    assert_contains(cluster_command(cluster, 0, "--json", "-n", "north", "queue", "list", "jobs"),
                    "\"outbound\": 3");
    cluster->node_count = 2;
    cluster_write(cluster);
    assert_contains(cluster_command(cluster, 0, "reconfigure", "--yes"),
                    "`tailrace -n north queue list` counts them");
    cluster_start(cluster, WEST(cluster));
    cr_assert(child_await_text(WEST(cluster)->process, "node north leaves the file", 120));
    cluster_stop(cluster, NULL);
    cluster->node_count = 3;
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    mail_await(cluster, WEST(cluster), "jobs", "waiting", "3");
    cr_assert_null(strstr(node_log(WEST(cluster)), "leaves the file"));
    cluster_stop(cluster, NULL);
}

Test(shared_queues, a_running_node_with_messages_is_not_dropped)
{
    struct cluster *cluster = mailroom_new(2, "[queue work]\nnodes = west\n");
    cluster->layout = ONE_PROCESS;
    cluster_write(cluster);
    cluster_start(cluster, NULL);
    cluster_wait(cluster);
    mail_put_lines(cluster, WEST(cluster), "work", "one\n", 0);
    cluster->node_count = 1;
    move_work(cluster, "east");
    assert_contains(cluster_command(cluster, 1, "reconfigure", "--yes"), "messages of queue work");
    cluster->node_count = 2;
    move_work(cluster, "west");
    cr_assert_str_eq(get_through(cluster, WEST(cluster), "work"), "one\n");
    cluster->node_count = 1;
    move_work(cluster, "east");
    cluster_command(cluster, 0, "reconfigure", "--yes");
    cluster_stop(cluster, NULL);
}

Test(shared_queues, a_stalled_host_blocks_no_other_and_can_be_abandoned)
{
    struct cluster *cluster = mailroom_running(3, WORK);
    put_in_groups(EAST(cluster), 1, 20);
    mail_await(cluster, EAST(cluster), "work", "outbound", "0");
    cluster_command(cluster, 0, "queue", "purge", "work", "--yes");
    struct tailrace *producer = mail_connect(EAST(cluster));
    child_signal(NORTH(cluster)->process, SIGSTOP);
    for (unsigned number = 1; number <= 100; number++) {
        mail_put(producer, "work", text_of("%u", number));
        mail_require(producer, tailrace_commit(producer));
    }
    tailrace_close(producer);
    cluster_kill(cluster, NORTH(cluster));
    mail_await(cluster, WEST(cluster), "work", "waiting", "99");
    cr_assert_str_eq(mail_fact(cluster, EAST(cluster), "work", "transmit/0/in_doubt"), "1");
    const char *rerouted = get_through(cluster, WEST(cluster), "work");

    put_in_groups(EAST(cluster), 1, 20);
    cr_assert_gt(number_of(mail_fact(cluster, EAST(cluster), "work", "outbound")), 1);
    assert_contains(cluster_command(cluster, 1, "queue", "abandon", "west", "--yes"), "is running");
    cluster_command(cluster, 0, "queue", "abandon", "north", "--yes");
    mail_await(cluster, WEST(cluster), "work", "waiting", "20");
    mail_await(cluster, WEST(cluster), "work.dead", "waiting", "1");
    json_t *doubted = cluster_json(cluster, 1, "queue", "browse", "work.dead", "--timeout=0.2");
    const char *retried =
        cluster_command(cluster, 1, "queue", "retry", "work.dead", "--timeout=0.2");
    assert_contains(retried, "put back: 1.");
    assert_contains(retried, "what node north has is left out");
    cr_assert_str_eq(report_at(doubted, "messages/0/reason"), "in doubt");
    assert_each_once(text_of("%s%s", rerouted, report_at(doubted, "messages/0/body")), 100);
    cluster_stop(cluster, EAST(cluster));
    cluster_stop(cluster, WEST(cluster));
}

Test(shared_queues, a_topic_copies_to_its_subscribers_from_its_publishers_alone)
{
    struct cluster *cluster = mailroom_running(
        3, "[queue audit]\nnodes = west\n[queue mail]\nnodes = north\nmax_depth = 3\n"
           "[topic orders]\nsubscribers = audit, mail\npublishers = east\n");
    cluster_stop(cluster, NORTH(cluster));
    assert_contains(mail_put_lines(cluster, EAST(cluster), "orders", "1\n2\n3\n4\n", 1),
                    "mail is full");
    assert_contains(mail_put_lines(cluster, WEST(cluster), "orders", "5\n", 1),
                    "node west may not publish to orders");
    assert_contains(cluster_command(cluster, 2, "queue", "get", "orders"), "is a topic");
    cr_assert_str_eq(get_through(cluster, EAST(cluster), "audit"), "1\n2\n3\n");

    /* A node's own file does not decide what the others take from it. */
    WEST(cluster)->overrides[0] = "publishers=west";
    cluster_stop(cluster, WEST(cluster));
    cluster_start(cluster, WEST(cluster));
    cluster_start(cluster, NORTH(cluster));
    mail_await(cluster, NORTH(cluster), "mail", "waiting", "3");
    json_t *copies = cluster_json(cluster, 0, "queue", "get", "mail");
    cr_assert_str_eq(report_at(copies, "messages/2/origin"), "orders");
    struct tailrace *rogue = mail_connect(WEST(cluster));
    struct tailrace_message message = {.body = "6", .size = 1};
    for (int64_t start = g_get_monotonic_time();
         tailrace_put(rogue, "orders", &message, 1) != TAILRACE_OK;)
        cr_assert(cluster_pause_within(start), "%s", tailrace_error(rogue));
    mail_require(rogue, tailrace_commit(rogue));
    tailrace_close(rogue);
    cluster_await_problem(cluster, "retrying", "node west may not put to it");
    node_expect_log(NORTH(cluster), "refused messages from node west for queue mail");
    cr_assert_str_eq(mail_fact(cluster, NORTH(cluster), "mail", "waiting"), "0");
    cluster_stop(cluster, NULL);
}

Test(shared_queues, dead_letters_are_retried_from_every_instance)
{
    struct cluster *cluster = mailroom_running(3, WORK "on_expiry = dead-letter\n");
    struct tailrace *producer = mail_connect(EAST(cluster));
    for (unsigned number = 1; number <= 600; number++)
        mail_put(producer, "work", text_of("%u", number), .lifetime_ms = 1);
    mail_require(producer, tailrace_commit(producer));
    tailrace_close(producer);
    for (int64_t start = g_get_monotonic_time();
         strlen(cluster_command(cluster, 0, "queue", "browse", "work.dead")) <
         strlen(mail_numbers(1, 600));)
        cr_assert(cluster_pause_within(start));
    assert_contains(cluster_command(cluster, 0, "queue", "retry", "work.dead"), "put back: 600.");
    assert_each_once(get_through(cluster, EAST(cluster), "work"), 600);
    mail_put_lines(cluster, WEST(cluster), "work.dead", "stray\n", 0);
    mail_await(cluster, WEST(cluster), "work.dead", "outbound", "0");
    assert_contains(cluster_command(cluster, 1, "queue", "retry", "work.dead"), "put straight on");
    cluster_stop(cluster, NULL);
}

Test(shared_queues, non_persistent_messages_fill_no_more_than_a_gigabyte_of_their_host)
{
    enum {
        SIZE = 15 << 20,
        OVER = (1 << 30) / SIZE + 1
    };
    unsigned count = test_full() ? OVER : 3;
    struct cluster *cluster = mailroom_running(2, "[queue jobs]\nnodes = west\nmax_size = 15MB\n");
    struct tailrace *producer = mail_connect(EAST(cluster));
    g_autofree char *body = g_malloc0(SIZE);
    struct tailrace_message message = {
        .body = body, .size = SIZE, .flags = TAILRACE_NON_PERSISTENT};
    for (unsigned number = 1; number <= count; number++) {
        mail_require(producer, tailrace_put(producer, "jobs", &message, 1));
        mail_require(producer, tailrace_commit(producer));
        mail_await(cluster, EAST(cluster), "jobs", "outbound", "0");
    }
    mail_await(cluster, WEST(cluster), "jobs", "waiting", text_of("%u", count));
    mail_expect(producer, tailrace_put(producer, "jobs", &message, 1),
                count == OVER ? TAILRACE_FULL : TAILRACE_OK, NULL);
    tailrace_close(producer);
    cluster_stop(cluster, NULL);
}

/* ---- Kills ---- */

enum {
    NODES = 3
};

struct crowd {
    struct cluster *cluster;
    unsigned total; /* Of each producer. */
    struct child *producers[NODES];
    struct child *consumers[NODES];
};

static void start_missing(struct crowd *crowd)
{
    for (unsigned index = 0; index < NODES; index++) {
        const char *data_dir = crowd->cluster->nodes[index].data_dir;
        struct child **producer = &crowd->producers[index];
        struct child **consumer = &crowd->consumers[index];
        if (*producer != NULL && child_wait(*producer, 0) != CHILD_RUNNING)
            cluster_collect(crowd->cluster, *producer, 0);
        if (*producer == NULL)
            *producer = child_start(.arguments = STRINGS(QUEUE_WORKER, "produce", data_dir, "work",
                                                         text_of("p%u", index),
                                                         text_of("%u", crowd->total)));
        if (*consumer != NULL && child_wait(*consumer, 0) != CHILD_RUNNING)
            cluster_collect(crowd->cluster, g_steal_pointer(consumer), 3);
        if (*consumer == NULL)
            *consumer = child_start(.arguments = STRINGS(QUEUE_WORKER, "consume", data_dir, "work",
                                                         "done", scratch_path("log")));
    }
}

static void strike(struct crowd *crowd, GRand *random, unsigned round)
{
    int index = g_rand_int_range(random, 0, NODES);
    if (round % 3 == 0) {
        cluster_kill(crowd->cluster, &crowd->cluster->nodes[index]);
        g_usleep((gulong)g_rand_int_range(random, 0, 400000));
        cluster_start(crowd->cluster, &crowd->cluster->nodes[index]);
    } else {
        struct child **victim =
            round % 3 == 1 ? &crowd->producers[index] : &crowd->consumers[index];
        child_kill(g_steal_pointer(victim));
        g_usleep((gulong)g_rand_int_range(random, 0, round % 3 == 1 ? 50000 : 600000));
    }
}

/* A rollback takes a group back to a message that has been seen, but none may be passed over. */
static void assert_log_in_order(void)
{
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_auto(GStrv) lines = g_strsplit(file_text(scratch_path("log")), "\n", -1);
    for (char **line = lines; **line != '\0'; line++) {
        char *space = strchr(*line, ' ');
        unsigned number = number_of(space + 1);
        if (strchr(*line, '-') == NULL)
            continue;
        *space = '\0';
        unsigned next = GPOINTER_TO_UINT(g_hash_table_lookup(places, *line));
        next = next != 0 ? next : number_of(strchr(*line, '-') + 1);
        next += next % 3 == 0 ? 23 : 0;
        cr_assert_leq(number, next, "%s %u came before %u", *line, number, next);
        g_hash_table_insert(places, g_strdup(*line), GUINT_TO_POINTER(number + 23));
    }
    cr_assert_eq(g_hash_table_size(places), NODES * 23);
}

Test(shared_queues, through_kills_of_all_each_message_comes_once_and_in_its_groups_order)
{
    struct crowd crowd = {mailroom_running(NODES,
                                           "[queue work]\nnodes = east, west, north\n"
                                           "backout_limit = 12\n[queue done]\nnodes = north\n"),
                          .total = test_full() ? 30000 : 3000};
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    cluster_command(crowd.cluster, 0, "queue", "put", "work", "poison", "--group", "p0-1");
    for (unsigned round = 0; round < crowd.total / 200; round++) {
        start_missing(&crowd);
        g_usleep((gulong)g_rand_int_range(random, 0, 200000));
        strike(&crowd, random, round);
    }
    unsigned done = 0;
    for (int64_t moved = g_get_monotonic_time(); done < NODES * crowd.total;) {
        start_missing(&crowd);
        unsigned now = number_of(mail_fact(crowd.cluster, NORTH(crowd.cluster), "done", "waiting"));
        moved = now > done ? g_get_monotonic_time() : moved;
        done = MAX(now, done);
        cr_assert(cluster_pause_within(moved), "%s",
                  cluster_command(crowd.cluster, 0, "queue", "list"));
    }
    g_auto(GStrv) lines =
        g_strsplit(get_through(crowd.cluster, EAST(crowd.cluster), "done"), "\n", -1);
    g_autoptr(GHashTable) distinct = g_hash_table_new(g_str_hash, g_str_equal);
    for (char **line = lines; **line != '\0'; line++)
        cr_assert(g_hash_table_add(distinct, *line), "%s came twice", *line);
    cr_assert_eq(g_hash_table_size(distinct), NODES * crowd.total);
    assert_log_in_order();
    cr_assert_str_eq(cluster_command(crowd.cluster, 0, "queue", "browse", "work.dead"), "poison\n");
    cr_assert_str_eq(cluster_command(crowd.cluster, 0, "queue", "browse", "work"), "");
    cluster_stop(crowd.cluster, NULL);
}
