/* The historian: one sender's mender (dataplane/channel/mender.h). Its thread captures again, from
 * the WAL, whatever that sender's target needs and the send queue does not have. */
#pragma once

#include "capture/capture.h"
#include "dataplane/channel/mender.h"

/* All borrowed, for the historian's life. */
struct historian_options {
    const struct capture_options *capture;
    const struct selection *selection;
    struct health *health; /* The sender's. It shows what the historian is waiting for. */
    void (*prod)(void *context);
    void *context;
};

struct historian;

struct historian *historian_new(const struct historian_options *options);
struct mender *historian_mender(struct historian *historian);

/* Once set-up is done. */
void historian_start(struct historian *historian);

/* After the halt is raised and the stage has stopped. */
void historian_free(struct historian *historian);
