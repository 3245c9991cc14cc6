#include <signal.h>
#include <stdio.h>

#include "ctl/cli/command.h"
#include "ctl/config/secrets.h"

enum {
    EXIT_USAGE = 2
};

static bool perform(const struct invocation *invocation, struct outcome *outcome)
{
    if (invocation->help) {
        g_autofree char *help = command_help(invocation->command);
        g_string_append(outcome->text, help);
        json_object_set_new(outcome->report, "help", json_string(help));
        return true;
    }
    if (invocation->version) {
        g_string_append(outcome->text, "tailrace " TAILRACE_VERSION "\n");
        json_object_set_new(outcome->report, "version", json_string(TAILRACE_VERSION));
        return true;
    }
    return invocation->command->run(invocation, outcome);
}

static void print(const struct invocation *invocation, struct outcome *outcome, bool succeeded)
{
    if (invocation->json) {
        json_auto_t *report = outcome_report(outcome, succeeded);
        g_autofree char *text = json_dumps(report, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
        printf("%s%s\n", outcome->has_open_list ? "\n  ]," : "", text + outcome->has_open_list);
    } else {
        fputs(outcome->text->str, stdout);
    }
    fflush(stdout);
    if (!succeeded)
        fprintf(stderr, "tailrace: %s\n", outcome->error.text);
}

int main(int count, char **words)
{
    (void)count;
    /* A closed pipe and a file size limit are errors to report, not reasons to die. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    json_object_seed(0); /* Before any thread does it. */

    struct invocation invocation;
    struct outcome outcome = outcome_new();
    bool parsed = invocation_parse((const char *const *)words, &invocation, &outcome.error);
    secrets_hide_arguments(words);
    bool succeeded = parsed && perform(&invocation, &outcome);
    print(&invocation, &outcome, succeeded);
    int status = outcome.error.kind == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
    outcome_clear(&outcome);
    invocation_clear(&invocation);
    return succeeded && !ferror(stdout) ? EXIT_SUCCESS : status;
}
