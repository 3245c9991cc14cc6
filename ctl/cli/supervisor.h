/* What a process tells systemd: that it is ready, alive, or stopping. Without systemd, nothing. */
#pragma once

#include "ctl/node/node.h"
#include "dataplane/runtime/thread.h"

/* Zeroed memory is one that was never started. */
struct supervisor {
    const GPtrArray *nodes;
    const struct halt *halt;
    uint64_t span;
    struct thread thread;
};

/* Once the nodes answer commands, since a database that is away is no failure to start. The
 * watchdog is fed for as long as all of their stages run. Both are borrowed. */
void supervisor_start(struct supervisor *supervisor, const GPtrArray *nodes,
                      const struct halt *halt);

/* In place of that, each second, for a standby. */
void supervisor_stand_by(void);

/* After the halt is raised. */
void supervisor_stop(struct supervisor *supervisor, bool starts_again);
