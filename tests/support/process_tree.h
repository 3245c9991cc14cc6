/* A process with its descendants, and the members of the group that it leads. A process group is
 * not enough, since each PostgreSQL backend starts a session of its own. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

void process_tree_signal(pid_t root, int signal);

/* Returns once all have ended. Reaps none. */
void process_tree_kill(pid_t root);

/* Whether it was gone, or a zombie, within the time. */
bool process_await_end(pid_t pid, double seconds);
