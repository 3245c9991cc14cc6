#include "dataplane/runtime/waker.h"

#include <errno.h>
#include <glib.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "dataplane/base/clock.h"

struct waker {
    int descriptor;
    atomic_bool armed;
};

struct waker *waker_new(void)
{
    struct waker *waker = g_new0(struct waker, 1);
    waker->descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (waker->descriptor < 0)
        g_error("cannot create an event descriptor: %s; raise ulimit -n", strerror(errno));
    return waker;
}

void waker_free(struct waker *waker)
{
    if (waker == NULL)
        return;
    close(waker->descriptor);
    g_free(waker);
}

void waker_wake(struct waker *waker)
{
    if (waker != NULL && atomic_exchange(&waker->armed, false))
        eventfd_write(waker->descriptor, 1);
}

void rest_start(struct rest *rest, uint64_t deadline)
{
    rest->deadline = deadline;
    rest->count = 0;
}

void rest_no_later_than(struct rest *rest, uint64_t deadline)
{
    rest->deadline = MIN(rest->deadline, deadline);
}

void rest_watch(struct rest *rest, int descriptor, short events)
{
    /* The last place is the waker's. What finds no place is polled by timer. */
    if (rest->count < REST_DESCRIPTOR_LIMIT - 1)
        rest->descriptors[rest->count++] = (struct pollfd){.fd = descriptor, .events = events};
    else
        rest_no_later_than(rest, clock_now() + MILLISECOND);
}

void waker_arm(struct waker *waker)
{
    /* An exchange, not a store: it has to be ordered with the exchange in waker_wake. */
    atomic_exchange(&waker->armed, true);
}

void waker_disarm(struct waker *waker)
{
    atomic_exchange(&waker->armed, false);
}

void waker_sleep(struct waker *waker, struct rest *rest)
{
    rest->descriptors[rest->count++] = (struct pollfd){.fd = waker->descriptor, .events = POLLIN};
    uint64_t now = clock_now();
    uint64_t span = rest->deadline > now ? rest->deadline - now : 0;
    struct timespec timeout = clock_timespec(span);
    ppoll(rest->descriptors, rest->count, rest->deadline == NEVER ? NULL : &timeout, NULL);
    waker_disarm(waker);
    eventfd_t ignored;
    if (rest->descriptors[--rest->count].revents != 0)
        eventfd_read(waker->descriptor, &ignored);
}
