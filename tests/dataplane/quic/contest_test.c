/* Two processes under one name. Node 2 is the second, and all spans are simulated time. */
#include "tests/dataplane/quic/pair.h"
#include "tests/dataplane/quic/papers.h"

TestSuite(contest, .timeout = 300);

/* Each way of proving a name, with the doubled node as the one that chooses and the one that
 * follows, and with a first connection that either end has dialled. */
enum {
    VARIANT_COUNT = 8
};

struct scene {
    struct simulation *simulation;
    struct node *peer;
    struct node *first;
    const struct minted *authority;
    struct node_options doubled;
};

static struct scene set_scene(unsigned variant, uint32_t epoch)
{
    log_keep();
    unsigned doubled = variant % 2;
    unsigned dialler = variant / 2 % 2;
    struct simulation *simulation = simulation_new(test_seed() + variant);
    const struct minted *authority = mint(.is_authority = true);
    struct scene scene = {
        simulation, &simulation->nodes[1 - doubled], &simulation->nodes[doubled], authority, {0}};
    for (unsigned index = 0; index < 2; index++) {
        struct node_options options = options_for(index, BOTH_DIAL);
        if (variant >= 4)
            options.credentials = papers_from(authority, options.name)->credentials;
        if (index == doubled) {
            options.epoch = epoch;
            scene.doubled = options;
        }
        options.peer_address = index == dialler ? options.peer_address : NULL;
        simulation_start(simulation, index, options);
    }
    simulate_until(simulation, 100 * MILLISECOND, both_up(simulation));
    simulation_run(simulation, 2 * SECOND);
    return scene;
}

static struct node *start_second(const struct scene *scene)
{
    return simulation_start(scene->simulation, 2, scene->doubled);
}

static void assert_stays_refused(struct simulation *simulation, const struct node *node,
                                 uint64_t span)
{
    for (uint64_t end = simulation->now + span; simulation->now < end;) {
        struct error problem = node_problem(node);
        if (node_is_up(node) || problem.kind != ERROR_OPERATOR ||
            strstr(problem.text, "another that runs under the same name; stop one") == NULL)
            cr_assert_fail("the second process has \"%s\"", problem.text);
        simulation_step(simulation, end);
    }
}

Test(contest, the_second_process_is_refused_until_the_first_stops)
{
    for (unsigned round = 0; round < 2 * VARIANT_COUNT; round++) {
        struct scene scene = set_scene(round / 2, round % 2 * 5);
        g_autoptr(simulation_handle) simulation = scene.simulation;
        struct node *second = start_second(&scene);
        simulation_run(simulation, 100 * MILLISECOND);
        assert_stays_refused(simulation, second, 70 * SECOND);
        assert_never_disturbed(simulation);
        cr_assert_eq(log_count("link_refused: refused 192.0.2.3:7400: a second process claims"), 2);
        cr_assert_eq(log_count("\n"), 3);
        node_stop(scene.first);
        simulate_until(simulation, 300 * MILLISECOND, node_is_up(second) && node_is_up(scene.peer));
        cr_assert_eq(node_problem(second).kind, ERROR_NONE);
    }
}

Test(contest, neither_loss_nor_a_stall_gives_the_link_to_one_that_was_refused)
{
    for (unsigned variant = 0; variant < VARIANT_COUNT; variant++) {
        struct scene scene = set_scene(variant, 0);
        g_autoptr(simulation_handle) simulation = scene.simulation;
        struct node *second = start_second(&scene);
        simulation_run(simulation, SECOND);
        scene.first->frozen = true;
        assert_stays_refused(simulation, second, 2 * SECOND);
        scene.first->frozen = false;
        simulation->loss = 0.05;
        assert_stays_refused(simulation, second, 20 * SECOND);
        assert_never_disturbed(simulation);
        simulation->loss = 0;
        node_kill(scene.first);
        simulate_until(simulation, 4 * SECOND, node_is_up(second));
    }
}

Test(contest, a_successor_at_another_address_waits_only_for_one_probe)
{
    for (unsigned round = 0; round < 2 * VARIANT_COUNT; round++) {
        struct scene scene = set_scene(round / 2, 0);
        g_autoptr(simulation_handle) simulation = scene.simulation;
        bool is_late = round % 2 == 1;
        node_kill(scene.first);
        simulation_run(simulation, is_late ? 500 * MILLISECOND : 0);
        struct node *successor = start_second(&scene);
        simulate_until(simulation, (is_late ? 20 : 150) * MILLISECOND,
                       node_is_up(successor) && node_connections(scene.peer) == 2);
        cr_assert_eq(log_count("link_refused") + log_count("link_stopped"), 0);
    }
}

Test(contest, a_successor_at_the_same_address_does_not_wait)
{
    for (unsigned variant = 0; variant < VARIANT_COUNT; variant++) {
        struct scene scene = set_scene(variant, 0);
        g_autoptr(simulation_handle) simulation = scene.simulation;
        node_kill(scene.first);
        /* With another private key, it cannot reset the old connection. */
        if (scene.doubled.credentials != NULL)
            scene.doubled.credentials =
                papers_from(scene.authority, scene.doubled.name)->credentials;
        simulation_start(simulation, variant % 2, scene.doubled);
        simulate_until(simulation, 20 * MILLISECOND,
                       both_up(simulation) && node_connections(scene.peer) == 2);
    }
}

Test(contest, a_later_epoch_displaces_a_live_process_at_once_and_an_earlier_one_never)
{
    for (unsigned variant = 0; variant < VARIANT_COUNT; variant++) {
        struct scene scene = set_scene(variant, 5);
        g_autoptr(simulation_handle) simulation = scene.simulation;
        scene.doubled.epoch = 4;
        struct node *second = start_second(&scene);
        simulation_run(simulation, 5 * SECOND);
        assert_never_disturbed(simulation);
        node_kill(second);
        scene.doubled.epoch = 6;
        start_second(&scene);
        simulate_until(simulation, 20 * MILLISECOND,
                       node_is_up(second) && node_connections(scene.peer) == 2);
        simulation_run(simulation, 10 * SECOND);
        cr_assert(node_is_up(second) && !node_is_up(scene.first));
        cr_assert_eq(node_connections(scene.peer), 2);
        cr_assert_eq(log_count("link_refused"), 0);
    }
}

Test(contest, a_process_that_was_frozen_meanwhile_is_the_one_refused)
{
    for (unsigned variant = 0; variant < VARIANT_COUNT; variant++) {
        if (variant % 2 != variant / 2 % 2)
            continue; /* It would never dial. */
        struct scene scene = set_scene(variant, 0);
        g_autoptr(simulation_handle) simulation = scene.simulation;
        scene.first->frozen = true;
        start_second(&scene);
        simulation_run(simulation, SECOND);
        scene.first->frozen = false;
        simulation_run(simulation, SECOND);
        assert_stays_refused(simulation, scene.first, 10 * SECOND);
        cr_assert_eq(node_connections(scene.peer), 2);
    }
}
