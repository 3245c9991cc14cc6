#include "tests/apply/sink/mock_kafka.h"

#include <glib.h>
#include <librdkafka/rdkafka_mock.h>

#include "tests/support/child.h"
#include "tests/support/scratch.h"
#include "tests/support/settings.h"
#include "tests/support/text.h"

struct mock_kafka {
    rd_kafka_t *host; /* The cluster lives in a client, which is given no brokers. */
    rd_kafka_mock_cluster_t *cluster;
    int broker_count;
    const char *gates; /* These two last as long as the process. */
    const char *gate_ports;
};

static void check(rd_kafka_resp_err_t code)
{
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        test_abort("the mock Kafka cluster says: %s", rd_kafka_err2str(code));
}

struct mock_kafka *mock_kafka_new(int broker_count)
{
    struct mock_kafka *mock = g_new0(struct mock_kafka, 1);
    rd_kafka_conf_t *configuration = rd_kafka_conf_new();
    rd_kafka_conf_set_log_cb(configuration, NULL);
    char reason[256];
    mock->host = rd_kafka_new(RD_KAFKA_PRODUCER, configuration, reason, sizeof reason);
    if (mock->host == NULL)
        test_abort("cannot start librdkafka: %s", reason);
    mock->cluster = rd_kafka_mock_cluster_new(mock->host, broker_count);
    if (mock->cluster == NULL)
        test_abort("cannot start the mock Kafka cluster");
    mock->broker_count = broker_count;
    return mock;
}

void mock_kafka_free(struct mock_kafka *mock)
{
    rd_kafka_mock_cluster_destroy(mock->cluster);
    rd_kafka_destroy(mock->host);
    g_free(mock);
}

const char *mock_kafka_brokers(const struct mock_kafka *mock)
{
    return rd_kafka_mock_cluster_bootstraps(mock->cluster);
}

/* Returns its port. */
static const char *start_gate(const char *broker_port, bool wants_certificate)
{
    g_autofree char *listener =
        g_strconcat("OPENSSL-LISTEN:0,bind=127.0.0.1,fork,cert=certificate.pem,key=key.pem,",
                    wants_certificate ? "cafile=certificate.pem" : "verify=0", NULL);
    g_autofree char *program = g_strconcat("EXEC:./kafka_gate ", broker_port, NULL);
    struct child *gate = child_start(.arguments = STRINGS("socat", "-d", "-d", listener, program));
    if (!child_await_text(gate, "listening on", 120))
        test_abort("socat does not listen: %s", child_errors(gate));
    const char *port = strchr(strstr(child_errors(gate), "listening on"), ':') + 1;
    return scratch_keep(g_strndup(port, strcspn(port, "\n")));
}

static void start_gates(struct mock_kafka *mock, bool wants_certificate)
{
    child_check(.arguments = STRINGS("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                                     "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=127.0.0.1",
                                     "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem",
                                     "-out", "certificate.pem"));
    /* socat would split the program's own path at any space. */
    child_check(.arguments = STRINGS("ln", "-s", KAFKA_GATE, "kafka_gate"));
    scratch_write("gate.log", "");
    GString *gates = g_string_new("");
    GString *ports = g_string_new("");
    g_auto(GStrv) brokers = g_strsplit(mock_kafka_brokers(mock), ",", -1);
    for (char **broker = brokers; *broker != NULL; broker++) {
        const char *broker_port = strchr(*broker, ':') + 1;
        const char *port = start_gate(broker_port, wants_certificate);
        g_string_append_printf(gates, "%s127.0.0.1:%s", gates->len > 0 ? "," : "", port);
        g_string_append_printf(ports, "%s=%s\n", broker_port, port);
    }
    mock->gates = scratch_keep(g_string_free(gates, false));
    mock->gate_ports = scratch_keep(g_string_free(ports, false));
}

const char *mock_kafka_guard(struct mock_kafka *mock, struct mock_guard guard)
{
    if (mock->gates == NULL)
        start_gates(mock, guard.password == NULL);
    g_autofree char *text = g_strdup_printf("[gate]\nrelease=%d\n[ports]\n%s%s%s\n", guard.release,
                                            mock->gate_ports, guard.password ? "[users]\nann=" : "",
                                            guard.password ? guard.password : "");
    scratch_write("gate.ini", text);
    return mock->gates;
}

const char *mock_kafka_guard_log(void)
{
    return file_text(scratch_path("gate.log"));
}

void mock_kafka_create_topic(struct mock_kafka *mock, const char *topic, int partition_count)
{
    check(rd_kafka_mock_topic_create(mock->cluster, topic, partition_count, mock->broker_count));
    for (int partition = 0; partition < partition_count; partition++)
        mock_kafka_set_leader(mock, topic, partition, partition % mock->broker_count + 1);
}

void mock_kafka_set_leader(struct mock_kafka *mock, const char *topic, int partition, int broker)
{
    check(rd_kafka_mock_partition_set_leader(mock->cluster, topic, partition, broker));
}

void mock_kafka_fail_topic(struct mock_kafka *mock, const char *topic, rd_kafka_resp_err_t code)
{
    /* The mock would list partitions beside the error, as no broker does, and librdkafka would go
     * by those. */
    check(rd_kafka_mock_topic_create(mock->cluster, topic, 0, 1));
    rd_kafka_mock_topic_set_error(mock->cluster, topic, code);
}

void mock_kafka_fail_requests(struct mock_kafka *mock, enum mock_request request,
                              rd_kafka_resp_err_t code, int count)
{
    for (int i = 0; i < count; i++)
        rd_kafka_mock_push_request_errors_array(mock->cluster, (int16_t)request, 1, &code);
}

void mock_kafka_take_down(struct mock_kafka *mock, int broker)
{
    check(rd_kafka_mock_broker_set_down(mock->cluster, broker));
}

void mock_kafka_bring_up(struct mock_kafka *mock, int broker)
{
    check(rd_kafka_mock_broker_set_up(mock->cluster, broker));
}

void mock_kafka_delay(struct mock_kafka *mock, int broker, int milliseconds)
{
    check(rd_kafka_mock_broker_set_rtt(mock->cluster, broker, milliseconds));
}

static json_int_t number_of(const json_t *message, const char *name)
{
    return json_integer_value(json_object_get(message, name));
}

static int compare_places(const void *left_item, const void *right_item)
{
    const json_t *left = *(json_t *const *)left_item;
    const json_t *right = *(json_t *const *)right_item;
    json_int_t difference = number_of(left, "partition") - number_of(right, "partition");
    if (difference == 0)
        difference = number_of(left, "offset") - number_of(right, "offset");
    return (difference > 0) - (difference < 0);
}

json_t *mock_kafka_read(const struct mock_kafka *mock, const char *topic)
{
    /* With a file of its own, kcat does not look for the user's. */
    const char *settings = scratch_write("kcat.conf", "fetch.wait.max.ms=10\n");
    const char *output =
        child_check(.arguments = STRINGS("kcat", "-F", settings, "-b", mock_kafka_brokers(mock),
                                         "-C", "-t", topic, "-o", "beginning", "-e", "-q", "-J"));
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    const char *end = output + strlen(output);
    for (const char *line = output; line < end;) {
        const char *line_end = memchr(line, '\n', (size_t)(end - line));
        size_t size = (size_t)((line_end != NULL ? line_end : end) - line);
        json_error_t problem;
        json_t *message = json_loadb(line, size, JSON_ALLOW_NUL, &problem);
        if (message == NULL)
            test_abort("kcat's output is not JSON: %s", problem.text);
        g_ptr_array_add(found, message);
        line += size + 1;
    }
    g_ptr_array_sort(found, compare_places);
    json_t *messages = json_array();
    for (unsigned i = 0; i < found->len; i++)
        json_array_append_new(messages, found->pdata[i]);
    return messages;
}

static const char *string_or_null(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "NULL";
}

const char *mock_kafka_lines(const struct mock_kafka *mock, const char *topic)
{
    json_t *messages = mock_kafka_read(mock, topic);
    GString *lines = g_string_new("");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        g_string_append_printf(lines, "%d %s %s", (int)number_of(message, "partition"),
                               string_or_null(json_object_get(message, "key")),
                               string_or_null(json_object_get(message, "payload")));
        const json_t *headers = json_object_get(message, "headers");
        for (size_t at = 0; at < json_array_size(headers); at += 2)
            g_string_append_printf(lines, " %s=%s", string_or_null(json_array_get(headers, at)),
                                   string_or_null(json_array_get(headers, at + 1)));
        g_string_append_c(lines, '\n');
    }
    json_decref(messages);
    return scratch_keep(g_string_free(lines, false));
}
