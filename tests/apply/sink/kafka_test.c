/* The Kafka sink on librdkafka's mock cluster, read back by kcat. */
#include "apply/sink/kafka.h"

#include <signal.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"
#include "tests/apply/sink/mock_kafka.h"
#include "tests/support/test.h"

/* Nothing is sent before `settle`, so a test knows what a batch holds. */
#define HELD_BACK "linger.ms", "600000"
#define LONG_ENOUGH (120 * SECOND)

static struct mock_kafka *mock;
static struct halt *halt;
static struct health *health;
static struct sink *sink;
static struct error error;

static void set_up(void)
{
    mock = mock_kafka_new(3);
    mock_kafka_create_topic(mock, "items", 1);
    halt = halt_new();
    health = health_new("publish", "test");
}

static void tear_down(void)
{
    sink_close(sink);
    health_free(health);
    halt_free(halt);
    mock_kafka_free(mock);
}

TestSuite(kafka, .init = set_up, .fini = tear_down);

static void open_sink(const char *const *settings)
{
    /* The sink borrows them until the test's end, which is after the caller's. */
    static const char *kept[32];
    sink_close(sink);
    size_t count = settings != NULL ? g_strv_length((char **)settings) : 0;
    cr_assert_lt(count, G_N_ELEMENTS(kept));
    for (size_t i = 0; i <= count; i++)
        kept[i] = i < count ? settings[i] : NULL;
    struct kafka_options options = {.brokers = mock_kafka_brokers(mock),
                                    .settings = kept,
                                    .client = "test",
                                    .halt = halt,
                                    .health = health};
    sink = kafka_sink_open(&options, &error);
    cr_assert_not_null(sink, "%s", error.text);
}

static struct slice slice_of(const char *text)
{
    return (struct slice){(const uint8_t *)text, text != NULL ? strlen(text) : 0};
}

static bool try_write(const char *topic, const char *key, const char *value)
{
    struct record record = {.topic = topic, .key = slice_of(key), .value = slice_of(value)};
    return sink_write(sink, &record, &error);
}

static void write_one(const char *topic, const char *key, const char *value)
{
    cr_assert(try_write(topic, key, value), "%s", error.text);
}

static void settle(void)
{
    cr_assert(sink_settle(sink, &error), "%s", error.text);
}

static void assert_settle_fails(enum error_kind kind, const char *const *parts)
{
    /* The publisher asks once more after a failure. */
    for (int i = 0; i < 2; i++) {
        error = (struct error){0};
        cr_assert_not(sink_settle(sink, &error));
        assert_failure(&error, kind, parts);
    }
}

static void assert_topic(const char *topic, const char *expected)
{
    const char *lines = mock_kafka_lines(mock, topic);
    cr_assert_str_eq(lines, expected, "%.2000s", lines);
}

static const char *filler(size_t size)
{
    return scratch_keep(g_strnfill(size, 'x'));
}

/* Numbers from `first`, under 30 keys. */
static void write_numbers(const char *topic, int first, int count)
{
    for (int number = first; number < first + count; number++) {
        g_autofree char *key = g_strdup_printf("key%d", number % 30);
        g_autofree char *value = g_strdup_printf("%d", number);
        write_one(topic, key, value);
    }
}

/* Each number below `count` is there once, and they rise within each partition. */
static void assert_numbers(const char *topic, int count)
{
    json_t *messages = mock_kafka_read(mock, topic);
    cr_assert_eq(json_array_size(messages), (size_t)count, "%zu", json_array_size(messages));
    g_autofree bool *seen = g_new0(bool, (size_t)count);
    json_int_t last_partition = -1;
    long last = -1;
    for (size_t i = 0; i < (size_t)count; i++) {
        const json_t *message = json_array_get(messages, i);
        json_int_t partition = json_integer_value(json_object_get(message, "partition"));
        long number = strtol(json_string_value(json_object_get(message, "payload")), NULL, 10);
        cr_assert(number < count && !seen[number], "%ld is repeated", number);
        cr_assert(partition != last_partition || number > last, "%ld follows %ld", number, last);
        seen[number] = true;
        last_partition = partition;
        last = number;
    }
    json_decref(messages);
}

/* Waits on another thread for the sink to complain, as an operator would, and then acts. */
struct watcher {
    struct thread thread;
    const char *awaited;
    void (*act)(void);
    struct error seen;
};

static void *watch(void *context)
{
    struct watcher *watcher = context;
    uint64_t deadline = clock_now() + LONG_ENOUGH;
    while (!(health_read(health, &watcher->seen) && strstr(watcher->seen.text, watcher->awaited)) &&
           clock_now() < deadline)
        halt_pause(NULL, 10 * MILLISECOND);
    watcher->act();
    return NULL;
}

static void start_watching(struct watcher *watcher, const char *awaited, void (*act)(void))
{
    *watcher = (struct watcher){.awaited = awaited, .act = act};
    thread_start(&watcher->thread, "watcher", watch, watcher);
}

static void assert_seen(struct watcher *watcher, enum error_kind kind)
{
    thread_join(&watcher->thread);
    assert_contains(watcher->seen.text, watcher->awaited);
    cr_assert_eq(watcher->seen.kind, kind, "%s", watcher->seen.text);
}

static void bring_all_up(void)
{
    mock_kafka_bring_up(mock, MOCK_ALL_BROKERS);
}

static void raise_halt(void)
{
    halt_raise(halt);
}

static void idle_until_health(bool troubled)
{
    uint64_t deadline = clock_now() + LONG_ENOUGH;
    while (health_read(health, &error) != troubled) {
        cr_assert_lt(clock_now(), deadline);
        cr_assert(sink_flush(sink, &error), "%s", error.text);
        halt_pause(NULL, 10 * MILLISECOND);
    }
}

Test(kafka, order_holds_with_no_repeat_through_errors_that_pass)
{
    static const rd_kafka_resp_err_t codes[] = {
        RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION, RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
        RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT, RD_KAFKA_RESP_ERR_KAFKA_STORAGE_ERROR,
        RD_KAFKA_RESP_ERR__TRANSPORT};
    mock_kafka_create_topic(mock, "orders", 3);
    open_sink(STRINGS(HELD_BACK, "batch.num.messages", "50"));
    int count = 600;
    write_numbers("orders", 0, count);
    settle();
    for (size_t i = 0; i < G_N_ELEMENTS(codes); i++, count += 600) {
        mock_kafka_fail_requests(mock, MOCK_PRODUCE, codes[i], 2);
        write_numbers("orders", count, 600);
        settle();
    }
    mock_kafka_set_leader(mock, "orders", 0, 2);
    write_numbers("orders", count, 600);
    settle();
    assert_numbers("orders", count + 600);
}

Test(kafka, a_broker_that_is_down_is_shown_and_waited_for)
{
    mock_kafka_create_topic(mock, "orders", 3);
    open_sink(STRINGS("reconnect.backoff.max.ms", "200"));
    write_numbers("orders", 0, 300);
    settle();
    mock_kafka_take_down(mock, 2);
    struct watcher watcher;
    start_watching(&watcher, "Kafka cannot be reached", bring_all_up);
    write_numbers("orders", 300, 300);
    settle();
    assert_seen(&watcher, ERROR_UNAVAILABLE);
    cr_assert_null(strstr(watcher.seen.text, "(after "), "%s", watcher.seen.text);
    cr_assert_not(health_read(health, &error), "%s", error.text);
    assert_numbers("orders", 600);
}

Test(kafka, a_full_queue_blocks_the_writer_until_the_brokers_are_back)
{
    mock_kafka_take_down(mock, MOCK_ALL_BROKERS);
    open_sink(STRINGS("queue.buffering.max.messages", "100", "reconnect.backoff.max.ms", "200"));
    struct watcher watcher;
    start_watching(&watcher, "Connection refused", bring_all_up);
    write_numbers("items", 0, 1000);
    assert_seen(&watcher, ERROR_UNAVAILABLE);
    settle();
    assert_numbers("items", 1000);
}

Test(kafka, memory_is_bounded_by_default)
{
    mock_kafka_take_down(mock, MOCK_ALL_BROKERS);
    open_sink(NULL);
    halt_raise(halt);
    const char *value = filler(512 * 1024);
    int count = 0;
    while (count < 200 && try_write("items", "key", value))
        count++;
    cr_assert_eq(count, 128, "%d", count);
    assert_settle_fails(ERROR_UNAVAILABLE, STRINGS("stopping", "128 messages"));
}

Test(kafka, an_idle_sink_shows_an_outage_and_its_end)
{
    open_sink(STRINGS("reconnect.backoff.max.ms", "200"));
    write_one("items", "a", "1");
    settle();
    mock_kafka_take_down(mock, MOCK_ALL_BROKERS);
    idle_until_health(true);
    assert_failure(&error, ERROR_UNAVAILABLE, STRINGS("Kafka cannot be reached"));
    settle();
    bring_all_up();
    idle_until_health(false);
}

Test(kafka, a_partition_without_a_leader_is_shown_by_its_topic)
{
    mock_kafka_set_leader(mock, "items", 0, -1);
    open_sink(NULL);
    write_one("items", "a", "1");
    idle_until_health(true);
    assert_failure(&error, ERROR_UNAVAILABLE, STRINGS("does not acknowledge", "topic items"));
    mock_kafka_set_leader(mock, "items", 0, 1);
    idle_until_health(false);
    assert_topic("items", "0 a 1\n");
}

Test(kafka, a_halt_ends_the_wait_for_a_broker_that_is_away)
{
    open_sink(NULL);
    write_one("items", "a", "1");
    settle();
    mock_kafka_take_down(mock, MOCK_ALL_BROKERS);
    write_one("items", "a", "2");
    struct watcher watcher;
    start_watching(&watcher, "Kafka", raise_halt);
    assert_settle_fails(ERROR_UNAVAILABLE, STRINGS("stopping"));
    assert_seen(&watcher, ERROR_UNAVAILABLE);
    sink_close(g_steal_pointer(&sink));
    bring_all_up();
    assert_topic("items", "0 a 1\n");
}

Test(kafka, a_halt_lets_a_working_broker_answer)
{
    open_sink(STRINGS(HELD_BACK));
    write_one("items", "a", "1");
    settle();
    write_one("items", "a", "2");
    halt_raise(halt);
    settle();
    assert_topic("items", "0 a 1\n0 a 2\n");
}

static void await_file(const char *path)
{
    uint64_t deadline = clock_now() + LONG_ENOUGH;
    while (access(path, F_OK) != 0) {
        cr_assert_lt(clock_now(), deadline);
        halt_pause(NULL, 10 * MILLISECOND);
    }
}

Test(kafka, close_does_not_wait_for_a_thread_that_is_stuck)
{
    /* librdkafka runs this in the place of kinit, on a thread that rd_kafka_destroy joins. */
    const char *stuck = scratch_path("stuck");
    const char *command = text_of("touch %s; while [ -e %s ]; do sleep 0.1; done", stuck, stuck);
    open_sink(STRINGS("security.protocol", "sasl_plaintext", "sasl.kerberos.kinit.cmd", command));
    await_file(stuck);
    sink_close(g_steal_pointer(&sink));
    cr_assert_eq(unlink(stuck), 0);
    /* The producer then ends by itself, as the mock's host does. */
    mock_kafka_free(mock);
    cr_assert_eq(rd_kafka_wait_destroyed(120000), 0);
    mock = mock_kafka_new(1);
}

Test(kafka, flush_sends_what_would_linger)
{
    open_sink(STRINGS(HELD_BACK));
    write_one("items", "a", "1");
    uint64_t deadline = clock_now() + LONG_ENOUGH;
    do {
        cr_assert_lt(clock_now(), deadline);
        cr_assert(sink_flush(sink, &error), "%s", error.text);
    } while (mock_kafka_lines(mock, "items")[0] == '\0');
}

Test(kafka, keys_go_to_the_partitions_that_the_java_client_chooses)
{
    /* The hashes are those of testMurmur2 in Apache Kafka's UtilsTest.java. */
    static const struct {
        const char *key;
        int32_t hash;
    } facts[] = {
        {"21", -973932308},
        {"foobar", -790332482},
        {"a-little-bit-long-string", -985981536},
        {"a-little-bit-longer-string", -1486304829},
        {"lkjh234lh9fiuh90y23oiuhsafujhadof229phr9h19h89h8", -58897971},
        {"abc", 479470107},
    };
    mock_kafka_create_topic(mock, "orders", 7);
    open_sink(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(facts); i++)
        write_one("orders", facts[i].key, "v");
    settle();
    g_autofree char *lines = g_strconcat("\n", mock_kafka_lines(mock, "orders"), NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(facts); i++) {
        g_autofree char *line =
            g_strdup_printf("\n%d %s v\n", (facts[i].hash & INT32_MAX) % 7, facts[i].key);
        assert_contains(lines, line);
    }
}

Test(kafka, tombstones_empty_values_absent_keys_and_headers_are_told_apart)
{
    open_sink(NULL);
    write_one("items", "a", NULL);
    write_one("items", "a", "");
    write_one("items", NULL, "keyless");
    struct record record = {.topic = "items",
                            .key = slice_of("a"),
                            .value = slice_of("moved"),
                            .header_name = "__debezium.newkey",
                            .header = slice_of("b")};
    cr_assert(sink_write(sink, &record, &error), "%s", error.text);
    settle();
    assert_topic("items", "0 a NULL\n0 a \n0 NULL keyless\n0 a moved __debezium.newkey=b\n");
}

Test(kafka, thousands_of_topics_work)
{
    open_sink(NULL);
    for (int i = 0; i < 2 * 2000; i++) {
        g_autofree char *topic = g_strdup_printf("shop.public.t%d", i % 2000);
        write_one(topic, "abc", i < 2000 ? "1" : "2");
    }
    settle();
    assert_topic("shop.public.t0", "3 abc 1\n3 abc 2\n");
    assert_topic("shop.public.t1999", "3 abc 1\n3 abc 2\n");
}

Test(kafka, a_message_too_large_for_the_producer_stops_just_before_it)
{
    open_sink(NULL);
    write_one("items", "a", "1");
    g_autofree char *key =
        g_strdup_printf("{\"schema\":\"%s\",\"payload\":{\"id\":7}}", filler(300));
    const char *value = filler(2000000 - strlen(key));
    cr_assert_not(try_write("items", key, value));
    assert_failure(&error, ERROR_OPERATOR,
                   STRINGS("2000000 bytes", "topic items", "{\"id\":7}",
                           "`kafka.message.max.bytes`", "max.message.bytes", "`omit`"));
    settle();
    assert_topic("items", "0 a 1\n");

    open_sink(STRINGS("message.max.bytes", "3000000", "queue.buffering.max.kbytes", "1000"));
    cr_assert_not(try_write("items", key, value));
    assert_failure(&error, ERROR_OPERATOR, STRINGS("`kafka.queue.buffering.max.kbytes`"));

    open_sink(STRINGS("message.max.bytes", "3000000"));
    write_one("items", key, value);
    settle();
    cr_assert_eq(strlen(mock_kafka_lines(mock, "items")), strlen("0 a 1\n0  \n") + 2000000);
}

Test(kafka, a_message_too_large_for_the_broker_is_named_and_nothing_passes_it)
{
    open_sink(STRINGS(HELD_BACK, "batch.num.messages", "6"));
    write_one("items", "a", "1");
    settle();
    mock_kafka_fail_requests(mock, MOCK_PRODUCE, RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE, 1);
    write_one("items", "b", "2");
    write_one("items", "large", filler(4995));
    /* They fill the batch and two more, unless the refusal is quicker. */
    for (int i = 0; i < 16 && try_write("items", "c", "3"); i++)
        continue;
    assert_settle_fails(ERROR_OPERATOR,
                        STRINGS("5000 bytes", "topic items", "key large", "for the broker",
                                "`kafka.message.max.bytes`", "`omit`", "`kafka.batch.size`"));
    cr_assert_not(try_write("items", "d", "4"));
    cr_assert_not(sink_flush(sink, &error));
    assert_topic("items", "0 a 1\n");
}

Test(kafka, a_brokers_refusal_says_who_must_act)
{
    static const struct {
        rd_kafka_resp_err_t code;
        enum error_kind kind;
        const char *fix;
    } cases[] = {
        {RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED, ERROR_OPERATOR, "Write and Describe"},
        {RD_KAFKA_RESP_ERR_INVALID_RECORD, ERROR_OPERATOR, "compacted"},
        {RD_KAFKA_RESP_ERR_UNKNOWN, ERROR_UNAVAILABLE, "broker's log"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        open_sink(NULL);
        mock_kafka_fail_requests(mock, MOCK_PRODUCE, cases[i].code, 1);
        write_one("items", NULL, "1");
        assert_settle_fails(cases[i].kind, STRINGS("topic items", cases[i].fix));
    }
    assert_topic("items", "");
}

Test(kafka, a_topic_that_is_forbidden_unknown_or_invalid_needs_an_operator)
{
    mock_kafka_fail_topic(mock, "forbidden", RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED);
    open_sink(NULL);
    /* The refusal may be known by the time of the write. */
    cr_assert_not(try_write("forbidden", "a", "1") && sink_settle(sink, &error));
    assert_failure(&error, ERROR_OPERATOR, STRINGS("topic forbidden", "Write and Describe"));

    mock_kafka_fail_topic(mock, "absent", RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART);
    open_sink(STRINGS("topic.metadata.propagation.max.ms", "100"));
    cr_assert_not(try_write("absent", "a", "1") && sink_settle(sink, &error));
    assert_failure(&error, ERROR_OPERATOR, STRINGS("topic absent", "create the topic"));

    open_sink(NULL);
    write_one("items", "a", "1");
    for (const char *const *name = STRINGS("my items", "", "..", filler(250)); *name; name++) {
        cr_assert_not(try_write(*name, "a", "2"));
        assert_failure(&error, ERROR_OPERATOR, STRINGS("another name"));
    }
    settle();
}

Test(kafka, a_service_that_refuses_idempotence_works_without_it)
{
    mock_kafka_fail_requests(mock, MOCK_INIT_PRODUCER_ID,
                             RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED, 2);
    open_sink(NULL);
    cr_assert_not(try_write("items", "a", "1") && sink_settle(sink, &error));
    assert_failure(&error, ERROR_OPERATOR,
                   STRINGS("IdempotentWrite", "kafka.enable.idempotence = false"));
    open_sink(STRINGS("enable.idempotence", "false"));
    write_numbers("items", 0, 1000);
    settle();
    assert_numbers("items", 1000);
}

Test(kafka, without_idempotence_a_message_that_was_overtaken_is_not_settled)
{
    open_sink(STRINGS("enable.idempotence", "false", "batch.num.messages", "1"));
    write_one("items", "a", "1");
    settle();
    mock_kafka_delay(mock, 1, 200);
    mock_kafka_fail_requests(mock, MOCK_PRODUCE, RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS, 1);
    write_one("items", "a", "2");
    write_one("items", "a", "3");
    bool settled = sink_settle(sink, &error);
    mock_kafka_delay(mock, 1, 0);
    /* It is overtaken unless this thread was held up between the two writes. */
    assert_topic("items", settled ? "0 a 1\n0 a 2\n0 a 3\n" : "0 a 1\n0 a 3\n0 a 2\n");
    if (!settled)
        assert_settle_fails(ERROR_UNAVAILABLE, STRINGS("overtaken"));
}

Test(kafka, other_settings_are_taken_and_override_the_defaults)
{
    const char *const *settings =
        STRINGS("acks", "all", "retries", "2147483647", "compression.type", "zstd", "linger.ms",
                "0.5", "client.id", "7up", "request.timeout.ms", "9000", "max.in.flight", "1",
                "partitioner", "consistent");
    for (const char *const *at = settings; *at != NULL; at += 2)
        cr_assert(kafka_check_setting(at[0], at[1], &error), "%s", error.text);
    cr_assert(kafka_check_setting("ssl.ca.location", scratch_path("absent"), &error));
    mock_kafka_create_topic(mock, "orders", 7);
    open_sink(settings);
    write_one("orders", "123456789", "v");
    settle();
    /* That partitioner takes the CRC-32, which for this key is the standard's check value. */
    g_autofree char *line = g_strdup_printf("%u 123456789 v\n", 0xCBF43926 % 7);
    assert_topic("orders", line);
}

Test(kafka, the_producers_threads_take_no_signals)
{
    open_sink(NULL);
    write_one("items", "a", "1");
    settle();
    g_autoptr(GDir) tasks = g_dir_open("/proc/self/task", 0, NULL);
    int count = 0;
    for (const char *task; (task = g_dir_read_name(tasks)) != NULL;) {
        g_autofree char *path = g_strdup_printf("/proc/self/task/%s/status", task);
        g_autofree char *status = NULL;
        if (!g_file_get_contents(path, &status, NULL, NULL) ||
            !(strstr(status, "rdk:broker") || strstr(status, "rdk:main")))
            continue;
        uint64_t blocked = strtoull(strstr(status, "SigBlk:") + strlen("SigBlk:"), NULL, 16);
        uint64_t ours = 1U << (SIGTERM - 1) | 1U << (SIGINT - 1) | 1U << (SIGHUP - 1);
        cr_assert_eq(blocked & ours, ours, "%s", status);
        count++;
    }
    cr_assert_gt(count, 3);
}
