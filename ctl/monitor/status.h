/* The status of a whole cluster, as one node can gather it. docs/commands.md lists the members. */
#pragma once

#include "ctl/node/node.h"

/* Returns a new reference. Blocks while it asks the other nodes. */
json_t *status_gather(struct node *node);

/* The same report for people, for g_free. */
char *status_render(const json_t *status);
