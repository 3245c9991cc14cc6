#include "dataplane/port/port.h"
#include "tests/dataplane/port/peers.h"

TestSuite(socket, .timeout = 300);

static const char *free_address(const char *host)
{
    return text_of("%s:%u", host, free_port());
}

Test(socket, carries_a_channel_between_processes_by_host_name)
{
    const char *east = free_address("localhost");
    const char *west = free_address("localhost");
    peers_exercise(&(struct peer){"send", east, .calls = west},
                   &(struct peer){"receive", west, .calls = east});
}

Test(socket, trains_keep_the_bounds_of_their_datagrams)
{
    struct error error;
    struct port *port = port_open_udp(free_address("127.0.0.1"), &error);
    cr_assert_not_null(port, "%s", error.text);
    const size_t sizes[] = {1200, 1200, 1200, 40, 1452, 30, 30, 1200, 1452, 1452, 1451, 1451, 1};
    uint8_t bytes[2 * DATAGRAM_SIZE_LIMIT];
    struct datagram sent[G_N_ELEMENTS(sizes)];
    for (size_t index = 0; index < sizeof bytes; index++)
        bytes[index] = (uint8_t)index;
    for (size_t index = 0; index < G_N_ELEMENTS(sizes); index++)
        sent[index] = (struct datagram){bytes + index, sizes[index], port->address, false};
    port->operations->send(port, 0, sent, G_N_ELEMENTS(sent));
    for (size_t next = 0; next < G_N_ELEMENTS(sent);) {
        const struct datagram *received;
        unsigned count = port->operations->receive(port, 0, &received);
        for (unsigned index = 0; index < count; index++, next++) {
            cr_assert_eq(received[index].size, sizes[next]);
            cr_assert_arr_eq(received[index].bytes, sent[next].bytes, sizes[next]);
            cr_assert(address_equal(&received[index].peer, &port->address));
        }
    }
    port_close(port);
}

Test(socket, a_taken_port_is_explained)
{
    struct error error;
    const char *address = free_address("127.0.0.1");
    struct port *port = port_open_udp(address, &error);
    cr_assert_not_null(port, "%s", error.text);
    cr_assert_null(port_open_udp(address, &error));
    assert_contains(error.text, "stop the program that");
    port_close(port);
}

/* In a namespace with no way out, so that no real name server is asked, and with its own hosts. */
Test(socket, a_name_is_looked_up_again_until_one_of_its_addresses_answers)
{
    struct peer east = {"send", "127.0.0.1:7400", "west.invalid:7401", .space = space_new()};
    struct peer west = {"receive", "127.0.0.1:7401", .space = east.space};
    const char *hosts = scratch_write("hosts", "127.0.0.1 localhost\n");
    space_run(east.space, "ip link set lo up && mount --bind '%s' /etc/hosts", hosts);
    space_run(east.space, "mount --bind '%s' /etc/host.conf",
              scratch_write("host.conf", "multi on\n"));
    peer_start(&west);
    peer_start(&east);
    peer_await(&east, "cannot resolve west.invalid:7401");
    space_run(east.space, "echo 127.0.0.1 west.invalid >> '%s'", hosts);
    peer_await(&east, "flowing");

    /* It moves, and its name now has two addresses, of which the first is dead. */
    peer_stop(&west);
    west.address = "127.0.0.3:7401";
    peer_start(&west);
    space_run(east.space, "printf '127.0.0.2 west.invalid\\n127.0.0.3 west.invalid\\n' > '%s'",
              hosts);
    peer_await(&west, "flowing");
    peer_stop(&east);
    peer_stop(&west);
}
