/* The two ends of a channel as processes (peer/main.c), and network namespaces to put them in. */
#pragma once

#include "tests/support/test.h"

struct peer {
    const char *role; /* "send" or "receive". */
    const char *address;
    const char *calls; /* NULL if it never dials. */
    const char *device;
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

/* An empty network namespace with private mounts, which lasts as long as the process returned. */
struct child *space_new(void);

/* Runs a shell command in it. */
void space_run(const struct child *space, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A veth pair, up, with the same name at both ends. */
void space_connect(const struct child *one, const struct child *other, const char *name);

/* peers_exercise between a DPDK device on the interface "wire" and a kernel socket at its other
 * end. One of them dials and sends. */
void peers_exercise_over_veth(const char *device, bool kernel_dials);
