#include "ctl/cli/command.h"

#include <math.h>

#include "ctl/config/nearest.h"

static const struct command commands[] = {
    {"check", "[--from DSN --to DSN]",
     "List what would stop replication, and what set-up would change",
     "Changes nothing. Each problem comes with its fix, and makes the exit status 1. It connects "
     "to\n"
     "the database of every node, or with -n to one. With --from and --to it checks those two\n"
     "databases, and needs no configuration file.",
     OPTION_DATABASES, ARGUMENT_NONE, run_check, serve_check},
    {"setup", "[--sql] [--limit-wal SIZE]",
     "Make the slot, the replica identities and the control schema",
     "Shows its plan and asks first. With --sql it prints the statements for a DBA to run "
     "instead.\n"
     "`run` does the same when it first starts, so this is only for doing it ahead of time. Where\n"
     "nodes have machines of their own, run it on each with -n.\n\n"
     "--limit-wal sets max_slot_wal_keep_size on each source that has none. That binds every slot\n"
     "of the server, so --yes alone never does it.",
     OPTION_SETUP, ARGUMENT_NONE, run_setup, NULL},
    {"run", "[NODE | --from DSN --to DSN]", "Replicate, in the foreground",
     "Runs that node, or without a name all of them in one process. It sets up if that is still "
     "to\n"
     "do, loads, and otherwise resumes. SIGTERM or Ctrl-C stops it cleanly.\n\n"
     "With --from and --to it replicates every table of one database into tables that exist in "
     "the\n"
     "other, and writes ./tailrace.conf for the other commands to use.",
     OPTION_DATABASES, ARGUMENT_NODE, run_nodes, NULL},
    {"status", "", "Show the state, queues and lag of each node, link and subscription",
     "Asks a node that runs on this machine, which asks the others. This is the default command.",
     0, ARGUMENT_NONE, run_status, serve_status},
    {"wait", "[--timeout SECONDS]", "Wait until every target has all that was committed before now",
     "Waits for nodes that are still starting, and for loads. It fails on an error that needs an\n"
     "operator; absent nodes, links and databases are retried until the timeout, if there is one.",
     OPTION_TIMEOUT, ARGUMENT_NONE, run_wait, serve_wait},
    {"reload", "TABLES [--to NODE]", "Copy tables afresh, while the others keep flowing",
     "TABLES are patterns, as for `tables` in the configuration; quote them. Their rows on each "
     "target,\n"
     "or with --to on that one, are replaced by the source's, and stay readable until then. Shows "
     "its\n"
     "plan and asks first. It returns once the order is stored: `status` follows the load, and "
     "`wait`\n"
     "waits for it.",
     OPTION_TARGET, ARGUMENT_OTHER, run_reload, serve_reload},
    {"keygen", "FILE", "Write a new key for the links between nodes",
     "The file is readable by its owner alone, and is never overwritten. Copy it to every "
     "machine,\n"
     "and name it as `key_file` under [cluster].",
     0, ARGUMENT_OTHER, run_keygen, NULL},
    {"remove", "", "Undo set-up, and delete the queues",
     "With the nodes stopped: drops the slot, the publication and the control schema, restores\n"
     "replica identities and the WAL limit, and deletes the queues. Replicated rows stay. Shows "
     "its plan and asks first. Where nodes "
     "have\n"
     "machines of their own, run it on each with -n.",
     0, ARGUMENT_NONE, run_remove, NULL},
};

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
    for (size_t index = 0; index < G_N_ELEMENTS(commands); index++)
        g_string_append_printf(text, "  %-8s%s\n", commands[index].name, commands[index].summary);
    g_string_append_printf(text, "\n%s", common_options);
    return g_string_free(text, FALSE);
}

static const struct command *find_command(const char *name, struct error *error)
{
    struct nearest nearest = {.typed = name};
    for (size_t index = 0; index < G_N_ELEMENTS(commands); index++) {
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
    g_autofree char *timeout = NULL;
    const GOptionEntry entries[] = {
        {"config", 'c', 0, G_OPTION_ARG_FILENAME, &invocation->config_path, NULL, NULL},
        {"node", 'n', 0, G_OPTION_ARG_FILENAME, &invocation->node, NULL, NULL},
        {"from", 0, 0, G_OPTION_ARG_FILENAME, &invocation->from, NULL, NULL},
        {"to", 0, 0, G_OPTION_ARG_FILENAME, &invocation->to, NULL, NULL},
        {"timeout", 0, 0, G_OPTION_ARG_FILENAME, &timeout, NULL, NULL},
        {"limit-wal", 0, 0, G_OPTION_ARG_FILENAME, &invocation->wal_limit, NULL, NULL},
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
        {invocation->sql, OPTION_SETUP, "--sql"},
        {invocation->wal_limit != NULL, OPTION_SETUP, "--limit-wal"},
        {invocation->timeout >= 0, OPTION_TIMEOUT, "--timeout"},
        {invocation->from != NULL, OPTION_DATABASES, "--from"},
        {invocation->to != NULL, OPTION_DATABASES | OPTION_TARGET, "--to"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(uses); index++) {
        if (uses[index].given && (command->options & uses[index].option) == 0)
            return fail(error, ERROR_USAGE, "`%s` takes no %s; see `tailrace %s --help`",
                        command->name, uses[index].name, command->name);
    }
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
    if (count > limit)
        return fail(error, ERROR_USAGE,
                    "too many arguments; the usage is: tailrace %s %s (quote a value that holds "
                    "spaces)",
                    invocation->command->name, invocation->command->usage);
    invocation->argument = count == 3 ? g_strdup(rest[2]) : NULL;
    return check_options(invocation, error);
}

void invocation_clear(struct invocation *invocation)
{
    g_free(invocation->argument);
    g_free(invocation->config_path);
    g_free(invocation->node);
    g_free(invocation->from);
    g_free(invocation->to);
    g_free(invocation->wal_limit);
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
