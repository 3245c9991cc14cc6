/* What an instance of a mirrored node knows of its own place, in the file `tenure` of its data_dir.
 * Commands can read that while the instance runs.
 *
 * An epoch is one instance's time as the active one. Its number is about the second at which it
 * began, or as much more as passes every earlier one. So it rises even where those are forgotten.
 */
#pragma once

#include "store/state/state.h"

#define TENURE_FILE "tenure"

enum {
    TENURE_NAME_SIZE = 64
};

/* Zeroed memory is that of a data_dir that has never had a part. */
struct tenure {
    char instance[TENURE_NAME_SIZE];
    uint32_t epoch;  /* That its data is of. */
    uint32_t latest; /* The latest that it has heard of. */
    bool is_active;
    bool is_whole; /* Its queues and its state are of one moment. */
    int64_t time;  /* A mirror has all from before this, as from clock_wall. */
};

/* A file that is missing or damaged gives a zeroed one. Fails on an unknown version. */
bool tenure_read(const char *data_dir, struct tenure *tenure, struct error *error);

/* The same, but the data counts for nothing unless the restart state is of that epoch too. */
bool tenure_load(struct state *state, struct tenure *tenure, struct error *error);

bool tenure_save(struct state *state, const struct tenure *tenure, struct error *error);

uint32_t tenure_next_epoch(const struct tenure *tenure, int64_t wall);
