/* Decides between two processes that have both proved to be the link's peer.
 *
 * The newcomer is nearly always the successor of one that was killed, and must not be kept waiting.
 * So it wins at once if the holder of the link cannot be alive, or has long been silent. Otherwise
 * the holder is probed, and keeps the link by answering. A probe is sent after the newcomer has
 * arrived, so no answer can come from a process that died before its successor began. */
#pragma once

#include "dataplane/quic/connection.h"

/* One for each newcomer's connection. Zeroed memory is one that has not begun. */
struct contest {
    uint64_t holder_id; /* The holder's id for the connection that was probed. */
    size_t probe;
    uint64_t deadline; /* For the answer; 0 before a probe. */
};

struct contender {
    struct connection *connection; /* Authenticated. */
    uint32_t epoch;
};

struct holder {
    struct contender contender;
    bool is_doubtful; /* It has missed its keep-alives. */
    uint64_t rival;   /* The process that last lost to it, as `process_of` has it. */
};

enum contest_outcome {
    CONTEST_OPEN,
    CONTEST_HOLDER,
    CONTEST_NEWCOMER
};

/* What all connections of one start of the peer have in common. */
uint64_t process_of(const struct connection *connection);

/* Call again while it is open: after each packet, and at the deadline. */
enum contest_outcome contest_decide(struct contest *contest, const struct holder *holder,
                                    const struct contender *newcomer, uint64_t now);
