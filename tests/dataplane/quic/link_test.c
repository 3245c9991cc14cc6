/* How links come up, go down and explain themselves. All spans are simulated time. */
#include "dataplane/quic/link.h"
#include "tests/dataplane/quic/pair.h"

TestSuite(link, .timeout = 300);

static struct simulation *linked_pair(unsigned dialling)
{
    struct simulation *simulation = simulation_new(test_seed());
    simulation_start(simulation, 0, options_for(0, dialling));
    simulation_start(simulation, 1, options_for(1, dialling));
    simulate_until(simulation, 100 * MILLISECOND, both_up(simulation));
    return simulation;
}

Test(link, one_end_that_dials_is_enough_and_an_idle_link_is_quiet)
{
    for (unsigned dialling = EAST_DIALS; dialling <= BOTH_DIAL; dialling++) {
        g_autoptr(simulation_handle) simulation = linked_pair(dialling);
        simulation_run(simulation, 5 * SECOND);
        simulation->packets = simulation->wakes = 0;
        simulation_run(simulation, 60 * SECOND);
        assert_never_disturbed(simulation);
        cr_assert_lt(simulation->packets, UINT64_C(60) * 25);
        cr_assert_lt(simulation->wakes, UINT64_C(60) * 60);
    }
}

Test(link, crossing_calls_settle_on_one_connection)
{
    for (uint32_t round = 0; round < (test_full() ? 500U : 30U); round++) {
        g_autoptr(simulation_handle) simulation = simulation_new(test_seed() + round);
        simulation->delay = (round % 3 == 0 ? 350 : 1) * MILLISECOND;
        simulation->jitter = 30 * MILLISECOND;
        simulation->duplication = 0.3;
        simulation_start(simulation, round % 2, round % 2 ? WEST : EAST);
        simulation_run(simulation, round % 5 * 10 * MILLISECOND);
        simulation_start(simulation, 1 - round % 2, round % 2 ? EAST : WEST);
        simulation_run(simulation, 15 * SECOND);
        assert_never_disturbed(simulation);
    }
}

Test(link, a_restarted_peer_is_found_without_a_timeout)
{
    const uint64_t absences[] = {0, 300 * MILLISECOND, 1700 * MILLISECOND, 20 * SECOND};
    for (unsigned dialling = EAST_DIALS; dialling <= BOTH_DIAL; dialling++) {
        g_autoptr(simulation_handle) simulation = linked_pair(dialling);
        for (unsigned round = 0; round < 2 * G_N_ELEMENTS(absences); round++) {
            struct node *survivor = &simulation->nodes[1 - round % 2];
            uint64_t before = node_connections(survivor);
            node_kill(&simulation->nodes[round % 2]);
            simulation_run(simulation, absences[round / 2]);
            simulation_start(simulation, round % 2, options_for(round % 2, dialling));
            simulate_until(simulation, 300 * MILLISECOND,
                           both_up(simulation) && node_connections(survivor) > before);
            simulation_run(simulation, SECOND);
            cr_assert_eq(node_connections(survivor), before + 1);
        }
    }
}

Test(link, a_frozen_peer_shows_as_down_and_comes_back)
{
    for (unsigned index = 0; index < 2; index++) {
        g_autoptr(simulation_handle) simulation = linked_pair(BOTH_DIAL);
        struct node *survivor = &simulation->nodes[1 - index];
        simulation->nodes[index].frozen = true;
        simulate_until(simulation, 4 * SECOND, !node_is_up(survivor));
        cr_assert_eq(node_problem(survivor).kind, ERROR_UNAVAILABLE);
        assert_contains(node_problem(survivor).text, "does not answer at 192.0.2.");
        simulation_run(simulation, 10 * SECOND);
        simulation->nodes[index].frozen = false;
        simulate_until(simulation, 500 * MILLISECOND, both_up(simulation));
        cr_assert_eq(node_problem(survivor).kind, ERROR_NONE);
    }
}

Test(link, an_instance_that_wakes_does_not_displace_its_successor)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    struct node_options west = WEST;
    struct node_options east = EAST;
    west.peer_address = EAST_ADDRESS ", 192.0.2.3:7400";
    east.epoch = 5;
    struct node *old = simulation_start(simulation, 0, east);
    struct node *peer = simulation_start(simulation, 1, west);
    simulate_until(simulation, SECOND, both_up(simulation));
    old->frozen = true;
    east.epoch = 6;
    struct node *successor = simulation_start(simulation, 2, east);
    simulate_until(simulation, SECOND, node_is_up(successor));
    old->frozen = false;
    simulation_run(simulation, 20 * SECOND);
    cr_assert_eq(node_connections(peer), 2);
    cr_assert(node_is_up(successor) && !node_is_up(old));
    node_kill(successor);
    simulation_run(simulation, 20 * SECOND);
    cr_assert_not(node_is_up(old));
}

Test(link, a_peer_that_stops_says_so)
{
    g_autoptr(simulation_handle) simulation = linked_pair(BOTH_DIAL);
    node_stop(&simulation->nodes[1]);
    simulate_until(simulation, 10 * MILLISECOND, !node_is_up(&simulation->nodes[0]));
    cr_assert_eq(node_problem(&simulation->nodes[0]).kind, ERROR_UNAVAILABLE);
}

Test(link, a_wrong_key_is_named_at_both_ends_until_it_is_put_right)
{
    for (unsigned dialling = EAST_DIALS; dialling <= BOTH_DIAL; dialling++) {
        g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
        struct node_options wrong = options_for(1, dialling);
        wrong.key = 1;
        simulation_start(simulation, 0, options_for(0, dialling));
        struct node *west = simulation_start(simulation, 1, wrong);
        assert_steady_refusal(simulation, "west has a different key; copy",
                              "east has a different key; copy");
        node_kill(west);
        simulation_start(simulation, 1, options_for(1, dialling));
        simulate_until(simulation, 300 * MILLISECOND, both_up(simulation));
        assert_never_disturbed(simulation);
    }
}

Test(link, another_cluster_is_named_while_it_is_there)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    struct node_options other = options_for(1, EAST_DIALS);
    other.cluster = "bank";
    struct node *east = simulation_start(simulation, 0, EAST);
    struct node *west = simulation_start(simulation, 1, other);
    assert_steady_refusal(simulation, "west belongs to cluster \"bank\"",
                          "east belongs to cluster \"shop\"");
    node_kill(west);
    simulate_until(simulation, 4 * SECOND, node_problem(east).kind == ERROR_UNAVAILABLE);
}

Test(link, another_node_or_one_that_expects_no_call_is_named)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    simulation_start(simulation, 0, EAST);
    struct node *other =
        simulation_start(simulation, 1, (struct node_options){.name = "north", .peer = "east"});
    assert_steady_refusal(simulation, "north answers at the address of node west", NULL);
    node_kill(other);
    simulation_start(simulation, 1, (struct node_options){.name = "west", .peer = "south"});
    simulation_run(simulation, 4 * SECOND);
    assert_steady_refusal(simulation, "west expects no link from this node", NULL);
}

/* Plays node west by hand: one call with the given card, from the second address. */
static void call_east(struct simulation *simulation, struct slice card,
                      struct version_range offered, struct key handshake_key)
{
    struct port *port = &simulation->nodes[1].port;
    struct error error;
    g_autofree struct connection_host *host = g_new0(struct connection_host, 1);
    g_autoptr(GPtrArray) lanes = g_ptr_array_new();
    host->tls = tls_new(offered, NULL, &error);
    host->outbox.port = port;
    struct connection *connection =
        connection_dial(&(struct connection_options){host, lanes, NULL, 1, {.key = handshake_key}},
                        &simulation->nodes[0].port.address, card, simulation->now);
    connection_poll(connection, true, simulation->now);
    outbox_flush(&host->outbox, simulation->now);
    connection_close(connection, simulation->now);
    tls_free(host->tls);
}

/* Returns how many packets east answers a call with: none, unless its handshake goes on. */
static uint64_t answers_to_call(struct slice card, struct version_range offered,
                                struct key handshake_key)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    simulation_start(simulation, 0, options_for(0, WEST_DIALS));
    call_east(simulation, card, offered, handshake_key);
    simulation->packets = 0;
    simulation_run(simulation, SECOND);
    return simulation->packets;
}

static struct card card_of_west(struct version_range protocols)
{
    return (struct card){.protocols = protocols, .cluster = "shop", .from = "west", .to = "east"};
}

Test(link, a_good_card_gets_no_handshake_without_the_key_or_a_common_version)
{
    struct buffer bytes = {0};
    const struct keyring keys = {.count = 1};
    const struct card card = card_of_west(PROTOCOL_RANGE);
    const struct version_range later = {PROTOCOL_VERSION + 1, PROTOCOL_VERSION + 1};
    card_write(&card, &keys, &bytes);
    struct key right = card_handshake_key(buffer_slice(&bytes), keys.keys);
    cr_assert_gt(answers_to_call(buffer_slice(&bytes), PROTOCOL_RANGE, right), 0);
    cr_assert_eq(answers_to_call(buffer_slice(&bytes), PROTOCOL_RANGE, (struct key){{1}}), 0);
    cr_assert_eq(answers_to_call(buffer_slice(&bytes), later, right), 0);
    buffer_free(&bytes);
}

Test(link, a_card_proves_its_versions_and_a_later_one_may_have_more_members)
{
    enum {
        OLDEST_OFFSET = 8,
        PROOF_SIZE = 16
    };
    struct buffer bytes = {0};
    const struct keyring keys = {.count = 1};
    struct error error;
    struct card read;
    const struct card card = card_of_west((struct version_range){2, 3});
    card_write(&card, &keys, &bytes);
    bytes.size -= PROOF_SIZE;
    put_string(&bytes, "a later member");
    put_bytes(&bytes, key_derive(keys.keys, "card", buffer_slice(&bytes)).bytes, PROOF_SIZE);
    cr_assert(card_read(buffer_slice(&bytes), &read) && card_check(&read, &card, &keys, &error));
    store_u32(bytes.bytes + OLDEST_OFFSET, 1);
    cr_assert(card_read(buffer_slice(&bytes), &read) && !card_check(&read, &card, &keys, &error));
    buffer_free(&bytes);
}

Test(link, a_newer_peers_answer_to_a_probe_asks_to_upgrade_this_node)
{
    struct card answer = card_of_west((struct version_range){3, 4});
    answer.to = "";
    struct card expected = answer;
    expected.protocols = (struct version_range){1, 1};
    const struct keyring keys = {.count = 1};
    struct buffer bytes = {0};
    struct card read;
    struct error error;
    card_write(&answer, &keys, &bytes);
    cr_assert(card_read(buffer_slice(&bytes), &read));
    cr_assert_not(card_check(&read, &expected, &keys, &error));
    assert_contains(error.text, "upgrade Tailrace on this node, to a release");
    buffer_free(&bytes);
}

static struct node *start_speaking(struct simulation *simulation, unsigned index, unsigned dialling,
                                   struct version_range protocols)
{
    struct node_options options = options_for(index, dialling);
    options.protocols = protocols;
    return simulation_start(simulation, index, options);
}

static uint64_t protocol_of(const struct node *node)
{
    return counter_read(&link_counters(node->link)->protocol);
}

Test(link, the_highest_common_protocol_version_is_agreed_as_each_end_is_upgraded)
{
    /* The ends take turns to start again with the next of these. */
    static const struct {
        struct version_range protocols;
        uint32_t agreed;
    } turns[] = {{{1, 2}, 1}, {{1, 3}, 2}, {{3, 10}, 3}, {{2, 9}, 9}, {{4, 5}, 5}};
    for (unsigned dialling = EAST_DIALS; dialling <= BOTH_DIAL; dialling++) {
        g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
        start_speaking(simulation, 1, dialling, (struct version_range){1, 1});
        for (unsigned turn = 0; turn < G_N_ELEMENTS(turns); turn++) {
            node_stop(&simulation->nodes[turn % 2]);
            simulation_run(simulation, 10 * MILLISECOND);
            cr_assert_eq(protocol_of(&simulation->nodes[1 - turn % 2]), 0);
            start_speaking(simulation, turn % 2, dialling, turns[turn].protocols);
            simulate_until(simulation, SECOND, both_up(simulation));
            cr_assert_eq(protocol_of(&simulation->nodes[0]), turns[turn].agreed);
            cr_assert_eq(protocol_of(&simulation->nodes[1]), turns[turn].agreed);
        }
    }
}

Test(link, ends_with_no_common_protocol_version_name_both_ranges_until_one_is_upgraded)
{
    for (unsigned dialling = EAST_DIALS; dialling <= BOTH_DIAL; dialling++) {
        g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
        struct node *east = start_speaking(simulation, 0, dialling, (struct version_range){1, 1});
        start_speaking(simulation, 1, dialling, (struct version_range){3, 4});
        assert_steady_refusal(simulation,
                              "west speaks protocol versions 3 to 4, and this node version 1; "
                              "upgrade Tailrace on node east",
                              "east speaks protocol version 1, and this node versions 3 to 4; "
                              "upgrade Tailrace on node east");
        node_kill(east);
        start_speaking(simulation, 0, dialling, (struct version_range){1, 3});
        simulate_until(simulation, 300 * MILLISECOND, both_up(simulation));
        assert_never_disturbed(simulation);
        cr_assert_eq(protocol_of(east), 3);
    }
}

Test(link, garbage_replays_and_strangers_never_disturb_a_working_link)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    g_autoptr(GPtrArray) recording = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    simulation->recording = recording;
    simulation_start(simulation, 0, EAST);
    struct node *west = simulation_start(simulation, 1, WEST);
    simulation_run(simulation, SECOND);
    simulation->recording = NULL;
    struct node_options stranger = WEST;
    stranger.key = 1;
    simulation_start(simulation, 2, stranger);
    for (unsigned round = 0; round < (test_full() ? 100000U : 4000U); round++) {
        simulation_inject_garbage(simulation, recording);
        simulation_run(simulation, 2 * MILLISECOND);
    }
    simulation_run(simulation, 10 * SECOND);
    assert_never_disturbed(simulation);
    cr_assert_eq(lane_receive(west->lanes[0], NULL), LANE_OPENED);
}

Test(link, bad_addresses_and_names_are_refused)
{
    g_autoptr(simulation_handle) simulation = simulation_new(test_seed());
    struct node *east = simulation_start(simulation, 0, EAST);
    g_autofree char *long_name = g_strnfill(CARD_NAME_LIMIT + 1, 'n');
    const char *cases[][3] = {
        {"north", "192.0.2.3", "is not an address"},
        {"north", "192.0.2.3:0", "is not an address"},
        {"north", "192.0.2.3:65536", "is not an address"},
        {"north", ":7400", "is not an address"},
        {"north", "2001:db8::1:7400", "is not an address"},
        {"north", "[2001:db8::1]:7400", "different IP versions"},
        {"west", WEST_ADDRESS, "two nodes are named west"},
        {long_name, WEST_ADDRESS, "longer than 127 bytes"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        struct error error;
        cr_assert_null(endpoint_add_link(east->endpoint, cases[index][0], cases[index][1], &error));
        cr_assert_eq(error.kind, ERROR_USAGE);
        assert_contains(error.text, cases[index][2]);
    }
}
