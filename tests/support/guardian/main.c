#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/guardian/guardian.h"
#include "tests/support/process_tree.h"

enum {
    OWNER_CHECK_MILLISECONDS = 200,
    FAREWELL_SECONDS = 5
};

/* The pipe alone cannot tell that the test has died, as a fork of the test may hold it open. */
static bool next_order(pid_t owner, struct guardian_order *order)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    while (poll(&input, 1, OWNER_CHECK_MILLISECONDS) <= 0) {
        if (getppid() != owner)
            return false;
    }
    return read(STDIN_FILENO, order, sizeof *order) == sizeof *order &&
           order->verb != GUARDIAN_FINISH;
}

static void forget(GArray *watched, pid_t pid)
{
    for (guint i = watched->len; i-- > 0;) {
        if (g_array_index(watched, struct guardian_order, i).pid == pid)
            g_array_remove_index(watched, i);
    }
}

static void end_child(struct guardian_order child)
{
    if (child.farewell != SIGKILL) {
        process_tree_signal(child.pid, SIGCONT);
        kill(child.pid, child.farewell);
        if (process_await_end(child.pid, FAREWELL_SECONDS))
            return;
    }
    process_tree_kill(child.pid);
}

int main(int count, char **arguments)
{
    if (count != 3) {
        fputs("usage: test_guardian OWNER_PID FOLDER\n", stderr);
        return 2;
    }
    pid_t owner = (pid_t)strtol(arguments[1], NULL, 10);
    g_autoptr(GArray) watched = g_array_new(false, false, sizeof(struct guardian_order));
    struct guardian_order order;
    while (next_order(owner, &order)) {
        if (order.verb == GUARDIAN_WATCH)
            g_array_append_val(watched, order);
        else
            forget(watched, order.pid);
    }
    for (guint i = watched->len; i-- > 0;)
        end_child(g_array_index(watched, struct guardian_order, i));
    if (g_strcmp0(getenv("TAILRACE_TEST_KEEP"), "1") == 0) {
        fprintf(stderr, "kept %s\n", arguments[2]);
        return 0;
    }
    execlp("rm", "rm", "-rf", "--one-file-system", "--", arguments[2], NULL);
    perror("rm");
    return 1;
}
