/* `queue get --exec`. The message reaches the command only as data. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "ctl/cli/messages.h"

static void restore_signals(void *unused)
{
    (void)unused;
    signal(SIGPIPE, SIG_DFL);
}

static char **describe_in_environment(const struct tailrace_message *message)
{
    g_autofree char *backouts = g_strdup_printf("%u", message->backouts);
    const char *const facts[][2] = {{"TAILRACE_ID", message->id},
                                    {"TAILRACE_CORRELATION", message->correlation},
                                    {"TAILRACE_REPLY_TO", message->reply_to},
                                    {"TAILRACE_GROUP", message->group},
                                    {"TAILRACE_BACKOUTS", backouts}};
    char **environment = g_get_environ();
    for (size_t index = 0; index < G_N_ELEMENTS(facts); index++)
        environment = g_environ_setenv(environment, facts[index][0], facts[index][1], TRUE);
    return environment;
}

/* A command need not read all of its input. */
bool delivery_execute(const struct delivery *delivery, const struct tailrace_message *message)
{
    const char *words[] = {"/bin/sh", "-c", delivery->invocation->exec, NULL};
    g_auto(GStrv) environment = describe_in_environment(message);
    g_autoptr(GError) problem = NULL;
    GPid process = 0;
    int input = -1;
    int status = -1;
    if (g_spawn_async_with_pipes(NULL, (char **)words, environment, G_SPAWN_DO_NOT_REAP_CHILD,
                                 restore_signals, NULL, &process, &input, NULL, NULL, &problem)) {
        FILE *pipe = fdopen(input, "w");
        fwrite(message->body, 1, message->size, pipe);
        fputc('\n', pipe);
        fclose(pipe);
        waitpid(process, &status, 0);
    }
    return (problem == NULL && g_spawn_check_wait_status(status, &problem)) ||
           fail(&delivery->outcome->error, ERROR_OPERATOR,
                "the command failed on message %s, which is rolled back: %s", message->id,
                problem->message);
}
