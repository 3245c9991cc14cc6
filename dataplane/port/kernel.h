/* Opening the kernel's sockets, for its two ports and for probes. None of them blocks, and the
 * caller closes each. */
#pragma once

#include "dataplane/port/address.h"

enum transport {
    TRANSPORT_UDP,
    TRANSPORT_TCP
};

enum {
    TCP_HEADING_SIZE = 2 /* Before each datagram. */
};

static inline const char *transport_name(enum transport transport)
{
    return transport == TRANSPORT_TCP ? "TCP" : "UDP";
}

/* Whether a node that listens there reaches peers of both IP versions. */
static inline bool kernel_reaches_both(enum transport transport, const union address *own)
{
    return address_is_any(own) && (transport == TRANSPORT_TCP || own->any.sa_family == AF_INET6);
}

/* The family of the peers that it reaches: AF_UNSPEC for both. */
static inline int kernel_family(enum transport transport, const union address *own)
{
    return kernel_reaches_both(transport, own) ? AF_UNSPEC : own->any.sa_family;
}

/* On "host:port", which it resolves into `own`. -1 on failure. */
int kernel_listen(enum transport transport, const char *address, union address *own,
                  struct error *error);

/* From any port of the host of `own`, so that firewalls see the node's address. Over TCP it may not
 * be connected yet. -1 on failure, with errno set. */
int kernel_dial(enum transport transport, const union address *own, const union address *peer);

/* Whether that is one of this machine's hosts, or stands for all. Its port may be in use. */
bool kernel_has_host(const union address *address);

bool kernel_set_option(int descriptor, int level, int name, int value);
