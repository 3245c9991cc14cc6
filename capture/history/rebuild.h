/* Capturing a stretch of the log a second time, for one target. A table that has been altered since
 * gets a notice in place of its rows. It blocks. */
#pragma once

#include "capture/capture.h"
#include "dataplane/message/log_writer.h"

/* All borrowed. */
struct rebuild {
    const struct capture_options *options;
    const struct selection *selection;
    const char *subject; /* For the log. */
    struct anchor from;
    uint64_t ahead; /* As for a mender. */
    uint64_t through;
    struct log_writer *log; /* It starts at the anchor. */

    /* Takes the log's finished messages. It is called often, and false ends the work. */
    bool (*deliver)(void *context, struct error *error);
    void *context;
};

enum rebuilt {
    REBUILT_ALL,
    REBUILT_NOT_YET, /* For these two, see the error. */
    REBUILT_FORKED,
};

/* What cannot be captured again is covered by a reload of every table, which counts as rebuilt. */
enum rebuilt rebuild_run(const struct rebuild *rebuild, struct error *error);
