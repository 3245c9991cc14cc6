/* What a subscription leaves at a target that it no longer has: a queue, and rows in the control
 * schema. `reconfigure` has them deleted. A node that is only restarted keeps them, in case the
 * subscription comes back. */
#pragma once

#include "ctl/setup/site.h"

/* For the site's next start. */
bool retirement_order(const struct site *site, const char *subscription, struct error *error);

/* Blocks, if there is anything to do. */
bool retirement_perform(const struct site *site, struct error *error);

/* At once, for one that it is no target of. */
bool retirement_retire(const struct site *site, const char *name, struct error *error);
