/* The commands that ctl/conduct/ carries out, on either side of the command socket. */
#include "ctl/cli/plan.h"
#include "ctl/cli/scope.h"
#include "ctl/conduct/conductor.h"
#include "dataplane/runtime/subprocess.h"

static bool is_command(const struct invocation *invocation, const char *name)
{
    return strcmp(invocation->command->name, name) == 0;
}

static bool read_way(const struct invocation *invocation, enum move_kind *way, struct error *error)
{
    static const char *const places[] = {"both", "primary", "secondary"};
    *way = invocation->discard ? MOVE_DISCARD : MOVE_NONE;
    for (unsigned index = 0; invocation->merge != NULL && index < G_N_ELEMENTS(places); index++) {
        if (g_ascii_strcasecmp(invocation->merge, places[index]) == 0)
            *way = MOVE_MERGE_BOTH + index;
    }
    if (invocation->merge != NULL && (*way == MOVE_NONE || invocation->discard))
        return fail(error, ERROR_USAGE,
                    "--merge takes both, primary or secondary, and does not go with --discard");
    return *way != MOVE_MERGE_PRIMARY || !invocation->stay ||
           fail(error, ERROR_USAGE,
                "--merge primary ends with the writes on the primary; with --stay, use --merge "
                "both");
}

bool run_move(const struct invocation *invocation, struct outcome *outcome)
{
    struct error *error = &outcome->error;
    bool forgets = is_command(invocation, "forget");
    struct wishes wishes = {.to = forgets ? invocation->argument : invocation->to,
                            .subscription = invocation->subscription,
                            .accept = invocation->accept,
                            .timeout = invocation->timeout,
                            .forces = invocation->force,
                            .stays = invocation->stay,
                            .aborts = invocation->abort,
                            .skips_hooks = invocation->no_hooks,
                            .is_dry = invocation->dry_run,
                            .ask = invocation->yes ? NULL : plan_ask};
    if (wishes.to == NULL && !wishes.aborts && !is_command(invocation, "switchback"))
        return fail(error, ERROR_USAGE, "name the node, as in: tailrace %s %sNODE",
                    invocation->command->name, forgets ? "" : "--to ");
    if (!read_way(invocation, &wishes.way, error))
        return false;
    g_auto(scope_handle) scope;
    return scope_load(invocation, &scope, error) &&
           (forgets                                ? conduct_forget
            : is_command(invocation, "switchover") ? conduct_switchover
            : is_command(invocation, "failover")
                ? conduct_failover
                : conduct_switchback)(scope.config, &wishes, outcome->report, outcome->text, error);
}

/* The same command line, for a process of its own. For g_strfreev. */
static char **compose_words(const struct site *site, const struct invocation *invocation,
                            const char *last)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_strv_builder_add_many(words, "/proc/self/exe", "--config", site->config->path,
                            invocation->command->name, last, NULL);
    g_strv_builder_addv(words, (const char **)invocation->arguments);
    for (char **each = site->config->overrides; each != NULL && *each != NULL; each++)
        g_strv_builder_add_many(words, "--set", *each, NULL);
    for (const struct option_rule *rule = option_rules; rule->name != NULL; rule++) {
        const void *place = (const char *)invocation + rule->place;
        const char *value = rule->repeats         ? invocation->accept
                            : rule->value != NULL ? *(char *const *)place
                                                  : NULL;
        g_autofree char *word =
            g_strconcat("--", rule->name, value != NULL ? "=" : NULL, value, NULL);
        if ((rule->commands & invocation->command->options) != 0 &&
            (rule->value != NULL ? value != NULL : *(const bool *)place))
            g_strv_builder_add(words, word);
    }
    return g_strv_builder_end(words);
}

/* The node starts again on the way, so another process takes the steps, and says so in its log. */
bool serve_move(struct node *node, const struct invocation *invocation, int client,
                struct outcome *outcome)
{
    (void)client;
    struct invocation dry = *invocation;
    dry.dry_run = true;
    g_auto(GStrv) rehearsal = compose_words(node_site(node), &dry, "--json");
    g_auto(GStrv) words = compose_words(node_site(node), invocation, "--yes");
    g_autofree char *output = NULL;
    g_autoptr(GError) problem = NULL;
    if (!g_spawn_sync(NULL, rehearsal, NULL, G_SPAWN_STDERR_TO_DEV_NULL, subprocess_prepare, NULL,
                      &output, NULL, NULL, &problem))
        return fail(&outcome->error, ERROR_OPERATOR, "%s", problem->message);
    json_auto_t *answer = json_loads(output, 0, NULL);
    bool orders = invocation->yes && !invocation->dry_run;
    json_object_update(outcome->report, answer);
    bool is_sound = scope_take_verdict(answer, &outcome->error) &&
                    (!orders ||
                     g_spawn_async(NULL, words, NULL, G_SPAWN_STDOUT_TO_DEV_NULL,
                                   subprocess_prepare, NULL, NULL, &problem) ||
                     fail(&outcome->error, ERROR_OPERATOR, "%s", problem->message));
    json_object_set_new(outcome->report, "ordered", json_boolean(is_sound && orders));
    return is_sound;
}

static bool list_stranded(const struct config *config, const struct invocation *invocation,
                          struct outcome *outcome)
{
    struct stranded_order order = {invocation->subscription, .as_sql = invocation->sql};
    return invocation_read_range(invocation, &order.after, &order.limit, &outcome->error) &&
           conduct_stranded(config, &order, outcome->report, outcome->text, &outcome->error);
}

bool run_stranded(const struct invocation *invocation, struct outcome *outcome)
{
    g_auto(scope_handle) scope;
    return scope_load(invocation, &scope, &outcome->error) &&
           list_stranded(scope.config, invocation, outcome);
}

bool serve_stranded(struct node *node, const struct invocation *invocation, int client,
                    struct outcome *outcome)
{
    (void)client;
    return list_stranded(node_site(node)->config, invocation, outcome);
}
