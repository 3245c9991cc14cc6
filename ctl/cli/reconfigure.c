/* The command reconfigure, with a half on either side of the command socket. The command line
 * checks the new file against the databases. The nodes know what they run with, and so what
 * changes. */
#include "ctl/cli/plan.h"
#include "ctl/cli/scope.h"
#include "ctl/config/differences.h"
#include "ctl/errand/errand.h"
#include "ctl/monitor/grid.h"
#include "ctl/monitor/status.h"
#include "ctl/node/report.h"

#define RESTART_PATIENCE (60 * SECOND)
#define RESTART_PAUSE (50 * MILLISECOND)

static bool require_alike(const json_t *items, const json_t *digests, struct error *error)
{
    for (size_t index = 0; index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        g_autofree char *titles = config_digests_differ(digests, json_object_get(item, "digests"));
        if (titles != NULL)
            return fail(
                error, ERROR_OPERATOR,
                "nothing was changed: the file of node %s differs from this one in %s; copy "
                "it to every machine first",
                member_text(item, "node"), titles);
    }
    return true;
}

/* ---- In a running node ---- */

/* This node comes last, since it is about to stop. One that is away reads its file when it starts.
 */
static bool ask_nodes(struct node *node, const char *only, const struct errand *errand,
                      json_t *absent, struct error *error)
{
    const struct site *site = node_site(node);
    json_array_clear(errand->items);
    for (unsigned index = 0; index <= site->config->nodes->len; index++) {
        bool is_last = index == site->config->nodes->len;
        const struct node_config *whom = is_last ? site->node : site->config->nodes->pdata[index];
        if ((whom == site->node) != is_last ||
            (only != NULL && g_ascii_strcasecmp(only, whom->name) != 0) ||
            errand_send(node, whom, errand, error))
            continue;
        if (error->kind != ERROR_UNAVAILABLE)
            return false;
        json_array_append_new(absent, json_string(whom->name));
    }
    return true;
}

bool serve_reconfigure(struct node *node, const struct invocation *invocation, int client,
                       struct outcome *outcome)
{
    (void)client;
    struct error *error = &outcome->error;
    struct errand errand = {.items = json_array()};
    json_t *absent = json_array();
    json_object_update_new(outcome->report, json_pack("{sb so so}", "ordered", invocation->yes,
                                                      "nodes", errand.items, "absent", absent));
    if (!errand_parse("reconfigure", (const char *const[]){NULL}, &errand, error) ||
        !ask_nodes(node, invocation->node, &errand, absent, error))
        return false;
    const json_t *own = json_array_get(errand.items, json_array_size(errand.items) - 1);
    if (!require_alike(errand.items, json_object_get(own, "digests"), error))
        return false;
    errand.confirmed = true;
    return !invocation->yes || ask_nodes(node, invocation->node, &errand, NULL, error);
}

/* ---- On the command line ---- */

static json_t *ask(const struct scope *scope, const struct invocation *invocation, bool confirmed,
                   struct error *error)
{
    g_autofree char *line = g_strconcat("reconfigure", confirmed ? " --yes" : "",
                                        scope->whole ? NULL : " --node=", invocation->node, NULL);
    return scope_ask(scope, line, NEVER, error);
}

/* A line for each node that cannot be reached. Returns whether there are any. */
static bool render_absent(const struct config *config, const json_t *plan, const char *before,
                          const char *after, GString *text)
{
    size_t length = text->len;
    const json_t *absent = json_object_get(plan, "absent");
    for (size_t index = 0; index < json_array_size(absent); index++) {
        const char *name = json_string_value(json_array_get(absent, index));
        struct error ignored;
        if (config_node(config, name, &ignored) != NULL)
            g_string_append_printf(text, "%s%s%s\n", before, name, after);
    }
    return text->len > length;
}

/* Each sentence once. Returns whether there are any. */
static bool render_changes(const struct config *config, const json_t *plan, GString *text)
{
    const json_t *nodes = json_object_get(plan, "nodes");
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t index = 0; index < json_array_size(nodes); index++) {
        const json_t *changes = json_object_get(json_array_get(nodes, index), "changes");
        for (size_t place = 0; place < json_array_size(changes); place++) {
            const char *change = json_string_value(json_array_get(changes, place));
            g_autofree char *shown = printable_text(change);
            if (g_hash_table_add(seen, (char *)change))
                g_string_append_printf(text, "  - %s\n", shown);
        }
    }
    render_absent(config, plan, "  - node ", " cannot be reached, and is left as it is", text);
    return g_hash_table_size(seen) > 0;
}

static void render_result(const struct scope *scope, const struct invocation *invocation,
                          const json_t *plan, const char *what, GString *text)
{
    bool lacks_some = render_absent(scope->config, plan, "Node ",
                                    " was not reached. If it runs, run `tailrace reconfigure` on "
                                    "its machine; if not, it reads its file when it starts.",
                                    text);
    if (scope->whole)
        g_string_append_printf(text, "The %snodes have %s.\n", lacks_some ? "other " : "", what);
    else
        g_string_append_printf(text, "Node %s has %s. No other was asked.\n", invocation->node,
                               what);
}

static bool confirm(struct scope *scope, const struct invocation *invocation, const char *changes,
                    struct outcome *outcome)
{
    struct error *error = &outcome->error;
    if (!scope_open_sites(scope, SITE_EXISTING, NULL, error))
        return false;
    g_autoptr(inspection_handle) inspection = inspect(scope->sites);
    plan_report(inspection, outcome->report);
    if (!plan_check_problems(inspection, error))
        return false;
    g_autoptr(GString) text = g_string_new(changes);
    plan_render(inspection, FINDING_WARNING, "Warnings", text);
    plan_render(inspection, FINDING_CHANGE, "Tailrace will", text);
    g_string_append(text, "The nodes start again in place.\n");
    if (scope->config->subscriptions->len > 0)
        g_string_append(text, "New tables are loaded as `load` says, and those whose mappings "
                              "change need a reload.\n");
    if (scope->config->publications->len > 0)
        g_string_append(text,
                        "A publication's new tables get a snapshot under `snapshot = initial`.\n");
    fputs(text->str, stderr);
    return invocation->yes || plan_ask(NULL, error);
}

/* The name of a node of the plan that does not yet run with the file, borrowed; or NULL. */
static const char *find_laggard(const struct scope *scope, const json_t *plan,
                                const json_t *digests)
{
    struct error ignored;
    json_auto_t *status = scope_ask_status(scope, &ignored);
    const json_t *nodes = json_object_get(plan, "nodes");
    for (size_t index = 0; index < json_array_size(nodes); index++) {
        const char *name = member_text(json_array_get(nodes, index), "node");
        const json_t *report = status_find_node(status, name);
        if (config_node(scope->config, name, &ignored) != NULL &&
            !(json_equal(json_object_get(report, "configuration"), digests) &&
              strcmp(member_text(report, "state"), "running") == 0))
            return name;
    }
    return NULL;
}

static bool await_restarts(const struct scope *scope, const json_t *plan, const json_t *digests,
                           struct error *error)
{
    const char *laggard = NULL;
    for (uint64_t deadline = clock_now() + RESTART_PATIENCE;
         (laggard = find_laggard(scope, plan, digests)) != NULL && clock_now() < deadline;)
        halt_pause(NULL, RESTART_PAUSE);
    return laggard == NULL ||
           fail(error, ERROR_OPERATOR, "node %s has not started again; its log says why", laggard);
}

bool run_reconfigure(const struct invocation *invocation, struct outcome *outcome)
{
    struct error *error = &outcome->error;
    g_auto(scope_handle) scope;
    if (!scope_load(invocation, &scope, error))
        return false;
    json_auto_t *digests = config_digests(scope.config);
    json_auto_t *plan = ask(&scope, invocation, false, error);
    if (plan == NULL || !require_alike(json_object_get(plan, "nodes"), digests, error))
        return false;
    json_object_update(outcome->report, plan);
    g_autoptr(GString) changes = g_string_new("In the configuration:\n");
    if (!render_changes(scope.config, plan, changes)) {
        render_result(&scope, invocation, plan, "this configuration already", outcome->text);
        return true;
    }
    if (!confirm(&scope, invocation, changes->str, outcome))
        return false;
    g_ptr_array_set_size(scope.sites, 0); /* A node that is new may need its data_dir. */
    json_auto_t *answer = ask(&scope, invocation, true, error);
    if (answer == NULL || !await_restarts(&scope, plan, digests, error))
        return false;
    json_object_update(outcome->report, answer);
    render_result(&scope, invocation, plan, "the new configuration", outcome->text);
    return true;
}
