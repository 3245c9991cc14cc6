/* `manual`: the man page and the shells' completions, from the tables of commands and options. */
#include "ctl/cli/command.h"

/* ---- The man page ---- */

static void append_roff(GString *page, const char *request, const char *text)
{
    g_autoptr(GString) escaped = g_string_new(text);
    g_string_replace(escaped, "\\", "\\e", 0);
    g_string_replace(escaped, "-", "\\-", 0);
    g_string_replace(escaped, "'", "\\(aq", 0);
    g_string_replace(escaped, "\n.", "\n\\&.", 0);
    g_string_replace(escaped, "\n\n", "\n.IP\n", 0);
    g_autoptr(GRegex) code = g_regex_new("`([^`]*)`", 0, 0, NULL);
    g_autofree char *marked =
        g_regex_replace(code, escaped->str, -1, 0, "\\\\fB\\1\\\\fR", 0, NULL);
    g_string_append_printf(page, "%s\n\\&%s\n", request, marked);
}

static void write_man_page(GString *page)
{
    g_string_append(page, ".TH TAILRACE 1 \"\" \"Tailrace " TAILRACE_VERSION "\"\n.nh\n.ad l\n"
                          ".SH NAME\ntailrace \\- replicate PostgreSQL databases\n");
    append_roff(page, ".SH SYNOPSIS", "`tailrace` [-c FILE] [-n NODE] COMMAND");
    append_roff(
        page, ".SH DESCRIPTION",
        "Tailrace keeps a live copy of a PostgreSQL database on another server. "
        "Start with `tailrace init`, `tailrace check` and `tailrace run`.\n" ABOUT_CONFIGURATION
        "\n" ABOUT_EXIT_STATUS);
    g_string_append(page, ".SH COMMANDS\n");
    for (const struct command *command = commands; command->name != NULL; command++) {
        g_autofree char *text = g_strdup_printf("`%s` %s\n%s.\n%s", command->name, command->usage,
                                                command->summary, command->help);
        append_roff(page, ".TP", text);
    }
    g_string_append(page, ".SH OPTIONS\n");
    for (const struct option_rule *rule = option_rules; rule->name != NULL; rule++) {
        g_autofree char *letter =
            rule->letter != 0 ? g_strdup_printf("`-%c`, ", rule->letter) : g_strdup("");
        g_autofree char *text = g_strdup_printf("%s`--%s` %s\n%s.", letter, rule->name,
                                                rule->value != NULL ? rule->value : "", rule->help);
        append_roff(page, ".TP", text);
    }
    append_roff(page, ".SH SEE ALSO",
                "The manual, in share/doc/tailrace beside this page's own share/man.");
}

/* ---- Completion ---- */

/* The words in lower case in its usage, and for `set` those of the settings. */
static void append_verbs(GString *script, const struct command *command)
{
    g_auto(GStrv) words = g_strsplit_set(command->usage, " []|", -1);
    for (char **word = words; *word != NULL; word++) {
        if (g_ascii_islower(**word))
            g_string_append_printf(script, " %s", *word);
    }
    for (enum dial_kind kind = 0; strcmp(command->name, "set") == 0 && kind < DIAL_KIND_COUNT;
         kind++) {
        if (!dial_kind_pauses(kind))
            g_string_append_printf(script, " %s", dial_kind_name(kind));
    }
}

static void append_options(GString *script, const struct command *command)
{
    for (const struct option_rule *rule = option_rules; rule->name != NULL; rule++) {
        if (command != NULL ? command_takes(command, rule) : rule->commands == 0)
            g_string_append_printf(script, " --%s", rule->name);
    }
}

/* A pattern for the options that take a value. */
static void append_valued(GString *script)
{
    for (const struct option_rule *rule = option_rules; rule->name != NULL; rule++) {
        if (rule->value != NULL)
            g_string_append_printf(script, rule == option_rules ? "--%s" : "|--%s", rule->name);
        if (rule->value != NULL && rule->letter != 0)
            g_string_append_printf(script, "|-%c", rule->letter);
    }
}

/* In either shell's language: sets $choices from the words in the array $before. */
static void append_chooser(GString *script)
{
    g_string_append(
        script,
        "    local word command='' is_value='' choices=''\n    for word in \"${before[@]}\"; do\n"
        "        if [[ -n $is_value ]]; then is_value=''; continue; fi\n        case $word in\n    "
        "    ");
    append_valued(script);
    g_string_append(script, ") is_value=yes ;;\n        -*) ;;\n        *) "
                            "command=${command:-$word} ;;\n        esac\n    done\n"
                            "    [[ -n $is_value ]] || case $command in\n    '') choices='");
    for (const struct command *command = commands; command->name != NULL; command++)
        g_string_append_printf(script, " %s", command->name);
    append_options(script, NULL);
    for (const struct command *command = commands; command->name != NULL; command++) {
        g_string_append_printf(script, "' ;;\n    %s) choices='", command->name);
        append_verbs(script, command);
        append_options(script, command);
    }
    g_string_append(script, "' ;;\n    esac\n");
}

static void write_bash(GString *script)
{
    g_string_append(script, "# Completion for bash, from `tailrace manual bash`.\n_tailrace() {\n"
                            "    local before=(\"${COMP_WORDS[@]:1:COMP_CWORD-1}\")\n");
    append_chooser(script);
    g_string_append(script, "    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- "
                            "\"${COMP_WORDS[COMP_CWORD]}\")\n}\n"
                            "complete -o default -F _tailrace tailrace\n");
}

static void write_zsh(GString *script)
{
    g_string_append(script, "#compdef tailrace\n# Completion for zsh, from `tailrace manual zsh`.\n"
                            "    local -a before=(\"${(@)words[2,CURRENT-1]}\")\n");
    append_chooser(script);
    g_string_append(script, "    compadd -- ${=choices} || _files\n");
}

bool run_manual(const struct invocation *invocation, struct outcome *outcome)
{
    if (g_strcmp0(invocation->argument, "man") == 0)
        write_man_page(outcome->text);
    else if (g_strcmp0(invocation->argument, "bash") == 0)
        write_bash(outcome->text);
    else if (g_strcmp0(invocation->argument, "zsh") == 0)
        write_zsh(outcome->text);
    else
        return fail(&outcome->error, ERROR_USAGE, "the usage is: tailrace manual %s",
                    invocation->command->usage);
    json_object_set_new(outcome->report, "text", json_string(outcome->text->str));
    return true;
}
