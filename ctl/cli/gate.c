#include "ctl/cli/gate.h"

#include "ctl/duty/duty.h"
#include "ctl/errand/errand.h"
#include "ctl/node/exchange.h"
#include "ctl/node/report.h"
#include "ctl/socket/caller.h"
#include "dataplane/base/log.h"

static bool is_among(const char *word, const char *const *words)
{
    return g_strv_contains(words, word);
}

/* These change nothing, and monitors give them all the time. */
static bool is_only_a_look(const char *right)
{
    return is_among(right, (const char *const[]){"status", "top", "wait", "history", "check",
                                                 "queue list", NULL});
}

/* For g_free. The moves are made of the same duties, so one right covers them all. */
static char *right_to_command(const char *command, const char *verb)
{
    if (is_among(command, (const char *const[]){"failover", "switchback", "forget", NULL}))
        return g_strdup("switchover");
    return strcmp(command, "queue") == 0 ? g_strjoin(" ", command, verb, NULL) : g_strdup(command);
}

static const char *right_to_duty(const json_t *request)
{
    const char *duty = member_text(request, "duty");
    if (strcmp(duty, "read_backlog") == 0)
        return "stranded";
    return strstr(duty, "migrat") != NULL ? "migrate" : "switchover";
}

bool gate_admit(void *node, int client, struct error *error)
{
    const struct site *site = node_site(node);
    g_auto(caller_handle) caller = caller_identify(site->config, client);
    return caller_check_named(&caller, site->node->name, error);
}

static bool check_caller(const struct site *site, const struct caller *caller, const char *right,
                         struct error *error)
{
    if (grants_cover(caller->grants.commands, right))
        return true;
    fail(error, ERROR_OPERATOR,
         "user %s may not give `%s`; grant that with `commands` in an [access] section",
         caller->user, right);
    log_refusal(site->node->name, error->text);
    return false;
}

/* A move asks for the same duties again and again, and its steps are logged as they are stored. */
static json_t *serve_duty(struct node *node, const struct caller *caller, json_t *request)
{
    struct error error;
    if (!check_caller(node_site(node), caller, right_to_duty(request), &error))
        return json_pack("{ss sb}", "error", error.text, "passes", false);
    if (is_among(member_text(request, "duty"), (const char *const[]){"store", "migrate", NULL}))
        log_info("command_given", node_site(node)->node->name, "user %s gave a step of `%s`",
                 caller->user, right_to_duty(request));
    return duty_relay(node, request);
}

/* A line that is no command is refused by its parser, and messages go by their queue's rights. */
static bool check_line(const struct site *site, const struct caller *caller, const char *line,
                       struct error *error)
{
    struct invocation invocation = {0};
    g_autofree char *right = NULL;
    if (invocation_parse_line(line, &invocation, error) && !invocation.help &&
        !invocation.version && !is_about_messages(&invocation))
        right = right_to_command(invocation.command->name, invocation.arguments[0]);
    bool has_secrets = invocation.from != NULL || invocation.overrides != NULL;
    invocation_clear(&invocation);
    if (right == NULL)
        return true;
    if (!check_caller(site, caller, right, error))
        return false;
    if (!is_only_a_look(right))
        log_info("command_given", site->node->name, "user %s gave `%s`", caller->user,
                 has_secrets ? right : line);
    return true;
}

json_t *gate_serve_line(void *node, const char *line, int client)
{
    const struct site *site = node_site(node);
    g_auto(caller_handle) caller = caller_identify(site->config, client);
    json_auto_t *request = json_loads(line, 0, NULL);
    if (duty_is_meant(request))
        return serve_duty(node, &caller, request);
    struct outcome outcome = outcome_new();
    json_t *answer = check_line(site, &caller, line, &outcome.error)
                         ? command_serve(node, line, client)
                         : outcome_report(&outcome, false);
    outcome_clear(&outcome);
    return answer;
}

/* A signal stands for the order that it begins with. */
static char *right_to_errand(const json_t *request)
{
    const char *command = member_text(request, "command");
    const char *text = member_text(request, "first");
    if (strcmp(command, "signal") == 0)
        return g_strndup(text, strcspn(text, " "));
    return right_to_command(command, member_text(request, "verb"));
}

json_t *gate_serve_node(void *node, const json_t *request)
{
    bool is_duty = duty_is_meant(request);
    g_autofree char *right = is_duty ? g_strdup(right_to_duty(request)) : right_to_errand(request);
    struct error error;
    if (!node_check_sender(node, request, right, &error))
        return json_pack("{ss sb s[]}", "error", error.text, "passes", false, "items");
    if (is_duty)
        return duty_perform(node, request);
    if (!is_only_a_look(right))
        log_info("command_given", node_site(node)->node->name, "node %s passed on `%s`",
                 member_text(request, EXCHANGE_SENDER), right);
    return errand_serve(node, request);
}
