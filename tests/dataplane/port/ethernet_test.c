/* Framing and ARP, on a device that only records. */
#include "dataplane/base/clock.h"
#include "dataplane/port/ethernet.h"
#include "tests/support/test.h"

struct station {
    struct ethernet *ethernet;
    struct ethernet_route route;
    uint8_t frame[ETHER_MAX_LEN]; /* The last that it sent. */
    size_t size;
    enum udp_checksum checksum;
};

static uint8_t *claim(void *self, size_t size)
{
    struct station *station = self;
    station->size = size;
    return station->frame;
}

static bool flush(void *self)
{
    (void)self;
    return true;
}

static void station_start(struct station *station, uint8_t number, struct dpdk_options options)
{
    struct error error;
    cr_assert(ethernet_route_parse(&options, &station->route, &error), "%s", error.text);
    station->ethernet = ethernet_new(
        &station->route, &(struct ethernet_device){
                             station, {2, 0, 0, 0, 0, number}, claim, flush, station->checksum});
}

static bool pass(const struct station *from, struct station *to, struct datagram *datagram)
{
    return ethernet_receive(to->ethernet, (struct slice){from->frame, from->size}, datagram,
                            SECOND);
}

static void send_hello(struct station *from, const char *address)
{
    struct datagram datagram = {.bytes = (const uint8_t *)"hello", .size = 5};
    cr_assert(address_parse(address, &datagram.peer));
    ethernet_send(from->ethernet, &datagram, SECOND);
}

static uint16_t ones_sum(uint32_t sum, const uint8_t *bytes, size_t size)
{
    for (size_t index = 0; index < size; index++)
        sum += index % 2 == 0 ? (uint32_t)bytes[index] << 8U : bytes[index];
    return (uint16_t)(sum % UINT16_MAX);
}

Test(ethernet, a_datagram_waits_for_arp_and_only_a_sound_frame_is_taken)
{
    struct station east = {0};
    struct station west = {0};
    struct datagram datagram;
    station_start(&east, 1, (struct dpdk_options){.address = "192.0.2.1:7400"});
    station_start(&west, 2, (struct dpdk_options){.address = "192.0.2.2:7401"});
    send_hello(&east, "192.0.2.2:7401");
    cr_assert_not(pass(&east, &west, &datagram));
    cr_assert_not(pass(&west, &east, &datagram));
    cr_assert(pass(&east, &west, &datagram));
    cr_assert_eq(east.frame[5], 2);
    cr_assert(slice_equal((struct slice){datagram.bytes, datagram.size},
                          (struct slice){(const uint8_t *)"hello", 5}));
    cr_assert(address_equal(&datagram.peer, &east.route.own));
    cr_assert_eq(ones_sum(0, east.frame + 14, 20), 0);
    cr_assert_eq(ones_sum(IPPROTO_UDP + 13, east.frame + 26, 8 + 13), 0);

    for (size_t size = 1; size < 14 + 20 + 13; size++) {
        g_autofree uint8_t *cut = g_memdup2(east.frame, size);
        cr_assert_not(
            ethernet_receive(west.ethernet, (struct slice){cut, size}, &datagram, SECOND));
    }
    /* The type, the IP header, the port and the size; not the sender's port, at 34. */
    for (size_t place = 12; place < 40; place += place == 33 ? 3 : 1) {
        east.frame[place] ^= 0x40U;
        cr_assert_not(pass(&east, &west, &datagram), "byte %zu", place);
        east.frame[place] ^= 0x40U;
    }
    ethernet_free(east.ethernet);
    ethernet_free(west.ethernet);
}

Test(ethernet, a_checksum_is_left_to_the_device_or_left_out)
{
    for (int omitted = 0; omitted <= 1; omitted++) {
        struct station east = {.checksum = omitted ? UDP_CHECKSUM_OMITTED : UDP_CHECKSUM_OFFLOADED};
        struct station west = {0};
        struct datagram datagram;
        station_start(&east, 1, (struct dpdk_options){.address = "192.0.2.1:7400"});
        station_start(&west, 2, (struct dpdk_options){.address = "192.0.2.2:7401"});
        send_hello(&east, "192.0.2.2:7401");
        pass(&east, &west, &datagram);
        pass(&west, &east, &datagram);
        cr_assert(pass(&east, &west, &datagram));
        uint16_t pseudo_header = ones_sum(IPPROTO_UDP + 13, east.frame + 26, 8);
        cr_assert_eq(load_be16(east.frame + 40), omitted ? 0 : pseudo_header);
        ethernet_free(east.ethernet);
        ethernet_free(west.ethernet);
    }
}

Test(ethernet, the_netmask_decides_what_goes_through_the_gateway)
{
    const struct {
        const char *gateway, *netmask, *peer;
        uint8_t asked_for;
    } cases[] = {
        {NULL, NULL, "198.51.100.9:1", 9},
        {"192.0.2.254", NULL, "192.0.2.9:1", 254},
        {"192.0.2.254", "255.255.255.0", "192.0.2.9:1", 9},
        {"192.0.2.254", "255.255.255.0", "198.51.100.9:1", 254},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        struct station station = {0};
        station_start(&station, 1,
                      (struct dpdk_options){NULL, "192.0.2.1:7400", cases[index].gateway,
                                            cases[index].netmask});
        send_hello(&station, cases[index].peer);
        cr_assert_eq(station.frame[41], cases[index].asked_for);
        ethernet_free(station.ethernet);
    }
}

Test(ethernet, bad_routes_are_explained)
{
    const char *cases[][4] = {
        {"[2001:db8::1]:7400", NULL, NULL, "needs an IPv4 address"},
        {"0.0.0.0:7400", NULL, NULL, "needs an IPv4 address"},
        {"192.0.2.1:7400", "router", NULL, "gateway \"router\" is malformed"},
        {"192.0.2.1:7400", "192.0.2.254", "255.0.255.0", "has gaps"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        struct ethernet_route route;
        struct error error;
        struct dpdk_options options = {NULL, cases[index][0], cases[index][1], cases[index][2]};
        cr_assert_not(ethernet_route_parse(&options, &route, &error));
        assert_contains(error.text, cases[index][3]);
    }
}
