/* A port moves datagrams, and knows nothing of what they hold. */
#pragma once

#include <stddef.h>

#include "dataplane/base/error.h"
#include "dataplane/port/address.h"
#include "dataplane/runtime/waker.h"

enum {
    /* What an Ethernet frame of 1500 bytes holds, under IPv6 and UDP. */
    DATAGRAM_SIZE_LIMIT = 1452,
    PORT_BURST_LIMIT = 44, /* Fills one 64 KB send of the kernel's. */
};

struct datagram {
    const uint8_t *bytes;
    size_t size;
    union address peer;
    bool alone; /* When sending: the peer's port has `needs_single_datagrams`. */
};

/* One thread at a time uses a port. */
struct port {
    const struct port_operations *operations;
    union address address;
    /* It taps a kernel interface. A virtual one hands it a sender's train of datagrams (GSO) still
     * joined, with nothing to say where to cut. */
    bool needs_single_datagrams;
    bool has_both_families; /* It reaches IPv4 and IPv6, and not only that of its address. */
    bool is_local;          /* No network lies between it and its peers. */
    bool was_routine;       /* Set by its user: the last burst is no reason to expect another. */
};

/* None but `close` may block. */
struct port_operations {
    /* Returns how many datagrams it has put at `*datagrams`. They last until the next call. */
    unsigned (*receive)(struct port *port, uint64_t now, const struct datagram **datagrams);
    /* Takes up to PORT_BURST_LIMIT. What it cannot send is lost, as on any network. */
    void (*send)(struct port *port, uint64_t now, const struct datagram *datagrams, unsigned count);
    /* Before a sleep: adds what tells it that `receive` may have something. */
    void (*rest)(struct port *port, uint64_t now, struct rest *rest);
    void (*close)(struct port *port);
    /* Before each call to a peer. NULL if it can send to any address as it is. */
    void (*dial)(struct port *port, uint64_t now, const union address *peer);
};

/* Of the peers that it can reach. */
static inline int port_family(const struct port *port)
{
    return port->has_both_families ? AF_UNSPEC : port->address.any.sa_family;
}

/* On the kernel's sockets. `address` is the "host:port" to listen on. */
struct port *port_open_udp(const char *address, struct error *error);
struct port *port_open_tcp(const char *address, struct error *error);

struct dpdk_options {
    const char *device;  /* A PCI address or a vdev string. */
    const char *address; /* This node's own "host:port". */
    const char *gateway; /* For peers outside the subnet. NULL if all are on the link. */
    const char *netmask; /* Dotted. With NULL and a gateway, everything goes through the gateway. */
};

/* Fails in a build without DPDK, as opening does. */
bool port_check_dpdk(struct error *error);

struct port *port_open_dpdk(const struct dpdk_options *options, struct error *error);

/* NULL is allowed. */
void port_close(struct port *port);
