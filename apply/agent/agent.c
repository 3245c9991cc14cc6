#include "apply/agent/agent.h"

const char *agent_failure_cause(const struct agent_event *failure)
{
    if (!failure->wrong_count)
        return failure->error.text;
    if (g_strcmp0(failure->reason, REASON_CHECK_FAILED) == 0)
        return "the target's row does not have the old values, so something else has changed it";
    return failure->step.kind == CHANGE_INSERT
               ? "a trigger or rule on the target suppressed the row"
               : "the target does not have the row, so something else has changed the table";
}

void agent_fail(struct agent_event *event, const char *sqlstate, const char *cause)
{
    bool passes =
        strcmp(sqlstate, AGENT_AGAIN_SQLSTATE) == 0 || strcmp(sqlstate, AGENT_LATER_SQLSTATE) == 0;
    *event = (struct agent_event){.kind = AGENT_FAILED};
    g_strlcpy(event->sqlstate, sqlstate, sizeof event->sqlstate);
    fail(&event->error, passes ? ERROR_UNAVAILABLE : ERROR_OPERATOR, "%s", cause);
}
