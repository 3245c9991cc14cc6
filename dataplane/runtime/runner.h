/* Stages, and the thread that runs them.
 *
 * A stage does bounded work, never blocks, and is handed the time, so any number can share a
 * thread and a test can step them by hand. On a core of its own the runner spins. Otherwise it
 * spins briefly after work, then sleeps until a stage's descriptor, deadline or waker calls. */
#pragma once

#include <stdint.h>

#include "dataplane/base/error.h"
#include "dataplane/runtime/waker.h"

struct stage {
    void *self;
    /* Returns how much it did. Zero means that it can do nothing until something changes. */
    unsigned (*poll)(void *self, uint64_t now);
    /* Before a sleep: adds the descriptors and deadlines that it waits for. May be NULL. */
    void (*rest)(void *self, uint64_t now, struct rest *rest);
};

enum {
    RUNNER_UNPINNED = -1
};

struct runner;

struct runner *runner_new(const char *name, int core);

/* The waker to give to whatever feeds this runner's stages. It lives as long as the runner. */
struct waker *runner_waker(struct runner *runner);

/* Before `runner_start`. The stage's state must outlive `runner_stop`. */
void runner_add(struct runner *runner, struct stage stage);

/* Fails if the core is not available to this process. A runner with no stage starts no thread. */
bool runner_start(struct runner *runner, struct error *error);
void runner_stop(struct runner *runner);
void runner_free(struct runner *runner);

/* Any thread: the time for which none of its stages has had work. */
uint64_t runner_idle_span(const struct runner *runner);

/* Any thread. If it was woken then and has not, some stage is stuck. */
bool runner_has_turned(const struct runner *runner, uint64_t since);
