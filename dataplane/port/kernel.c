#include "dataplane/port/kernel.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

enum {
    /* What fits in 1280 bytes under IPv6. TCP would wait for ever on a path that drops larger
     * packets in silence. */
    SEGMENT_SIZE = 1220,
    CALL_BACKLOG = 128
};

bool kernel_set_option(int descriptor, int level, int name, int value)
{
    return setsockopt(descriptor, level, name, &value, sizeof value) == 0;
}

static int open_socket(enum transport transport, int family)
{
    int kind = transport == TRANSPORT_TCP ? SOCK_STREAM : SOCK_DGRAM;
    int descriptor = socket(family, kind | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    if (family == AF_INET6)
        kernel_set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (transport == TRANSPORT_TCP) {
        kernel_set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
        kernel_set_option(descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
        kernel_set_option(descriptor, IPPROTO_TCP, TCP_MAXSEG, SEGMENT_SIZE);
        return descriptor;
    }
    /* Never fragment, and leave the size of packets to QUIC's own probes. */
    kernel_set_option(descriptor, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
    if (family == AF_INET6)
        kernel_set_option(descriptor, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE);
    return descriptor;
}

/* Keeps errno. */
static int discard(int descriptor)
{
    int code = errno;
    if (descriptor >= 0)
        close(descriptor);
    errno = code;
    return -1;
}

static const char *fix_for(int code, enum transport transport)
{
    switch (code) {
    case EADDRINUSE:
        return transport == TRANSPORT_TCP
                   ? "stop the program that `ss -tlpn` shows on that port, or choose another"
                   : "stop the program that `ss -ulpn` shows on that port, or choose another";
    case EADDRNOTAVAIL:
        return "run the node on the machine that has this address, or behind NAT or in a "
               "container add `listen = 0.0.0.0`";
    case EACCES:
        return "choose a port above 1023";
    default:
        return "check the node's `address` and `listen`";
    }
}

int kernel_listen(enum transport transport, const char *address, union address *own,
                  struct error *error)
{
    if (!address_resolve(address, AF_UNSPEC, own, error))
        return -1;
    int descriptor = open_socket(transport, own->any.sa_family);
    if (descriptor >= 0 && bind(descriptor, &own->any, address_size(own)) == 0 &&
        (transport != TRANSPORT_TCP || listen(descriptor, CALL_BACKLOG) == 0))
        return descriptor;
    discard(descriptor);
    int code = errno;
    fail(error, ERROR_OPERATOR, "cannot listen on %s %s: %s; %s", transport_name(transport),
         address, strerror(code), fix_for(code, transport));
    return -1;
}

static bool bind_to_host(int descriptor, union address address)
{
    if (address.any.sa_family == AF_INET6)
        address.v6.sin6_port = 0;
    else
        address.v4.sin_port = 0;
    return bind(descriptor, &address.any, address_size(&address)) == 0;
}

int kernel_dial(enum transport transport, const union address *own, const union address *peer)
{
    int descriptor = open_socket(transport, peer->any.sa_family);
    if (descriptor >= 0 && (address_is_any(own) || bind_to_host(descriptor, *own)) &&
        (connect(descriptor, &peer->any, address_size(peer)) == 0 || errno == EINPROGRESS))
        return descriptor;
    return discard(descriptor);
}

bool kernel_has_host(const union address *address)
{
    int descriptor = open_socket(TRANSPORT_UDP, address->any.sa_family);
    bool is_bound = descriptor >= 0 && bind_to_host(descriptor, *address);
    discard(descriptor);
    return is_bound;
}
