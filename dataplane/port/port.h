/* A port moves UDP datagrams, and knows nothing of what they hold. */
#pragma once

#include "dataplane/base/error.h"

struct port;

/* `address` is this node's own "host:port". */
struct port *port_open_socket(const char *address, struct error *error);

struct dpdk_options {
    const char *device;  /* A PCI address or a vdev string. */
    const char *address; /* This node's own "host:port". */
    const char *gateway; /* For peers outside the subnet. NULL if all are on the link. */
    const char *netmask; /* Dotted. With NULL and a gateway, everything goes through the gateway. */
};

struct port *port_open_dpdk(const struct dpdk_options *options, struct error *error);

/* NULL is allowed. */
void port_close(struct port *port);
