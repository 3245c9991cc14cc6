#include "ctl/cli/scope.h"

#include "ctl/config/courses.h"
#include "ctl/config/pair.h"
#include "ctl/monitor/status.h"
#include "ctl/node/report.h"
#include "ctl/socket/socket.h"
#include "dataplane/base/log.h"
#include "store/mirror/adoption.h"
#include "store/mirror/tenure.h"

static bool load_config(const struct invocation *invocation, struct scope *scope,
                        struct error *error)
{
    if (invocation->from != NULL) {
        scope->config = pair_config(invocation->from, invocation->to, &scope->generated, error);
        return scope->config != NULL;
    }
    const char *path = config_find(invocation->config_path);
    if (path == NULL)
        return fail(error, ERROR_USAGE,
                    "there is no ./tailrace.conf or /etc/tailrace/tailrace.conf; name a "
                    "configuration file with -c, or see `tailrace --help`");
    scope->config = config_load(path, error);
    return scope->config != NULL;
}

/* A node that runs by itself goes by its own data_dir, and hears the rest from the others. */
static bool impose_courses(const struct invocation *invocation, const struct scope *scope,
                           struct error *error)
{
    bool is_own = invocation->command->argument == ARGUMENT_NODE;
    const GPtrArray *nodes = is_own ? scope->nodes : scope->config->nodes;
    json_auto_t *courses = json_object();
    for (unsigned index = 0; index < nodes->len; index++) {
        const struct node_config *node = nodes->pdata[index];
        if (!courses_read(node->data_dir, scope->config->cluster, courses, error))
            return false;
    }
    return config_impose_courses(scope->config, courses, error);
}

/* Instances may have the same path, each on its machine, so the data_dir says whose it is. Of
 * several here, one that runs comes first, and then the one that was active last. */
static unsigned find_local_instance(const struct node_config *node)
{
    unsigned best = 0;
    uint64_t best_rank = 0;
    for (unsigned index = 0; node_has_mirrors(node) && index < node->instances->len; index++) {
        const struct instance_config *instance = node_instance(node, index);
        struct tenure tenure;
        struct error ignored; /* Opening the data_dir tells of it. */
        tenure_read(instance->data_dir, &tenure, &ignored);
        /* A node that runs from before it had mirrors has no tenure yet. */
        bool is_node = socket_is_served(instance->data_dir) &&
                       (tenure.is_active || tenure.instance[0] == '\0');
        bool runs = is_node || mirror_is_running(instance->data_dir);
        bool is_own = tenure.instance[0] == '\0' ? index == 0 && is_node
                                                 : strcmp(tenure.instance, instance->name) == 0;
        uint64_t rank =
            is_own ? (uint64_t)(1U + 2U * runs + (is_node || tenure.is_active)) << 32 | tenure.epoch
                   : 0;
        best = rank > best_rank ? index : best;
        best_rank = MAX(rank, best_rank);
    }
    return best;
}

/* To any command but `run`, a node's name means whichever instance of it is on this machine. */
static void take_instances(const struct scope *scope, const struct node_config *named, bool runs)
{
    for (unsigned index = 0; index < scope->config->nodes->len; index++) {
        const struct node_config *node = scope->config->nodes->pdata[index];
        unsigned instance =
            named != NULL && node == named ? node_find_instance(node, scope->name) : 0;
        config_take_instance(scope->config, node,
                             runs || instance != 0 ? instance : find_local_instance(node));
    }
}

/* A copy that cannot be used here, or that lacks this instance, is no better than the file. */
static void adopt_configuration(const struct invocation *invocation, struct scope *scope,
                                const struct node_config **node)
{
    const char *data_dir = node_instance(*node, node_find_instance(*node, scope->name))->data_dir;
    g_autofree char *text =
        node_has_mirrors(*node) ? adoption_read(data_dir, scope->config->text) : NULL;
    struct error ignored;
    g_autoptr(config_handle) adopted =
        text != NULL ? config_override(config_parse(scope->config->path, text, &ignored),
                                       invocation->overrides, &ignored)
                     : NULL;
    const struct node_config *found =
        adopted != NULL ? config_node(adopted, scope->name, &ignored) : NULL;
    if (found == NULL ||
        strcmp(node_instance(found, node_find_instance(found, scope->name))->data_dir, data_dir) !=
            0)
        return;
    log_warning("configuration_adopted", scope->name,
                "runs with its copy of the active instance's configuration, since %s differs; give "
                "every machine the same file",
                adopted->path);
    scope->own_file = g_strdup(scope->config->text);
    config_free(scope->config);
    scope->config = g_steal_pointer(&adopted);
    *node = found;
}

bool scope_load(const struct invocation *invocation, struct scope *scope, struct error *error)
{
    *scope = (struct scope){.nodes = g_ptr_array_new(),
                            .sites = g_ptr_array_new_with_free_func(site_close)};
    bool runs = invocation->command->argument == ARGUMENT_NODE;
    const char *argument = runs ? invocation->argument : NULL;
    const char *name = argument != NULL ? argument : invocation->node;
    if (invocation->node != NULL && g_ascii_strcasecmp(name, invocation->node) != 0)
        return fail(error, ERROR_USAGE, "two nodes are named, %s and %s; name one",
                    invocation->node, name);
    if (!load_config(invocation, scope, error) ||
        (scope->config = config_override(scope->config, invocation->overrides, error)) == NULL)
        return false;
    scope->name = name;
    scope->whole = name == NULL;
    const struct node_config *node = NULL;
    if (!scope->whole && (node = config_node(scope->config, name, error)) == NULL)
        return false;
    if (runs && !scope->whole)
        adopt_configuration(invocation, scope, &node);
    take_instances(scope, node, runs);
    if (scope->whole)
        g_ptr_array_extend(scope->nodes, scope->config->nodes, NULL, NULL);
    else
        g_ptr_array_add(scope->nodes, (void *)node);
    return impose_courses(invocation, scope, error);
}

static bool check_apart(const struct scope *scope, unsigned count, struct error *error)
{
    const struct node_config *node = scope->nodes->pdata[count];
    for (unsigned index = 0; index < count; index++) {
        const struct site *earlier = scope->sites->pdata[index];
        if (earlier->database.state != NULL && strcmp(earlier->node->data_dir, node->data_dir) == 0)
            return fail(error, ERROR_USAGE,
                        "nodes %s and %s have the same data_dir, %s; give each its own, or if they "
                        "are on different machines, name the one that is on this",
                        earlier->node->name, node->name, node->data_dir);
    }
    return true;
}

void scope_adopt_log(struct site *site, const json_t *node_report)
{
    const json_t *capture = json_object_get(node_report, "capture");
    site->plan.source = log_source_parse(member_text(capture, "log"));
    site->has_chosen = site->plan.source != LOG_SOURCE_AUTO;
    g_strlcpy(site->plan.reason, member_text(capture, "log_reason"), sizeof site->plan.reason);
}

static bool adopt_directions(const struct scope *scope, const struct node_config *node,
                             const json_t *status, struct error *error)
{
    for (unsigned index = 0; index < scope->config->subscriptions->len; index++) {
        struct subscription_config *subscription = scope->config->subscriptions->pdata[index];
        const json_t *report =
            find_by_member(json_object_get(status, "subscriptions"), "name", subscription->name);
        if (report != NULL && !site_impose_source(scope->config, node, subscription,
                                                  member_text(report, "source"), error))
            return false;
    }
    return true;
}

bool scope_open_sites(struct scope *scope, enum site_access access, const struct halt *halt,
                      struct error *error)
{
    for (unsigned index = 0; index < scope->nodes->len; index++) {
        const struct node_config *node = scope->nodes->pdata[index];
        bool running = access != SITE_CREATE && socket_is_served(node->data_dir);
        if (!check_apart(scope, index, error))
            return false;
        /* A running node has its data_dir locked, so it is asked for what is stored there. */
        json_auto_t *status = running ? socket_request(node->data_dir, "status",
                                                       clock_now() + SCOPE_ANSWER_PATIENCE, error)
                                      : NULL;
        if (running && status == NULL)
            return fail_within(error, "cannot ask the running node %s", node->name);
        if (running && !adopt_directions(scope, node, status, error))
            return false;
        bool is_locked = running || (access != SITE_CREATE && mirror_is_running(node->data_dir));
        struct site *site =
            site_open(scope->config, node, is_locked ? SITE_UNOPENED : access, halt, error);
        if (site == NULL)
            return false;
        if (running)
            scope_adopt_log(site, status_find_node(status, node->name));
        g_ptr_array_add(scope->sites, site);
    }
    return true;
}

void scope_clear(struct scope *scope)
{
    g_ptr_array_unref(scope->sites);
    g_ptr_array_unref(scope->nodes);
    config_free(scope->config);
    g_free(scope->own_file);
    g_free(scope->generated);
}

static json_t *ask_any(const struct scope *scope, const char *line, uint64_t deadline,
                       struct error *error)
{
    struct error problem = {0};
    for (unsigned index = 0; index < scope->nodes->len; index++) {
        const char *data_dir = ((const struct node_config *)scope->nodes->pdata[index])->data_dir;
        json_t *answer = socket_request(data_dir, line, deadline, error);
        if (answer != NULL)
            return answer;
        if (error->kind != ERROR_UNAVAILABLE || socket_is_served(data_dir))
            problem = *error;
        if (problem.kind == ERROR_NONE && mirror_is_running(data_dir))
            fail(&problem, ERROR_UNAVAILABLE,
                 "only a mirror runs on this machine; give the command where a node is active, "
                 "which `tailrace status` shows");
    }
    if (problem.kind != ERROR_NONE)
        *error = problem;
    else if (scope->whole)
        fail(error, ERROR_UNAVAILABLE,
             "no node of %s is running on this machine; start one with `tailrace run`",
             scope->config->path);
    else
        fail(error, ERROR_UNAVAILABLE,
             "node %s is not running on this machine; start it with `tailrace run`",
             ((const struct node_config *)scope->nodes->pdata[0])->name);
    return NULL;
}

bool scope_take_verdict(const json_t *answer, struct error *error)
{
    bool passing = strcmp(member_text(answer, "error_kind"), "unavailable") == 0;
    return member_flag(answer, "ok") || fail(error, passing ? ERROR_UNAVAILABLE : ERROR_OPERATOR,
                                             "%s", member_text(answer, "error"));
}

json_t *scope_ask(const struct scope *scope, const char *line, uint64_t deadline,
                  struct error *error)
{
    json_auto_t *answer = ask_any(scope, line, deadline, error);
    return answer != NULL && scope_take_verdict(answer, error) ? json_incref(answer) : NULL;
}

json_t *scope_ask_status(const struct scope *scope, struct error *error)
{
    return scope_ask(scope, "status", clock_now() + SCOPE_ANSWER_PATIENCE, error);
}

static bool check_patterns(const char *tables, struct error *error)
{
    if (!g_utf8_validate(tables, -1, NULL) || strchr(tables, '\n') != NULL)
        return fail(error, ERROR_USAGE, "name the tables in UTF-8 and on one line");
    g_autoptr(selection_handle) selection = selection_new(tables, NULL, error);
    return selection != NULL;
}

bool scope_check_tables(const struct config *config, const struct invocation *invocation,
                        const char *tables, struct error *error)
{
    const struct subscription_config *subscription = NULL;
    if ((tables != NULL && !check_patterns(tables, error)) ||
        (invocation->subscription != NULL &&
         (subscription = config_subscription(config, invocation->subscription, error)) == NULL))
        return false;
    if (invocation->to == NULL)
        return true;
    const struct node_config *target = config_node(config, invocation->to, error);
    if (target != NULL && subscription != NULL && !subscription_has_target(subscription, target))
        return fail(error, ERROR_USAGE, "node %s is not a target of subscription %s", target->name,
                    subscription->name);
    return target != NULL &&
           ((config_roles(config, target) & ROLE_TARGET) != 0 ||
            fail(error, ERROR_USAGE, "node %s is the target of no subscription", target->name));
}

/* Both have been checked, so they are plain names. */
void scope_append_choice(const struct invocation *invocation, GString *line)
{
    if (invocation->subscription != NULL)
        g_string_append_printf(line, " --subscription=%s", invocation->subscription);
    if (invocation->to != NULL)
        g_string_append_printf(line, " --to=%s", invocation->to);
}
