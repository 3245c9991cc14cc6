/* handover and promote, each with a half on either side of a command socket. */
#include "ctl/cli/succession.h"

#include "ctl/cli/plan.h"
#include "ctl/config/sections.h"
#include "ctl/ha/exposure.h"
#include "ctl/ha/standby.h"
#include "ctl/monitor/status.h"
#include "ctl/node/report.h"
#include "ctl/socket/socket.h"
#include "store/control/moves.h"

#define START_PATIENCE (30 * SECOND)
#define LISTEN_SPAN SECOND
#define START_PAUSE (20 * MILLISECOND)

/* ---- In a mirror ---- */

/* A stale copy may have missed a move of the writes, and would set its fences by the one before. */
static bool learn_courses(const struct site *site, struct error *error)
{
    const char *data_dir = site->node->data_dir;
    const char *cluster = site->config->cluster;
    struct error ignored; /* The other nodes tell it then. */
    json_auto_t *stored = json_object();
    json_auto_t *latest = json_object();
    g_autoptr(pg_handle) pg = pg_connect(&site->database, PG_MODE_SQL, "check", &ignored);
    return pg == NULL || !moves_read_courses(pg, cluster, latest, &ignored) ||
           (courses_read(data_dir, cluster, stored, error) &&
            (!courses_merge(stored, latest) || courses_write(data_dir, cluster, stored, error)));
}

static bool promote(struct instance *instance, struct site *site,
                    const struct invocation *invocation, struct outcome *outcome)
{
    struct appraisal appraisal = instance_appraise(instance);
    json_object_update_new(outcome->report,
                           json_pack("{ss ss sb so so}", "node", site->node->name, "instance",
                                     appraisal.tenure.instance, "fresh", appraisal.is_fresh,
                                     "copy_time", report_time(appraisal.tenure.time), "exposure",
                                     exposure_describe(instance, site, &appraisal)));
    if (appraisal.has_rival && !invocation->force && !invocation->dry_run)
        return fail(&outcome->error, ERROR_OPERATOR,
                    "node %s still has an active instance; run `tailrace handover` on its machine, "
                    "or add --force",
                    site->node->name);
    return !invocation->yes || invocation->dry_run ||
           (learn_courses(site, &outcome->error) &&
            instance_promote(instance, invocation->force, &outcome->error));
}

static bool obey(struct instance *instance, struct site *site, const struct invocation *invocation,
                 struct outcome *outcome)
{
    if (invocation->command != NULL && invocation->command->run == run_promote)
        return promote(instance, site, invocation, outcome);
    json_t *problems = json_array();
    json_object_update_new(outcome->report,
                           json_pack("{ss s[{ss ss so}] so}", "cluster", site->config->cluster,
                                     "nodes", "name", site->node->name, "state", "mirror",
                                     "mirroring", instance_report(instance, problems), "problems",
                                     problems));
    return (invocation->command != NULL && invocation->command->run == run_status) ||
           fail(&outcome->error, ERROR_USAGE, "a mirror takes only `status` and `promote`");
}

json_t *succession_serve(struct instance *instance, struct site *site, const char *line)
{
    struct invocation invocation = {0};
    struct outcome outcome = outcome_new();
    json_t *report =
        outcome_report(&outcome, invocation_parse_line(line, &invocation, &outcome.error) &&
                                     obey(instance, site, &invocation, &outcome));
    outcome_clear(&outcome);
    invocation_clear(&invocation);
    return report;
}

/* ---- In the active instance ---- */

/* A standby has the very same queues, and so comes before a mirror. */
bool serve_handover(struct node *node, const struct invocation *invocation, int client,
                    struct outcome *outcome)
{
    (void)client;
    const struct node_config *own = node_site(node)->node;
    const char *heir = "standby";
    bool is_alone = network_is_remote(node_host(node)->network);
    if (invocation->to == NULL && standby_is_waiting(own->data_dir))
        node_order_handover(node);
    else if (node_instance_running(node) == NULL)
        return fail(&outcome->error, ERROR_OPERATOR,
                    "node %s has no standby or mirror; start one with `tailrace run %s%s--standby`",
                    own->name, is_alone ? own->name : "", is_alone ? " " : "");
    else
        heir = instance_hand_over(node_instance_running(node), invocation->to, &outcome->error);
    json_object_update_new(outcome->report, json_pack("{ss ss?}", "node", own->name, "to", heir));
    return heir != NULL;
}

/* ---- On the command line ---- */

static json_t *ask_at(const char *folder, const char *line, struct error *error)
{
    json_auto_t *answer = socket_request(folder, line, clock_now() + START_PATIENCE, error);
    return answer != NULL && scope_take_verdict(answer, error) ? json_incref(answer) : NULL;
}

/* The data_dirs of the scope's mirrors that run here, borrowed, for g_ptr_array_unref. */
static GPtrArray *find_mirrors(const struct scope *scope, const char *name)
{
    GPtrArray *found = g_ptr_array_new();
    for (unsigned index = 0; index < scope->nodes->len; index++) {
        const struct node_config *node = scope->nodes->pdata[index];
        for (unsigned place = 0; place < node->instances->len; place++) {
            const struct instance_config *instance = node_instance(node, place);
            bool is_named = name != NULL && g_ascii_strcasecmp(name, instance->name) == 0;
            if (!mirror_is_running(instance->data_dir) ||
                g_ptr_array_find_with_equal_func(found, instance->data_dir, g_str_equal, NULL))
                continue;
            if (is_named)
                g_ptr_array_set_size(found, 0);
            g_ptr_array_add(found, instance->data_dir);
            if (is_named)
                return found;
        }
    }
    return found;
}

static json_t *ask_mirror(const char *data_dir, struct error *error)
{
    g_autofree char *folder = mirror_socket_folder(data_dir);
    return ask_at(folder, "status", error);
}

bool succession_show_mirror(const struct scope *scope, struct outcome *outcome)
{
    g_autoptr(GPtrArray) mirrors = find_mirrors(scope, scope->name);
    json_auto_t *status = mirrors->len > 0 ? ask_mirror(mirrors->pdata[0], &outcome->error) : NULL;
    if (status == NULL)
        return false;
    g_string_append(
        outcome->text,
        "Only a mirror runs here. Other commands go to the machine of an active node.\n");
    status_render_instances(status, outcome->text);
    status_render_troubles(status, outcome->text);
    json_object_update(outcome->report, status);
    return true;
}

void succession_warn(const struct config *config, json_t *status)
{
    for (unsigned index = 0; index < config->nodes->len; index++) {
        const struct node_config *node = config->nodes->pdata[index];
        const json_t *report = status_find_node(status, node->name);
        if (node_has_mirrors(node) && strcmp(member_text(report, "state"), "unreachable") == 0)
            json_array_append_new(
                json_object_get(status, "warnings"),
                json_sprintf(
                    "node %s has mirrors, but no instance of it is heard as the active one; "
                    "`tailrace -n MIRROR status` on a mirror's machine shows its copy, and "
                    "`tailrace promote` there has it take over",
                    node->name));
    }
}

/* The old process stands by, and the new one has had time to listen. */
static bool is_run_elsewhere(const char *data_dir)
{
    return standby_is_waiting(data_dir) && standby_is_locked_out(data_dir) &&
           halt_pause(NULL, LISTEN_SPAN) && standby_is_locked_out(data_dir) &&
           !socket_is_served(data_dir);
}

/* Whether some process other than that one is the node now, as far as this machine can tell. */
static bool has_successor(const struct node_config *node, const char *data_dir, const char *started)
{
    struct error ignored;
    g_autofree char *folder = mirror_socket_folder(data_dir);
    json_auto_t *status = ask_at(socket_is_served(folder) ? folder : data_dir, "status", &ignored);
    const json_t *report = status_find_node(status, node->name);
    if (strcmp(member_text(report, "state"), "mirror") == 0)
        return started[0] != '\0' &&
               find_by_member(member_at(report, "mirroring/instances"), "state", "active") != NULL;
    /* On a shared disk, its socket is another machine's. */
    if (report == NULL)
        return started[0] != '\0' && is_run_elsewhere(data_dir);
    return strcmp(member_text(report, "state"), "running") == 0 &&
           strcmp(member_text(report, "started"), started) != 0;
}

static bool await_successor(const struct node_config *node, const char *data_dir,
                            const char *started, struct error *error)
{
    for (uint64_t deadline = clock_now() + START_PATIENCE;
         !has_successor(node, data_dir, started);) {
        if (clock_now() >= deadline)
            return fail(error, ERROR_OPERATOR,
                        "node %s is not running yet in its new place; see the log there",
                        node->name);
        halt_pause(NULL, START_PAUSE);
    }
    return true;
}

static const struct node_config *find_handing_node(const struct scope *scope, const char *heir,
                                                   struct error *error)
{
    const struct node_config *found = NULL;
    const struct node_config *running = NULL;
    for (unsigned index = 0; index < scope->nodes->len; index++) {
        const struct node_config *node = scope->nodes->pdata[index];
        if (!socket_is_served(node->data_dir))
            continue;
        running = node;
        if (heir != NULL ? node_find_instance(node, heir) == INSTANCE_LIMIT
                         : !node_has_mirrors(node) && !standby_is_waiting(node->data_dir))
            continue;
        if (found != NULL) {
            fail(error, ERROR_USAGE, "nodes %s and %s both run here; name one with -n", found->name,
                 node->name);
            return NULL;
        }
        found = node;
    }
    if (running == NULL)
        fail(error, ERROR_OPERATOR, "no such node is active on this machine; run this where it is");
    return found != NULL ? found : running;
}

bool run_handover(const struct invocation *invocation, struct outcome *outcome)
{
    struct error *error = &outcome->error;
    g_auto(scope_handle) scope;
    const struct node_config *node = NULL;
    if (!scope_load(invocation, &scope, error) ||
        (invocation->to != NULL && !config_check_name(invocation->to, error)) ||
        (node = find_handing_node(&scope, invocation->to, error)) == NULL)
        return false;
    g_autofree char *line =
        g_strconcat("handover", invocation->to != NULL ? " --to=" : NULL, invocation->to, NULL);
    json_auto_t *before = ask_at(node->data_dir, "status", error);
    json_auto_t *answer = before != NULL ? ask_at(node->data_dir, line, error) : NULL;
    const json_t *report = status_find_node(before, node->name);
    if (answer == NULL ||
        !await_successor(node, node->data_dir, member_text(report, "started"), error))
        return false;
    json_object_update(outcome->report, answer);
    g_string_append_printf(
        outcome->text,
        "Node %s now runs as the instance \"%s\". The old process waits in its place, and "
        "can be stopped.\n",
        node->name, member_text(answer, "to"));
    return true;
}

static void show_exposure(const json_t *plan)
{
    const json_t *exposure = json_object_get(plan, "exposure");
    fprintf(stderr, "Tailrace will make %s the active instance of node %s.\n",
            member_text(plan, "instance"), member_text(plan, "node"));
    for (size_t index = 0; index < json_array_size(exposure); index++)
        fprintf(stderr, "  - %s\n", json_string_value(json_array_get(exposure, index)));
}

bool run_promote(const struct invocation *invocation, struct outcome *outcome)
{
    struct error *error = &outcome->error;
    g_auto(scope_handle) scope;
    if (!scope_load(invocation, &scope, error))
        return false;
    g_autoptr(GPtrArray) mirrors = find_mirrors(&scope, scope.name);
    if (mirrors->len != 1)
        return mirrors->len > 1
                   ? fail(error, ERROR_USAGE, "several mirrors run here; name one with -n")
                   : fail(error, ERROR_OPERATOR,
                          "no such mirror runs on this machine; start it with `tailrace run NAME`");
    g_autofree char *folder = mirror_socket_folder(mirrors->pdata[0]);
    json_auto_t *plan = ask_at(
        folder, invocation->force || invocation->dry_run ? "promote --dry-run" : "promote", error);
    if (plan == NULL)
        return false;
    json_object_update(outcome->report, plan);
    show_exposure(plan);
    if (invocation->dry_run)
        return true;
    const struct node_config *node = config_node(scope.config, member_text(plan, "node"), error);
    if (node == NULL || !(invocation->yes || plan_ask(NULL, error)))
        return false;
    json_auto_t *answer =
        ask_at(folder, invocation->force ? "promote --yes --force" : "promote --yes", error);
    if (answer == NULL || !await_successor(node, mirrors->pdata[0], "", error))
        return false;
    g_string_append_printf(
        outcome->text, "%s is now node %s. Its other instances become mirrors when they return.\n",
        member_text(plan, "instance"), node->name);
    return true;
}
