/* A sink that produces to Kafka, through librdkafka. */
#pragma once

#include "apply/sink/sink.h"
#include "dataplane/runtime/halt.h"
#include "dataplane/runtime/health.h"

/* All borrowed, for the sink's life. */
struct kafka_options {
    const char *brokers;
    /* The user's producer settings: a name, its value as a secret's form, and so on, ending with
     * NULL. */
    const char *const *settings;
    const char *client; /* Its client.id, unless the settings have one. */
    const struct halt *halt;
    struct health *health; /* It shows what a blocked call is waiting for. */
};

/* Reads no file and no network. Fails, with ERROR_USAGE, for a setting that librdkafka does not
 * know or take, or that would let a message be lost or overtaken. The text never has the value of a
 * secret. */
bool kafka_check_setting(const char *name, const char *value, struct error *error);

/* Whether the setting's value must be kept out of reports. */
bool kafka_is_secret(const char *name);

/* For `check`: connects and authenticates, and produces nothing. */
bool kafka_probe(const struct kafka_options *options, uint64_t deadline, struct error *error);

/* It does not wait for a broker. */
struct sink *kafka_sink_open(const struct kafka_options *options, struct error *error);
