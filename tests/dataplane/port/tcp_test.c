/* The TCP port, against plain sockets. */
#include "dataplane/base/bytes.h"
#include "dataplane/base/clock.h"
#include "dataplane/port/port.h"
#include "tests/dataplane/port/peers.h"

static struct port *port;

static void tear_down(void)
{
    port_close(port);
}

TestSuite(tcp, .fini = tear_down, .timeout = 300);

static int call_port(void)
{
    struct error error;
    if (port == NULL)
        port = port_open_tcp(text_of("127.0.0.1:%u", free_port()), &error);
    cr_assert_not_null(port, "%s", error.text);
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert_eq(connect(descriptor, &port->address.any, address_size(&port->address)), 0);
    return descriptor;
}

/* Waits until the port has something to do, and lets it. */
static unsigned turn(uint64_t now, const struct datagram **datagrams)
{
    struct rest rest;
    rest_start(&rest, NEVER);
    port->operations->rest(port, now, &rest);
    cr_assert_eq(poll(rest.descriptors, rest.count, TEST_PATIENCE_SECONDS * 1000), 1);
    return port->operations->receive(port, now, datagrams);
}

static union address introduce(int caller)
{
    const struct datagram *datagrams = NULL;
    cr_assert_eq(write(caller, "\0\1x", 3), 3);
    while (turn(0, &datagrams) == 0)
        continue;
    return datagrams->peer;
}

static void assert_hung_up(int caller)
{
    char byte = 0;
    cr_assert_leq(read(caller, &byte, 1), 0);
    close(caller);
}

Test(tcp, carries_a_channel_between_processes_through_kills_whoever_dials)
{
    for (unsigned dialling = 1; dialling <= 3; dialling++) {
        unsigned number = free_port();
        const char *east = text_of("127.0.0.1:%u", number);
        const char *west = text_of("127.0.0.2:%u", number);
        peers_exercise(
            &(struct peer){"send", east, dialling & 1 ? west : NULL, .device = "tcp"},
            &(struct peer){"receive", west, dialling & 2 ? east : NULL, .device = "tcp"});
    }
}

Test(tcp, datagrams_keep_their_bounds_however_the_stream_is_cut)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(test_seed());
    struct buffer sent = {0};
    struct buffer received = {0};
    for (unsigned count = 0; count < 300; count++) {
        int size = count < 2 ? 1 + (int)count * (DATAGRAM_SIZE_LIMIT - 1)
                             : g_rand_int_range(random, 1, DATAGRAM_SIZE_LIMIT);
        put_be16(&sent, (uint16_t)size);
        memset(buffer_extend(&sent, (size_t)size), (int)count, (size_t)size);
    }
    int caller = call_port();
    introduce(caller);
    for (size_t at = 0; received.size < sent.size;) {
        size_t step = (size_t)g_rand_int_range(random, 1, g_rand_boolean(random) ? 3 : 4000);
        at += (size_t)write(caller, sent.bytes + at, MIN(step, sent.size - at));
        const struct datagram *datagrams = NULL;
        for (unsigned count = turn(0, &datagrams); count > 0; count--, datagrams++) {
            put_be16(&received, (uint16_t)datagrams->size);
            put_bytes(&received, datagrams->bytes, datagrams->size);
        }
    }
    cr_assert(slice_equal(buffer_slice(&sent), buffer_slice(&received)));
    buffer_free(&sent);
    buffer_free(&received);
    close(caller);
}

Test(tcp, another_protocol_and_a_silent_caller_are_hung_up_on)
{
    const struct datagram *datagrams = NULL;
    int browser = call_port();
    introduce(browser);
    cr_assert_eq(write(browser, "GET / HTTP/1.1\r\n", 16), 16);
    cr_assert_eq(turn(0, &datagrams), 0);
    assert_hung_up(browser);

    int idler = call_port();
    introduce(idler);
    port->operations->receive(port, 5 * SECOND, &datagrams);
    assert_hung_up(idler);
}

Test(tcp, a_crowd_of_callers_does_not_displace_a_peer)
{
    int peer = call_port();
    struct datagram answer = {(const uint8_t *)"hello", 5, introduce(peer), false};
    port->operations->send(port, 0, &answer, 1);
    int crowd[300];
    for (size_t index = 0; index < G_N_ELEMENTS(crowd); index++)
        introduce(crowd[index] = call_port());
    assert_hung_up(crowd[0]);
    union address heard = introduce(peer);
    cr_assert(address_equal(&heard, &answer.peer));
}

Test(tcp, a_peer_that_does_not_read_loses_whole_datagrams_and_holds_up_nothing)
{
    enum {
        SENT = 50000,
        SIZE = 1001
    };
    int peer = call_port();
    uint8_t bytes[SIZE] = {0};
    struct datagram datagram = {bytes, SIZE, introduce(peer), false};
    for (uint32_t number = 1; number <= SENT; number++) {
        store_u32(bytes, number);
        port->operations->send(port, 0, &datagram, 1);
    }
    uint32_t count = 0;
    uint8_t frame[2 + SIZE];
    store_u32(bytes, 0);
    for (uint32_t last = 0, number = 1; number != 0; last = number, count++) {
        const struct datagram *unused = NULL;
        port->operations->receive(port, 0, &unused);
        port->operations->send(port, 0, &datagram, 1);
        cr_assert_eq(recv(peer, frame, sizeof frame, MSG_WAITALL), (ssize_t)sizeof frame);
        cr_assert_eq(load_be16(frame), SIZE);
        number = load_u32(frame + 2);
        cr_assert(number == 0 || number > last);
    }
    cr_assert(count > 1000 && count < SENT / 2, "%u", count);
    close(peer);
}
