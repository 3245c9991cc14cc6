/* The producer's configuration: our defaults under the user's settings. Private to the Kafka sink.
 */
#pragma once

#include <librdkafka/rdkafka.h>

#include "apply/sink/kafka.h"

/* For rd_kafka_new or rd_kafka_conf_destroy. It has no callbacks yet. */
rd_kafka_conf_t *kafka_configure(const struct kafka_options *options, struct error *error);

bool kafka_is_idempotent(const rd_kafka_conf_t *configuration);

/* A text of librdkafka's, with every secret among `settings` masked. For g_free. */
char *kafka_mask_secrets(const char *const *settings, const char *text);
