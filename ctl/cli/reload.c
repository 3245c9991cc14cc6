/* The command reload, with a half on either side of the command socket. Without --yes the node only
 * lists the tables, which is the plan that the user is asked about. */
#include "ctl/cli/plan.h"
#include "ctl/cli/scope.h"
#include "ctl/errand/errand.h"
#include "ctl/node/report.h"

enum {
    LISTED_TABLE_LIMIT = 20
};

static bool check_order(const struct config *config, const struct invocation *invocation,
                        struct error *error)
{
    if (invocation->argument == NULL || !g_utf8_validate(invocation->argument, -1, NULL) ||
        strchr(invocation->argument, '\n') != NULL)
        return fail(error, ERROR_USAGE,
                    "name the tables, in UTF-8 and on one line, as in: tailrace reload "
                    "public.orders");
    struct selection *selection = selection_new(invocation->argument, NULL, error);
    selection_free(selection);
    if (selection == NULL || invocation->to == NULL)
        return selection != NULL;
    const struct node_config *target = config_node(config, invocation->to, error);
    return target != NULL &&
           ((config_roles(config, target) & ROLE_TARGET) != 0 ||
            fail(error, ERROR_USAGE, "node %s is the target of no subscription", target->name));
}

static bool array_has(const json_t *array, const json_t *item)
{
    for (size_t index = 0; index < json_array_size(array); index++) {
        if (json_equal(json_array_get(array, index), item))
            return true;
    }
    return false;
}

/* The first of the patterns that no target has a table for, or NULL. `misses` has each target's. */
static const char *find_unmatched(const json_t *misses)
{
    const json_t *first = json_array_get(misses, 0);
    for (size_t index = 0; index < json_array_size(first); index++) {
        const json_t *pattern = json_array_get(first, index);
        size_t count = 0;
        for (size_t target = 0; target < json_array_size(misses); target++)
            count += array_has(json_array_get(misses, target), pattern);
        if (count == json_array_size(misses))
            return json_string_value(pattern);
    }
    return NULL;
}

static bool order_subscription(struct node *node, const struct invocation *invocation,
                               const struct subscription_config *subscription, json_t *reloads,
                               json_t *misses, struct error *error)
{
    g_autofree char *id = g_uuid_string_random();
    json_auto_t *order = json_pack("{ss ss ss sb}", "id", id, "subscription", subscription->name,
                                   "tables", invocation->argument, "confirmed", invocation->yes);
    for (unsigned index = 0; index < subscription->targets->len; index++) {
        const struct node_config *target = subscription->targets->pdata[index];
        if (invocation->to != NULL && strcmp(invocation->to, target->name) != 0)
            continue;
        json_auto_t *reply = errand_give_order(node, target, order, error);
        if (reply == NULL)
            return false;
        json_array_append(misses, json_object_get(reply, "unmatched"));
        json_t *tables = json_object_get(reply, "tables");
        if (json_array_size(tables) > 0)
            json_array_append_new(reloads,
                                  json_pack("{ss ss sO}", "subscription", subscription->name,
                                            "target", target->name, "tables", tables));
    }
    return true;
}

bool serve_reload(struct node *node, const struct invocation *invocation, int client,
                  struct outcome *outcome)
{
    (void)client;
    const struct config *config = node_site(node)->config;
    json_t *reloads = json_array();
    json_object_update_new(outcome->report,
                           json_pack("{sb so}", "ordered", invocation->yes, "reloads", reloads));
    json_auto_t *misses = json_array();
    bool given = check_order(config, invocation, &outcome->error);
    for (unsigned index = 0; given && index < config->subscriptions->len; index++)
        given = order_subscription(node, invocation, config->subscriptions->pdata[index], reloads,
                                   misses, &outcome->error);
    const char *unmatched =
        json_array_size(reloads) > 0 ? find_unmatched(misses) : invocation->argument;
    return given &&
           (unmatched == NULL ||
            fail(&outcome->error, ERROR_OPERATOR,
                 "no subscribed table matches %s; `tailrace status --json` lists them", unmatched));
}

static json_t *ask_node(const struct scope *scope, const struct invocation *invocation,
                        bool confirmed, struct error *error)
{
    g_autofree char *tables = g_shell_quote(invocation->argument);
    g_autofree char *line =
        g_strconcat("reload ", tables, confirmed ? " --yes" : "",
                    invocation->to != NULL ? " --to " : NULL, invocation->to, NULL);
    return scope_ask(scope, line, NEVER, error);
}

static void render_reloads(const json_t *answer, GString *text)
{
    const json_t *reloads = json_object_get(answer, "reloads");
    for (size_t index = 0; index < json_array_size(reloads); index++) {
        const json_t *reload = json_array_get(reloads, index);
        const json_t *tables = json_object_get(reload, "tables");
        size_t count = json_array_size(tables);
        for (size_t table = 0; table < MIN(count, LISTED_TABLE_LIMIT); table++) {
            g_autofree char *label = g_strdup(json_string_value(json_array_get(tables, table)));
            g_string_append_printf(text, "  %s on %s\n", g_strdelimit(label, "\n\r\033", ' '),
                                   member_text(reload, "target"));
        }
        if (count > LISTED_TABLE_LIMIT)
            g_string_append_printf(text, "  and %zu more there\n", count - LISTED_TABLE_LIMIT);
    }
}

bool run_reload(const struct invocation *invocation, struct outcome *outcome)
{
    struct error *error = &outcome->error;
    g_auto(scope_handle) scope;
    if (!scope_load(invocation, &scope, error) || !check_order(scope.config, invocation, error))
        return false;
    /* Even with --yes, so that a target that cannot take the order stops it for all. */
    json_auto_t *plan = ask_node(&scope, invocation, false, error);
    if (plan == NULL)
        return false;
    if (!invocation->yes) {
        g_autoptr(GString) text = g_string_new("Tailrace will replace the rows of:\n");
        render_reloads(plan, text);
        fputs(text->str, stderr);
        if (!plan_ask(NULL, error))
            return false;
    }
    json_auto_t *answer = ask_node(&scope, invocation, true, error);
    if (answer == NULL)
        return false;
    g_string_append(outcome->text, "Reloading:\n");
    render_reloads(answer, outcome->text);
    g_string_append(outcome->text, "`tailrace wait` returns when that is done.\n");
    json_object_update(outcome->report, answer);
    return true;
}
