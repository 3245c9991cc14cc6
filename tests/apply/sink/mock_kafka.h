/* librdkafka's mock cluster, on loopback, and kcat to read it. Anything that goes wrong aborts.
 *
 * Where it is not like Kafka:
 * - It makes a topic of 4 partitions when one is asked for, and keeps a partition's last 5 MB.
 * - It has no limit on sizes, and no compaction. Inject their errors.
 * - It has no TLS or SASL. mock_kafka_guard puts those before it.
 * - It does not check an idempotent producer's sequence numbers. So it stores a repeat whose first
 *   answer was lost, and a batch that was in flight behind one that got an injected error. With
 *   5 messages of a partition in flight, librdkafka sends no further batch of it. */
#pragma once

#include <jansson.h>
#include <librdkafka/rdkafka.h>

/* The protocol's numbers. */
enum mock_request {
    MOCK_PRODUCE = 0,
    MOCK_INIT_PRODUCER_ID = 22,
};

enum {
    MOCK_ALL_BROKERS = -1
};

struct mock_kafka;

/* The brokers are numbered from 1. */
struct mock_kafka *mock_kafka_new(int broker_count);
void mock_kafka_free(struct mock_kafka *mock);

/* As "127.0.0.1:40001,127.0.0.1:40002". Borrowed. */
const char *mock_kafka_brokers(const struct mock_kafka *mock);

struct mock_guard {
    const char *password; /* Of the user ann. With none, a client needs the certificate instead. */
    int release;          /* Of Kafka, whose rule for SCRAM's nonce it follows. */
};

/* Puts a listener with TLS before each broker, and returns their addresses. Its certificate and key
 * are certificate.pem and key.pem in the scratch folder. SASL is PLAIN or SCRAM. A later call
 * changes the guard for new connections. */
const char *mock_kafka_guard(struct mock_kafka *mock, struct mock_guard guard);

/* Lines of "BROKER_PORT: USER MECHANISM", and then "logs in", "is refused" or "produces". */
const char *mock_kafka_guard_log(void);

/* The brokers lead its partitions in turn, from the first. */
void mock_kafka_create_topic(struct mock_kafka *mock, const char *topic, int partition_count);
void mock_kafka_set_leader(struct mock_kafka *mock, const char *topic, int partition, int broker);

/* For good, metadata has this error for the topic, which must not exist yet. */
void mock_kafka_fail_topic(struct mock_kafka *mock, const char *topic, rd_kafka_resp_err_t code);

/* The next `count` such requests get the error, after any that were injected before.
 * RD_KAFKA_RESP_ERR__TRANSPORT closes the connection instead. */
void mock_kafka_fail_requests(struct mock_kafka *mock, enum mock_request request,
                              rd_kafka_resp_err_t code, int count);

/* A broker that is down refuses connections, and keeps its messages and its partitions. */
void mock_kafka_take_down(struct mock_kafka *mock, int broker);
void mock_kafka_bring_up(struct mock_kafka *mock, int broker);

/* Delays a broker's answers. */
void mock_kafka_delay(struct mock_kafka *mock, int broker, int milliseconds);

/* The topic's messages by partition and offset, for json_decref. Each is kcat's object, with
 * `partition`, `offset`, `key` and `payload` (strings or null) and, if it has any, `headers` (an
 * array of a name, its value, and so on). Every broker that leads the topic must be up. */
json_t *mock_kafka_read(const struct mock_kafka *mock, const char *topic);

/* The same as lines of "PARTITION KEY VALUE", then " NAME=VALUE" for each header. A key or a value
 * that is absent is NULL. The text lasts as long as the process. */
const char *mock_kafka_lines(const struct mock_kafka *mock, const char *topic);
