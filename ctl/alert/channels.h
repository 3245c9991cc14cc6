/* The ways in which an alert reaches people. */
#pragma once

#include <jansson.h>

#include "ctl/config/monitoring.h"
#include "dataplane/runtime/halt.h"

enum channel {
    CHANNEL_COMMAND,
    CHANNEL_WEBHOOK,
    CHANNEL_EMAIL,
    CHANNEL_COUNT
};

/* As their keys in the configuration. */
extern const char *const channel_names[CHANNEL_COUNT];

bool channel_is_set(const struct alerts_config *alerts, enum channel channel);

/* A new reference. `alarm` has its "name", "subject", "message" and "since". */
json_t *notification_new(const char *cluster, const char *node, const json_t *alarm,
                         const char *state);

/* Blocks for up to half a minute, or until the halt. No message repeats a secret. */
bool channel_send(const struct alerts_config *alerts, enum channel channel,
                  const json_t *notification, const struct halt *halt, struct error *error);
