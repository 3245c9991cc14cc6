/* The referee stands before a peer's agent, and lets no write commit that another node's has
 * beaten.
 *
 * Most batches meet none. They are written as in any other mode, which locks their rows, and commit
 * if their claims hold behind a barrier. One that fails comes back row by row, and is merged
 * (merge.h) on a thread of its own. */
#pragma once

#include "apply/agent/agent.h"
#include "apply/peer/seat.h"
#include "store/control/progress.h"

/* Takes over the agent. The others are borrowed. */
struct agent *referee_new(struct agent *agent, struct seat *seat,
                          const struct conflict_policy *policy, const struct progress_key *key);
