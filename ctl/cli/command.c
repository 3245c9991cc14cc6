#include "ctl/cli/command.h"

#include <math.h>

#include "ctl/config/nearest.h"
#include "dataplane/base/lsn.h"

enum {
    LIMIT_LIMIT = 100000
};

static void append_options(GString *text, const struct command *command, bool common)
{
    for (const struct option_rule *rule = option_rules; rule->name != NULL; rule++) {
        if (common ? rule->commands != 0 : (command->options & rule->commands) == 0)
            continue;
        g_autofree char *spelling = g_strdup_printf(
            "%c%c%c --%s %s", rule->letter ? '-' : ' ', rule->letter ? rule->letter : ' ',
            rule->letter ? ',' : ' ', rule->name, rule->value != NULL ? rule->value : "");
        g_string_append_printf(text, "  %-25s%s\n", spelling, rule->help);
    }
}

char *command_help(const struct command *command)
{
    GString *text = g_string_new(NULL);
    if (command != NULL) {
        g_string_printf(text, "Usage: tailrace [-c FILE] [-n NODE] %s %s\n\n%s.\n\n%s\n%s",
                        command->name, command->usage, command->summary, command->help,
                        command->options != 0 ? "\nOptions:\n" : "");
        append_options(text, command, false);
    } else {
        g_string_assign(text, "Tailrace replicates PostgreSQL databases.\n\n"
                              "Usage: tailrace [-c FILE] [-n NODE] COMMAND\n\nCommands:\n");
        for (size_t index = 0; commands[index].name != NULL; index++)
            g_string_append_printf(text, "  %-16s%s\n", commands[index].name,
                                   commands[index].summary);
    }
    append_options(g_string_append(text, "\nOptions for every command:\n"), NULL, true);
    g_string_append(text, "\n" ABOUT_CONFIGURATION "\n" ABOUT_EXIT_STATUS "\n");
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

static void *place_of(const struct invocation *invocation, const struct option_rule *rule)
{
    return (char *)invocation + rule->place;
}

bool invocation_has(const struct invocation *invocation, const struct option_rule *rule)
{
    const void *place = place_of(invocation, rule);
    return rule->value != NULL ? *(void *const *)place != NULL : *(const bool *)place;
}

static bool parse_timeout(struct invocation *invocation, struct error *error)
{
    const char *text = invocation->timeout_text;
    char *end = NULL;
    invocation->timeout = text != NULL ? g_ascii_strtod(text, &end) : -1;
    if (text != NULL && (end == text || *end != '\0' || isnan(invocation->timeout) ||
                         invocation->timeout < 0 || invocation->timeout > 1e9))
        return fail(error, ERROR_USAGE, "--timeout takes a number of seconds, not \"%s\"", text);
    return true;
}

/* Leaves the words that are not options. Values are taken as file names, which GLib does not
 * recode. */
static bool parse_options(char ***words, struct invocation *invocation, struct error *error)
{
    size_t count = 0;
    while (option_rules[count].name != NULL)
        count++;
    g_autofree gboolean *flags = g_new0(gboolean, count + 1);
    g_autofree GOptionEntry *entries = g_new0(GOptionEntry, count + 1);
    for (size_t index = 0; index < count; index++) {
        const struct option_rule *rule = &option_rules[index];
        GOptionArg kind = rule->repeats ? G_OPTION_ARG_FILENAME_ARRAY : G_OPTION_ARG_FILENAME;
        entries[index] = (GOptionEntry){.long_name = rule->name,
                                        .short_name = rule->letter,
                                        .arg = rule->value != NULL ? kind : G_OPTION_ARG_NONE,
                                        .arg_data = rule->value != NULL ? place_of(invocation, rule)
                                                                        : &flags[index]};
    }
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_autoptr(GError) problem = NULL;
    g_option_context_set_help_enabled(context, FALSE);
    g_option_context_add_main_entries(context, entries, NULL);
    /* What follows an = may be a password. */
    if (!g_option_context_parse_strv(context, words, &problem))
        return fail(error, ERROR_USAGE, "%.*s; see `tailrace --help`",
                    (int)strcspn(problem->message, "="), problem->message);
    for (size_t index = 0; index < count; index++) {
        if (flags[index])
            *(bool *)place_of(invocation, &option_rules[index]) = true;
    }
    invocation->accept =
        invocation->accepted != NULL ? g_strjoinv(",", invocation->accepted) : NULL;
    return parse_timeout(invocation, error);
}

static bool check_options(const struct invocation *invocation, struct error *error)
{
    const struct command *command = invocation->command;
    for (const struct option_rule *rule = option_rules; rule->name != NULL; rule++) {
        if (invocation_has(invocation, rule) && !command_takes(command, rule))
            return fail(error, ERROR_USAGE, "`%s` takes no --%s; see `tailrace %s --help`",
                        command->name, rule->name, command->name);
    }
    if ((command->options & OPTION_SCHEMA) != 0 &&
        (invocation->schema ? invocation->arguments[0] != NULL : invocation->accept != NULL))
        return fail(
            error, ERROR_USAGE,
            "--schema takes no tables, and --accept is only for it; see `tailrace diff --help`");
    if ((command->options & OPTION_DATABASES) == 0)
        return true;
    if ((invocation->from == NULL) != (invocation->to == NULL))
        return fail(error, ERROR_USAGE, "--from and --to go together; give both");
    if (invocation->from != NULL && (invocation->argument != NULL || invocation->node != NULL ||
                                     invocation->config_path != NULL))
        return fail(error, ERROR_USAGE,
                    "--from and --to stand in for a configuration, so they go with neither -c nor "
                    "a node");
    return true;
}

/* GLib leaves a -- in, if a word after it begins with a dash. */
static void drop_separator(char **words)
{
    while (*words != NULL && strcmp(*words, "--") != 0)
        words++;
    g_free(*words);
    for (; *words != NULL; words++)
        words[0] = words[1];
}

bool invocation_parse(const char *const *words, struct invocation *invocation, struct error *error)
{
    g_auto(GStrv) rest = g_strdupv((char **)words);
    *invocation = (struct invocation){0};
    if (!parse_options(&rest, invocation, error))
        return false;
    drop_separator(rest);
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
    for (const struct option_rule *rule = option_rules; rule->name != NULL; rule++) {
        if (rule->repeats)
            g_strfreev(*(char ***)place_of(invocation, rule));
        else if (rule->value != NULL)
            g_free(*(char **)place_of(invocation, rule));
    }
    g_free(invocation->accept);
    g_strfreev(invocation->arguments);
}

bool invocation_read_range(const struct invocation *invocation, uint64_t *after, uint64_t *limit,
                           struct error *error)
{
    *limit = USUAL_LIMIT;
    *after = invocation->after != NULL ? lsn_parse(invocation->after) : 0;
    if (invocation->limit != NULL &&
        !g_ascii_string_to_unsigned(invocation->limit, 10, 1, LIMIT_LIMIT, limit, NULL))
        return fail(error, ERROR_USAGE, "--limit takes a number from 1 to %d", LIMIT_LIMIT);
    return invocation->after == NULL || *after != 0 ||
           fail(error, ERROR_USAGE, "--after takes a position, such as 0/16B3748");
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

bool invocation_parse_line(const char *line, struct invocation *invocation, struct error *error)
{
    g_autofree char *whole = g_strconcat("tailrace ", line, NULL);
    g_auto(GStrv) words = NULL;
    if (g_shell_parse_argv(whole, NULL, &words, NULL))
        return invocation_parse((const char *const *)words, invocation, error);
    fail(error, ERROR_USAGE, "the line has a quote that is never closed");
    return false;
}

static bool serve_line(struct node *node, const char *line, int client,
                       struct invocation *invocation, struct outcome *outcome)
{
    if (!invocation_parse_line(line, invocation, &outcome->error))
        return false;
    if (invocation->help || invocation->version) {
        g_autofree char *help = command_help(invocation->command);
        json_object_update_new(outcome->report,
                               json_pack("{ss ss}", "version", TAILRACE_VERSION, "help", help));
        return true;
    }
    if (invocation->command->serve == NULL || invocation->from != NULL ||
        invocation->overrides != NULL)
        return fail(&outcome->error, ERROR_USAGE,
                    "a running node cannot do that; give it on the command line");
    log_debug("command_served", node_site(node)->node->name, "was asked for `%s`",
              invocation->command->name);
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
