#include "ctl/alert/shell.h"

#include <glib.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dataplane/base/clock.h"

#define FIRST_PAUSE MILLISECOND
#define LAST_PAUSE (100 * MILLISECOND)

void shell_prepare_child(void *unused)
{
    (void)unused;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    setpgid(0, 0);
}

static char **describe_in_environment(const struct shell_job *job)
{
    char **environment = g_get_environ();
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)job->about, key, value)
    {
        g_autofree char *upper = g_ascii_strup(key, -1);
        g_autofree char *name = g_strconcat(job->prefix, upper, NULL);
        environment = g_environ_setenv(environment, name, json_string_value(value), TRUE);
    }
    return environment;
}

bool shell_run(const struct shell_job *job, struct error *error)
{
    const char *words[] = {"/bin/sh", "-c", job->command, NULL};
    g_auto(GStrv) environment = describe_in_environment(job);
    g_autoptr(GError) problem = NULL;
    GPid process = 0;
    int input = -1;
    if (!g_spawn_async_with_pipes(NULL, (char **)words, environment,
                                  G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL,
                                  shell_prepare_child, NULL, &process, &input, NULL, NULL,
                                  &problem))
        return fail(error, ERROR_OPERATOR, "%s", problem->message);
    g_autofree char *text = json_dumps(job->about, JSON_COMPACT);
    dprintf(input, "%s\n", text);
    close(input);
    int status = 0;
    for (uint64_t start = clock_now(); waitpid(process, &status, WNOHANG) == 0;) {
        if (clock_now() - start < job->patience &&
            halt_pause(job->halt, CLAMP((clock_now() - start) / 16, FIRST_PAUSE, LAST_PAUSE)))
            continue;
        kill(-process, SIGKILL);
        waitpid(process, NULL, 0);
        return fail(error, ERROR_OPERATOR, "it did not end within %.0f seconds",
                    (double)job->patience / (double)SECOND);
    }
    /* Not g_spawn_check_wait_status, whose errors take a lock of GLib's that TSan cannot follow. */
    if (WIFSIGNALED(status))
        return fail(error, ERROR_OPERATOR, "it was killed by signal %d", WTERMSIG(status));
    return status == 0 ||
           fail(error, ERROR_OPERATOR, "it exited with code %d", WEXITSTATUS(status));
}
