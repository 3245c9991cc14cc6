#include "ctl/cli/supervisor.h"

#include <systemd/sd-daemon.h>

#include "dataplane/base/clock.h"

enum {
    FEEDINGS_A_TIMEOUT = 4
};

static void *feed_watchdog(void *argument)
{
    const struct supervisor *supervisor = argument;
    uint64_t since = 0;
    do {
        uint64_t now = clock_now();
        bool is_alive = true;
        for (unsigned index = 0; index < supervisor->nodes->len; index++)
            is_alive &= node_has_turned(supervisor->nodes->pdata[index], since);
        if (is_alive) {
            sd_notify(0, "WATCHDOG=1");
            since = now;
        }
    } while (halt_pause(supervisor->halt, supervisor->span));
    return NULL;
}

void supervisor_start(struct supervisor *supervisor, const GPtrArray *nodes,
                      const struct halt *halt)
{
    uint64_t timeout = 0;
    bool is_watched = sd_watchdog_enabled(0, &timeout) > 0;
    *supervisor =
        (struct supervisor){nodes, halt, .span = timeout * MICROSECOND / FEEDINGS_A_TIMEOUT};
    sd_notify(0, "READY=1");
    if (is_watched)
        thread_start(&supervisor->thread, "watchdog", feed_watchdog, supervisor);
}

void supervisor_stand_by(void)
{
    sd_notify(0, "READY=1\nWATCHDOG=1");
}

void supervisor_stop(struct supervisor *supervisor, bool starts_again)
{
    thread_join(&supervisor->thread);
    sd_notify(0, starts_again ? "RELOADING=1" : "STOPPING=1");
}
