/* Saying which change the target would not take, and what to do about it. */
#pragma once

#include "apply/agent/agent.h"
#include "apply/outcome.h"

/* For the failure of one change, written by itself. */
struct apply_outcome rejection_describe(const struct agent_event *event);

/* Adds a missing row's key to the error. The values may be binary, so the target renders them; if
 * it cannot, the error stays as it is. Blocks. */
void rejection_name_row(struct apply_outcome *rejection, struct pg *pg);
