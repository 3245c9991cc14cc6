/* What the files of `run` share. A process runs nodes, or a mirror, or stands by for either. */
#pragma once

#include "ctl/cli/scope.h"
#include "ctl/cli/supervisor.h"
#include "ctl/ha/instance.h"

struct process {
    struct scope scope;
    struct halt *halt;
    struct waker *waker;
    struct thread signals;
    struct network *network;
    struct instance *instance; /* NULL unless its one node has mirrors. */
    struct runner *runner;     /* A mirror's, for its links. */
    GPtrArray *nodes;          /* In the order of the scope's sites. */
    GPtrArray *sockets;
    GPtrArray *web_servers;
    struct supervisor supervisor;
    bool only_ours; /* The generated file, and its data_dirs, can go if set-up never began. */
    bool restarts;
    bool stands_by; /* After the restart. */
    atomic_bool terminated;
    bool autostop_failed;
    struct error autostop_failure;
};

/* Opens the scope's data_dirs, under --standby once they are free. It leaves them unopened if the
 * halt is raised first. */
bool process_take_sites(struct process *process, const struct invocation *invocation,
                        struct error *error);

/* For an instance that is not the active one: keeps its copy until the halt or a new role. */
bool process_mirror(struct process *process, struct error *error);
