#include "ctl/alert/shell.h"

#include <glib.h>

#include "dataplane/runtime/subprocess.h"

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
    g_auto(GStrv) environment = describe_in_environment(job);
    g_autofree char *text = json_dumps(job->about, JSON_COMPACT);
    g_autofree char *input = g_strconcat(text, "\n", NULL);
    return subprocess_run(
        &(struct subprocess){job->command, environment, input, NULL, job->patience, job->halt},
        error);
}
