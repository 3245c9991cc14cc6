/* UDP over IPv4 over Ethernet, with ARP and one gateway, for a device that moves bare frames. There
 * are no fragments, VLAN tags or ICMP. One thread. */
#pragma once

#include <net/ethernet.h>

#include "dataplane/base/bytes.h"
#include "dataplane/port/port.h"

/* Who fills in the UDP checksum of a frame that is sent. */
enum udp_checksum {
    UDP_CHECKSUM_OURS,
    UDP_CHECKSUM_OFFLOADED, /* The device, starting from the sum of the pseudo-header. */
    UDP_CHECKSUM_OMITTED,   /* Nobody, as IPv4 allows. For frames that never leave memory. */
};

enum {
    IP_HEADER_SIZE = 20
};

struct ethernet_device {
    void *self;
    uint8_t hardware[ETHER_ADDR_LEN];
    /* Space for the next frame, or NULL if there is none. */
    uint8_t *(*claim)(void *self, size_t size);
    /* Sends the frames claimed so far, and returns whether the device took them all. */
    bool (*flush)(void *self);
    enum udp_checksum checksum;
};

/* Addresses in host byte order. */
struct ethernet_route {
    union address own;
    uint32_t gateway; /* 0 if all peers are on the link. */
    uint32_t netmask;
};

bool ethernet_route_parse(const struct dpdk_options *options, struct ethernet_route *route,
                          struct error *error);

struct ethernet;

struct ethernet *ethernet_new(const struct ethernet_route *route,
                              const struct ethernet_device *device);
void ethernet_free(struct ethernet *ethernet);

/* Returns whether the frame holds a datagram for this port, which then borrows the frame. */
bool ethernet_receive(struct ethernet *ethernet, struct slice frame, struct datagram *datagram,
                      uint64_t now);

/* Flush the device afterwards. While a next hop is unknown, its latest datagram is kept. */
void ethernet_send(struct ethernet *ethernet, const struct datagram *datagram, uint64_t now);

/* Sends the ARP requests that are due. Call it often. */
void ethernet_poll(struct ethernet *ethernet, uint64_t now);
