/* Lanes over a link, with no channel above them to hide a repeat. */
#include "dataplane/quic/streams.h"
#include "tests/dataplane/channel/synthetic.h"
#include "tests/dataplane/quic/simulation.h"
#include "tests/support/test.h"

TestSuite(streams, .timeout = 300);

static bool opens(struct lane *lane)
{
    lane_receive(lane, NULL);
    return lane_is_open(lane);
}

/* Numbered messages along one lane. */
struct flow {
    struct lane *from;
    struct lane *to;
    uint64_t sent;
    uint64_t received;
    size_t bytes_sent;
};

static struct flow open_flow(struct simulation *simulation, struct lane *from, struct lane *to)
{
    simulate_until(simulation, 10 * SECOND, opens(from) && opens(to));
    return (struct flow){.from = from, .to = to};
}

static void send_up_to(struct flow *flow, uint64_t count)
{
    while (flow->sent < count && lane_has_room(flow->from)) {
        struct message *message = synthetic_message(++flow->sent);
        flow->bytes_sent += message->size;
        lane_send(flow->from, message);
    }
}

/* Moves what it can, and returns whether `count` messages have arrived. */
static bool pump(struct flow *flow, uint64_t count)
{
    send_up_to(flow, count);
    struct message *message;
    enum lane_event event;
    while ((event = lane_receive(flow->to, &message)) != LANE_IDLE) {
        cr_assert_eq(event, LANE_MESSAGE);
        g_autoptr(message_handle) expected = synthetic_message(++flow->received);
        if (!slice_equal((struct slice){message->bytes, message->size},
                         (struct slice){expected->bytes, expected->size}))
            cr_assert_fail("message %zu differs", (size_t)flow->received);
        message_release(message);
    }
    return flow->received == count;
}

static bool pump_both(struct flow *one, struct flow *other, uint64_t count)
{
    bool done = pump(one, count);
    return pump(other, count) && done;
}

Test(streams, both_directions_survive_a_bad_network_in_one_session)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    struct node *east = simulation_start(simulation, 0, EAST);
    struct node *west = simulation_start(simulation, 1, WEST);
    struct flow out = open_flow(simulation, east->lanes[0], west->lanes[0]);
    struct flow back = open_flow(simulation, west->lanes[0], east->lanes[0]);
    simulation->loss = 0.05;
    simulation->duplication = 0.1;
    simulation->jitter = 3 * MILLISECOND;
    simulate_until(simulation, 600 * SECOND, pump_both(&out, &back, 400));
}

Test(streams, a_full_lane_or_a_one_sided_lane_holds_up_no_other)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    struct node *east = simulation_start(
        simulation, 0,
        (struct node_options){"east", "west", WEST_ADDRESS, .lanes = {"mine", "full", "free"}});
    struct node *west = simulation_start(
        simulation, 1,
        (struct node_options){"west", "east", EAST_ADDRESS, .lanes = {"free", "full", "yours"}});
    struct flow full = open_flow(simulation, east->lanes[1], west->lanes[1]);
    struct flow other = open_flow(simulation, east->lanes[2], west->lanes[0]);
    for (unsigned round = 0; round < 100; round++) {
        send_up_to(&full, 2000);
        simulation_run(simulation, 100 * MILLISECOND);
    }
    cr_assert_not(lane_has_room(full.from));
    cr_assert_lt(full.bytes_sent, 2 * (size_t)STREAM_WINDOW);
    simulate_until(simulation, 10 * SECOND, pump(&other, 1000));
    simulate_until(simulation, 10 * SECOND, pump(&full, 2000));
    cr_assert_not(opens(east->lanes[0]));
    cr_assert_not(opens(west->lanes[2]));
}

/* How often a sender wakes in the span after its window has filled, while no answer comes. */
static uint64_t wakes_behind_window(bool is_local, uint64_t span)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    simulation->nodes[0].port.is_local = simulation->nodes[1].port.is_local = is_local;
    struct node *east = simulation_start(simulation, 0, EAST);
    struct node *west = simulation_start(simulation, 1, WEST);
    struct flow flow = open_flow(simulation, east->lanes[0], west->lanes[0]);
    simulation_run(simulation, 100 * MILLISECOND);
    west->frozen = true;
    send_up_to(&flow, 2000);
    simulation->wakes = 0;
    simulation_run(simulation, span);
    return simulation->wakes;
}

Test(streams, a_full_window_on_a_local_port_shortens_sleeps_for_a_while)
{
    cr_assert_gt(wakes_behind_window(true, 5 * MILLISECOND), 15);
    cr_assert_lt(wakes_behind_window(true, SECOND), 500);
    cr_assert_lt(wakes_behind_window(false, 5 * MILLISECOND), 10);
}

Test(streams, the_largest_and_smallest_messages_pass_a_full_lane)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    struct node *east = simulation_start(simulation, 0, EAST);
    struct node *west = simulation_start(simulation, 1, WEST);
    struct flow flow = open_flow(simulation, east->lanes[0], west->lanes[0]);
    const size_t sizes[] = {MESSAGE_SIZE_LIMIT, MESSAGE_FRAME_SIZE, MESSAGE_SIZE_LIMIT};
    g_autofree uint8_t *body = g_malloc0(MESSAGE_SIZE_LIMIT);
    for (size_t index = 0; index < G_N_ELEMENTS(sizes); index++) {
        simulate_until(simulation, 10 * SECOND, lane_has_room(flow.from));
        struct slice part = {body, sizes[index] - MESSAGE_FRAME_SIZE};
        lane_send(flow.from, message_new(MESSAGE_LOAD, &part, 1));
    }
    simulation_run(simulation, 10 * SECOND);
    for (size_t index = 0; index < G_N_ELEMENTS(sizes); index++) {
        g_autoptr(message_handle) message = NULL;
        struct error error;
        simulate_until(simulation, 10 * SECOND, lane_receive(flow.to, &message) == LANE_MESSAGE);
        cr_assert_eq(message->size, sizes[index]);
        cr_assert(message_verify(message, &error));
    }
}

Test(streams, a_size_out_of_range_ends_the_session_at_both_ends)
{
    const uint32_t sizes[] = {0, MESSAGE_FRAME_SIZE - 1, MESSAGE_SIZE_LIMIT + 1, UINT32_MAX};
    for (size_t index = 0; index < G_N_ELEMENTS(sizes); index++) {
        g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
        struct node *east = simulation_start(simulation, 0, EAST);
        struct node *west = simulation_start(simulation, 1, WEST);
        struct flow flow = open_flow(simulation, east->lanes[0], west->lanes[0]);
        struct message *message = synthetic_message(1);
        store_u32(message->bytes, sizes[index]);
        lane_send(flow.from, message);
        simulate_until(simulation, SECOND, node_problem(west).kind == ERROR_OPERATOR);
        assert_contains(node_problem(west).text, "bytes on lane log");
        cr_assert_eq(lane_receive(flow.to, &message), LANE_CLOSED);
        simulate_until(simulation, SECOND, lane_receive(flow.from, NULL) == LANE_CLOSED);
    }
}

Test(streams, compressed_messages_wait_at_a_full_lane_and_arrive_whole)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    struct node *east = simulation_start(simulation, 0, EAST);
    struct node *west = simulation_start(simulation, 1, WEST);
    link_compress(east->link, COMPRESSION_ZSTD);
    struct flow flow = open_flow(simulation, east->lanes[0], west->lanes[0]);
    for (unsigned round = 0; round < 10; round++) {
        send_up_to(&flow, 400);
        simulation_run(simulation, 100 * MILLISECOND);
    }
    cr_assert_not(lane_can_deliver(flow.to));
    simulate_until(simulation, 10 * SECOND, pump(&flow, 400));
    cr_assert_lt(counter_read(&link_counters(east->link)->bytes_sent), flow.bytes_sent / 2);

    lane_send(flow.from, message_new(MESSAGE_PACKED, NULL, 0));
    simulate_until(simulation, SECOND, node_problem(west).kind == ERROR_OPERATOR);
    assert_contains(node_problem(west).text, "lane log: a compressed message");
}

Test(streams, single_messages_share_their_acknowledgements)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    simulation->delay = 20 * MICROSECOND;
    struct node *east = simulation_start(simulation, 0, EAST);
    struct node *west = simulation_start(simulation, 1, WEST);
    struct flow flow = open_flow(simulation, east->lanes[0], west->lanes[0]);
    simulation_run(simulation, SECOND);
    uint64_t before = simulation->packets;
    for (unsigned count = 0; count < 100; count++) {
        g_autoptr(message_handle) message = NULL;
        lane_send(flow.from, message_new(MESSAGE_LOAD, NULL, 0));
        simulation_run(simulation, 300 * MICROSECOND);
        cr_assert_eq(lane_receive(flow.to, &message), LANE_MESSAGE);
    }
    cr_assert_lt(simulation->packets - before, 140);
}

/* The clock is simulated, so the outcome does not depend on the machine. */
Test(streams, a_long_and_lossy_line_is_kept_busy)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    simulation->rate = 5 << 20;
    simulation->delay = simulation->backlog_limit = 25 * MILLISECOND;
    simulation->loss = 0.01;
    struct node *east = simulation_start(simulation, 0, EAST);
    struct node *west = simulation_start(simulation, 1, WEST);
    struct flow flow = open_flow(simulation, east->lanes[0], west->lanes[0]);
    uint64_t began = simulation->now;
    simulate_until(simulation, 60 * SECOND, pump(&flow, 1500));
    cr_assert_gt(flow.bytes_sent, 2 * simulation->rate);
    cr_assert_gt(flow.bytes_sent * SECOND, simulation->rate / 2 * (simulation->now - began));
}

static uint64_t packet_size(const struct node *node)
{
    return counter_read(&link_counters(node->link)->packet_size);
}

Test(streams, packets_grow_to_what_the_path_takes)
{
    const size_t limits[][2] = {{1200, 1200}, {1400, 1300}, {1452, 1440}};
    for (size_t index = 0; index < G_N_ELEMENTS(limits); index++) {
        g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
        simulation->size_limit = limits[index][0];
        struct node *east = simulation_start(simulation, 0, EAST);
        struct node *west = simulation_start(simulation, 1, WEST);
        struct flow flow = open_flow(simulation, east->lanes[0], west->lanes[0]);
        simulate_until(simulation, 10 * SECOND, pump(&flow, 100));
        simulation_run(simulation, 5 * SECOND);
        cr_assert_leq(packet_size(east), limits[index][0]);
        cr_assert_geq(packet_size(east), limits[index][1]);
    }
}

Test(streams, a_path_that_shrinks_is_found_again)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    struct node *east = simulation_start(simulation, 0, EAST);
    struct node *west = simulation_start(simulation, 1, WEST);
    struct flow flow = open_flow(simulation, east->lanes[0], west->lanes[0]);
    simulate_until(simulation, 10 * SECOND, packet_size(east) > 1400);
    simulation->size_limit = 1250;
    send_up_to(&flow, 100);
    simulate_until(simulation, 10 * SECOND, !opens(flow.from));
    simulate_until(simulation, 10 * SECOND, !opens(flow.to));
    flow = open_flow(simulation, flow.from, flow.to);
    simulate_until(simulation, 10 * SECOND, pump(&flow, 100));
}
