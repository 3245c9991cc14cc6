/* The source's process: the real sender, and models of capture and of the mender that follow the
 * history. */
#pragma once

#include "dataplane/message/log_format.h"
#include "tests/simulation/program/machine.h"

/* What its data_dir holds beside the queue. */
struct east_state {
    uint64_t incarnation;
    struct anchor checkpoint;
};

extern const struct duties east_duties;
extern struct east_state east_state;
extern atomic_bool east_link_paused;
