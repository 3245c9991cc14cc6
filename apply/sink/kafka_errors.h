/* librdkafka's errors in an operator's words. Private to the Kafka sink. Each fills `error`, and
 * returns false. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "dataplane/base/bytes.h"
#include "dataplane/base/error.h"

/* A message that was not delivered. All borrowed. */
struct kafka_refusal {
    rd_kafka_resp_err_t code;
    const char *topic;
    struct slice key;
    size_t size;    /* Of the key and the value. */
    bool by_broker; /* Or else by librdkafka, at once. */
    bool in_batch;  /* Others were refused with it, and it is the largest. */
};

bool kafka_explain_refusal(const struct kafka_refusal *refusal, struct error *error);

/* An error that ends the producer. `reason` is librdkafka's, with secrets masked. */
bool kafka_explain_fatal(rd_kafka_resp_err_t code, const char *reason, struct error *error);

/* Likewise one of a connection, which librdkafka goes on trying. The text is the same each time. */
bool kafka_explain_connection(rd_kafka_resp_err_t code, const char *reason, struct error *error);
