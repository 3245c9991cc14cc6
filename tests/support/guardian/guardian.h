/* The guardian is a process that cleans up after a test, since a test that crashes cannot. It reads
 * orders on its standard input. When the test ends, it ends the children that it was told of, with
 * their descendants, and removes the scratch folder. */
#pragma once

#include <sys/types.h>

enum guardian_verb {
    GUARDIAN_WATCH,
    GUARDIAN_FORGET,
    GUARDIAN_FINISH
};

struct guardian_order {
    enum guardian_verb verb;
    pid_t pid;
    int farewell; /* The signal to try before SIGKILL. */
};

/* Only after scratch_folder. Safe between fork and exec. */
void guardian_tell(struct guardian_order order);
