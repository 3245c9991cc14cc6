/* How one thread sleeps and others wake it, with no system call while it is awake.
 *
 * The sleeper arms its waker, looks for work once more, and only then sleeps. Whoever publishes
 * work wakes afterwards. Either the last look sees the work or the wake sees the arming. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

struct waker;

struct waker *waker_new(void);
void waker_free(struct waker *waker);

/* Any thread. NULL is allowed, and wakes nobody. */
void waker_wake(struct waker *waker);

enum {
    REST_DESCRIPTOR_LIMIT = 256
};

/* What should end a sleep, besides a wake. Begin with `rest_start`. */
struct rest {
    uint64_t deadline;
    unsigned count;
    struct pollfd descriptors[REST_DESCRIPTOR_LIMIT];
};

void rest_start(struct rest *rest, uint64_t deadline);
void rest_no_later_than(struct rest *rest, uint64_t deadline);
void rest_watch(struct rest *rest, int descriptor, short events);

/* The owning thread only. */
void waker_arm(struct waker *waker);
void waker_disarm(struct waker *waker);
void waker_sleep(struct waker *waker, struct rest *rest);
