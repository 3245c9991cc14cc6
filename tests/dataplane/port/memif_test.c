/* A channel between processes, over DPDK's memif. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "dataplane/base/clock.h"
#include "dataplane/port/port.h"
#include "dataplane/runtime/thread.h"
#include "tests/dataplane/port/peers.h"

TestSuite(memif, .timeout = 600);

static const char *device(const char *role)
{
    return text_of("net_memif0,role=%s,socket=%s,socket-abstract=no", role,
                   scratch_path("memif.sock"));
}

/* No kernel sees these addresses. */
static struct peer server(void)
{
    return (struct peer){"send", "127.0.0.1:7400", "127.0.0.1:7401", .device = device("server")};
}

static struct peer client(void)
{
    return (struct peer){"receive", "127.0.0.1:7401", "127.0.0.1:7400", .device = device("client")};
}

Test(memif, server_first_and_without_root)
{
    struct peer first = server();
    struct peer second = client();
    first.unprivileged = second.unprivileged = true;
    peers_exercise(&first, &second);
}

Test(memif, client_first_and_only_one_end_dials)
{
    struct peer first = {"send", "192.0.2.1:7400", .device = device("client")};
    struct peer second = {"receive", "192.0.2.2:7400", "192.0.2.1:7400",
                          .device = device("server")};
    peers_exercise(&first, &second);
}

Test(memif, the_survivor_outlives_200_kills_of_either_end)
{
    struct peer peers[] = {server(), client()};
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    peer_start(&peers[0]);
    peer_start(&peers[1]);
    for (unsigned kill = 0; kill < (test_light() ? 20U : 200U); kill++) {
        int index = g_rand_int_range(random, 0, 2);
        struct peer *victim = &peers[index];
        peer_assert_running(victim);
        child_kill(victim->child);
        peer_start(victim);
        /* Most kills land in full flow, and some while the two are still shaking hands. */
        peer_await(victim, g_rand_int_range(random, 0, 5) == 0 ? "started" : "flowing");
        g_usleep((gulong)g_rand_int_range(random, 0, 3000));
        peer_assert_running(&peers[1 - index]);
    }
    peers_await_messages(300);
    peer_stop(&peers[0]);
    peer_stop(&peers[1]);
}

Test(memif, a_server_outlives_clients_that_hang_up_before_its_hello)
{
    struct peer peers[] = {server(), client()};
    peer_start(&peers[0]);
    peer_await(&peers[0], "started");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_strlcpy(address.sun_path, scratch_path("memif.sock"), sizeof address.sun_path);
    for (unsigned round = 0; round < 200; round++) {
        int descriptor = socket(AF_UNIX, SOCK_SEQPACKET, 0);
        cr_assert_eq(connect(descriptor, (struct sockaddr *)&address, sizeof address), 0);
        close(descriptor);
    }
    peer_start(&peers[1]);
    peer_await(&peers[0], "flowing");
    peer_stop(&peers[1]);
    peer_stop(&peers[0]);
}

Test(memif, a_frozen_server_holds_up_neither_a_clients_start_nor_its_stop)
{
    struct peer peers[] = {server(), client()};
    peer_start(&peers[0]);
    peer_await(&peers[0], "started");
    child_signal(peers[0].child, SIGSTOP);
    /* The later ones find the server's backlog full. */
    for (unsigned round = 0; round < 2; round++) {
        peer_start(&peers[1]);
        peer_await(&peers[1], "does not answer");
        peer_stop(&peers[1]);
    }
    peer_start(&peers[1]);
    child_signal(peers[0].child, SIGCONT);
    peer_await(&peers[1], "flowing");
    peer_stop(&peers[0]);
    peer_stop(&peers[1]);
}

static struct port *open_here(struct peer peer)
{
    struct error error;
    struct port *port = port_open_dpdk(
        &(struct dpdk_options){.device = peer.device, .address = peer.address}, &error);
    cr_assert_not_null(port, "%s", error.text);
    return port;
}

Test(memif, both_ends_fit_in_one_process_and_can_be_opened_again)
{
    for (unsigned round = 0; round < 4; round++) {
        struct port *first = open_here(round % 2 == 0 ? client() : server());
        struct port *second = open_here(round % 2 == 0 ? server() : client());
        struct datagram hello = {(const uint8_t *)"hello", 5, second->address, false};
        const struct datagram *received;
        uint64_t limit = clock_now() + TEST_PATIENCE_SECONDS * SECOND;
        while (second->operations->receive(second, clock_now(), &received) == 0) {
            cr_assert_lt(clock_now(), limit);
            first->operations->receive(first, clock_now(), &received);
            first->operations->send(first, clock_now(), &hello, 1);
            g_usleep(1000);
        }
        cr_assert_eq(received->size, hello.size);
        cr_assert_arr_eq(received->bytes, hello.bytes, hello.size);
        port_close(first);
        port_close(second);
    }
}

struct flood {
    struct port *port;
    union address target;
    atomic_bool stopping;
};

static void *run_flood(void *argument)
{
    static const uint8_t bytes[DATAGRAM_SIZE_LIMIT];
    struct flood *flood = argument;
    struct datagram burst[PORT_BURST_LIMIT];
    for (size_t index = 0; index < PORT_BURST_LIMIT; index++)
        burst[index] = (struct datagram){bytes, sizeof bytes, flood->target, false};
    while (!atomic_load(&flood->stopping)) {
        const struct datagram *received;
        flood->port->operations->receive(flood->port, clock_now(), &received);
        flood->port->operations->send(flood->port, clock_now(), burst, PORT_BURST_LIMIT);
    }
    return NULL;
}

/* A survivor that sleeps is seldom inside a burst when the rings go. This one nearly always is. */
Test(memif, a_port_that_never_rests_outlives_disconnects)
{
    struct flood flood = {.port = open_here(server())};
    cr_assert(address_parse(client().address, &flood.target));
    struct thread thread;
    thread_start(&thread, "flood", run_flood, &flood);
    for (unsigned round = 0; round < (test_light() ? 20U : 150U); round++) {
        struct port *port = open_here(client());
        const struct datagram *received;
        for (unsigned count = 0; count < 500;)
            count += port->operations->receive(port, clock_now(), &received);
        cr_assert_eq(received->size, DATAGRAM_SIZE_LIMIT);
        port_close(port);
    }
    atomic_store(&flood.stopping, true);
    thread_join(&thread);
    port_close(flood.port);
}

static void assert_refused(const char *description, const char *cause)
{
    struct peer peer = server();
    peer.device = description;
    peer_start(&peer);
    cr_assert_eq(child_wait(peer.child, TEST_PATIENCE_SECONDS), 1, "%s", child_errors(peer.child));
    assert_contains(child_output(peer.child), cause);
    cr_assert_str_empty(child_errors(peer.child));
}

Test(memif, bad_devices_are_explained)
{
    assert_refused("eth0", "write a PCI address");
    assert_refused(device("master"), "write role=server or role=client");
    assert_refused("net_memif0,role=server,socket=/absent/memif.sock,socket-abstract=no",
                   "put the socket in a folder that exists");
    assert_refused("net_af_packet0,iface=absent0", "name an interface that exists");
    scratch_write("memif.sock", "precious");
    assert_refused(device("server"), "is not a socket");
    cr_assert_eq(unlink(scratch_path("memif.sock")), 0);

    struct peer first = server();
    peer_start(&first);
    peer_await(&first, "started");
    assert_refused(device("server"), "another process is the server");
    peer_stop(&first);
}
