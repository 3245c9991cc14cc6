/* The status of a whole cluster, as one node can gather it. docs/commands.md lists the members. */
#pragma once

#include "ctl/node/node.h"

/* Returns a new reference. Blocks while it asks the other nodes. */
json_t *status_gather(struct node *node);

/* Adds a warning if the nodes do not run with that reading of the file. */
void status_compare_file(json_t *status, const struct config *config);

/* Appends a line with a progress bar for each load that is on. */
void status_render_loads(const json_t *status, GString *text);

/* The same report for people, for g_free. */
char *status_render(const json_t *status);
