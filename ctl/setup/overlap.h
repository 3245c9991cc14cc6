/* Subscriptions that get in each other's way at one target. */
#pragma once

#include "ctl/setup/inspection.h"

/* A subscription to the target, whose source was inspected too. */
struct tributary {
    const struct subscription_config *subscription;
    const struct inspected_site *source;
    const struct inventory *inventory;
};

/* For a table that has its projection. */
static inline const struct destination *destination_of(const struct source_table *source)
{
    return &source->projection->table->shape.destination;
}

/* Adds the problems among `tributaries` (of struct tributary). Returns the set of the source tables
 * that would write the same one, for g_hash_table_unref. */
GHashTable *overlap_inspect(struct inspection *inspection, const struct inspected_site *at,
                            const GArray *tributaries);
