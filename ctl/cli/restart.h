/* `run --cold` and `run --from-lsn`. */
#pragma once

#include "ctl/cli/scope.h"

/* With the scope's data_dirs open, and before its nodes are made: shows the plan, asks, and stores
 * the order. Without either option it does nothing. */
bool restart_as_ordered(const struct invocation *invocation, const struct scope *scope,
                        const struct halt *halt, struct error *error);
