/* What only a publication needs of its source and its machine. */
#pragma once

#include "ctl/setup/inspection.h"

/* Once the site's log source is settled. A sink's trouble is only a warning, since it holds nothing
 * else back. */
void inspect_publications(struct inspection *inspection, const struct inspected_site *at);

/* Where a publication that takes over from that slot begins. Sets 0 if it is the slot that the node
 * itself reads, whose stream begins there anyway. Fails unless the slot's reader has stopped. */
bool takeover_find_position(const struct site *site, struct pg *pg, const char *slot,
                            uint64_t *position, struct error *error);
