/* When a source's log reached each position, to tell how long a target has lacked some of it. One
 * thread. Zeroed memory is an empty trail. */
#pragma once

#include <stdint.h>

enum {
    TRAIL_LIMIT = 512
};

struct trail {
    struct {
        uint64_t position;
        uint64_t time;
    } steps[TRAIL_LIMIT];
    unsigned count;
};

/* Older steps are thinned out to make room. */
void trail_add(struct trail *trail, uint64_t position, uint64_t now);

/* A time at which the log was already past that position; 0 if none is known. */
uint64_t trail_passed_at(const struct trail *trail, uint64_t position);

/* No earlier position will be asked about. */
void trail_forget(struct trail *trail, uint64_t position);
