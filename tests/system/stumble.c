/* Killing a command at a chosen step. Its standard error is a pipe that holds one line, so it can
 * get no further than the end of the step whose line has not been taken out. */
#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/system/journey.h"

enum {
    LINE_SIZE = 4096,
    NODE_KILL_ODDS = 6,
    REPEAT_LIMIT = 6, /* Of one step. */
    MIDWAY_MICROSECONDS = 8000
};

struct leash {
    GPid pid;
    int lines;
    GString *said;
};

static struct leash leash_start(const struct cluster *cluster, const char *const *words)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, TAILRACE_PROGRAM, "--config", cluster->config_path, NULL);
    g_strv_builder_addv(builder, (const char **)words);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    int ends[2];
    cr_assert(pipe2(ends, O_DIRECT | O_CLOEXEC) == 0 && fcntl(ends[0], F_SETPIPE_SZ, 1) > 0);
    struct leash leash = {.lines = ends[0], .said = g_string_new(NULL)};
    cr_assert(g_spawn_async_with_fds(cluster->folder, arguments, NULL,
                                     G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL, NULL,
                                     NULL, &leash.pid, -1, -1, ends[1], NULL));
    close(ends[1]);
    return leash;
}

static const char *take_line(int lines)
{
    char line[LINE_SIZE];
    ssize_t size = read(lines, line, sizeof line);
    return text_of("%.*s", (int)MAX(size, 0), line);
}

/* The next step, as "[name]", whose line stays in the pipe. NULL at the command's end. */
static const char *leash_peek(const struct cluster *cluster, struct leash *leash)
{
    for (;;) {
        int copy[2];
        if (poll(&(struct pollfd){leash->lines, POLLIN, 0}, 1, TEST_PATIENCE_SECONDS * 1000) != 1) {
            cluster_show_logs(cluster);
            test_abort("the command has fallen silent after:\n%s", leash->said->str);
        }
        cr_assert_eq(pipe2(copy, O_CLOEXEC), 0);
        tee(leash->lines, copy[1], LINE_SIZE, 0);
        close(copy[1]);
        const char *line = take_line(copy[0]);
        close(copy[0]);
        g_string_append(leash->said, line);
        if (line[0] == '\0' || line[0] == '[')
            return line[0] == '[' ? text_of("%.*s", (int)strcspn(line, " "), line) : NULL;
        if (leash->said->len > 4 * LINE_SIZE) {
            cluster_show_logs(cluster);
            test_abort("the command is stuck:\n%s", leash->said->str);
        }
        take_line(leash->lines);
    }
}

/* Until it has something more to say, or has ended. */
static void leash_await_tug(const struct leash *leash)
{
    g_autofree char *writing = g_strdup_printf("%d 0x%x ", SYS_write, STDERR_FILENO);
    g_autofree char *path = g_strdup_printf("/proc/%d/syscall", leash->pid);
    for (gint64 start = g_get_monotonic_time();
         g_get_monotonic_time() - start < (gint64)TEST_PATIENCE_SECONDS * G_USEC_PER_SEC;
         g_usleep(1000)) {
        siginfo_t end = {0};
        g_autofree char *call = NULL;
        waitid(P_PID, (id_t)leash->pid, &end, WEXITED | WNOHANG | WNOWAIT);
        if (end.si_pid != 0 ||
            (g_file_get_contents(path, &call, NULL, NULL) && g_str_has_prefix(call, writing)))
            return;
    }
    test_abort("the command has fallen silent after:\n%s", leash->said->str);
}

/* Returns its wait status. */
static int leash_end(struct leash *leash, bool kills)
{
    int status = 0;
    if (kills)
        kill(leash->pid, SIGKILL);
    waitpid(leash->pid, &status, 0);
    close(leash->lines);
    scratch_keep(g_string_free(leash->said, FALSE));
    return status;
}

void journey_kill_after_with(struct journey *journey, const char *step, const char *const *words)
{
    struct leash leash = leash_start(journey->cluster, words);
    for (const char *next;
         g_strcmp0(next = leash_peek(journey->cluster, &leash), text_of("[%s]", step)) != 0;) {
        cr_assert_not_null(next, "it never came to %s:\n%s", step, leash.said->str);
        take_line(leash.lines);
    }
    leash_await_tug(&leash);
    leash_end(&leash, true);
}

static void kill_a_node(struct cluster *cluster, GRand *random)
{
    struct cluster_node *node =
        &cluster->nodes[g_rand_int_range(random, 0, (gint32)cluster->node_count)];
    if (node->process == NULL)
        return;
    cluster_kill(cluster, node);
    cluster_start(cluster, node);
    cluster_await(cluster, text_of("nodes/%td/state", node - cluster->nodes), "running");
}

const char *journey_stumble_with(struct journey *journey, int status, const char *const *words)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    const char *steps = "";
    for (unsigned repeats = 0;;) {
        struct leash leash = leash_start(journey->cluster, words);
        const char *step = leash_peek(journey->cluster, &leash);
        if (step == NULL) {
            const char *said = text_of("%s", leash.said->str);
            int found = leash_end(&leash, false);
            if (!WIFEXITED(found) || WEXITSTATUS(found) != status)
                cluster_show_logs(journey->cluster);
            cr_assert(WIFEXITED(found) && WEXITSTATUS(found) == status, "after %s: %s", steps,
                      said);
            return steps;
        }
        repeats = g_str_has_suffix(steps, step) ? repeats + 1 : 0;
        steps = repeats == 0 ? text_of("%s%s", steps, step) : steps;
        /* A step that says something itself must be let go on. */
        for (unsigned line = 1; line < repeats; line++) {
            leash_await_tug(&leash);
            take_line(leash.lines);
        }
        if (repeats == 0)
            g_usleep((gulong)g_rand_int_range(random, 0, MIDWAY_MICROSECONDS));
        else
            leash_await_tug(&leash);
        if (repeats == 0 && (test_full() || g_rand_int_range(random, 0, NODE_KILL_ODDS) == 0)) {
            kill(leash.pid, SIGSTOP);
            kill_a_node(journey->cluster, random);
        }
        const char *said = text_of("%s", leash.said->str);
        int found = leash_end(&leash, true);
        cr_assert(repeats < REPEAT_LIMIT, "stuck after %s: %s", steps, said);
        if (WIFEXITED(found)) {
            cr_assert_eq(WEXITSTATUS(found), status, "after %s: %s", steps, said);
            return steps;
        }
    }
}
