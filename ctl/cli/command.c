#include "ctl/cli/command.h"

#include <math.h>

#include "ctl/config/nearest.h"

static const char common_options[] =
    "Options for every command:\n"
    "  -c, --config FILE  The configuration; else $TAILRACE_CONFIG, ./tailrace.conf, then\n"
    "                     /etc/tailrace/tailrace.conf\n"
    "  -n, --node NODE    Use this node of it\n"
    "  -y, --yes          Go ahead without asking\n"
    "      --json         Report as JSON\n"
    "  -h, --help         Explain the program, or a command\n"
    "      --version      Show the version\n\n"
    "Exit status: 0 done; 1 failed or timed out; 2 wrong usage or configuration.\n";

char *command_help(const struct command *command)
{
    if (command != NULL)
        return g_strdup_printf("Usage: tailrace [-c FILE] [-n NODE] %s %s\n\n%s.\n\n%s\n\n%s",
                               command->name, command->usage, command->summary, command->help,
                               common_options);
    GString *text = g_string_new("Tailrace replicates PostgreSQL databases.\n\n"
                                 "Usage: tailrace [-c FILE] [-n NODE] COMMAND\n\nCommands:\n");
    for (size_t index = 0; commands[index].name != NULL; index++)
        g_string_append_printf(text, "  %-13s%s\n", commands[index].name, commands[index].summary);
    g_string_append_printf(text, "\n%s", common_options);
    return g_string_free(text, FALSE);
}

static const struct command *find_command(const char *name, struct error *error)
{
    struct nearest nearest = {.typed = name};
    for (size_t index = 0; commands[index].name != NULL; index++) {
        nearest_offer(&nearest, commands[index].name);
        if (nearest.distance == 0)
            return &commands[index];
    }
    if (nearest.distance <= 2)
        fail(error, ERROR_USAGE, "there is no command `%s`; did you mean `%s`?", name,
             nearest.name);
    else
        fail(error, ERROR_USAGE, "there is no command `%s`; `tailrace --help` lists them", name);
    return NULL;
}

/* Leaves the words that are not options. Values are taken as file names, which GLib does not
 * recode. */
static bool parse_options(char ***words, struct invocation *invocation, struct error *error)
{
    gboolean json = FALSE, yes = FALSE, sql = FALSE, help = FALSE, version = FALSE;
    gboolean all = FALSE, autostop = FALSE, cold = FALSE, now = FALSE, schema = FALSE;
    g_auto(GStrv) accepted = NULL;
    g_autofree char *timeout = NULL;
    const GOptionEntry entries[] = {
        {"config", 'c', 0, G_OPTION_ARG_FILENAME, &invocation->config_path, NULL, NULL},
        {"node", 'n', 0, G_OPTION_ARG_FILENAME, &invocation->node, NULL, NULL},
        {"from", 0, 0, G_OPTION_ARG_FILENAME, &invocation->from, NULL, NULL},
        {"to", 0, 0, G_OPTION_ARG_FILENAME, &invocation->to, NULL, NULL},
        {"subscription", 0, 0, G_OPTION_ARG_FILENAME, &invocation->subscription, NULL, NULL},
        {"timeout", 0, 0, G_OPTION_ARG_FILENAME, &timeout, NULL, NULL},
        {"limit-wal", 0, 0, G_OPTION_ARG_FILENAME, &invocation->wal_limit, NULL, NULL},
        {"from-lsn", 0, 0, G_OPTION_ARG_FILENAME, &invocation->from_lsn, NULL, NULL},
        {"after", 0, 0, G_OPTION_ARG_FILENAME, &invocation->after, NULL, NULL},
        {"limit", 0, 0, G_OPTION_ARG_FILENAME, &invocation->limit, NULL, NULL},
        {"accept", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &accepted, NULL, NULL},
        {"schema", 0, 0, G_OPTION_ARG_NONE, &schema, NULL, NULL},
        {"all", 0, 0, G_OPTION_ARG_NONE, &all, NULL, NULL},
        {"autostop", 0, 0, G_OPTION_ARG_NONE, &autostop, NULL, NULL},
        {"cold", 0, 0, G_OPTION_ARG_NONE, &cold, NULL, NULL},
        {"now", 0, 0, G_OPTION_ARG_NONE, &now, NULL, NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, NULL, NULL},
        {"yes", 'y', 0, G_OPTION_ARG_NONE, &yes, NULL, NULL},
        {"sql", 0, 0, G_OPTION_ARG_NONE, &sql, NULL, NULL},
        {"help", 'h', 0, G_OPTION_ARG_NONE, &help, NULL, NULL},
        {"version", 0, 0, G_OPTION_ARG_NONE, &version, NULL, NULL},
        {NULL, 0, 0, 0, NULL, NULL, NULL},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_autoptr(GError) problem = NULL;
    g_option_context_set_help_enabled(context, FALSE);
    g_option_context_add_main_entries(context, entries, NULL);
    if (!g_option_context_parse_strv(context, words, &problem))
        return fail(error, ERROR_USAGE, "%s; see `tailrace --help`", problem->message);
    invocation->json = json;
    invocation->yes = yes;
    invocation->sql = sql;
    invocation->all = all;
    invocation->autostop = autostop;
    invocation->cold = cold;
    invocation->now = now;
    invocation->schema = schema;
    invocation->accept = accepted != NULL ? g_strjoinv(",", accepted) : NULL;
    invocation->help = help;
    invocation->version = version;
    char *end = NULL;
    invocation->timeout = timeout != NULL ? g_ascii_strtod(timeout, &end) : -1;
    if (timeout != NULL && (end == timeout || *end != '\0' || isnan(invocation->timeout) ||
                            invocation->timeout < 0 || invocation->timeout > 1e9))
        return fail(error, ERROR_USAGE, "--timeout takes a number of seconds, not \"%s\"", timeout);
    return true;
}

static bool check_options(const struct invocation *invocation, struct error *error)
{
    const struct command *command = invocation->command;
    const struct {
        bool given;
        unsigned option;
        const char *name;
    } uses[] = {
        {invocation->now, OPTION_NOW, "--now"},
        {invocation->schema, OPTION_SCHEMA, "--schema"},
        {invocation->accept != NULL, OPTION_SCHEMA, "--accept"},
        {invocation->subscription != NULL, OPTION_TARGET, "--subscription"},
        {invocation->sql, OPTION_SQL, "--sql"},
        {invocation->wal_limit != NULL, OPTION_WAL_LIMIT, "--limit-wal"},
        {invocation->timeout >= 0, OPTION_TIMEOUT, "--timeout"},
        {invocation->autostop, OPTION_START, "--autostop"},
        {invocation->cold, OPTION_START, "--cold"},
        {invocation->from_lsn != NULL, OPTION_START, "--from-lsn"},
        {invocation->all, OPTION_ALL, "--all"},
        {invocation->limit != NULL, OPTION_LIMIT, "--limit"},
        {invocation->after != NULL, OPTION_AFTER, "--after"},
        {invocation->from != NULL, OPTION_DATABASES, "--from"},
        {invocation->to != NULL, OPTION_DATABASES | OPTION_TARGET, "--to"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(uses); index++) {
        if (uses[index].given && (command->options & uses[index].option) == 0)
            return fail(error, ERROR_USAGE, "`%s` takes no %s; see `tailrace %s --help`",
                        command->name, uses[index].name, command->name);
    }
    if (invocation->schema ? invocation->arguments[0] != NULL : invocation->accept != NULL)
        return fail(
            error, ERROR_USAGE,
            "--schema takes no tables, and --accept is only for it; see `tailrace diff --help`");
    if ((command->options & OPTION_DATABASES) != 0 &&
        (invocation->from == NULL) != (invocation->to == NULL))
        return fail(error, ERROR_USAGE, "--from and --to go together; give both");
    if (invocation->from != NULL && (invocation->argument != NULL || invocation->node != NULL ||
                                     invocation->config_path != NULL))
        return fail(error, ERROR_USAGE,
                    "--from and --to stand in for a configuration, so they go with neither -c nor "
                    "a node");
    return true;
}

bool invocation_parse(const char *const *words, struct invocation *invocation, struct error *error)
{
    g_auto(GStrv) rest = g_strdupv((char **)words);
    *invocation = (struct invocation){0};
    if (!parse_options(&rest, invocation, error))
        return false;
    unsigned count = g_strv_length(rest);
    if (count < 2 && (invocation->help || invocation->version))
        return true;
    invocation->command = find_command(count >= 2 ? rest[1] : "status", error);
    if (invocation->command == NULL || invocation->help)
        return invocation->command != NULL;
    unsigned limit = invocation->command->argument != ARGUMENT_NONE ? 3 : 2;
    if (count > limit && invocation->command->argument != ARGUMENT_MANY)
        return fail(error, ERROR_USAGE,
                    "too many arguments; the usage is: tailrace %s %s (quote a value that holds "
                    "spaces)",
                    invocation->command->name, invocation->command->usage);
    invocation->argument = count == 3 ? g_strdup(rest[2]) : NULL;
    invocation->arguments = g_strdupv(rest + MIN(count, 2));
    return check_options(invocation, error);
}

void invocation_clear(struct invocation *invocation)
{
    g_free(invocation->argument);
    g_free(invocation->config_path);
    g_free(invocation->node);
    g_free(invocation->from);
    g_free(invocation->to);
    g_free(invocation->subscription);
    g_free(invocation->wal_limit);
    g_free(invocation->from_lsn);
    g_free(invocation->after);
    g_free(invocation->limit);
    g_free(invocation->accept);
    g_strfreev(invocation->arguments);
}

struct outcome outcome_new(void)
{
    return (struct outcome){.report = json_pack("{sb}", "ok", false), .text = g_string_new(NULL)};
}

json_t *outcome_report(struct outcome *outcome, bool succeeded)
{
    static const char *const kinds[] = {[ERROR_NONE] = "needs_operator",
                                        [ERROR_UNAVAILABLE] = "unavailable",
                                        [ERROR_OPERATOR] = "needs_operator",
                                        [ERROR_USAGE] = "usage"};
    json_object_set_new(outcome->report, "ok", json_boolean(succeeded));
    if (!succeeded)
        json_object_update_new(outcome->report,
                               json_pack("{ss ss}", "error", outcome->error.text, "error_kind",
                                         kinds[outcome->error.kind]));
    return json_incref(outcome->report);
}

void outcome_clear(struct outcome *outcome)
{
    json_decref(outcome->report);
    g_string_free(outcome->text, TRUE);
}

static bool serve_line(struct node *node, const char *line, int client,
                       struct invocation *invocation, struct outcome *outcome)
{
    g_autofree char *whole = g_strconcat("tailrace ", line, NULL);
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(whole, NULL, &words, NULL))
        return fail(&outcome->error, ERROR_USAGE, "the line has a quote that is never closed");
    if (!invocation_parse((const char *const *)words, invocation, &outcome->error))
        return false;
    if (invocation->help || invocation->version) {
        g_autofree char *help = command_help(invocation->command);
        json_object_update_new(outcome->report,
                               json_pack("{ss ss}", "version", TAILRACE_VERSION, "help", help));
        return true;
    }
    if (invocation->command->serve == NULL || invocation->from != NULL)
        return fail(&outcome->error, ERROR_USAGE,
                    "a running node cannot do that; give it on the command line");
    return invocation->command->serve(node, invocation, client, outcome);
}

json_t *command_serve(void *node, const char *line, int client)
{
    struct invocation invocation = {0};
    struct outcome outcome = outcome_new();
    json_t *report =
        outcome_report(&outcome, serve_line(node, line, client, &invocation, &outcome));
    outcome_clear(&outcome);
    invocation_clear(&invocation);
    return report;
}
