/* Finding out what lies at a peer's address, from outside any link.
 *
 * A probe is a datagram with a bare card that is from nobody. An endpoint answers with its own, and
 * keeps nothing, so a link that is in use is not disturbed. */
#pragma once

#include "dataplane/port/kernel.h"
#include "dataplane/quic/card.h"

enum {
    /* Holds any card, so that no answer is larger than its question. */
    PROBE_SMALL_SIZE = 512
};

/* All borrowed. */
struct probe {
    enum transport transport;
    union address own;   /* Its host is the one to send from. */
    const char *address; /* The peer's "host:port". */
    const char *cluster;
    const char *peer;
    const struct keyring *keys; /* NULL with certificates. */
};

/* From the best down. */
enum probe_outcome {
    PROBE_ANSWERED,
    PROBE_ABSENT,   /* The machine is reached, and nothing listens there. */
    PROBE_BLOCKED,  /* From this side. The peer may still get through. */
    PROBE_MISMATCH, /* What answers would never link with this node. */
};

struct probe_result {
    enum probe_outcome outcome;
    struct error cause; /* With its fix, unless it was answered. */
    bool is_too_narrow; /* Blocked for large packets, which a call from the peer needs too. */
    uint64_t round_trip;
    unsigned shared_keys;
};

/* Blocks, for up to a few seconds beside the name service's. */
struct probe_result probe_run(const struct probe *probe);
