#include "tests/support/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <pthread.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/guardian/guardian.h"
#include "tests/support/settings.h"

/* Global, because it stands for the process, and is cleaned up at exit. */
static struct {
    pthread_once_t once;
    pthread_mutex_t lock;
    char folder[32];
    pid_t owner;
    pid_t guardian;
    int orders;
    GSList *kept;
} scratch = {.once = PTHREAD_ONCE_INIT,
             .lock = PTHREAD_MUTEX_INITIALIZER,
             .folder = "/tmp/tailrace-test-XXXXXX"};

void guardian_tell(struct guardian_order order)
{
    if (write(scratch.orders, &order, sizeof order) != sizeof order)
        abort();
}

static void finish(void)
{
    if (getpid() != scratch.owner)
        return;
    guardian_tell((struct guardian_order){.verb = GUARDIAN_FINISH});
    waitpid(scratch.guardian, NULL, 0);
}

/* In a session of its own, so that it survives Ctrl-C and a timeout's signal to the group. */
static void start_guardian(int input)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    g_autofree char *owner = g_strdup_printf("%d", scratch.owner);
    char *arguments[] = {TEST_GUARDIAN, owner, scratch.folder, NULL};
    int failure =
        posix_spawn(&scratch.guardian, TEST_GUARDIAN, &actions, &attributes, arguments, environ);
    if (failure != 0)
        test_abort("cannot start %s: %s", TEST_GUARDIAN, g_strerror(failure));
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
}

static void make_folder(void)
{
    int ends[2];
    if (mkdtemp(scratch.folder) == NULL || chmod(scratch.folder, 0711) != 0 ||
        pipe2(ends, O_CLOEXEC) != 0)
        test_abort("cannot make %s: %s", scratch.folder, g_strerror(errno));
    scratch.owner = getpid();
    scratch.orders = ends[1];
    start_guardian(ends[0]);
    close(ends[0]);
    if (atexit(finish) != 0)
        test_abort("cannot register the clean-up of %s", scratch.folder);
}

const char *scratch_folder(void)
{
    pthread_once(&scratch.once, make_folder);
    return scratch.folder;
}

void *scratch_keep(void *block)
{
    pthread_mutex_lock(&scratch.lock);
    scratch.kept = g_slist_prepend(scratch.kept, block);
    pthread_mutex_unlock(&scratch.lock);
    return block;
}

const char *scratch_path(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *name = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return scratch_keep(g_build_filename(scratch_folder(), name, NULL));
}

const char *scratch_write(const char *name, const char *text)
{
    const char *path = scratch_path("%s", name);
    /* GLib 2.74 writes over a longer file without cutting it. */
    if ((truncate(path, 0) != 0 && errno != ENOENT) ||
        !g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0644, NULL))
        test_abort("cannot write %s", path);
    return path;
}
