/* Which sections, keys and choices exist. Each refusal names the nearest that does. */
#pragma once

#include "dataplane/base/error.h"

enum section_kind {
    SECTION_CLUSTER,
    SECTION_NODE,
    SECTION_MIRROR, /* It also takes the keys of a node. */
    SECTION_QUEUE,
    SECTION_TOPIC,
    SECTION_SUBSCRIPTION,
    SECTION_PUBLICATION,
    SECTION_TABLE,
    SECTION_ALERTS,
    SECTION_HOOKS,
    SECTION_ACCESS
};

/* Before the name of a producer setting, in a [publication]. */
#define KAFKA_KEY_PREFIX "kafka."

extern const char *const section_kind_names[];

struct key_rule {
    enum section_kind kind;
    const char *key;
    const char *choices; /* With commas between, or NULL. */
};

bool section_kind_read(const char *word, enum section_kind *kind, struct error *error);

/* One rule stands for all of Kafka's settings, and has their prefix for its key. */
const struct key_rule *key_find(enum section_kind kind, const char *key, struct error *error);

/* For --set, so not among a table's keys. */
const struct key_rule *key_find_anywhere(const char *key, struct error *error);

/* If the key has choices, checks the value and puts it in lower case. */
bool key_settle_choice(const struct key_rule *rule, char *value, struct error *error);
