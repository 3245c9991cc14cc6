/* `on_conflict = force`: the ways to make the target's row what the source's became.
 *
 * An insert of a key that is there becomes an update. An update of a row that is missing becomes an
 * insert, or else an update of the row that has its new key. An update to a key that is taken first
 * deletes the row that has it. A change that failed its rule goes by the key alone.
 *
 * In two-way mode, as in Q Replication, no update takes the place of a row with another key. */
#pragma once

#include "apply/plan/route.h"

/* Adds the steps of way number `way`, which counts from 0. False, adding none, if there is no such
 * way: a row is never made with a value missing. */
bool force_write(const struct source_change *change, const char *reason, enum mode mode,
                 unsigned way, struct batch *batch);

/* Adds a step that asks whether the target has the row. */
void force_look_for(const struct source_change *change, struct batch *batch);
