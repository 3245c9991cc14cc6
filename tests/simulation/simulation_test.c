#include "tests/support/test.h"

static const char *simulate(const char *program, unsigned first, unsigned count, const char *jobs)
{
    g_autofree char *seed = g_strdup_printf("--seed=%u", first);
    g_autofree char *seeds = g_strdup_printf("--seeds=%u", count);
    struct child *child = child_start(.arguments = STRINGS(program, seed, seeds, jobs));
    cr_assert_eq(child_wait(child, 3600), 0, "%s%s", child_output(child), child_errors(child));
    return child_output(child);
}

Test(simulation, every_promise_is_kept_under_faults)
{
    assert_contains(simulate(SIMULATE_PROGRAM, test_seed() % 20000 * 100000,
                             test_full()    ? 10000
                             : test_light() ? 60
                                            : 500,
                             "--jobs=1"),
                    "kept every promise");
}

/* The last line is left out, since it names the first seed. */
static const char *event_counts(const char *report)
{
    const char *end = g_strrstr_len(report, (gssize)strlen(report) - 1, "\n");
    cr_assert_not_null(end, "%s", report);
    return text_of("%.*s", (int)(end - report), report);
}

static void assert_repeatable(const char *program, unsigned count)
{
    g_autofree char *jobs = g_strdup_printf("--jobs=%u", count);
    const char *together = simulate(program, test_seed() % 100000, count, "--jobs=1");
    cr_assert_str_eq(together, simulate(program, test_seed() % 100000, count, jobs));
    const char *shifted = simulate(program, test_seed() % 100000 + 1, count, "--jobs=1");
    cr_assert_str_neq(event_counts(together), event_counts(shifted));
}

Test(simulation, a_seed_runs_the_same_whatever_ran_before_it)
{
    assert_repeatable(SIMULATE_PROGRAM, 12);
    assert_repeatable(MIRRORS_PROGRAM, 4);
}

Test(simulation, mirrors_take_over_with_nothing_lost)
{
    assert_contains(simulate(MIRRORS_PROGRAM, test_seed() % 20000 * 100000,
                             test_full()    ? 2000
                             : test_light() ? 10
                                            : 40,
                             "--jobs=1"),
                    "kept every promise");
}

Test(simulation, peers_end_equal_in_any_order_of_events)
{
    g_autofree char *seed = g_strdup_printf("%u", test_seed() % 20000 * 100000);
    assert_contains(child_check(.arguments = STRINGS(PEERS_PROGRAM, "--seed", seed, "--seeds",
                                                     test_full()    ? "20000"
                                                     : test_light() ? "60"
                                                                    : "600")),
                    "kept every promise");
}
