/* Publications to librdkafka's mock cluster, as kcat reads them. */
#include "tests/apply/sink/mock_kafka.h"
#include "tests/system/events.h"

#define ORDERS "feed.public.orders"

static struct shop shop_for(const struct mock_kafka *mock, const char *settings)
{
    return events_shop(text_of(FEED "sink = kafka:%s\n%s", mock_kafka_brokers(mock), settings));
}

/* A line for each message: its key, its operation or "tombstone", and any header. */
static const char *summarize(const struct mock_kafka *mock, const char *topic)
{
    json_auto_t *messages = mock_kafka_read(mock, topic);
    GString *summary = g_string_new(NULL);
    for (size_t index = 0; index < json_array_size(messages); index++) {
        const json_t *message = json_array_get(messages, index);
        const char *value = json_string_value(json_object_get(message, "payload"));
        const json_t *event = value != NULL ? report_parse(value) : NULL;
        g_string_append_printf(summary, "%s %s %s%s%s\n", report_at(message, "key"),
                               event != NULL ? report_at(event, "op") : "tombstone",
                               report_at(event, "source/table"), report_at(message, "headers/0"),
                               report_at(message, "headers/1"));
    }
    g_strdelimit(summary->str, "\"", '\'');
    return scratch_keep(g_string_free(summary, FALSE));
}

Test(to_kafka, has_debeziums_topics_keys_tombstones_and_key_changes)
{
    struct mock_kafka *mock = mock_kafka_new(1);
    struct shop shop = shop_for(mock, "wrapper = no\nprefix = shop.eu\n");
    const char *const topics[] = {"shop.eu.public.orders", "shop.eu.public.sales",
                                  "shop.eu.public.gr__e_t"};
    for (size_t index = 0; index < G_N_ELEMENTS(topics); index++)
        mock_kafka_create_topic(mock, topics[index], 1);
    sql_run(
        shop.source,
        "CREATE TABLE \"größe t\" (a int);"
        "CREATE TABLE sales (id int, year int, PRIMARY KEY (year, id)) PARTITION BY LIST (year);"
        "CREATE TABLE sales_1 PARTITION OF sales FOR VALUES IN (1) PARTITION BY LIST (id);"
        "CREATE TABLE sales_1_all PARTITION OF sales_1 DEFAULT");
    assert_contains(cluster_command(shop.cluster, 0, "check"), "t\" with no key");
    events_start(&shop);
    sql_run(
        shop.source,
        "UPDATE orders SET amount = 0 WHERE id = 1; DELETE FROM orders WHERE id = 2;"
        "UPDATE orders SET id = 300 WHERE id = 3; INSERT INTO sales VALUES (7, 1); TRUNCATE sales;"
        "INSERT INTO \"größe t\" VALUES (1); DELETE FROM \"größe t\"");
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, NULL);
    cr_assert_str_eq(summarize(mock, topics[0]), "{'id':1} u orders\n"
                                                 "{'id':2} d orders\n"
                                                 "{'id':2} tombstone \n"
                                                 "{'id':3} d orders__debezium.newkey{'id':300}\n"
                                                 "{'id':3} tombstone __debezium.newkey{'id':300}\n"
                                                 "{'id':300} c orders__debezium.oldkey{'id':3}\n");
    cr_assert_str_eq(summarize(mock, topics[1]), "{'year':1,'id':7} c sales\nnull t sales_1_all\n");
    cr_assert_str_eq(summarize(mock, topics[2]), "null c größe t\nnull d größe t\n");
    mock_kafka_free(mock);
}

Test(to_kafka, has_the_wrapper_that_connect_needs_by_default)
{
    struct mock_kafka *mock = mock_kafka_new(1);
    struct shop shop =
        shop_for(mock, "tombstones = no\nschema_messages = yes\nheartbeat_messages = 1s\n");
    events_start(&shop);
    sql_run(shop.source, "DELETE FROM orders WHERE id = 2");
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, NULL);
    json_auto_t *messages = mock_kafka_read(mock, ORDERS);
    cr_assert_eq(json_array_size(messages), 1);
    cr_assert_str_eq(report_at(messages, "0/key"),
                     "{\"schema\":{\"type\":\"struct\",\"fields\":[{\"type\":\"int32\","
                     "\"optional\":false,\"field\":\"id\"}],"
                     "\"optional\":false,\"name\":\"" ORDERS ".Key\"},\"payload\":{\"id\":2}}");
    const json_t *value = report_parse(report_at(messages, "0/payload"));
    cr_assert_str_eq(report_at(value, "schema/name"), ORDERS ".Envelope");
    cr_assert_str_eq(report_at(value, "schema/fields/0/name"), ORDERS ".Value");

    /* Connect reads a payload by its schema, so each must have just the other's members. */
    static const char fits[] =
        "def fits($s): if . == null then $s.optional elif $s.type == \"struct\" then . as $v"
        " | (keys - [$s.fields[].field] == []) and all($s.fields[]; . as $f | $v[$f.field] | "
        "fits($f))"
        " elif $s.type == \"array\" then all(.[]; fits($s.items))"
        " else type == ({string: \"string\", boolean: \"boolean\"}[$s.type] // \"number\") end;"
        "length > 0 and all(.[] | .key, .payload | fromjson; .schema as $s | .payload | fits($s))";
    const char *const topics[] = {ORDERS, "feed", "__debezium-heartbeat.feed"};
    for (size_t index = 0; index < G_N_ELEMENTS(topics); index++) {
        json_auto_t *all = mock_kafka_read(mock, topics[index]);
        cr_assert_str_eq(child_check(.arguments = STRINGS("jq", fits),
                                     .input = scratch_keep(json_dumps(all, 0))),
                         "true\n", "%s", topics[index]);
    }
    mock_kafka_free(mock);
}

/* Requires each key's amounts to rise by one up to `last`, or with `repeats` to go back too. */
static void require_in_order(const struct mock_kafka *mock, long last, bool repeats)
{
    json_auto_t *messages = mock_kafka_read(mock, ORDERS);
    long reached[SHOP_FIRST_ROWS + 1] = {0};
    for (size_t index = 0; index < json_array_size(messages); index++) {
        json_auto_t *event = json_loads(
            json_string_value(json_object_get(json_array_get(messages, index), "payload")), 0,
            NULL);
        const json_t *row = json_object_get(event, "after");
        long *of_key = &reached[json_integer_value(json_object_get(row, "id"))];
        long amount = json_integer_value(json_object_get(row, "amount"));
        cr_assert(amount == *of_key + 1 || (repeats && amount <= *of_key), "%ld follows %ld",
                  amount, *of_key);
        *of_key = amount;
    }
    for (size_t id = 1; id <= SHOP_FIRST_ROWS; id++)
        cr_assert_eq(reached[id], last);
}

Test(to_kafka, an_outage_repeats_nothing_and_a_kill_loses_nothing)
{
    struct mock_kafka *mock = mock_kafka_new(2);
    struct shop shop = shop_for(mock, "wrapper = no\n");
    long round = 0;
    mock_kafka_create_topic(mock, ORDERS, 4);
    sql_run(shop.source, "UPDATE orders SET amount = 0");
    events_start(&shop);
    mock_kafka_fail_requests(mock, MOCK_PRODUCE, RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS, 3);
    sql_run(shop.source, "UPDATE orders SET amount = %ld", ++round);
    cluster_wait(shop.cluster);
    mock_kafka_take_down(mock, MOCK_ALL_BROKERS);
    sql_run(shop.source, "UPDATE orders SET amount = %ld", ++round);
    cluster_await(shop.cluster, "publications/0/state", "retrying");
    mock_kafka_bring_up(mock, MOCK_ALL_BROKERS);
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, NULL);
    sql_run(shop.source, "UPDATE orders SET amount = %ld", ++round);
    events_start(&shop);
    require_in_order(mock, round, false);

    mock_kafka_take_down(mock, 2);
    sql_run(shop.source, "UPDATE orders SET amount = %ld", ++round);
    sql_run(shop.source, "UPDATE orders SET amount = %ld", ++round);
    cluster_await(shop.cluster, "publications/0/state", "retrying");
    cluster_kill(shop.cluster, NULL);
    mock_kafka_bring_up(mock, 2);
    events_start(&shop);
    cluster_stop(shop.cluster, NULL);
    require_in_order(mock, round, true);
    mock_kafka_free(mock);
}

/* The gates pass nothing before a login, and hide the brokers' own ports. */
static struct shop deliver_through(struct mock_kafka *mock, struct mock_guard guard,
                                   const char *settings, const char *who)
{
    mock_kafka_create_topic(mock, ORDERS, 4);
    const char *gates = mock_kafka_guard(mock, guard);
    struct shop shop =
        events_shop(text_of(FEED "sink = kafka:%s\nwrapper = no\nkafka.ssl.ca.location = %s\n%s",
                            gates, scratch_path("certificate.pem"), settings));
    sql_run(shop.source, "UPDATE orders SET amount = 0");
    events_start(&shop);
    sql_run(shop.source, "UPDATE orders SET amount = 1");
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, NULL);
    require_in_order(mock, 1, false);
    g_auto(GStrv) brokers = g_strsplit(mock_kafka_brokers(mock), ",", -1);
    for (char **broker = brokers; *broker != NULL; broker++)
        assert_contains(mock_kafka_guard_log(),
                        text_of("%s: %s produces", strchr(*broker, ':') + 1, who));
    return shop;
}

Test(to_kafka, events_arrive_over_tls_after_a_login_and_wait_for_a_changed_password)
{
    struct mock_kafka *mock = mock_kafka_new(2);
    const struct mock_guard guard = {"sword fish", 3};
    scratch_write("password", guard.password);
    struct shop shop =
        deliver_through(mock, guard,
                        "kafka.security.protocol = SASL_SSL\nkafka.sasl.mechanism = SCRAM-SHA-512\n"
                        "kafka.sasl.username = ann\nkafka.sasl.password = ${file:../password}\n",
                        "ann SCRAM-SHA-512");
    mock_kafka_guard(mock, (struct mock_guard){"another", guard.release});
    assert_contains(cluster_command(shop.cluster, 0, "check"), "authentication with Kafka failed");
    mock_kafka_guard(mock, guard);
    events_start(&shop);
    mock_kafka_guard(mock, (struct mock_guard){"another", guard.release});
    mock_kafka_take_down(mock, MOCK_ALL_BROKERS);
    mock_kafka_bring_up(mock, MOCK_ALL_BROKERS);
    sql_run(shop.source, "UPDATE orders SET amount = 2");
    cluster_await_problem(shop.cluster, "needs_operator", "authentication with Kafka failed");
    scratch_write("password", "another");
    cluster_await(shop.cluster, "problems", "[]");
    cluster_wait(shop.cluster);
    cluster_stop(shop.cluster, NULL);
    require_in_order(mock, 2, false);
    mock_kafka_free(mock);
}

Test(to_kafka, events_arrive_over_tls_with_a_clients_certificate)
{
    struct mock_kafka *mock = mock_kafka_new(2);
    deliver_through(mock, (struct mock_guard){0},
                    text_of("kafka.security.protocol = SSL\nkafka.ssl.certificate.location = %s\n"
                            "kafka.ssl.key.location = %s\n",
                            scratch_path("certificate.pem"), scratch_path("key.pem")),
                    "nobody -");
    mock_kafka_free(mock);
}

Test(to_kafka, a_message_that_is_too_large_stops_it_until_that_is_mended)
{
    struct mock_kafka *mock = mock_kafka_new(1);
    mock_kafka_create_topic(mock, ORDERS, 1);
    struct shop shop = shop_for(mock, "wrapper = no\nkafka.sasl.password = swordfish\n");
    events_start(&shop);
    sql_run(shop.source, "UPDATE orders SET amount = 0 WHERE id = 1");
    sql_run(shop.source, "UPDATE orders SET note = repeat('x', 1100000) WHERE id = 2");
    shop_expect_stop(&shop, ORDERS, "kafka.message.max.bytes");
    cr_assert_str_eq(summarize(mock, ORDERS), "{'id':1} u orders\n");

    shop_configure(&shop, "[table orders]\nomit = note\n");
    cluster_command(shop.cluster, 0, "reconfigure", "--yes");
    cluster_wait(shop.cluster);
    mock_kafka_fail_requests(mock, MOCK_PRODUCE, RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE, 1);
    sql_run(shop.source, "UPDATE orders SET amount = 0 WHERE id = 3");
    cluster_await_problem(shop.cluster, "needs_operator", "`tailrace resume` tries again");
    cluster_command(shop.cluster, 0, "resume");
    cluster_wait(shop.cluster);
    cr_assert_str_eq(summarize(mock, ORDERS),
                     "{'id':1} u orders\n{'id':2} u orders\n{'id':3} u orders\n");

    cluster_command(shop.cluster, 0, "support-bundle", "bundle");
    const char *bundle = file_text(cluster_path(shop.cluster, "bundle"));
    assert_contains(bundle, "kafka.sasl.password");
    cr_assert_null(strstr(bundle, "swordfish"));
    cluster_stop(shop.cluster, NULL);
    mock_kafka_free(mock);
}
