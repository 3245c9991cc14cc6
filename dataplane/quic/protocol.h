/* The versions of all that crosses a link: its streams, its messages and the nodes' requests.
 *
 * The two ends use the highest that both have, and an end sends nothing that this one lacks. A
 * release keeps the newest of the release before, so that nodes can be upgraded one at a time. */
#pragma once

#include "dataplane/base/version_range.h"

enum {
    PROTOCOL_OLDEST = 1,
    PROTOCOL_VERSION = 1,
    PROTOCOL_COUNT_LIMIT = 8 /* GnuTLS offers no more names. */
};

#define PROTOCOL_RANGE ((struct version_range){PROTOCOL_OLDEST, PROTOCOL_VERSION})
