/* The command line's half of switch-log: after the errand, it sees how the node starts again. */
#include "ctl/cli/scope.h"
#include "ctl/node/report.h"

#define RESTART_PATIENCE (120 * SECOND)
#define RESTART_PAUSE (50 * MILLISECOND)

/* For g_free. NULL until the node runs again. */
static char *ask_for_log(const struct scope *scope, const json_t *order)
{
    struct error ignored;
    json_auto_t *status = scope_ask(scope, "status", clock_now() + SCOPE_ANSWER_PATIENCE, &ignored);
    const json_t *node =
        find_by_member(json_object_get(status, "nodes"), "name", member_text(order, "node"));
    const char *log = member_text(json_object_get(node, "capture"), "log");
    bool is_back = strcmp(member_text(node, "started"), member_text(order, "started")) != 0;
    return is_back && log[0] != '\0' ? g_strdup(log) : NULL;
}

bool run_switch_log(const struct invocation *invocation, struct outcome *outcome)
{
    struct error *error = &outcome->error;
    if (!run_errand(invocation, outcome))
        return false;
    const json_t *order = json_array_get(json_object_get(outcome->report, "sources"), 0);
    if (order == NULL)
        return true;
    struct invocation through_any = *invocation;
    through_any.node = NULL;
    g_auto(scope_handle) scope;
    if (!scope_load(&through_any, &scope, error))
        return false;
    g_string_truncate(outcome->text, 0);
    const char *name = member_text(order, "node");
    g_autofree char *log = NULL;
    for (uint64_t deadline = clock_now() + RESTART_PATIENCE;
         (log = ask_for_log(&scope, order)) == NULL && clock_now() < deadline;)
        halt_pause(NULL, RESTART_PAUSE);
    if (log == NULL)
        return fail(error, ERROR_OPERATOR,
                    "node %s has not started again; `tailrace status` or its log says why", name);
    if (strcmp(log, member_text(order, "to")) != 0)
        return fail(error, ERROR_OPERATOR,
                    "node %s keeps %s, as when a table is altered or truncated during the switch; "
                    "its log has the cause. Run this again",
                    name, log);
    enum log_source named = config_node(scope.config, name, error)->log;
    g_string_printf(outcome->text, "Node %s now has the log source %s.\n", name, log);
    if (named != LOG_SOURCE_AUTO && named != log_source_parse(log))
        g_string_append_printf(outcome->text, "Change `log` in its file to match.\n");
    return true;
}
