/* The commands that give orders about tables (ctl/procedure/signal.h), with a half on either side
 * of the command socket. Without --yes the node only lists the tables, which is the plan that the
 * user is asked about. */
#include "ctl/cli/plan.h"
#include "ctl/cli/scope.h"
#include "ctl/errand/errand.h"
#include "ctl/monitor/grid.h"
#include "ctl/node/report.h"
#include "ctl/procedure/signal.h"

enum {
    LISTED_TABLE_LIMIT = 20
};

static const struct wording {
    const char *verb;
    const char *list; /* The report's member. */
    const char *plan;
    const char *done;
} wordings[] = {
    {"reload", "reloads", "replace the rows of", "Reloading"},
    {"start", "orders", "replicate these again, and bring their rows up to date", "Starting"},
    {"stop", "orders", "stop replicating", "Stopping"},
    {"remove", "orders", "stop replicating these, and leave their rows to you", "Removing"},
    {"loaded", "orders", "make these equal to the source's, and replicate them", "Taking over"},
};

static const struct wording *wording_of(const struct invocation *invocation)
{
    const struct wording *wording = wordings;
    while (strcmp(wording->verb, invocation->command->name) != 0)
        wording++;
    return wording;
}

static bool check_order(const struct config *config, const struct invocation *invocation,
                        struct error *error)
{
    if (config->subscriptions->len == 0)
        return fail(error, ERROR_USAGE,
                    "`tailrace %s` is for subscriptions, and there is none; a publication has "
                    "`tailrace snapshot` and `tailrace pause publication`",
                    invocation->command->name);
    if (invocation->argument == NULL && invocation->subscription == NULL)
        return fail(error, ERROR_USAGE,
                    "name the tables, as in: tailrace %s public.orders; or a whole subscription, "
                    "with --subscription NAME",
                    invocation->command->name);
    return scope_check_tables(config, invocation, invocation->argument, error);
}

/* ---- In a running node ---- */

struct pass {
    struct node *node;
    const struct invocation *invocation;
    bool confirmed;
    json_t *replies; /* Of every target that was asked. */
    json_t *orders;  /* Of those that have something to do. */
};

static bool goes_by_log(const struct invocation *invocation)
{
    return signal_find_verb(invocation->command->name)->by_log && !invocation->now;
}

/* Sets the position in the orders from `first` on. */
static bool send_signal(const struct pass *pass, const struct subscription_config *subscription,
                        size_t first, struct error *error)
{
    const struct invocation *invocation = pass->invocation;
    g_autofree char *text = signal_text(&(struct signal){
        signal_find_verb(invocation->command->name), invocation->argument,
        node_site(pass->node)->config->cluster, subscription->name, invocation->to, NULL});
    json_auto_t *items = json_array();
    struct errand errand = {.items = items};
    if (!errand_parse("signal", (const char *const[]){text, NULL}, &errand, error) ||
        !errand_send(pass->node, subscription->source, &errand, error))
        return false;
    for (size_t index = first; index < json_array_size(pass->orders); index++)
        json_object_set(json_array_get(pass->orders, index), "position",
                        json_object_get(json_array_get(items, 0), "position"));
    return true;
}

static bool order_target(const struct pass *pass, json_t *order, const struct node_config *target,
                         struct error *error)
{
    json_auto_t *reply = errand_give_order(pass->node, target, order, error);
    if (reply == NULL)
        return false;
    json_array_append(pass->replies, reply);
    json_t *tables = json_object_get(reply, "tables");
    if (json_array_size(tables) == 0 && pass->invocation->argument != NULL)
        return true;
    if (goes_by_log(pass->invocation) && member_flag(reply, "stuck"))
        return fail(error, ERROR_OPERATOR,
                    "apply on node %s is stopped by an error, so a signal through the log would "
                    "not reach it; add --now to have it take effect where that target stands",
                    target->name);
    json_array_append_new(pass->orders, json_pack("{sO ss sO sO}", "subscription",
                                                  json_object_get(order, "subscription"), "target",
                                                  target->name, "tables", tables, "caveats",
                                                  json_object_get(reply, "caveats")));
    return true;
}

static bool order_subscription(const struct pass *pass,
                               const struct subscription_config *subscription, struct error *error)
{
    const struct invocation *invocation = pass->invocation;
    size_t first = json_array_size(pass->orders);
    g_autofree char *id = g_uuid_string_random();
    json_auto_t *order =
        json_pack("{ss ss ss ss* sb sb}", "id", id, "subscription", subscription->name, "verb",
                  invocation->command->name, "tables", invocation->argument, "confirmed",
                  pass->confirmed, "by_log", goes_by_log(invocation));
    for (unsigned index = 0; index < subscription->targets->len; index++) {
        const struct node_config *target = subscription->targets->pdata[index];
        if ((invocation->to == NULL || g_ascii_strcasecmp(invocation->to, target->name) == 0) &&
            !order_target(pass, order, target, error))
            return false;
    }
    return !pass->confirmed || !goes_by_log(invocation) || json_array_size(pass->orders) == first ||
           send_signal(pass, subscription, first, error);
}

static bool run_pass(const struct pass *pass, struct error *error)
{
    const GPtrArray *subscriptions = node_site(pass->node)->config->subscriptions;
    const char *only = pass->invocation->subscription;
    json_array_clear(pass->orders);
    for (unsigned index = 0; index < subscriptions->len; index++) {
        const struct subscription_config *subscription = subscriptions->pdata[index];
        if (subscription->lead == NULL &&
            (only == NULL || g_ascii_strcasecmp(only, subscription->name) == 0) &&
            !order_subscription(pass, subscription, error))
            return false;
    }
    return true;
}

/* The plan is made even with --yes, so that a target that cannot take the order stops it for all.
 */
bool serve_order(struct node *node, const struct invocation *invocation, int client,
                 struct outcome *outcome)
{
    (void)client;
    struct error *error = &outcome->error;
    json_auto_t *replies = json_array();
    struct pass pass = {node, invocation, false, replies, json_array()};
    json_object_update_new(outcome->report, json_pack("{sb so}", "ordered", invocation->yes,
                                                      wording_of(invocation)->list, pass.orders));
    if (!check_order(node_site(node)->config, invocation, error) || !run_pass(&pass, error) ||
        !errand_check_matched(replies, error))
        return false;
    if (json_array_size(pass.orders) == 0)
        return fail(error, ERROR_OPERATOR,
                    "what matches %s is stopped or removed; `tailrace start` it first",
                    invocation->argument);
    pass.confirmed = true;
    return !invocation->yes || run_pass(&pass, error);
}

/* ---- On the command line ---- */

static json_t *ask_node(const struct scope *scope, const struct invocation *invocation,
                        bool confirmed, struct error *error)
{
    g_autoptr(GString) line = g_string_new(invocation->command->name);
    g_autofree char *tables =
        invocation->argument != NULL ? g_shell_quote(invocation->argument) : NULL;
    g_string_append_printf(line, " %s%s%s", tables != NULL ? tables : "", confirmed ? " --yes" : "",
                           invocation->now ? " --now" : "");
    scope_append_choice(invocation, line);
    return scope_ask(scope, line->str, NEVER, error);
}

static void render_orders(const json_t *orders, GString *text)
{
    for (size_t index = 0; index < json_array_size(orders); index++) {
        const json_t *order = json_array_get(orders, index);
        const json_t *tables = json_object_get(order, "tables");
        const char *position = member_text(order, "position");
        size_t count = json_array_size(tables);
        for (size_t table = 0; table < MIN(count, LISTED_TABLE_LIMIT); table++) {
            g_autofree char *label =
                printable_text(json_string_value(json_array_get(tables, table)));
            g_string_append_printf(text, "  %s on %s%s%s\n", label, member_text(order, "target"),
                                   position[0] != '\0' ? ", at " : "", position);
        }
        if (count == 0)
            g_string_append_printf(text, "  subscription %s on %s, which has no such table yet\n",
                                   member_text(order, "subscription"),
                                   member_text(order, "target"));
        if (count > LISTED_TABLE_LIMIT)
            g_string_append_printf(text, "  and %zu more there\n", count - LISTED_TABLE_LIMIT);
        const json_t *caveats = json_object_get(order, "caveats");
        for (size_t place = 0; place < json_array_size(caveats); place++) {
            g_autofree char *caveat =
                printable_text(json_string_value(json_array_get(caveats, place)));
            g_string_append_printf(text, "  Warning: %s.\n", caveat);
        }
    }
}

static bool confirm(const struct scope *scope, const struct invocation *invocation,
                    struct error *error)
{
    const struct wording *wording = wording_of(invocation);
    json_auto_t *plan = ask_node(scope, invocation, false, error);
    if (plan == NULL)
        return false;
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "Tailrace will %s:\n", wording->plan);
    render_orders(json_object_get(plan, wording->list), text);
    fputs(text->str, stderr);
    return plan_ask(NULL, error);
}

bool run_order(const struct invocation *invocation, struct outcome *outcome)
{
    struct error *error = &outcome->error;
    const struct wording *wording = wording_of(invocation);
    g_auto(scope_handle) scope;
    if (!scope_load(invocation, &scope, error) || !check_order(scope.config, invocation, error) ||
        !(invocation->yes || confirm(&scope, invocation, error)))
        return false;
    json_auto_t *answer = ask_node(&scope, invocation, true, error);
    if (answer == NULL)
        return false;
    g_string_append_printf(outcome->text, "%s:\n", wording->done);
    render_orders(json_object_get(answer, wording->list), outcome->text);
    g_string_append(outcome->text, "`tailrace wait` returns when that is done.\n");
    json_object_update(outcome->report, answer);
    return true;
}
