/* The part of `check` that tries the links of each node that belongs to this machine. */
#pragma once

#include "ctl/setup/inspection.h"

/* Adds findings, "links" to the report, and a line for each to the text. `named` says that the
 * user has chosen the one node. Returns false if some link may be blocked. Blocks. */
bool inspect_links(struct inspection *inspection, bool named, json_t *report, GString *text);
