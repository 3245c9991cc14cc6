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
    /* More than a pipe holds, and than the limit, so that an output which is over it can be told.
     */
    READ_SIZE = 2 * SUBPROCESS_OUTPUT_LIMIT,
};

struct streams {
    int theirs[STREAM_COUNT];
    int ours[STREAM_COUNT];
    struct buffer errors;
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

/* The input is a file in memory, which nobody has to feed. The outputs are pipes, since a command
 * may open them again as /dev/stdout, and that would empty a file. */
static bool open_streams(const struct subprocess *job, struct streams *streams)
{
    const char *input = job->input != NULL ? job->input : "";
    streams->theirs[INPUT] = memfd_create("input", MFD_CLOEXEC);
    if (pwrite(streams->theirs[INPUT], input, strlen(input), 0) != (ssize_t)strlen(input))
        return false;
    for (int stream = OUTPUT; job->output != NULL && stream < STREAM_COUNT; stream++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) != 0)
            return false;
        streams->ours[stream] = ends[0];
        streams->theirs[stream] = ends[1];
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
    }
    return true;
}

static void drain(int stream, struct buffer *bytes)
{
    size_t kept = bytes->size;
    ssize_t size = read(stream, buffer_extend(bytes, READ_SIZE), READ_SIZE);
    bytes->size = MIN(kept + (size_t)MAX(size, 0), READ_SIZE);
}

/* False once it has printed too much. */
static bool collect(const struct subprocess *job, struct streams *streams)
{
    if (job->output == NULL)
        return true;
    drain(streams->ours[OUTPUT], job->output);
    drain(streams->ours[ERRORS], &streams->errors);
    return job->output->size <= SUBPROCESS_OUTPUT_LIMIT;
}

static bool await_end(const struct subprocess *job, struct streams *streams, GPid process,
                      struct error *error)
{
    int status = 0;
    for (uint64_t start = clock_now(); waitpid(process, &status, WNOHANG) == 0;) {
        if (collect(job, streams) && clock_now() - start < job->patience &&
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

static void quote_errors(struct buffer *errors, struct error *error)
{
    put_u8(errors, '\0');
    g_autofree char *text = g_strstrip(g_utf8_make_valid((const char *)errors->bytes, -1));
    if (text[0] != '\0')
        fail(error, error->kind, "%s, and said: %.300s", error->text, text);
}

static bool run_with(const struct subprocess *job, struct streams *streams, struct error *error)
{
    const char *words[] = {"/bin/sh", "-c", job->command, NULL};
    const int *theirs = streams->theirs;
    g_autoptr(GError) problem = NULL;
    GPid process = 0;
    if (!g_spawn_async_with_fds(NULL, (char **)words, job->environment,
                                G_SPAWN_DO_NOT_REAP_CHILD |
                                    (job->output == NULL ? G_SPAWN_STDOUT_TO_DEV_NULL : 0),
                                subprocess_prepare, NULL, &process, theirs[INPUT], theirs[OUTPUT],
                                theirs[ERRORS], &problem))
        return fail(error, ERROR_OPERATOR, "%s", problem->message);
    bool has_succeeded = await_end(job, streams, process, error);
    if (!collect(job, streams))
        return fail(error, ERROR_OPERATOR, "it printed more than 64 kB");
    if (!has_succeeded)
        quote_errors(&streams->errors, error);
    return has_succeeded;
}

bool subprocess_run(const struct subprocess *job, struct error *error)
{
    struct streams streams = {.theirs = {-1, -1, -1}, .ours = {-1, -1, -1}};
    bool has_succeeded = open_streams(job, &streams)
                             ? run_with(job, &streams, error)
                             : fail(error, ERROR_OPERATOR, "it cannot start: %s", strerror(errno));
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        if (streams.theirs[stream] >= 0)
            close(streams.theirs[stream]);
        if (streams.ours[stream] >= 0)
            close(streams.ours[stream]);
    }
    buffer_free(&streams.errors);
    return has_succeeded;
}
