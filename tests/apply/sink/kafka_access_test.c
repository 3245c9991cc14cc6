/* How the Kafka sink gets in: its settings, TLS and SASL. */
#include "apply/sink/kafka.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "tests/apply/sink/mock_kafka.h"
#include "tests/support/test.h"

#define PASSWORD "correct-horse-battery"

static struct mock_kafka *mock;
static struct error error;
static GString *logged;

static void keep_entry(const struct log_entry *entry)
{
    g_string_append_printf(logged, "%s [%s]\n", entry->text, entry->code);
}

static void set_up(void)
{
    logged = g_string_new("");
    log_divert(keep_entry);
    mock = mock_kafka_new(1);
}

static void tear_down(void)
{
    mock_kafka_free(mock);
}

TestSuite(kafka_access, .init = set_up, .fini = tear_down);

static bool probe_within(const char *brokers, const char *const *settings, uint64_t span)
{
    struct kafka_options options = {.brokers = brokers, .settings = settings, .client = "test"};
    return kafka_probe(&options, clock_now() + span, &error);
}

static bool probe(const char *brokers, const char *const *settings)
{
    return probe_within(brokers, settings, 120 * SECOND);
}

static bool log_in(const char *gates, const char *mechanism, const char *password)
{
    return probe(gates, STRINGS("security.protocol", "SASL_SSL", "ssl.ca.location",
                                scratch_path("certificate.pem"), "sasl.mechanism", mechanism,
                                "sasl.username", "ann", "sasl.password", password, "debug", "all"));
}

Test(kafka_access, settings_that_would_break_the_guarantee_are_refused_with_the_reason)
{
    static const char *const cases[][3] = {
        {"acks", "1", "loses messages"},
        {"request.required.acks", "0", "loses messages"},
        {"topic.acks", "1", "loses messages"},
        {"delivery.timeout.ms", "120000", "waited out"},
        {"message.send.max.retries", "3", "waited out"},
        {"enable.gapless.guarantee", "f", "would pass"},
        {"queuing.strategy", "lifo", "out of order"},
        {"partitioner", "random", "lose their order"},
        {"max.in.flight.requests.per.connection", "6", "at most 5"},
        {"transactional.id", "t", "transactions"},
        {"delivery.report.only.error", "true", "reports of delivery"},
        {"dr_msg_cb", "f", "needs code"},
        {"ut_handle_ProduceResponse", "f", "needs code"},
        {"plugin.library.paths", "nothing", "plugin"},
        {"test.mock.num.brokers", "1", "be lost"},
        {"bootstrap.servers", "127.0.0.1", "the sink names"},
        {"group.id", "g", "for consumers"},
        {"auto.offset.reset", "earliest", "for consumers"},
        {"max.request.size", "5000000", "kafka.message.max.bytes"},
        {"sasl.jaas.config", "x", "kafka.sasl.username"},
        {"ssl.truststore.location", "a.jks", "kafka.ssl.ca.location"},
        {"ssl.endpoint.identification.algorithm", "", "`none`"},
        {"producer.override.linger.ms", "5", "own name"},
        {"lingre.ms", "5", "not a setting"},
        {"compression.type", "zip", "\"zip\""},
        {"batch.size", "1MB", "plain number"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        cr_assert_not(kafka_check_setting(cases[i][0], cases[i][1], &error), "%s", cases[i][0]);
        assert_failure(&error, ERROR_USAGE, STRINGS(cases[i][0], cases[i][2]));
    }
    cr_assert_not(probe(mock_kafka_brokers(mock), STRINGS("acks", "1")));
    assert_failure(&error, ERROR_USAGE, STRINGS("kafka.acks"));
    cr_assert_not(probe(mock_kafka_brokers(mock), STRINGS("sasl.username", "ann")));
    assert_failure(&error, ERROR_USAGE, STRINGS("kafka.sasl.mechanism"));
    cr_assert_not(probe(mock_kafka_brokers(mock), STRINGS("sasl.mechanism", "OAUTHBEARER")));
    assert_failure(&error, ERROR_USAGE, STRINGS("oidc"));
}

Test(kafka_access, a_secret_that_librdkafka_quotes_is_masked)
{
    static const char claims[] = "principal=ann token=" PASSWORD;
    cr_assert_not(probe(mock_kafka_brokers(mock),
                        STRINGS("security.protocol", "sasl_plaintext", "sasl.mechanism",
                                "OAUTHBEARER", "enable.sasl.oauthbearer.unsecure.jwt", "true",
                                "sasl.oauthbearer.config", claims)));
    assert_failure(&error, ERROR_OPERATOR, STRINGS("beginning at: ***"));
    cr_assert_null(strstr(logged->str, PASSWORD));

    for (const char *const *name =
             STRINGS("sasl.password", "ssl.key.password", "ssl.key.pem", "ssl.keystore.password",
                     "sasl.jaas.config", "sasl.oauthbearer.client.secret", "sasl.Password");
         *name != NULL; name++) {
        cr_assert(kafka_is_secret(*name), "%s", *name);
        kafka_check_setting(*name, PASSWORD, &error);
        cr_assert_null(strstr(error.text, PASSWORD), "%s", error.text);
    }
    cr_assert_not(kafka_is_secret("ssl.key.location"));
    cr_assert_not(kafka_is_secret("sasl.mechanism"));
}

Test(kafka_access, the_probe_tells_a_live_cluster_from_a_closed_port)
{
    cr_assert(probe(mock_kafka_brokers(mock), NULL), "%s", error.text);
    const char *brokers = text_of("127.0.0.1:%u", free_port());
    cr_assert_not(probe_within(brokers, NULL, SECOND));
    assert_failure(&error, ERROR_UNAVAILABLE, STRINGS("Kafka cannot be reached", brokers));
}

Test(kafka_access, tls_verifies_the_broker_and_presents_a_certificate)
{
    const char *gates = mock_kafka_guard(mock, (struct mock_guard){0});
    const char *certificate = scratch_path("certificate.pem");
    cr_assert(probe(gates, STRINGS("security.protocol", "SSL", "ssl.ca.location", certificate,
                                   "ssl.certificate.location", certificate, "ssl.key.location",
                                   scratch_path("key.pem"))),
              "%s", error.text);
    cr_assert_not(
        probe(gates, STRINGS("security.protocol", "SSL", "ssl.ca.location", certificate)));
    assert_failure(&error, ERROR_OPERATOR,
                   STRINGS("TLS with Kafka failed", "any certificate of ours"));
    cr_assert_not(probe(gates, STRINGS("security.protocol", "SSL")));
    assert_failure(&error, ERROR_OPERATOR,
                   STRINGS("certificate verify failed", "kafka.ssl.ca.location"));
    cr_assert_not(
        probe(gates, STRINGS("security.protocol", "SSL", "ssl.ca.location", scratch_path("none"))));
    assert_failure(&error, ERROR_OPERATOR, STRINGS("cannot start", "ssl.ca.location"));
}

Test(kafka_access, each_mechanism_logs_in_with_the_password_alone_and_shows_no_secret)
{
    const char *gates = mock_kafka_guard(mock, (struct mock_guard){PASSWORD, 3});
    for (const char *const *name = STRINGS("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512");
         *name != NULL; name++) {
        g_autofree char *success = g_strconcat("ann ", *name, " logs in", NULL);
        cr_assert_not(log_in(gates, *name, PASSWORD "s"));
        assert_failure(&error, ERROR_OPERATOR,
                       STRINGS("authentication with Kafka failed", "invalid credentials"));
        cr_assert_null(strstr(mock_kafka_guard_log(), success));
        cr_assert(log_in(gates, *name, PASSWORD), "%s", error.text);
        assert_contains(mock_kafka_guard_log(), success);
    }
    assert_contains(logged->str, "[kafka_client]");
    cr_assert_null(strstr(logged->str, PASSWORD));
}

Test(kafka_access, scram_with_kafka_4_works_or_says_which_librdkafka_it_needs)
{
    const char *gates = mock_kafka_guard(mock, (struct mock_guard){PASSWORD, 4});
    bool is_mended = rd_kafka_version() >= 0x020601ff;
    cr_assert_eq(log_in(gates, "SCRAM-SHA-512", PASSWORD), is_mended, "%s", error.text);
    if (!is_mended)
        assert_failure(&error, ERROR_OPERATOR, STRINGS("Kafka 4", "librdkafka 2.6.1"));
    cr_assert(log_in(gates, "PLAIN", PASSWORD), "%s", error.text);
}
