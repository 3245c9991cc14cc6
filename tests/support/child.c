#include "tests/support/child.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/guardian/guardian.h"
#include "tests/support/process_tree.h"
#include "tests/support/scratch.h"
#include "tests/support/settings.h"

enum {
    LONGEST_RUN_SECONDS = 600,
    STATUS_NOT_STARTED = 127,
    STATUS_SIGNALLED = 128
};

struct child {
    pid_t pid;
    int status;
    const char *paths[3]; /* By standard descriptor. Files, so that no pipe can fill. */
};

struct account {
    uid_t user;
    gid_t group;
};

static struct account postgres_account(void)
{
    struct passwd entry;
    struct passwd *found = NULL;
    char strings[1024];
    getpwnam_r("postgres", &entry, strings, sizeof strings, &found);
    if (found == NULL)
        test_abort("there is no postgres user; run deploy/install --tests");
    return (struct account){entry.pw_uid, entry.pw_gid};
}

void child_make_postgres_folder(const char *path)
{
    if (mkdir(path, 0755) != 0)
        test_abort("cannot make %s: %s", path, g_strerror(errno));
    if (geteuid() != 0)
        return;
    struct account account = postgres_account();
    if (chown(path, account.user, account.group) != 0)
        test_abort("cannot give %s to postgres: %s", path, g_strerror(errno));
}

void child_discard_folder(const char *path)
{
    if (g_strcmp0(g_getenv("TAILRACE_TEST_KEEP"), "1") != 0)
        child_check(.arguments = STRINGS("rm", "-rf", path));
}

static char **changed_environment(const char *const *changes)
{
    char **environment = g_get_environ();
    for (; changes != NULL && *changes != NULL; changes++) {
        g_auto(GStrv) parts = g_strsplit(*changes, "=", 2);
        environment = parts[1] != NULL ? g_environ_setenv(environment, parts[0], parts[1], true)
                                       : g_environ_unsetenv(environment, parts[0]);
    }
    return environment;
}

static bool redirect(const struct child *child)
{
    for (int standard = 0; standard < 3; standard++) {
        int flags = standard == STDIN_FILENO ? O_RDONLY : O_WRONLY | O_APPEND;
        int file = open(child->paths[standard], flags);
        if (file < 0 || dup2(file, standard) < 0)
            return false;
    }
    closefrom(STDERR_FILENO + 1);
    return true;
}

static void reset_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

static bool become(struct account account)
{
    return account.user == 0 ||
           (setgroups(0, NULL) == 0 && setgid(account.group) == 0 && setuid(account.user) == 0);
}

/* Runs after the fork, so it may not allocate. It names itself to the guardian: were the parent to
 * do that, a crash just after the fork would leave it behind. */
static _Noreturn void execute(const struct child *child, const struct child_options *options,
                              struct account account, char **environment)
{
    guardian_tell((struct guardian_order){GUARDIAN_WATCH, getpid(), options->farewell});
    reset_signals();
    if (setsid() >= 0 && redirect(child) && become(account) && chdir(options->folder) == 0)
        execvpe(options->arguments[0], (char *const *)options->arguments, environment);
    const char *reason = strerrordesc_np(errno);
    (void)!write(STDERR_FILENO, reason, strlen(reason));
    _exit(STATUS_NOT_STARTED);
}

struct child *child_start_with(struct child_options options)
{
    static atomic_uint started;
    unsigned number = started++;
    struct child *child = scratch_keep(g_new0(struct child, 1));
    child->status = CHILD_RUNNING;
    static const char *const endings[] = {"in", "out", "err"};
    for (int standard = 0; standard < 3; standard++) {
        g_autofree char *name =
            g_strdup_printf("child-%d-%u.%s", getpid(), number, endings[standard]);
        bool has_text = standard == STDIN_FILENO && options.input != NULL;
        child->paths[standard] = scratch_write(name, has_text ? options.input : "");
    }
    if (options.folder == NULL)
        options.folder = scratch_folder();
    if (options.farewell == 0)
        options.farewell = SIGKILL;
    struct account account = {0};
    if (options.as_postgres && geteuid() == 0)
        account = postgres_account();
    g_auto(GStrv) environment = changed_environment(options.environment);
    child->pid = fork();
    if (child->pid < 0)
        test_abort("cannot fork: %s", g_strerror(errno));
    if (child->pid == 0)
        execute(child, &options, account, environment);
    return child;
}

pid_t child_pid(const struct child *child)
{
    return child->pid;
}

static void reap(struct child *child)
{
    int status = 0;
    pid_t reaped = waitpid(child->pid, &status, WNOHANG);
    if (reaped < 0)
        test_abort("cannot wait for process %d: %s", child->pid, g_strerror(errno));
    if (reaped == 0)
        return;
    child->status = WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNALLED + WTERMSIG(status);
    kill(-child->pid, SIGKILL); /* Whatever it left in the background. */
    guardian_tell((struct guardian_order){.verb = GUARDIAN_FORGET, .pid = child->pid});
}

static gint64 deadline_in(double seconds)
{
    return g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC);
}

int child_wait(struct child *child, double seconds)
{
    gint64 deadline = deadline_in(seconds);
    while (child->status == CHILD_RUNNING) {
        reap(child);
        if (child->status != CHILD_RUNNING || g_get_monotonic_time() >= deadline)
            break;
        g_usleep(2000);
    }
    return child->status;
}

void child_signal(struct child *child, int signal)
{
    if (child->status != CHILD_RUNNING)
        return;
    kill(child->pid, signal);
    /* Its other threads run on until the one that takes the signal is scheduled. */
    if (signal == SIGSTOP)
        waitid(P_PID, (id_t)child->pid, &(siginfo_t){0}, WSTOPPED | WEXITED | WNOWAIT);
}

void child_kill(struct child *child)
{
    if (child->status == CHILD_RUNNING)
        process_tree_kill(child->pid);
    if (child_wait(child, TEST_PATIENCE_SECONDS) == CHILD_RUNNING)
        test_abort("process %d survives SIGKILL", child->pid);
}

static char *read_file(const char *path)
{
    char *text = NULL;
    GError *error = NULL;
    if (!g_file_get_contents(path, &text, NULL, &error))
        test_abort("%s", error->message);
    return text;
}

const char *child_output(const struct child *child)
{
    return scratch_keep(read_file(child->paths[STDOUT_FILENO]));
}

const char *child_errors(const struct child *child)
{
    return scratch_keep(read_file(child->paths[STDERR_FILENO]));
}

bool child_await_text(struct child *child, const char *text, double seconds)
{
    gint64 deadline = deadline_in(seconds);
    for (;;) {
        bool ended = child_wait(child, 0) != CHILD_RUNNING;
        g_autofree char *output = read_file(child->paths[STDOUT_FILENO]);
        g_autofree char *errors = read_file(child->paths[STDERR_FILENO]);
        if (strstr(output, text) != NULL || strstr(errors, text) != NULL)
            return true;
        if (ended || g_get_monotonic_time() >= deadline)
            return false;
        g_usleep(10000);
    }
}

struct child_result child_run_with(struct child_options options)
{
    struct child *child = child_start_with(options);
    if (child_wait(child, LONGEST_RUN_SECONDS) == CHILD_RUNNING)
        test_abort("%s does not end:\n%s", options.arguments[0], child_errors(child));
    return (struct child_result){child->status, child_output(child), child_errors(child)};
}

const char *child_check_with(struct child_options options)
{
    struct child_result result = child_run_with(options);
    if (result.status != 0)
        test_abort("%s ended with status %d:\n%s%s", g_strjoinv(" ", (char **)options.arguments),
                   result.status, result.output, result.errors);
    return result.output;
}
