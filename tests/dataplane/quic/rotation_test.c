/* Links while their key files change. */
#include "tests/dataplane/quic/pair.h"

#define HALF "000102030405060708090a0b0c0d0e"
#define OLD HALF "01" HALF "01\n"
#define NEW HALF "02" HALF "02\n"
#define ODD HALF "03" HALF "03\n"

static struct key_watch *watches[2];

static void tear_down(void)
{
    key_watch_free(watches[0]);
    key_watch_free(watches[1]);
}

TestSuite(rotation, .fini = tear_down);

static const char *write_keys(unsigned index, const char *keys)
{
    return scratch_write(index == 0 ? "east.key" : "west.key", keys);
}

static struct simulation *start_with(unsigned dialling, const char *east, const char *west)
{
    struct simulation *simulation = simulation_new(test_seed());
    tear_down();
    for (unsigned index = 0; index < 2; index++) {
        struct error error;
        struct node_options options = options_for(index, dialling);
        watches[index] =
            key_watch_open(write_keys(index, index == 0 ? east : west), options.name, &error);
        options.key_watch = watches[index];
        simulation_start(simulation, index, options);
    }
    return simulation;
}

static void change_keys(unsigned index, const char *keys)
{
    write_keys(index, keys);
    key_watch_look(watches[index]);
    key_watch_look(watches[index]);
}

/* Neither end may blame the other meanwhile, since that would fail a `wait`, and fire alerts. */
static void assert_links_quietly(struct simulation *simulation)
{
    for (uint64_t end = simulation->now + SECOND; simulation->now < end;) {
        simulation_step(simulation, end);
        for (unsigned index = 0; index < 2; index++) {
            struct error problem = node_problem(&simulation->nodes[index]);
            cr_assert_eq(problem.kind, ERROR_NONE, "%s", problem.text);
        }
    }
    cr_assert(both_up(simulation));
}

Test(rotation, one_shared_key_is_enough_in_any_order_whoever_dials)
{
    const char *files[] = {NEW, OLD NEW, NEW OLD, ODD NEW, NEW ODD};
    for (unsigned dialling = EAST_DIALS; dialling <= BOTH_DIAL; dialling++) {
        for (size_t pair = 0; pair < G_N_ELEMENTS(files) * G_N_ELEMENTS(files); pair++) {
            g_autoptr(simulation_handle) simulation = start_with(
                dialling, files[pair / G_N_ELEMENTS(files)], files[pair % G_N_ELEMENTS(files)]);
            assert_links_quietly(simulation);
        }
    }
}

Test(rotation, adding_a_key_disturbs_nothing_and_dropping_the_old_renews_the_connection)
{
    for (unsigned dialling = EAST_DIALS; dialling <= BOTH_DIAL; dialling++) {
        for (unsigned first = 0; first < 2; first++) {
            g_autoptr(simulation_handle) simulation = start_with(dialling, OLD, OLD);
            assert_links_quietly(simulation);
            for (unsigned index = 0; index < 2; index++) {
                change_keys(index, OLD NEW);
                assert_links_quietly(simulation);
            }
            assert_never_disturbed(simulation);
            for (unsigned index = 0; index < 2; index++) {
                change_keys(index ^ first, NEW);
                assert_links_quietly(simulation);
                cr_assert_eq(node_connections(&simulation->nodes[0]), 2);
            }
        }
    }
}

Test(rotation, whoever_has_only_a_dropped_key_is_cut_off_and_told)
{
    g_autoptr(simulation_handle) simulation = start_with(BOTH_DIAL, OLD NEW, OLD ODD);
    assert_links_quietly(simulation);
    change_keys(0, NEW);
    simulation_run(simulation, 300 * MILLISECOND);
    assert_steady_problems(simulation, "west has a different key", "east has a different key");
    change_keys(1, NEW);
    simulate_until(simulation, SECOND, both_up(simulation));
}

Test(rotation, a_file_that_is_broken_or_still_changing_leaves_the_keys_as_they_were)
{
    g_autoptr(simulation_handle) simulation = start_with(BOTH_DIAL, OLD, OLD);
    assert_links_quietly(simulation);
    for (const char *const *text = STRINGS("", HALF, OLD NEW ODD); *text != NULL; text++) {
        change_keys(0, *text);
        assert_links_quietly(simulation);
    }
    write_keys(0, NEW);
    key_watch_look(watches[0]);
    change_keys(0, NEW OLD);
    assert_links_quietly(simulation);
    assert_never_disturbed(simulation);
}
