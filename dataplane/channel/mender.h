/* A mender makes the log messages that a sender's queue has lost. What it cannot make again it
 * covers with notices, so that no reader passes a lost change without hearing of it. All calls are
 * for the sender's thread, and never block. */
#pragma once

#include "dataplane/message/log_format.h"

struct mender {
    const struct mender_operations *operations;
};

struct mender_operations {
    /* Asks for the messages from the anchor up to at least `through`, in place of any asked for
     * before. With 0 for that, it only stops. One of the target's readers may be `ahead`, and will
     * not see what comes before that. */
    void (*ask)(struct mender *mender, struct anchor from, uint64_t ahead, uint64_t through);

    /* Sets `*message`, for the caller to release, or to NULL when there is none yet; the sender's
     * waker is woken when there is. Fails if the anchor is not of this log. */
    bool (*next)(struct mender *mender, struct message **message, struct error *error);

    /* Has a commit made in the source, whose message will show whether anything is missing. */
    void (*prod)(struct mender *mender);
};
