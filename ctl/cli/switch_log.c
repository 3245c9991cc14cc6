/* The command line's half of switch-log: after the errand, it sees how the node starts again. */
#include "capture/changeover.h"
#include "ctl/cli/scope.h"
#include "ctl/monitor/status.h"
#include "ctl/node/report.h"

#define RESTART_PATIENCE (120 * SECOND)
#define RESTART_PAUSE (50 * MILLISECOND)

/* For g_free. NULL until the node runs again. */
static char *ask_for_log(const struct scope *scope, const json_t *order)
{
    struct error ignored;
    json_auto_t *status = scope_ask_status(scope, &ignored);
    const json_t *node = status_find_node(status, member_text(order, "node"));
    const char *log = member_text(json_object_get(node, "capture"), "log");
    bool is_back = strcmp(member_text(node, "started"), member_text(order, "started")) != 0;
    return is_back && log[0] != '\0' ? g_strdup(log) : NULL;
}

static void advise(const struct node_config *node, const json_t *order, GString *text)
{
    enum log_source log = log_source_parse(member_text(order, "to"));
    g_string_printf(text, "Node %s now has the log source %s.\n", node->name, log_source_name(log));
    if (node->log != LOG_SOURCE_AUTO && node->log != log)
        g_string_append(text, "Change `log` in its file to match.\n");
    if (node->publication != NULL && log != LOG_SOURCE_PGOUTPUT)
        g_string_append(text, "Take `publication` and any `slot` out of its file.\n");
    if (node->slot != NULL)
        g_string_append_printf(text, "Note that " CHANGEOVER_OWN_SLOT "\n", node->slot);
    if (!log_sources_share_slot(log_source_parse(member_text(order, "from")), log))
        g_string_append(text, "Take a new backup of it: earlier ones cannot be restored.\n");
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
                    "the switch was undone, and node %s still has the log source %s. Its log has "
                    "the cause, under log_kept; run this again",
                    name, log);
    advise(config_node(scope.config, name, error), order, outcome->text);
    return true;
}
