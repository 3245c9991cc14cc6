/* The commands that are errands (ctl/errand/), on either side of the command socket. The command
 * line takes one node at a time, by way of any that runs here, and does a stopped one's errand
 * itself. */
#include <errno.h>

#include "ctl/cli/plan.h"
#include "ctl/cli/scope.h"
#include "ctl/errand/errand.h"
#include "ctl/node/report.h"
#include "ctl/socket/socket.h"
#include "dataplane/base/lsn.h"

static bool prepare(const struct invocation *invocation, const struct config *config,
                    struct errand *errand, struct error *error)
{
    const struct command *command = invocation->command;
    *errand = (struct errand){.subscription =
                                  invocation->subscription != NULL ? invocation->subscription : "",
                              .all = invocation->all,
                              .sql = invocation->sql,
                              .narrowed = invocation->node != NULL};
    const char *const of_schema[] = {"--schema", invocation->accept, NULL};
    const char *const of_range[] = {invocation->since != NULL ? invocation->since : "1h",
                                    invocation->until != NULL ? invocation->until : "0", NULL};
    const char *const *words = (command->options & OPTION_RANGE) != 0
                                   ? of_range
                                   : (const char *const *)invocation->arguments;
    if (!errand_parse(command->name, invocation->schema ? of_schema : words, errand, error))
        return fail(error, ERROR_USAGE, "%s; the usage is: tailrace %s %s", error->text,
                    command->name, command->usage);
    if (errand->kind->takes_folder && (errand->words[0][0] == '\0' || errand->words[1][0] == '\0'))
        return fail(error, ERROR_USAGE, "an argument is empty; the usage is: tailrace %s %s",
                    command->name, command->usage);
    if (!invocation_read_range(invocation, &errand->after, &errand->limit, error))
        return false;
    if ((command->options & OPTION_TARGET) != 0 &&
        !scope_check_tables(config, invocation, invocation->argument, error))
        return false;
    return errand->kind->check == NULL || errand->kind->check(errand, config, error);
}

static bool is_for(const struct invocation *invocation, const struct errand *errand,
                   const struct config *config, const struct node_config *node)
{
    return errand_concerns(errand->kind, config, node) &&
           !(errand->kind->spares_named_node &&
             g_ascii_strcasecmp(errand->words[0], node->name) == 0) &&
           (invocation->to == NULL || g_ascii_strcasecmp(invocation->to, node->name) == 0);
}

static bool has_plan(const struct errand *errand)
{
    return errand->kind->plan != NULL && !errand->sql;
}

/* The first failure is the command's, but every node gets its turn. */
static void note_failure(struct error *first, const struct error *error)
{
    if (first->kind == ERROR_NONE)
        *first = *error;
}

static bool check_items(const json_t *items, struct error *error)
{
    for (size_t index = 0; error->kind == ERROR_NONE && index < json_array_size(items); index++) {
        const json_t *item = json_array_get(items, index);
        if (json_object_get(item, "problem") != NULL)
            fail(error, ERROR_OPERATOR, "node %s: %s", member_text(item, "node"),
                 member_text(item, "problem"));
    }
    return error->kind == ERROR_NONE;
}

/* ---- In a running node ---- */

bool serve_errand(struct node *node, const struct invocation *invocation, int client,
                  struct outcome *outcome)
{
    (void)client;
    const struct config *config = node_site(node)->config;
    const struct node_config *only = NULL;
    struct errand errand;
    if (!prepare(invocation, config, &errand, &outcome->error) ||
        (invocation->node != NULL &&
         (only = config_node(config, invocation->node, &outcome->error)) == NULL))
        return false;
    errand.confirmed = invocation->yes;
    errand.items = json_array();
    json_object_set_new(outcome->report, errand.kind->list, errand.items);
    if (has_plan(&errand))
        json_object_set_new(outcome->report, "ordered", json_boolean(invocation->yes));
    for (unsigned index = 0; index < config->nodes->len; index++) {
        const struct node_config *whom = config->nodes->pdata[index];
        struct error error;
        if ((only == NULL || only == whom) && is_for(invocation, &errand, config, whom) &&
            !errand_send(node, whom, &errand, &error))
            note_failure(&outcome->error, &error);
    }
    if (!check_items(errand.items, &outcome->error) ||
        (only == NULL && errand.kind->judge != NULL &&
         !errand.kind->judge(errand.items, &outcome->error)))
        return false;
    if (json_array_size(errand.items) > 0 || !errand.kind->needs_items)
        return true;
    json_object_set_new(outcome->report, "none", json_true());
    return fail(&outcome->error, ERROR_OPERATOR, "%s", errand.kind->empty);
}

/* ---- On the command line ---- */

static char *compose_line(const struct errand *errand, const struct node_config *whom)
{
    const struct errand_kind *kind = errand->kind;
    GString *line = g_string_new(NULL);
    g_string_printf(line, "%s %s --node=%s%s%s", kind->command, kind->verb, whom->name,
                    errand->confirmed ? " --yes" : "", errand->all ? " --all" : "");
    if (errand->sql)
        g_string_append(line, " --sql");
    if (errand->subscription[0] != '\0')
        g_string_append_printf(line, " --subscription=%s", errand->subscription);
    if (errand->limit != USUAL_LIMIT)
        g_string_append_printf(line, " --limit %u", (unsigned)errand->limit);
    if (errand->after != 0)
        g_string_append_printf(line, " --after " LSN_FORMAT, LSN_PARTS(errand->after));
    for (size_t index = 0; index < G_N_ELEMENTS(errand->words); index++) {
        g_autofree char *quoted = g_shell_quote(errand->words[index]);
        const char *option = strcmp(kind->verb, "--schema") == 0 ? "--accept=" : "";
        if (strcmp(kind->command, "history") == 0)
            option = index == 0 ? "--since=" : "--until=";
        if (errand->words[index][0] != '\0')
            g_string_append_printf(line, " %s%s", option, quoted);
    }
    return g_string_free(line, FALSE);
}

/* ERROR_UNAVAILABLE means that `whom` was not reached. */
static bool ask_through(const char *data_dir, const struct node_config *whom,
                        const struct errand *errand, struct error *error)
{
    g_autofree char *line = compose_line(errand, whom);
    /* An errand may take any time, so a frozen node is told by something that takes none. */
    json_auto_t *sign =
        socket_request(data_dir, "--version", clock_now() + SCOPE_ANSWER_PATIENCE, error);
    json_auto_t *answer = sign != NULL ? socket_request(data_dir, line, NEVER, error) : NULL;
    if (answer == NULL)
        return false;
    json_array_extend(errand->items, json_object_get(answer, errand->kind->list));
    return member_flag(answer, "none") || scope_take_verdict(answer, error);
}

static bool do_for_stopped(struct config *config, const struct node_config *whom,
                           struct errand errand, struct error *error)
{
    enum errand_need need = errand.kind->need;
    if (need == NEEDS_RUNNING_NODE)
        return fail(error, ERROR_UNAVAILABLE, "node %s is not running; start it%s", whom->name,
                    errand.narrowed ? "" : ", or leave it out with -n");
    struct site *site = site_open(
        config, whom, need == NEEDS_DATA_DIR ? SITE_EXISTING : SITE_UNOPENED, NULL, error);
    errand.site = site;
    bool done = site != NULL &&
                (need == NEEDS_DATABASE || site->database.state != NULL ||
                 fail(error, ERROR_UNAVAILABLE,
                      "it cannot be reached, and has no data_dir on this machine; start it, or "
                      "choose another with -n")) &&
                errand.kind->perform(&errand, error);
    site_close(site);
    return done || fail_within(error, "node %s", whom->name);
}

static bool do_for(struct config *config, const struct node_config *whom,
                   const struct errand *errand, struct error *error)
{
    /* One that this user may not reach is asked too, for the refusal. */
    const char *data_dir = socket_is_served(whom->data_dir) || errno == EACCES
                               ? whom->data_dir
                               : socket_find_way(config, whom->name);
    if (data_dir != NULL && ask_through(data_dir, whom, errand, error))
        return true;
    return (data_dir == NULL || (error->kind == ERROR_UNAVAILABLE && data_dir != whom->data_dir)) &&
           do_for_stopped(config, whom, *errand, error);
}

static bool do_for_all(const struct scope *scope, const struct invocation *invocation,
                       const struct errand *errand, struct error *first)
{
    json_array_clear(errand->items);
    for (unsigned index = 0; index < scope->nodes->len; index++) {
        const struct node_config *whom = scope->nodes->pdata[index];
        struct error error;
        if (is_for(invocation, errand, scope->config, whom) &&
            !do_for(scope->config, whom, errand, &error))
            note_failure(first, &error);
    }
    return check_items(errand->items, first) &&
           (errand->kind->judge == NULL || errand->kind->judge(errand->items, first)) &&
           (json_array_size(errand->items) > 0 || !errand->kind->needs_items ||
            fail(first, ERROR_OPERATOR, "%s", errand->kind->empty));
}

static void render(const struct errand *errand, const char *heading, GString *text)
{
    if (heading != NULL)
        g_string_append_printf(text, "%s\n", heading);
    errand->kind->render(errand->items, text);
    if (text->str[0] == '\n')
        g_string_erase(text, 0, 1);
}

/* Even with --yes, so that a node that cannot take the order stops it for all. */
static bool confirm(const struct scope *scope, const struct invocation *invocation,
                    struct errand *errand, struct error *error)
{
    const struct errand_kind *kind = errand->kind;
    if (kind->has_work == NULL || !invocation->yes) {
        if (!do_for_all(scope, invocation, errand, error))
            return false;
        if (kind->has_work != NULL && !kind->has_work(errand->items))
            return true;
        g_autoptr(GString) text = g_string_new(NULL);
        render(errand, kind->plan, text);
        if (!invocation->yes && (fputs(text->str, stderr) < 0 || !plan_ask(NULL, error)))
            return false;
    }
    errand->confirmed = true;
    for (size_t index = 0; kind->keeps_to_plan && index < json_array_size(errand->items); index++)
        errand->after =
            MAX(errand->after, member_position(json_array_get(errand->items, index), "position"));
    return true;
}

bool run_errand(const struct invocation *invocation, struct outcome *outcome)
{
    struct error *error = &outcome->error;
    g_auto(scope_handle) scope;
    struct errand errand;
    if (!scope_load(invocation, &scope, error) ||
        !prepare(invocation, scope.config, &errand, error))
        return false;
    g_autofree char *folder =
        errand.kind->takes_folder ? g_canonicalize_filename(errand.words[1], NULL) : NULL;
    errand.words[1] = folder != NULL ? folder : errand.words[1];
    json_auto_t *items = errand.items = json_array();
    if (has_plan(&errand) && !confirm(&scope, invocation, &errand, error))
        return false;
    bool done =
        (has_plan(&errand) && !errand.confirmed) || do_for_all(&scope, invocation, &errand, error);
    json_object_set(outcome->report, errand.kind->list, items);
    if (json_array_size(items) > 0)
        render(&errand, errand.kind->done, outcome->text);
    else if (done)
        g_string_append_printf(outcome->text, "%s\n", errand.kind->empty);
    return done;
}
