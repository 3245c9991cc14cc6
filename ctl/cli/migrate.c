/* `migrate`, on either side of the command socket. A running node does its own part as a duty, and
 * the command does it for one that is stopped and has its data_dir here. Nothing is changed until
 * every node that can be asked has given its plan. */
#include "ctl/cli/plan.h"
#include "ctl/cli/scope.h"
#include "ctl/duty/duty.h"
#include "ctl/monitor/grid.h"
#include "ctl/node/report.h"
#include "ctl/setup/formats.h"
#include "ctl/socket/socket.h"
#include "store/mirror/tenure.h"
#include "store/state/state.h"

#define ANSWER_PATIENCE (60 * SECOND)

/* All borrowed. The arrays are the report's. */
struct migration {
    const struct config *config;
    struct config *own_config;      /* On the command line, for opening sites; else NULL. */
    struct node *node;              /* The one that serves it; else NULL. */
    const struct node_config *only; /* Or NULL. */
    json_t *steps;
    json_t *unasked;
    json_t *unasked_mirrors;
};

/* ---- Asking a node ---- */

/* Returns the outcome as a new reference. ERROR_UNAVAILABLE means that the node was not reached. */
static json_t *ask_running(const struct migration *migration, const struct node_config *whom,
                           const char *duty, struct error *error)
{
    json_auto_t *request =
        json_pack("{ss ss so}", "duty", duty, "node", whom->name, "reads", formats_readable());
    json_auto_t *outcome = NULL;
    const char *data_dir = NULL;
    fail(error, ERROR_UNAVAILABLE, "node %s cannot be reached", whom->name);
    if (migration->node != NULL) {
        outcome = duty_relay(migration->node, request);
    } else if ((data_dir = socket_find_way(migration->config, whom->name)) != NULL) {
        g_autofree char *line = json_dumps(request, JSON_COMPACT);
        outcome = socket_request(data_dir, line, clock_now() + ANSWER_PATIENCE, error);
    }
    return member_flag(outcome, "passes") ? NULL : json_incref(outcome);
}

typedef bool (*site_work)(const struct site *site, json_t *steps, struct error *error);

/* A mirror's copy says nothing of the node, which may be running elsewhere. */
static bool has_data_dir_here(const struct node_config *whom)
{
    g_autofree char *lock = g_build_filename(whom->data_dir, STATE_LOCK_FILE, NULL);
    struct tenure tenure = {0};
    struct error ignored;
    return g_file_test(lock, G_FILE_TEST_EXISTS) && !socket_is_served(whom->data_dir) &&
           (!node_has_mirrors(whom) ||
            (tenure_read(whom->data_dir, &tenure, &ignored) && tenure.is_active));
}

/* The data_dir's lock proves that the node is stopped, and keeps it so. Does nothing unless it sets
 * `*is_here`. */
static bool work_for_stopped(const struct migration *migration, const struct node_config *whom,
                             site_work work, json_t *steps, bool *is_here, struct error *error)
{
    *is_here = migration->own_config != NULL && has_data_dir_here(whom);
    if (!*is_here)
        return true;
    struct site *site = site_open(migration->own_config, whom, SITE_EXISTING, NULL, error);
    bool done = site != NULL && work(site, steps, error);
    site_close(site);
    return done;
}

static bool take_steps(const json_t *outcome, json_t *steps, struct error *error)
{
    json_array_extend(steps, json_object_get(outcome, "steps"));
    const char *failure = json_object_get(outcome, "error") != NULL ? "error" : "problem";
    return json_object_get(outcome, failure) == NULL ||
           fail(error, ERROR_OPERATOR, "%s", member_text(outcome, failure));
}

/* ---- The plan ---- */

static json_int_t newest_read(const json_t *reads, const char *format)
{
    return json_integer_value(json_array_get(json_object_get(reads, format), 1));
}

/* A release from before this duty answers with an error, and so reads nothing. */
static bool check_release(const json_t *outcome, struct error *error)
{
    json_auto_t *ours = formats_readable();
    const json_t *theirs = json_object_get(outcome, "reads");
    if (json_equal(ours, theirs))
        return true;
    const char *format = NULL;
    json_t *range = NULL;
    json_object_foreach(ours, format, range)
    {
        if (newest_read(theirs, format) < newest_read(ours, format))
            return fail(error, ERROR_OPERATOR,
                        "it runs an older release, which could not read version %d of a %s; give "
                        "it this release (" TAILRACE_VERSION ") first",
                        (int)newest_read(ours, format), format);
    }
    return fail(error, ERROR_OPERATOR,
                "it runs a later release (%s) than this one (" TAILRACE_VERSION
                "); give every node that release, and migrate with it",
                member_text(outcome, "release"));
}

/* A mirror tells its node only the name of its release. */
static bool check_mirrors(const struct migration *migration, const json_t *outcome,
                          struct error *error)
{
    const json_t *instances = member_at(outcome, "mirroring/instances");
    for (size_t index = 0; index < json_array_size(instances); index++) {
        const json_t *instance = json_array_get(instances, index);
        const char *release = member_text(instance, "version");
        if (strcmp(member_text(instance, "state"), "unreachable") == 0)
            json_array_append(migration->unasked_mirrors, json_object_get(instance, "name"));
        else if (strcmp(release, member_text(outcome, "release")) != 0)
            return fail(error, ERROR_OPERATOR,
                        "its mirror %s runs another release (%s); give it the node's (%s) first",
                        member_text(instance, "name"), release, member_text(outcome, "release"));
    }
    return true;
}

static void note_mirrors_of_stopped(const struct migration *migration,
                                    const struct node_config *whom)
{
    for (unsigned index = 0; node_has_mirrors(whom) && index < whom->instances->len; index++) {
        if (index != whom->instance)
            json_array_append_new(migration->unasked_mirrors,
                                  json_string(node_instance(whom, index)->name));
    }
}

/* Those that are not chosen are only asked for their release. */
static bool plan_node(const struct migration *migration, const struct node_config *whom,
                      struct error *error)
{
    bool is_chosen = migration->only == NULL || migration->only == whom;
    json_auto_t *outcome = ask_running(migration, whom, "plan_migration", error);
    if (outcome != NULL)
        return check_release(outcome, error) && check_mirrors(migration, outcome, error) &&
               (!is_chosen || take_steps(outcome, migration->steps, error));
    bool is_here = false;
    if (error->kind != ERROR_UNAVAILABLE ||
        (is_chosen &&
         !work_for_stopped(migration, whom, formats_plan, migration->steps, &is_here, error)))
        return false;
    if (is_here)
        note_mirrors_of_stopped(migration, whom);
    else
        json_array_append_new(migration->unasked, json_string(whom->name));
    return true;
}

static bool make_plan(const struct migration *migration, struct error *error)
{
    const GPtrArray *nodes = migration->config->nodes;
    for (unsigned index = 0; index < nodes->len; index++) {
        const struct node_config *whom = nodes->pdata[index];
        if (!plan_node(migration, whom, error))
            return fail_within(error, "nothing was changed: node %s", whom->name);
    }
    if (migration->only != NULL && list_has_text(migration->unasked, migration->only->name))
        return fail(error, ERROR_UNAVAILABLE,
                    "node %s cannot be reached; start it, or run this on the command line of the "
                    "machine that has its data_dir",
                    migration->only->name);
    return json_array_size(migration->unasked) < nodes->len ||
           fail(error, ERROR_UNAVAILABLE,
                "no node of %s runs on this machine, or has its data_dir here; run this where one "
                "does",
                migration->config->path);
}

static void render_steps(const json_t *steps, const char *heading, GString *text)
{
    g_string_append_printf(text, "%s:\n", heading);
    for (size_t index = 0; index < json_array_size(steps); index++) {
        const json_t *step = json_array_get(steps, index);
        g_string_append_printf(text, "  - %s: %s from version %u to %u: %s\n",
                               member_text(step, "node"), member_text(step, "format"),
                               (unsigned)member_count(step, "from"),
                               (unsigned)member_count(step, "to"), member_text(step, "purpose"));
        g_autofree char *others = printable_text(member_text(step, "shared_with"));
        if (others[0] != '\0')
            g_string_append_printf(
                text, "      Other clusters use this schema, and need this release too: %s\n",
                others);
    }
}

static void render_unasked(const struct migration *migration, GString *text)
{
    const json_t *unasked = migration->unasked;
    const json_t *mirrors = migration->unasked_mirrors;
    for (size_t index = 0; index < json_array_size(unasked); index++)
        g_string_append_printf(text,
                               "Node %s could not be asked, so its release is not known, and it is "
                               "left as it is. Migrate it when it runs, or on its machine.\n",
                               json_string_value(json_array_get(unasked, index)));
    for (size_t index = 0; index < json_array_size(mirrors); index++)
        g_string_append_printf(text, "Mirror %s could not be asked. It needs this release too.\n",
                               json_string_value(json_array_get(mirrors, index)));
}

static void render_plan(const struct migration *migration, GString *text)
{
    if (json_array_size(migration->steps) > 0) {
        render_steps(migration->steps, "To be migrated", text);
        g_string_append(text, "Afterwards an older release refuses these, and there is no way "
                              "back.\n");
    } else {
        g_string_append(text, "There is nothing to migrate.\n");
    }
    render_unasked(migration, text);
}

/* ---- Carrying it out ---- */

static bool migrate_node(const struct migration *migration, const struct node_config *whom,
                         struct error *error)
{
    json_auto_t *outcome = ask_running(migration, whom, "migrate", error);
    if (outcome != NULL)
        return take_steps(outcome, migration->steps, error);
    bool is_here = false;
    return error->kind == ERROR_UNAVAILABLE &&
           work_for_stopped(migration, whom, formats_migrate, migration->steps, &is_here, error) &&
           is_here;
}

/* Leaves in the report the steps that were taken. */
static bool carry_out(const struct migration *migration, struct outcome *outcome)
{
    json_auto_t *planned = json_copy(migration->steps);
    json_array_clear(migration->steps);
    bool done = true;
    for (unsigned index = 0; done && index < migration->config->nodes->len; index++) {
        const struct node_config *whom = migration->config->nodes->pdata[index];
        done = find_by_member(planned, "node", whom->name) == NULL ||
               migrate_node(migration, whom, &outcome->error) ||
               fail_within(&outcome->error,
                           "the migration is unfinished, and can be run again: "
                           "node %s",
                           whom->name);
    }
    bool has_changed = json_array_size(migration->steps) > 0;
    json_object_set_new(outcome->report, "migrated", json_boolean(has_changed));
    if (has_changed)
        render_steps(migration->steps, "Migrated", outcome->text);
    render_unasked(migration, outcome->text);
    return done;
}

static bool confirm(const struct migration *migration, struct error *error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    render_plan(migration, text);
    fputs(text->str, stderr);
    return plan_ask(NULL, error);
}

/* A socket has no terminal, so there it stops at the plan unless given --yes. */
static bool migrate(struct migration migration, const struct invocation *invocation,
                    struct outcome *outcome)
{
    struct error *error = &outcome->error;
    if (invocation->node != NULL &&
        (migration.only = config_node(migration.config, invocation->node, error)) == NULL)
        return false;
    migration.steps = json_array();
    migration.unasked = json_array();
    migration.unasked_mirrors = json_array();
    json_object_update_new(outcome->report,
                           json_pack("{sb so so so}", "migrated", false, "steps", migration.steps,
                                     "unasked", migration.unasked, "unasked_mirrors",
                                     migration.unasked_mirrors));
    if (!make_plan(&migration, error))
        return false;
    if (json_array_size(migration.steps) == 0 || invocation->dry_run ||
        (migration.node != NULL && !invocation->yes)) {
        render_plan(&migration, outcome->text);
        return true;
    }
    return (invocation->yes || confirm(&migration, error)) && carry_out(&migration, outcome);
}

bool run_migrate(const struct invocation *invocation, struct outcome *outcome)
{
    g_auto(scope_handle) scope;
    return scope_load(invocation, &scope, &outcome->error) &&
           migrate((struct migration){.config = scope.config, .own_config = scope.config},
                   invocation, outcome);
}

bool serve_migrate(struct node *node, const struct invocation *invocation, int client,
                   struct outcome *outcome)
{
    (void)client;
    return migrate((struct migration){.config = node_site(node)->config, .node = node}, invocation,
                   outcome);
}
