#include "dataplane/runtime/halt.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "dataplane/base/clock.h"

struct halt {
    int descriptor;
    atomic_bool raised;
};

struct halt *halt_new(void)
{
    struct halt *halt = g_new0(struct halt, 1);
    halt->descriptor = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (halt->descriptor < 0)
        g_error("cannot create an event descriptor: %s; raise ulimit -n", strerror(errno));
    return halt;
}

void halt_free(struct halt *halt)
{
    if (halt == NULL)
        return;
    close(halt->descriptor);
    g_free(halt);
}

void halt_raise(struct halt *halt)
{
    atomic_store(&halt->raised, true);
    eventfd_write(halt->descriptor, 1);
}

bool halt_raised(const struct halt *halt)
{
    return halt != NULL && atomic_load(&halt->raised);
}

int halt_descriptor(const struct halt *halt)
{
    return halt != NULL ? halt->descriptor : -1;
}

bool halt_pause(const struct halt *halt, uint64_t span)
{
    struct pollfd watched = {.fd = halt_descriptor(halt), .events = POLLIN};
    struct timespec timeout = clock_timespec(span);
    ppoll(&watched, 1, &timeout, NULL);
    return !halt_raised(halt);
}

void halt_sleep(const struct halt *halt, struct waker *waker, uint64_t deadline)
{
    struct rest rest;
    rest_start(&rest, deadline);
    rest_watch(&rest, halt_descriptor(halt), POLLIN);
    waker_sleep(waker, &rest);
}
