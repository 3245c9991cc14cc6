/* What the pgoutput engine keeps in the data_dir. The place to resume is not here: that is the end
 * of the send queue, or `start` if that is later. */
#pragma once

#include "capture/capture.h"

#define RESTART_STATE_NAME "capture/pgoutput"

struct restart {
    uint64_t
        start; /* The stream cannot be made again from before here; 0 before the first start. */
    uint32_t timeline;
};

/* Fails if a later release has stored it. */
bool restart_check_format(struct state *state, struct error *error);

/* Sets `*view`, for g_bytes_unref, unless this is the first start. Fails if the state and the send
 * queue do not belong together. */
bool restart_load(const struct capture_options *options, struct restart *restart, GBytes **view,
                  struct error *error);

/* Only with a view whose notices the send queue has on disk. */
bool restart_save(const struct capture_options *options, const struct restart *restart,
                  GBytes *view, struct error *error);
