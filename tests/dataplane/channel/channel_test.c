/* A sender and a receiver over endpoints, on the simulated network. */
#include "dataplane/channel/receiver.h"
#include "dataplane/channel/sender.h"
#include "tests/dataplane/channel/synthetic.h"
#include "tests/dataplane/quic/simulation.h"
#include "tests/support/test.h"

TestSuite(channel, .timeout = 300);

enum {
    TERMS = 42
};

struct channel {
    struct simulation *simulation;
    struct health *health;
    struct synthetic_source source;
    struct synthetic_sink sink;
    uint64_t position;
    struct sender *sender;
    struct receiver *receiver;
};

static void restart_sender(struct channel *channel)
{
    node_kill(&channel->simulation->nodes[0]);
    sender_free(channel->sender);
    struct node *node = simulation_start(channel->simulation, 0, EAST);
    channel->sender = sender_new(&(struct sender_options){.cursor = &channel->source.cursor,
                                                          .lane = node->lanes[0],
                                                          .health = channel->health,
                                                          .terms = TERMS});
    node->user = sender_stage(channel->sender);
}

static void restart_receiver(struct channel *channel, uint64_t terms)
{
    node_kill(&channel->simulation->nodes[1]);
    receiver_free(channel->receiver);
    struct node *node = simulation_start(channel->simulation, 1, WEST);
    channel->receiver = receiver_new(&(struct receiver_options){
        .queue = &channel->sink.appender, .lane = node->lanes[0], .health = channel->health});
    receiver_start(channel->receiver,
                   &(struct receiver_order){.terms = terms, .incarnation = SYNTHETIC_INCARNATION});
    node->user = receiver_stage(channel->receiver);
}

static struct channel *channel_new(uint32_t seed, uint64_t length)
{
    struct channel *channel = g_new0(struct channel, 1);
    channel->simulation = simulation_new(seed);
    channel->health = health_new("test", "channel");
    channel->source = synthetic_source(length);
    channel->sink = synthetic_sink(&channel->position);
    restart_sender(channel);
    restart_receiver(channel, TERMS);
    return channel;
}

static void channel_finish(struct channel *channel)
{
    struct error problem;
    cr_assert_not(health_read(channel->health, &problem), "%s", problem.text);
    simulation_free(channel->simulation);
    sender_free(channel->sender);
    receiver_free(channel->receiver);
    health_free(channel->health);
    g_free(channel);
}

static void spoil_network(struct simulation *simulation)
{
    simulation->loss = g_rand_double_range(simulation->random, 0.01, 0.15);
    simulation->duplication = g_rand_double_range(simulation->random, 0.01, 0.2);
    simulation->jitter = (uint64_t)g_rand_int_range(simulation->random, 1, 5) * MILLISECOND;
}

static uint32_t round_count(void)
{
    return test_full() ? 100 : test_light() ? 2 : 6;
}

Test(channel, delivers_once_and_in_order_under_loss_duplication_and_reordering)
{
    for (uint32_t round = 0; round < round_count(); round++) {
        struct channel *channel = channel_new(test_seed() + round, 600);
        spoil_network(channel->simulation);
        simulate_until(channel->simulation, 600 * SECOND, channel->position == 600);
        receiver_release(channel->receiver, 600);
        simulate_until(channel->simulation, 60 * SECOND, channel->source.released == 600);
        channel_finish(channel);
    }
}

Test(channel, resumes_after_either_end_is_killed_on_a_bad_network)
{
    for (uint32_t round = 0; round < round_count(); round++) {
        struct channel *channel = channel_new(test_seed() + round, 400);
        struct simulation *simulation = channel->simulation;
        spoil_network(simulation);
        for (unsigned kill = 0; kill < 20; kill++) {
            simulation_run(simulation,
                           (uint64_t)g_rand_int_range(simulation->random, 1, 300) * MILLISECOND);
            if (g_rand_boolean(simulation->random))
                restart_sender(channel);
            else
                restart_receiver(channel, TERMS);
        }
        simulate_until(simulation, 600 * SECOND, channel->position == 400);
        channel_finish(channel);
    }
}

Test(channel, a_full_queue_stops_the_sender_until_there_is_room)
{
    struct channel *channel = channel_new(test_seed(), 2500);
    channel->sink.limit = 10;
    simulation_run(channel->simulation, 20 * SECOND);
    cr_assert_eq(channel->position, 10);
    cr_assert_lt(counter_read(&sender_counters(channel->sender)->bytes), 8 << 20);
    cr_assert_eq(node_connections(&channel->simulation->nodes[0]), 1);
    channel->sink.limit = UINT64_MAX;
    simulate_until(channel->simulation, 10 * SECOND, channel->position == 2500);
    channel_finish(channel);
}

Test(channel, other_terms_are_refused_until_the_receiver_takes_the_right_ones)
{
    struct channel *channel = channel_new(test_seed(), 20);
    restart_receiver(channel, TERMS + 1);
    simulate_until(channel->simulation, SECOND, receiver_refused(channel->receiver));
    cr_assert_eq(channel->position, 0);
    receiver_start(channel->receiver,
                   &(struct receiver_order){.terms = TERMS, .incarnation = SYNTHETIC_INCARNATION});
    simulate_until(channel->simulation, SECOND, channel->position == 20);
    channel_finish(channel);
}
