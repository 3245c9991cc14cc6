/* Gives an inventory's descriptors the definitions of their columns, which the log's lack. A target
 * compares them with its own before it loads a table. */
#pragma once

#include "capture/snapshot/inventory.h"

/* Unless `patient`, it passes over a table that is locked just now, rather than wait for it. Works
 * on a replication connection too. */
bool definitions_add(struct pg *pg, struct inventory *inventory, bool patient, struct error *error);
