/* For tests of the link between nodes 0 and 1 of a simulation. */
#pragma once

#include "tests/dataplane/quic/simulation.h"
#include "tests/support/test.h"

enum dialling {
    EAST_DIALS = 1,
    WEST_DIALS = 2,
    BOTH_DIAL = 3
};

static inline struct node_options options_for(unsigned index, unsigned dialling)
{
    struct node_options options = index == 0 ? EAST : WEST;
    if ((dialling & (1U << index)) == 0)
        options.peer_address = NULL;
    return options;
}

static inline bool both_up(const struct simulation *simulation)
{
    return node_is_up(&simulation->nodes[0]) && node_is_up(&simulation->nodes[1]);
}

static inline void assert_never_disturbed(const struct simulation *simulation)
{
    cr_assert(both_up(simulation));
    for (unsigned index = 0; index < 2; index++) {
        cr_assert_eq(node_connections(&simulation->nodes[index]), 1);
        cr_assert_eq(node_problem(&simulation->nodes[index]).kind, ERROR_NONE);
    }
}

static inline void assert_steady_problems(struct simulation *simulation, const char *east_text,
                                          const char *west_text)
{
    simulation_run(simulation, 300 * MILLISECOND);
    const char *texts[] = {east_text, west_text};
    for (uint64_t end = simulation->now + 10 * SECOND; simulation->now < end;) {
        for (unsigned index = 0; index < 2; index++) {
            struct error problem = node_problem(&simulation->nodes[index]);
            if (texts[index] != NULL &&
                (problem.kind != ERROR_OPERATOR || strstr(problem.text, texts[index]) == NULL))
                cr_assert_fail("expected \"%s\", not \"%s\"", texts[index], problem.text);
        }
        simulation_step(simulation, end);
    }
    cr_assert_not(node_is_up(&simulation->nodes[0]));
}

static inline void assert_steady_refusal(struct simulation *simulation, const char *east_text,
                                         const char *west_text)
{
    assert_steady_problems(simulation, east_text, west_text);
    cr_assert_eq(node_connections(&simulation->nodes[0]), 0);
}
