/* How two readings of the configuration differ. Comments, spacing, the order of keys and the values
 * of environment variables do not count. */
#pragma once

#include <jansson.h>

#include "ctl/config/config.h"

/* A new reference: by each section's title, a digest that shows nothing of its values. */
json_t *config_digests(const struct config *config);

/* Of two of those: the titles that differ, between commas, for g_free; NULL if none does. */
char *config_digests_differ(const json_t *one, const json_t *other);

/* A new reference: a sentence for each change. A `database` is never shown. */
json_t *config_changes(const struct config *before, const struct config *after);

/* By their titles, the sections as they were typed, without secrets. A new reference. */
json_t *config_masked(const struct config *config);
