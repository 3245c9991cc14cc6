/* A thread that looks at some files twice a second. */
#pragma once

#include "dataplane/runtime/halt.h"
#include "dataplane/runtime/thread.h"

/* Zeroed memory is one that was never started. */
struct lookout {
    void (*look)(void *context);
    void *context;
    struct halt *halt;
    struct thread thread;
};

void lookout_start(struct lookout *lookout, const char *name, void (*look)(void *), void *context);

/* Waits for a look that is under way. Does nothing unless it was started. */
void lookout_stop(struct lookout *lookout);
