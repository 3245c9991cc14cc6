#include "perf/harness/site.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sched.h>
#include <unistd.h>

#include "tests/support/settings.h"

static int open_current(void)
{
    int namespace = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    if (namespace < 0)
        test_abort("cannot open the network namespace: %s", g_strerror(errno));
    return namespace;
}

static void move_to(int namespace)
{
    if (setns(namespace, CLONE_NEWNET) != 0)
        test_abort("cannot enter a network namespace: %s", g_strerror(errno));
}

bool site_open(struct site *site, const char *host)
{
    int outside = open_current();
    if (unshare(CLONE_NEWNET) != 0) {
        int reason = errno;
        close(outside);
        errno = reason;
        return false;
    }
    *site = (struct site){open_current(), outside, host};
    site_leave(site);
    return true;
}

void site_close(const struct site *site)
{
    close(site->inside);
    close(site->outside);
}

void site_enter(const struct site *site)
{
    if (site != NULL)
        move_to(site->inside);
}

void site_leave(const struct site *site)
{
    if (site != NULL)
        move_to(site->outside);
}
