/* Saying which change the target would not take, and what to do about it. */
#pragma once

#include "apply/agent/agent.h"
#include "apply/outcome.h"
#include "store/control/progress.h"

/* For the failure of one change, written by itself. */
struct apply_outcome rejection_describe(const struct agent_event *event);

/* Puts it in tailrace.exceptions in that state, once however often it is met, and completes its
 * error with what the target can tell. Blocks. */
bool rejection_record(struct apply_outcome *rejection, struct pg *pg,
                      const struct progress_key *key, const char *rule, const char *state,
                      struct error *error);
