/* Judging a target's schema by means that share nothing with Tailrace's own comparison. */
#pragma once

#include "tests/system/shop.h"

#define WHOLE_SUBSCRIPTION "[subscription orders]\nsource = east\ntarget = west\ntables = *\n"

/* Waits. Then requires the same tables on both sides, with the same rows,
 * columns, defaults, constraints and indexes; and that `diff --schema` agrees. */
void schemas_converge(const struct cluster *cluster);

/* The same without waiting or `diff`. The rows of tables that match the pattern do not count. */
void schemas_require_same_tables(const struct cluster *cluster, const char *but);

/* Restores the source's dump on the target's server, and requires that pg_dump prints the target
 * just as it prints that. */
void schemas_require_same_dump(const struct cluster *cluster, const struct server *target);

/* The reasons that `status` gives for what is not carried over, a line each after its name. */
const char *schemas_notes(const struct cluster *cluster);
