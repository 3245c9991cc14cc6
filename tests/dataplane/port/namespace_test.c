/* DPDK ports against the kernel's own sockets, ARP and routing, in namespaces joined by veth. */
#include "tests/dataplane/port/peers.h"

TestSuite(namespace, .timeout = 300);

Test(namespace, af_packet_sends_to_a_kernel_socket)
{
    peers_exercise_over_veth("net_af_packet0,iface=wire", false);
}

Test(namespace, a_kernel_socket_sends_to_af_packet)
{
    peers_exercise_over_veth("net_af_packet0,iface=wire", true);
}

Test(namespace, af_packet_crosses_a_gateway_with_a_small_mtu)
{
    struct peer bypass = {
        "send",        "192.0.2.1:7400", "198.51.100.2:7400", "net_af_packet0,iface=near",
        "192.0.2.254", "255.255.255.0",  .space = space_new()};
    struct peer kernel = {"receive", "198.51.100.2:7400", "192.0.2.1:7400", .space = space_new()};
    const struct child *gateway = space_new();
    space_connect(bypass.space, gateway, "near");
    space_connect(gateway, kernel.space, "far");
    space_run(gateway, "ip address add 192.0.2.254/24 dev near && "
                       "ip address add 198.51.100.254/24 dev far && ip link set far mtu 1380 && "
                       "echo 1 > /proc/sys/net/ipv4/ip_forward");
    space_run(kernel.space, "ip address add 198.51.100.2/24 dev far && ip link set far mtu 1380 && "
                            "ip route add default via 198.51.100.254");
    peers_exercise(&bypass, &kernel);
}

static struct child *space_with_ipv6(void)
{
    struct child *space = space_new();
    if (access("/proc/net/if_inet6", F_OK) != 0)
        skip_test("this kernel has no IPv6");
    space_run(space, "ip link set lo up");
    return space;
}

Test(namespace, kernel_sockets_speak_ipv6)
{
    struct child *space = space_with_ipv6();
    peers_exercise(&(struct peer){"send", "[::1]:7400", "[::1]:7401", .space = space},
                   &(struct peer){"receive", "[::1]:7401", "[::1]:7400", .space = space});
    peers_exercise(&(struct peer){"send", "[::1]:7400", "[::1]:7401", "tcp", .space = space},
                   &(struct peer){"receive", "[::1]:7401", NULL, "tcp", .space = space});
}

Test(namespace, a_socket_on_all_of_ipv6_dials_and_answers_ipv4_too)
{
    struct child *space = space_with_ipv6();
    for (unsigned way = 0; way < 4; way++) {
        const char *kind = way < 2 ? NULL : "tcp";
        bool dials = way % 2 == 0;
        peers_exercise(&(struct peer){"send", "[::]:7400", dials ? "127.0.0.1:7401" : NULL, kind,
                                      .space = space},
                       &(struct peer){"receive", "127.0.0.1:7401", dials ? NULL : "127.0.0.1:7400",
                                      kind, .space = space});
    }
}
