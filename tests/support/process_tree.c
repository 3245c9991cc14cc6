#include "tests/support/process_tree.h"

#include <glib.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/settings.h"

struct process {
    pid_t pid;
    pid_t parent;
    pid_t group;
};

/* False if it is gone or a zombie. */
static bool read_process(pid_t pid, struct process *process)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/stat", pid);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return false;
    /* The line reads "pid (name) state parent group ...", and the name may hold anything. */
    char *at = strrchr(text, ')');
    if (at == NULL || strlen(at) < 4 || at[2] == 'Z' || at[2] == 'X')
        return false;
    process->pid = pid;
    process->parent = (pid_t)strtol(at + 3, &at, 10);
    process->group = (pid_t)strtol(at, NULL, 10);
    return true;
}

static bool holds(const GArray *tree, pid_t pid)
{
    for (guint i = 0; i < tree->len; i++) {
        if (g_array_index(tree, pid_t, i) == pid)
            return true;
    }
    return false;
}

/* Signals, and adds to the tree, the children of those in it. Returns whether there were any. */
static bool grow(GArray *tree, pid_t root, int signal)
{
    guint before = tree->len;
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    for (const char *name; (name = g_dir_read_name(processes)) != NULL;) {
        pid_t pid = (pid_t)strtol(name, NULL, 10);
        struct process process;
        if (pid <= 0 || holds(tree, pid) || !read_process(pid, &process))
            continue;
        if (process.group == root || holds(tree, process.parent)) {
            kill(pid, signal);
            g_array_append_val(tree, pid);
        }
    }
    return tree->len > before;
}

static GArray *signal_tree(pid_t root, int signal)
{
    GArray *tree = g_array_new(false, false, sizeof(pid_t));
    kill(root, signal);
    g_array_append_val(tree, root);
    while (grow(tree, root, signal))
        continue;
    return tree;
}

void process_tree_signal(pid_t root, int signal)
{
    g_array_unref(signal_tree(root, signal));
}

void process_tree_kill(pid_t root)
{
    /* Stop them first, or the children of a dead parent could no longer be traced to it. */
    g_autoptr(GArray) tree = signal_tree(root, SIGSTOP);
    for (guint i = 0; i < tree->len; i++)
        kill(g_array_index(tree, pid_t, i), SIGKILL);
    for (guint i = 0; i < tree->len; i++)
        process_await_end(g_array_index(tree, pid_t, i), TEST_PATIENCE_SECONDS);
}

bool process_await_end(pid_t pid, double seconds)
{
    gint64 deadline = g_get_monotonic_time() + (gint64)(seconds * G_USEC_PER_SEC);
    struct process process;
    while (read_process(pid, &process)) {
        if (g_get_monotonic_time() > deadline)
            return false;
        g_usleep(2000);
    }
    return true;
}
