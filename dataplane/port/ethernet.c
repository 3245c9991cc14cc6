#include "dataplane/port/ethernet.h"

#include <arpa/inet.h>
#include <glib.h>
#include <net/if_arp.h>
#include <netinet/ip.h>

#include "dataplane/base/clock.h"

/* A neighbour in use is asked again this often, since its hardware address changes when it
 * restarts on a virtual device or moves to another machine. The old one serves meanwhile. */
#define REFRESH_SPAN SECOND
#define ASK_INTERVAL (200 * MILLISECOND)
#define DEVICE_RETRY (2 * MILLISECOND) /* After a device that is down has refused a request. */
#define HOLD_SPAN SECOND

enum {
    UDP_HEADER_SIZE = 8,
    ARP_SIZE = 28,
    SMALLEST_FRAME = ETHER_MIN_LEN - ETHER_CRC_LEN,
    NEIGHBOUR_LIMIT = 256,
};

struct neighbour {
    uint32_t ip;
    bool known;
    uint8_t hardware[ETHER_ADDR_LEN];
    uint64_t used_at;
    uint64_t next_request;
    size_t held_size; /* Of a datagram that waits for the answer. */
    union address held_peer;
    uint8_t held[DATAGRAM_SIZE_LIMIT];
};

struct ethernet {
    struct ethernet_route route;
    struct ethernet_device device;
    uint32_t ip;
    bool announced;
    uint64_t next_poll;
    size_t neighbour_count;
    struct neighbour neighbours[NEIGHBOUR_LIMIT];
};

static const uint8_t everyone[ETHER_ADDR_LEN] = {0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};
/* How ARP starts for IPv4 on Ethernet: the two kinds of address, and their sizes. */
static const uint8_t arp_kinds[] = {0, ARPHRD_ETHER, 0x08, 0, ETHER_ADDR_LEN, sizeof(uint32_t)};

static bool parse_dotted(const char *key, const char *text, uint32_t *value, struct error *error)
{
    uint8_t bytes[sizeof *value];
    if (text == NULL)
        return true;
    if (inet_pton(AF_INET, text, bytes) != 1)
        return fail(error, ERROR_USAGE, "%s \"%s\" is malformed; write four numbers with dots", key,
                    text);
    *value = load_be32(bytes);
    return true;
}

bool ethernet_route_parse(const struct dpdk_options *options, struct ethernet_route *route,
                          struct error *error)
{
    *route = (struct ethernet_route){.netmask = UINT32_MAX};
    if (address_parse(options->address, &route->own) &&
        (route->own.any.sa_family != AF_INET || route->own.v4.sin_addr.s_addr == INADDR_ANY))
        return fail(error, ERROR_USAGE,
                    "a DPDK device needs an IPv4 address of its own, and %s is not one; change "
                    "`address`, or remove `device`",
                    options->address);
    if (!address_resolve(options->address, AF_INET, &route->own, error) ||
        !parse_dotted("gateway", options->gateway, &route->gateway, error) ||
        !parse_dotted("netmask", options->netmask, &route->netmask, error))
        return false;
    uint32_t hosts = ~route->netmask;
    return (hosts & (hosts + 1)) == 0 ||
           fail(error, ERROR_USAGE, "netmask %s has gaps; write one such as 255.255.255.0",
                options->netmask);
}

struct ethernet *ethernet_new(const struct ethernet_route *route,
                              const struct ethernet_device *device)
{
    struct ethernet *ethernet = g_new0(struct ethernet, 1);
    ethernet->route = *route;
    ethernet->device = *device;
    ethernet->ip = ntohl(route->own.v4.sin_addr.s_addr);
    return ethernet;
}

void ethernet_free(struct ethernet *ethernet)
{
    g_free(ethernet);
}

/* ---- Writing frames ---- */

/* The Internet checksum comes out the same in any byte order and word size (RFC 1071), so this adds
 * little-endian words, and the result is stored likewise. */
static uint64_t add_words(uint64_t sum, const uint8_t *bytes, size_t size)
{
    size_t at = 0;
    for (; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t))
        sum += (uint64_t)load_u32(bytes + at) + load_u32(bytes + at + sizeof(uint32_t));
    for (; at < size; at++)
        sum += (uint64_t)bytes[at] << (at % 2 * 8);
    return sum;
}

static uint16_t finish_sum(uint64_t sum)
{
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16U);
    return (uint16_t)~sum;
}

/* Returns where the payload goes, or NULL. */
static uint8_t *begin_frame(struct ethernet *ethernet, const uint8_t *to, uint16_t type,
                            size_t size)
{
    const struct ethernet_device *device = &ethernet->device;
    uint8_t *frame = device->claim(device->self, MAX(ETHER_HDR_LEN + size, (size_t)SMALLEST_FRAME));
    if (frame == NULL)
        return NULL;
    memset(frame, 0, SMALLEST_FRAME);
    memcpy(frame, to, ETHER_ADDR_LEN);
    memcpy(frame + ETHER_ADDR_LEN, device->hardware, ETHER_ADDR_LEN);
    store_be16(frame + offsetof(struct ether_header, ether_type), type);
    return frame + ETHER_HDR_LEN;
}

static uint16_t udp_checksum(enum udp_checksum manner, const uint8_t *udp, size_t size)
{
    if (manner == UDP_CHECKSUM_OMITTED)
        return 0;
    /* It also covers the protocol, the size, and the two addresses just before the header. */
    const uint8_t protocol_and_size[] = {0, IPPROTO_UDP, udp[4], udp[5]};
    size_t addresses = 2 * sizeof(uint32_t);
    uint64_t pseudo_header = add_words(load_u32(protocol_and_size), udp - addresses, addresses);
    if (manner == UDP_CHECKSUM_OFFLOADED)
        return (uint16_t)~finish_sum(pseudo_header);
    uint16_t sum = finish_sum(add_words(pseudo_header, udp, size));
    return sum != 0 ? sum : UINT16_MAX;
}

static void write_datagram(struct ethernet *ethernet, const uint8_t *to, struct slice payload,
                           const union address *peer)
{
    uint16_t udp_size = (uint16_t)(UDP_HEADER_SIZE + payload.size);
    uint8_t *ip = begin_frame(ethernet, to, ETHERTYPE_IP, IP_HEADER_SIZE + (size_t)udp_size);
    if (ip == NULL)
        return;
    ip[0] = IPVERSION << 4U | IP_HEADER_SIZE / 4;
    store_be16(ip + offsetof(struct ip, ip_len), (uint16_t)(IP_HEADER_SIZE + udp_size));
    store_be16(ip + offsetof(struct ip, ip_off), IP_DF);
    ip[offsetof(struct ip, ip_ttl)] = IPDEFTTL;
    ip[offsetof(struct ip, ip_p)] = IPPROTO_UDP;
    store_be32(ip + offsetof(struct ip, ip_src), ethernet->ip);
    store_be32(ip + offsetof(struct ip, ip_dst), ntohl(peer->v4.sin_addr.s_addr));
    store_u16(ip + offsetof(struct ip, ip_sum), finish_sum(add_words(0, ip, IP_HEADER_SIZE)));

    uint8_t *udp = ip + IP_HEADER_SIZE;
    store_be16(udp, ntohs(ethernet->route.own.v4.sin_port));
    store_be16(udp + 2, ntohs(peer->v4.sin_port));
    store_be16(udp + 4, udp_size);
    memcpy(udp + UDP_HEADER_SIZE, payload.bytes, payload.size);
    store_u16(udp + 6, udp_checksum(ethernet->device.checksum, udp, udp_size));
}

static bool send_arp(struct ethernet *ethernet, uint16_t operation, const uint8_t *to, uint32_t ip)
{
    uint8_t *arp = begin_frame(ethernet, to, ETHERTYPE_ARP, ARP_SIZE);
    if (arp == NULL)
        return false;
    memcpy(arp, arp_kinds, sizeof arp_kinds);
    store_be16(arp + 6, operation);
    memcpy(arp + 8, ethernet->device.hardware, ETHER_ADDR_LEN);
    store_be32(arp + 14, ethernet->ip);
    if (operation == ARPOP_REPLY)
        memcpy(arp + 18, to, ETHER_ADDR_LEN);
    store_be32(arp + 24, ip);
    return ethernet->device.flush(ethernet->device.self);
}

/* ---- Neighbours ---- */

static struct neighbour *find_neighbour(struct ethernet *ethernet, uint32_t ip)
{
    for (size_t index = 0; index < ethernet->neighbour_count; index++) {
        if (ethernet->neighbours[index].ip == ip)
            return &ethernet->neighbours[index];
    }
    return NULL;
}

/* A full table gives up the one that was least recently sent to. */
static struct neighbour *add_neighbour(struct ethernet *ethernet, uint32_t ip)
{
    struct neighbour *place = ethernet->neighbours;
    if (ethernet->neighbour_count < NEIGHBOUR_LIMIT) {
        place += ethernet->neighbour_count++;
    } else {
        for (size_t index = 1; index < NEIGHBOUR_LIMIT; index++) {
            if (ethernet->neighbours[index].used_at < place->used_at)
                place = &ethernet->neighbours[index];
        }
    }
    *place = (struct neighbour){.ip = ip};
    return place;
}

static void ask_if_due(struct ethernet *ethernet, struct neighbour *neighbour, uint64_t now)
{
    if (now < neighbour->next_request)
        return;
    bool sent = send_arp(ethernet, ARPOP_REQUEST, everyone, neighbour->ip);
    neighbour->next_request = now + (sent ? ASK_INTERVAL : DEVICE_RETRY);
}

void ethernet_send(struct ethernet *ethernet, const struct datagram *datagram, uint64_t now)
{
    const struct ethernet_route *route = &ethernet->route;
    uint32_t hop = ntohl(datagram->peer.v4.sin_addr.s_addr);
    if (route->gateway != 0 && ((hop ^ ethernet->ip) & route->netmask) != 0)
        hop = route->gateway;
    struct neighbour *neighbour = find_neighbour(ethernet, hop);
    if (neighbour == NULL)
        neighbour = add_neighbour(ethernet, hop);
    neighbour->used_at = now;
    ask_if_due(ethernet, neighbour, now);
    if (neighbour->known) {
        write_datagram(ethernet, neighbour->hardware,
                       (struct slice){datagram->bytes, datagram->size}, &datagram->peer);
        return;
    }
    neighbour->held_size = MIN(datagram->size, sizeof neighbour->held);
    neighbour->held_peer = datagram->peer;
    memcpy(neighbour->held, datagram->bytes, neighbour->held_size);
}

void ethernet_poll(struct ethernet *ethernet, uint64_t now)
{
    if (now < ethernet->next_poll)
        return;
    ethernet->next_poll = now + DEVICE_RETRY;
    /* Asking for our own address corrects those who remember an earlier holder of it. */
    if (!ethernet->announced)
        ethernet->announced = send_arp(ethernet, ARPOP_REQUEST, everyone, ethernet->ip);
    for (size_t index = 0; index < ethernet->neighbour_count; index++) {
        struct neighbour *neighbour = &ethernet->neighbours[index];
        if (now - neighbour->used_at > HOLD_SPAN)
            neighbour->held_size = 0;
        if (neighbour->held_size > 0)
            ask_if_due(ethernet, neighbour, now);
    }
}

/* ---- Reading frames ---- */

static void learn(struct ethernet *ethernet, struct neighbour *neighbour, const uint8_t *hardware,
                  uint64_t now)
{
    memcpy(neighbour->hardware, hardware, ETHER_ADDR_LEN);
    neighbour->known = true;
    neighbour->next_request = now + REFRESH_SPAN;
    if (neighbour->held_size == 0)
        return;
    write_datagram(ethernet, hardware, (struct slice){neighbour->held, neighbour->held_size},
                   &neighbour->held_peer);
    neighbour->held_size = 0;
    ethernet->device.flush(ethernet->device.self);
}

static void receive_arp(struct ethernet *ethernet, struct reader *reader, uint64_t now)
{
    struct slice kinds = read_slice(reader, sizeof arp_kinds);
    uint16_t operation = read_be16(reader);
    const uint8_t *hardware = read_slice(reader, ETHER_ADDR_LEN).bytes;
    uint32_t sender = read_be32(reader);
    read_slice(reader, ETHER_ADDR_LEN);
    bool for_us = read_be32(reader) == ethernet->ip;
    if (reader->failed || !slice_equal(kinds, (struct slice){arp_kinds, sizeof arp_kinds}) ||
        (hardware[0] & 1U) != 0 /* A group address. */)
        return;
    if (for_us && operation == ARPOP_REQUEST)
        send_arp(ethernet, ARPOP_REPLY, hardware, sender);
    struct neighbour *neighbour = find_neighbour(ethernet, sender);
    if (neighbour == NULL && for_us)
        neighbour = add_neighbour(ethernet, sender);
    if (neighbour != NULL)
        learn(ethernet, neighbour, hardware, now);
}

/* UDP's checksum is not checked. A virtual interface hands frames over before anything has filled
 * it in, and QUIC authenticates every byte. */
static bool receive_ip(const struct ethernet *ethernet, struct reader *reader,
                       struct datagram *datagram)
{
    if (reader->left < IP_HEADER_SIZE)
        return false;
    const uint8_t *ip = reader->at;
    size_t header_size = (size_t)(ip[0] & 0x0FU) * 4;
    size_t size = load_be16(ip + offsetof(struct ip, ip_len));
    if (ip[0] >> 4U != IPVERSION || header_size < IP_HEADER_SIZE || size > reader->left ||
        size < header_size + UDP_HEADER_SIZE || ip[offsetof(struct ip, ip_p)] != IPPROTO_UDP ||
        load_be32(ip + offsetof(struct ip, ip_dst)) != ethernet->ip ||
        (load_be16(ip + offsetof(struct ip, ip_off)) & (IP_MF | IP_OFFMASK)) != 0 ||
        finish_sum(add_words(0, ip, header_size)) != 0)
        return false;
    const uint8_t *udp = ip + header_size;
    size_t udp_size = load_be16(udp + 4);
    if (load_be16(udp + 2) != ntohs(ethernet->route.own.v4.sin_port) ||
        udp_size < UDP_HEADER_SIZE || udp_size > size - header_size)
        return false;
    *datagram = (struct datagram){
        .bytes = udp + UDP_HEADER_SIZE,
        .size = udp_size - UDP_HEADER_SIZE,
        .peer.v4 = {.sin_family = AF_INET,
                    .sin_port = htons(load_be16(udp)),
                    .sin_addr = {htonl(load_be32(ip + offsetof(struct ip, ip_src)))}},
    };
    return true;
}

/* The frame's own destination is ignored, so that a peer reaches a restarted node even before it
 * has learnt the new hardware address. */
bool ethernet_receive(struct ethernet *ethernet, struct slice frame, struct datagram *datagram,
                      uint64_t now)
{
    struct reader reader = reader_of(frame);
    read_slice(&reader, offsetof(struct ether_header, ether_type));
    uint16_t type = read_be16(&reader);
    if (type == ETHERTYPE_ARP)
        receive_arp(ethernet, &reader, now);
    return type == ETHERTYPE_IP && receive_ip(ethernet, &reader, datagram);
}
