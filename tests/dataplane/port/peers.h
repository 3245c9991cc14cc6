/* The two ends of a channel as processes (peer/main.c). */
#pragma once

#include "tests/support/test.h"

struct peer {
    const char *role; /* "send" or "receive". */
    const char *address;
    const char *calls;  /* NULL if it never dials. */
    const char *device; /* Or "tcp". */
    const char *gateway;
    const char *netmask;
    struct child *space; /* NULL for our own. */
    bool unprivileged;
    struct child *child;
};

void peer_start(struct peer *peer);
void peer_await(const struct peer *peer, const char *text);
void peer_assert_running(const struct peer *peer);

/* By SIGTERM. It must exit cleanly, and DPDK must have printed nothing. */
void peer_stop(const struct peer *peer);

/* Waits until the receiver has taken `count` more messages. */
void peers_await_messages(uint64_t count);

/* Starts both, sees data flow, through a kill of each too, and stops them. */
void peers_exercise(struct peer *one, struct peer *other);

/* peers_exercise between a DPDK device on the interface "wire" and a kernel socket at its other
 * end. One of them dials and sends. */
void peers_exercise_over_veth(const char *device, bool kernel_dials);
