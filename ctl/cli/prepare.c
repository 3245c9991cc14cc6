/* The commands that work on databases and files, with no node running: check, setup, remove and
 * keygen. */
#include <inttypes.h>

#include "ctl/cli/links.h"
#include "ctl/cli/plan.h"
#include "ctl/cli/scope.h"
#include "ctl/config/values.h"
#include "ctl/monitor/grid.h"
#include "ctl/node/network.h"
#include "ctl/node/report.h"
#include "ctl/setup/estimate.h"
#include "ctl/setup/removal.h"
#include "ctl/setup/setup.h"
#include "ctl/socket/socket.h"
#include "dataplane/quic/key.h"
#include "store/state/state.h"

/* A private key stays on its node's machine, and the same path may hold another node's here. The
 * kernel does not know the address of a `device`, so where such a node runs cannot be told. */
static void inspect_certificate(struct inspection *inspection, const struct inspected_site *at,
                                bool named)
{
    const struct node_config *node = at->site->node;
    bool is_here = named || (node->device == NULL && network_has_address(node));
    struct error error;
    if ((is_here || node->device != NULL) &&
        !network_check_certificate(at->site->config, node, &error))
        inspection_add(inspection, is_here ? FINDING_PROBLEM : FINDING_WARNING, at, "%s%s",
                       is_here ? "" : "if it is to run on this machine: ", error.text);
}

static void inspect_credentials(const struct config *config, struct inspection *inspection,
                                bool named)
{
    struct error error;
    if (inspection->sites->len > 0 && !network_check_cluster_files(config, &error)) {
        inspection_add(inspection, FINDING_PROBLEM, inspection->sites->pdata[0], "%s", error.text);
        return;
    }
    for (unsigned index = 0; config->authority != NULL && index < inspection->sites->len; index++)
        inspect_certificate(inspection, inspection->sites->pdata[index], named);
}

/* Only a node that was named is known to belong to this machine. */
static void inspect_data_dirs(struct inspection *inspection, bool named)
{
    for (unsigned index = 0; index < inspection->sites->len; index++) {
        const struct inspected_site *at = inspection->sites->pdata[index];
        struct error error;
        if (!state_check_directory(at->site->node->data_dir, &error))
            inspection_add(inspection, named ? FINDING_PROBLEM : FINDING_WARNING, at, "%s%s",
                           named ? "" : "if it is to run on this machine, it ", error.text);
    }
}

static void report_loads(const struct inspection *inspection, struct outcome *outcome)
{
    json_t *loads = estimate_loads(inspection);
    json_object_set_new(outcome->report, "loads", loads);
    g_string_append(outcome->text, json_array_size(loads) > 0 ? "Loads, roughly:\n" : "");
    for (size_t index = 0; index < json_array_size(loads); index++) {
        const json_t *load = json_array_get(loads, index);
        g_autofree char *disk = size_rounded(member_count(load, "disk_bytes"));
        g_autofree char *time =
            rough_span_text(json_number_value(json_object_get(load, "seconds")));
        uint64_t tables = member_count(load, "tables");
        g_string_append_printf(outcome->text,
                               "  - %s to %s: %" PRIu64 " table%s with %" PRIu64
                               " rows take%s %s, and %s of the target's "
                               "disk, with as much again in WAL\n",
                               member_text(load, "subscription"), member_text(load, "target"),
                               tables, tables == 1 ? "" : "s", member_count(load, "rows"),
                               tables == 1 ? "s" : "", time, disk);
    }
}

static bool check_sites(const struct config *config, const GPtrArray *sites, bool named,
                        struct outcome *outcome)
{
    g_autoptr(inspection_handle) inspection = inspect(sites);
    inspect_credentials(config, inspection, named);
    inspect_data_dirs(inspection, named);
    g_autoptr(GString) links = g_string_new(NULL);
    bool may_link = inspect_links(inspection, named, outcome->report, links);
    plan_report(inspection, outcome->report);
    plan_render_sources(inspection, outcome->text);
    g_string_append(outcome->text, links->str);
    plan_render(inspection, FINDING_PROBLEM, "Problems", outcome->text);
    plan_render(inspection, FINDING_WARNING, "Warnings", outcome->text);
    plan_render(inspection, FINDING_CHANGE, "Set-up would", outcome->text);
    report_loads(inspection, outcome);
    unsigned count = inspection_count(inspection, FINDING_PROBLEM);
    if (count > 0)
        return fail(&outcome->error, ERROR_OPERATOR, "%u problem%s would stop replication", count,
                    count == 1 ? "" : "s");
    g_string_append(outcome->text, may_link ? "Nothing stands in the way of replication.\n"
                                            : "Nothing else stands in the way of replication.\n");
    return true;
}

bool run_check(const struct invocation *invocation, struct outcome *outcome)
{
    g_auto(scope_handle) scope;
    return scope_load(invocation, &scope, &outcome->error) &&
           scope_open_sites(&scope, scope.generated != NULL ? SITE_UNOPENED : SITE_EXISTING, NULL,
                            &outcome->error) &&
           check_sites(scope.config, scope.sites, !scope.whole, outcome);
}

bool serve_check(struct node *node, const struct invocation *invocation, int client,
                 struct outcome *outcome)
{
    (void)client;
    const struct site *own = node_site(node);
    struct config *config = (struct config *)own->config; /* Unopened sites do not change it. */
    const struct node_config *only = NULL;
    if (invocation->node != NULL &&
        (only = config_node(config, invocation->node, &outcome->error)) == NULL)
        return false;
    g_autoptr(GPtrArray) sites = g_ptr_array_new_with_free_func(site_close);
    for (unsigned index = 0; index < config->nodes->len; index++) {
        if (only != NULL && only != config->nodes->pdata[index])
            continue;
        struct site *site = site_open(config, config->nodes->pdata[index], SITE_UNOPENED,
                                      own->database.halt, &outcome->error);
        if (site == NULL)
            return false;
        json_auto_t *report = node_ask(node, site->node, NODE_BRIEF_REPORT);
        scope_adopt_log(site, report);
        g_ptr_array_add(sites, site);
    }
    return check_sites(config, sites, only != NULL, outcome);
}

static void print_comment(const struct finding *finding, GString *text)
{
    g_autofree char *line = g_strjoin(" ", finding->text, plan_fix_apart(finding), NULL);
    g_string_append_printf(text, "-- %s: %s\n",
                           finding->kind == FINDING_PROBLEM ? "Problem" : "Warning",
                           g_strdelimit(line, "\r\n", ' '));
}

/* Problems do not stop this: a role that lacks the rights to set up is what it is for. */
static bool print_statements(const struct inspection *plan, struct outcome *outcome)
{
    for (unsigned index = 0; index < plan->sites->len; index++) {
        const struct inspected_site *at = plan->sites->pdata[index];
        if (at->pg == NULL) {
            outcome->error = at->absence;
            return false;
        }
        g_autofree char *database =
            g_strdelimit(g_strdup(pg_identity(at->pg)->database_name), "\r\n", ' ');
        g_string_append_printf(outcome->text, "%s-- For node %s, in database %s:\n",
                               index > 0 ? "\n" : "", at->site->node->name, database);
        for (unsigned place = 0; place < plan->findings->len; place++) {
            const struct finding *finding = plan->findings->pdata[place];
            if (finding->node == at->site->node && finding->kind == FINDING_CHANGE)
                g_string_append_printf(outcome->text, "%s\n", finding->sql);
            else if (finding->node == at->site->node)
                print_comment(finding, outcome->text);
        }
    }
    return setup_remember(plan, &outcome->error);
}

bool run_setup(const struct invocation *invocation, struct outcome *outcome)
{
    struct error *error = &outcome->error;
    g_auto(scope_handle) scope;
    unsigned wal_limit = 0;
    if (!scope_load(invocation, &scope, error) ||
        (invocation->wal_limit != NULL &&
         !plan_parse_wal_limit(invocation->wal_limit, &wal_limit, error)) ||
        !scope_open_sites(&scope, SITE_CREATE, NULL, error))
        return false;
    for (unsigned index = 0; index < scope.sites->len; index++)
        ((struct site *)scope.sites->pdata[index])->wal_limit = wal_limit;
    g_autoptr(inspection_handle) plan = inspect(scope.sites);
    plan_report(plan, outcome->report);
    if (invocation->sql)
        return print_statements(plan, outcome);
    if (!plan_check_problems(plan, error) ||
        !plan_confirm(plan, plan_setup_footnote(plan), invocation->yes, NULL, error))
        return false;
    if (!invocation->yes)
        plan_offer_wal_limit(plan, NULL);
    if (!setup_perform(plan, error))
        return false;
    g_string_append_printf(
        outcome->text, "Set-up is done. Start replicating with `tailrace run%s%s`.\n",
        invocation->node != NULL ? " " : "", invocation->node != NULL ? invocation->node : "");
    return true;
}

bool run_remove(const struct invocation *invocation, struct outcome *outcome)
{
    if (invocation->argument != NULL || invocation->subscription != NULL ||
        invocation->to != NULL || invocation->now)
        return run_order(invocation, outcome);
    struct error *error = &outcome->error;
    g_auto(scope_handle) scope;
    if (!scope_load(invocation, &scope, error))
        return false;
    for (unsigned index = 0; index < scope.nodes->len; index++) {
        const struct node_config *node = scope.nodes->pdata[index];
        if (socket_is_served(node->data_dir))
            return fail(error, ERROR_OPERATOR, "node %s is running; stop it first", node->name);
        if (mirror_is_running(node->data_dir))
            return fail(error, ERROR_OPERATOR, "a mirror of node %s is running; stop it first",
                        node->name);
    }
    if (!scope_open_sites(&scope, SITE_EXISTING, NULL, error))
        return false;
    g_autoptr(inspection_handle) plan = removal_plan(scope.sites);
    plan_report(plan, outcome->report);
    if (!plan_check_problems(plan, error) ||
        !plan_confirm(plan, "", invocation->yes, NULL, error) || !removal_perform(plan, error))
        return false;
    g_string_append(outcome->text,
                    inspection_count(plan, FINDING_CHANGE) > 0
                        ? "Removed. What was replicated or published is still there.\n"
                        : "There was nothing to remove.\n");
    return true;
}

bool run_keygen(const struct invocation *invocation, struct outcome *outcome)
{
    if (invocation->argument == NULL)
        return fail(&outcome->error, ERROR_USAGE, "name the file to write: tailrace keygen FILE");
    if (!key_generate(invocation->argument, &outcome->error))
        return false;
    g_string_printf(
        outcome->text,
        "Wrote %s. Copy it to every machine, and name it as `key_file` under [cluster].\n",
        invocation->argument);
    return true;
}
