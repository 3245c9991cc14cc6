#include "dataplane/runtime/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dataplane/base/clock.h"

#define FIRST_PAUSE MILLISECOND
#define LAST_PAUSE (100 * MILLISECOND)

enum {
    INPUT,
    OUTPUT,
    ERRORS,
    STREAM_COUNT,
    /* More than the limit, so that an output which is over it can be told. */
    FILE_SIZE = 2 * SUBPROCESS_OUTPUT_LIMIT,
};

void subprocess_prepare(void *unused)
{
    (void)unused;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    setpgid(0, 0);
}

/* Files in memory, since nobody then has to keep up with the other. Those for output cannot grow.
 */
static bool open_streams(const struct subprocess *job, int *streams)
{
    const char *input = job->input != NULL ? job->input : "";
    streams[INPUT] = memfd_create("input", MFD_CLOEXEC);
    bool is_open = pwrite(streams[INPUT], input, strlen(input), 0) == (ssize_t)strlen(input);
    for (int stream = OUTPUT; is_open && job->output != NULL && stream < STREAM_COUNT; stream++) {
        streams[stream] = memfd_create("output", MFD_CLOEXEC | MFD_ALLOW_SEALING);
        is_open = ftruncate(streams[stream], FILE_SIZE) == 0 &&
                  fcntl(streams[stream], F_ADD_SEALS, F_SEAL_GROW) == 0;
    }
    return is_open;
}

static void read_written(int stream, struct buffer *bytes)
{
    size_t size = (size_t)CLAMP(lseek(stream, 0, SEEK_CUR), 0, FILE_SIZE);
    if (size > 0 && pread(stream, buffer_extend(bytes, size), size, 0) != (ssize_t)size)
        bytes->size -= size;
}

static bool await_end(const struct subprocess *job, GPid process, struct error *error)
{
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

static void quote_errors(int stream, struct error *error)
{
    struct buffer errors = {0};
    read_written(stream, &errors);
    put_u8(&errors, '\0');
    g_autofree char *text = g_strstrip(g_utf8_make_valid((const char *)errors.bytes, -1));
    if (text[0] != '\0')
        fail(error, error->kind, "%s, and said: %.300s", error->text, text);
    buffer_free(&errors);
}

static bool run_with(const struct subprocess *job, const int *streams, struct error *error)
{
    const char *words[] = {"/bin/sh", "-c", job->command, NULL};
    g_autoptr(GError) problem = NULL;
    GPid process = 0;
    if (!g_spawn_async_with_fds(NULL, (char **)words, job->environment,
                                G_SPAWN_DO_NOT_REAP_CHILD |
                                    (job->output == NULL ? G_SPAWN_STDOUT_TO_DEV_NULL : 0),
                                subprocess_prepare, NULL, &process, streams[INPUT], streams[OUTPUT],
                                streams[ERRORS], &problem))
        return fail(error, ERROR_OPERATOR, "%s", problem->message);
    bool has_succeeded = await_end(job, process, error);
    if (job->output == NULL)
        return has_succeeded;
    read_written(streams[OUTPUT], job->output);
    if (job->output->size > SUBPROCESS_OUTPUT_LIMIT)
        return fail(error, ERROR_OPERATOR, "it printed more than 64 kB");
    if (!has_succeeded)
        quote_errors(streams[ERRORS], error);
    return has_succeeded;
}

bool subprocess_run(const struct subprocess *job, struct error *error)
{
    int streams[STREAM_COUNT] = {-1, -1, -1};
    bool has_succeeded = open_streams(job, streams)
                             ? run_with(job, streams, error)
                             : fail(error, ERROR_OPERATOR, "it cannot start: %s", strerror(errno));
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        if (streams[stream] >= 0)
            close(streams[stream]);
    }
    return has_succeeded;
}
