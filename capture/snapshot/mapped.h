/* An inventory under a subscription's mappings. */
#pragma once

#include "capture/snapshot/inventory.h"

/* Gives each table its projection or its fault, and notes which need their whole old rows logged.
 * Call it again if the descriptors change. The mappings are borrowed. It also asks the server about
 * each filter, and fails only if that cannot be reached. */
bool inventory_map(struct pg *pg, struct inventory *inventory, const struct mappings *mappings,
                   struct error *error);
