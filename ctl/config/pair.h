/* The configuration for --from and --to: every table of one database, into another. */
#pragma once

#include "ctl/config/config.h"

#define PAIR_CONFIG_PATH "tailrace.conf"

/* If PAIR_CONFIG_PATH already describes this pair, loads it. Otherwise makes a new configuration,
 * and gives its text, for `pair_write` and then g_free. */
struct config *pair_config(const char *from, const char *to, char **text, struct error *error);

/* Readable by its owner alone, since it may hold passwords. Never overwrites. */
bool pair_write(const char *text, struct error *error);
