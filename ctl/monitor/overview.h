/* The overview that `top` and the dashboard show: a status with each flow's "series", the first few
 * open "exceptions", and no more than a thousand tables of each subscription. */
#pragma once

#include "ctl/node/node.h"

/* A new reference. Blocks while it asks the other nodes. */
json_t *overview_gather(struct node *node);

/* For a terminal of that many columns, for g_free. Charts are of block characters if it is `rich`.
 */
char *overview_render(const json_t *overview, unsigned width, bool rich);
