/* Two rows, written on different peers, that want one value of a unique or exclusion index.
 *
 * The one with the later write stays. If that is the incoming one, its rivals are buried: deleted
 * as this node's own writes, which reach every peer. Otherwise it is left out, and its source is
 * sent a plea (plea.h). That node alone buries it, since it may have written it again meanwhile,
 * and two nodes that each buried the other's row would lose both. */
#pragma once

#include "apply/peer/merge.h"

/* For a write that was refused for a clash. `rows` are the batch's (of struct merged_row). Unless
 * it sets `*is_lost`, the write is to be ruled on again. Blocks. */
bool clash_settle(struct bench *bench, const struct merged_write *write, GHashTable *rows,
                  bool *is_lost);
