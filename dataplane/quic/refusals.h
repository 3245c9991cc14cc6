/* Logs refusals at a bounded rate. A refused peer calls five times a second, and anybody can call
 * more often than that. */
#pragma once

#include <stdint.h>

#include "dataplane/port/address.h"

enum {
    REFUSALS_A_MINUTE = 8
};

/* Zeroed memory has logged none. */
struct refusals {
    struct {
        unsigned hash; /* Of the line. */
        uint64_t until;
    } recent[REFUSALS_A_MINUTE];
    uint64_t omitted; /* For want of room, since the last line. */
};

/* Logs the same line once a minute at most. */
void refusals_log(struct refusals *refusals, const char *subject, const union address *from,
                  const struct error *cause, uint64_t now);
