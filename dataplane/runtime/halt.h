/* A request to stop, raised once and seen by every thread that blocks: in SQL, on a lane, or
 * between retries. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "dataplane/runtime/waker.h"

struct halt;

struct halt *halt_new(void);
void halt_free(struct halt *halt);

/* Safe in a signal handler. */
void halt_raise(struct halt *halt);

/* For all of these, NULL is a halt that is never raised. */
bool halt_raised(const struct halt *halt);

/* Readable from the moment that the halt is raised. */
int halt_descriptor(const struct halt *halt);

/* Sleeps for `span` nanoseconds. Returns false, early, if the halt is raised. */
bool halt_pause(const struct halt *halt, uint64_t span);

/* Sleeps on an armed waker, until it is woken, the deadline passes or the halt is raised. */
void halt_sleep(const struct halt *halt, struct waker *waker, uint64_t deadline);
