#include "apply/sink/kafka_errors.h"

#include <glib.h>

enum {
    KEY_EXCERPT_SIZE = 200
};

#define FIX_CREATE "create the topic, or let the brokers do so (auto.create.topics.enable)"
#define FIX_INVALID_RECORD                                                                      \
    "a compacted topic takes no message without a key, so give the table a primary key or the " \
    "topic cleanup.policy=delete; for any other cause see the broker's log"
#define FIX_WITHOUT_IDEMPOTENCE \
    "set kafka.enable.idempotence = false, with which a retry may repeat"

/* What a retry will not mend. Any other error is taken to pass. */
static const char *lasting_fix(rd_kafka_resp_err_t code)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        return "grant the publication's Kafka user Write and Describe on the topic";
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        return "grant the publication's Kafka user IdempotentWrite on the cluster, "
               "or " FIX_WITHOUT_IDEMPOTENCE;
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION:
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT:
        return "if the service has no idempotent producers, " FIX_WITHOUT_IDEMPOTENCE;
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
        return FIX_CREATE;
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
        return "choose another name, of at most 249 letters, digits, dots, hyphens and underscores";
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
    case RD_KAFKA_RESP_ERR_INVALID_MSG: /* Older brokers' word for the same. */
        return FIX_INVALID_RECORD;
    case RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP:
        return "set this machine's clock, or widen the topic's limits on timestamps";
    case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
        return "choose another kafka.compression.type";
    case RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR:
    case RD_KAFKA_RESP_ERR_INVALID_REQUIRED_ACKS:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
        return "see the broker's log, and mend the topic's settings";
    default:
        /* Later versions have this for the rest of a batch with an invalid record. */
        return strcmp(rd_kafka_err2name(code), "_INVALID_DIFFERENT_RECORD") == 0
                   ? FIX_INVALID_RECORD
                   : NULL;
    }
}

/* A key with Connect's wrapper starts with its schema, which is the same for every row. */
static char *describe_key(struct slice key)
{
    if (key.bytes == NULL)
        return g_strdup("no key");
    static const char payload[] = "\"payload\":";
    const uint8_t *start = memmem(key.bytes, key.size, payload, strlen(payload));
    if (start == NULL || key.size <= KEY_EXCERPT_SIZE)
        start = key.bytes;
    size_t left = key.size - (size_t)(start - key.bytes);
    return g_strdup_printf("key %s%.*s%s", start == key.bytes ? "" : "...",
                           (int)MIN(left, KEY_EXCERPT_SIZE), (const char *)start,
                           left > KEY_EXCERPT_SIZE ? "..." : "");
}

static bool explain_size(const struct kafka_refusal *refusal, struct error *error)
{
    g_autofree char *key = describe_key(refusal->key);
    if (refusal->code == RD_KAFKA_RESP_ERR__QUEUE_FULL)
        return fail(
            error, ERROR_OPERATOR,
            "a message of %zu bytes for topic %s (%s) is too large for the producer's queue; "
            "raise `kafka.queue.buffering.max.kbytes` in the publication, or `omit` the column",
            refusal->size, refusal->topic, key);
    return fail(error, ERROR_OPERATOR,
                "a message of %zu bytes for topic %s (%s) is too large for %s; raise "
                "`kafka.message.max.bytes` in the publication and the topic's max.message.bytes, "
                "or `omit` the column%s",
                refusal->size, refusal->topic, key,
                refusal->by_broker ? "the broker" : "the producer",
                refusal->in_batch ? ". It was the largest of a batch: if it would fit alone, lower "
                                    "`kafka.batch.size` to the topic's limit"
                                  : "");
}

bool kafka_explain_refusal(const struct kafka_refusal *refusal, struct error *error)
{
    if (refusal->code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
        refusal->code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE ||
        refusal->code == RD_KAFKA_RESP_ERR__QUEUE_FULL)
        return explain_size(refusal, error);
    const char *fix = lasting_fix(refusal->code);
    return fail(error, fix != NULL ? ERROR_OPERATOR : ERROR_UNAVAILABLE,
                "Kafka does not take messages for topic %.300s (%s); %s", refusal->topic,
                rd_kafka_err2str(refusal->code), fix != NULL ? fix : "see the broker's log");
}

bool kafka_explain_fatal(rd_kafka_resp_err_t code, const char *reason, struct error *error)
{
    const char *fix = lasting_fix(code);
    return fail(error, fix != NULL ? ERROR_OPERATOR : ERROR_UNAVAILABLE,
                "the Kafka producer cannot go on (%s); %s", reason,
                fix != NULL ? fix : "see the broker's log");
}

/* Before 2.6.1, librdkafka has its nonce twice in SCRAM's last message. Kafka 3 lets that pass. */
static const char *warn_of_scram(const char *cause)
{
    return rd_kafka_version() < 0x020601ff && strstr(cause, "SCRAM") != NULL
               ? ". Kafka 4 refuses this librdkafka's SCRAM whatever the password, so there use "
                 "PLAIN over TLS, a certificate, or librdkafka 2.6.1 or later"
               : "";
}

bool kafka_explain_connection(rd_kafka_resp_err_t code, const char *reason, struct error *error)
{
    /* The time that it took would make news of every attempt. */
    const char *timing = g_strrstr(reason, " (after ");
    g_autofree char *cause =
        g_strndup(reason, timing != NULL ? (size_t)(timing - reason) : strlen(reason));
    /* The codes go by the step that failed, so a broker that merely dies in a handshake gets them
     * too. And TLS 1.3 refuses a client's certificate only after the handshake. */
    bool cut_off = strstr(cause, rd_kafka_err2str(RD_KAFKA_RESP_ERR__TRANSPORT)) != NULL ||
                   strstr(cause, rd_kafka_err2str(RD_KAFKA_RESP_ERR__TIMED_OUT)) != NULL;
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION && !cut_off)
        return fail(error, ERROR_OPERATOR,
                    "authentication with Kafka failed (%s); check kafka.security.protocol, "
                    "kafka.sasl.mechanism and the credentials%s",
                    cause, warn_of_scram(cause));
    if (strstr(cause, " certificate") != NULL || strstr(cause, " alert ") != NULL ||
        strstr(cause, "wrong version number") != NULL)
        return fail(
            error, ERROR_OPERATOR,
            "TLS with Kafka failed (%s); check kafka.ssl.ca.location, the names in the "
            "broker's certificate and any certificate of ours, and restart after changing a "
            "file",
            cause);
    return fail(error, ERROR_UNAVAILABLE,
                "Kafka cannot be reached (%s); check that the brokers run, their addresses and "
                "advertised.listeners, and kafka.security.protocol",
                cause);
}
