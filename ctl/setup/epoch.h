/* How a node's database keeps out an instance that has been replaced. */
#pragma once

#include "ctl/setup/site.h"

/* The latest that its database has seen; 0 for none, or if that is away. Blocks. */
uint32_t site_latest_epoch(const struct site *site);

/* For the active instance of a mirrored node, before its threads start. From then on, each new
 * connection fails if the database has a slot or a progress row of a later epoch. */
void site_enter_epoch(struct site *site, uint32_t epoch);

/* For a node that has no mirror. It keeps to the epoch that it had with one, which may still take
 * over, and fails if its data_dir is a mirror's. */
bool site_keep_epoch(struct site *site, struct error *error);

/* Fails if a node with no mirror has been replaced all the same. */
bool site_require_no_successor(const struct site *site, struct error *error);
