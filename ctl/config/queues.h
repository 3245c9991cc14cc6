/* [queue] and [topic] sections. store/broker/rules.h has what they become. */
#pragma once

#include "ctl/config/config.h"

/* Borrowed. The error suggests the nearest name. */
const struct queue_rules *config_queue(const struct config *config, const char *name,
                                       struct error *error);

/* Fails as that does, unless the name is a queue's or a topic's. */
bool config_check_destination(const struct config *config, const char *name, struct error *error);
