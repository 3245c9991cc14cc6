/* The herald tells each channel once that an alarm fires, and once that it has cleared. It has a
 * thread for each channel, so a slow one holds up nothing else.
 *
 * Every node has one, and only that of the first node which answers speaks. What has been told is
 * in a *ledger*, which each node keeps in its data_dir and merges with the others'. So neither a
 * restart nor another speaker tells anything twice, but for a death in the second after telling. */
#pragma once

#include <jansson.h>

#include "ctl/setup/site.h"

struct herald;

/* The site, whose data_dir is open, is borrowed. */
struct herald *herald_new(const struct site *site);
void herald_start(struct herald *herald);

/* After the halt is raised. */
void herald_stop(struct herald *herald);
void herald_free(struct herald *herald);

/* The rest are for any thread. The alarms (alarms.h) are copied; with NULL it is to be silent. */
void herald_brief(struct herald *herald, const json_t *alarms);

/* A new reference. */
json_t *herald_ledger(struct herald *herald);
void herald_merge(struct herald *herald, const json_t *ledger);

/* A new array of sentences, one for each channel whose last notification has failed. */
json_t *herald_failures(struct herald *herald);
