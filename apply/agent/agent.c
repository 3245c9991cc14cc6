#include "apply/agent/agent.h"

const char *agent_failure_cause(const struct agent_event *failure)
{
    if (!failure->wrong_count)
        return failure->error.text;
    return failure->step.kind == CHANGE_INSERT
               ? "a trigger or rule on the target suppressed the row"
               : "the target does not have the row, so something else has changed the table";
}
