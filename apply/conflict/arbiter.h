/* The arbiter stands before an agent, and passes nearly everything straight on. A guarded batch it
 * feeds to the agent in parts, each behind a savepoint, so that a change which fails can be forced
 * or left out as the policy says. Its record then commits with the rest of the transaction.
 *
 * Parts double in length while they succeed, so the cost is linear in the changes however many of
 * them fail. */
#pragma once

#include "apply/agent/agent.h"
#include "apply/conflict/policy.h"
#include "apply/plan/key_checks.h"
#include "store/control/progress.h"

/* Takes over the agent. The others are borrowed. */
struct agent *arbiter_new(struct agent *agent, const struct conflict_policy *policy,
                          const struct progress_key *key, struct key_checks *key_checks);
