/* One seed's world: a source's machine and a target's on a simulated network, and the target's
 * database. The queues, the channel, the link and apply with its agents are the product's own. What
 * blocks on a server in the product (capture, the mender and the subscriber) is a model here.
 *
 * There is one world at a time, since the clock and the disks stand in for the C library's.
 *
 * The mirrors' simulation shares this header, main.c and surroundings.c, with its own `world_run`.
 * The build therefore names each program's list of events. */
#pragma once

#include "tests/dataplane/quic/simulation.h"

#include WORLD_EVENTS_FILE

struct events {
#define MEMBER(name) uint64_t name;
    WORLD_EVENTS(MEMBER)
#undef MEMBER
};

struct world {
    uint32_t seed;
    bool verbose;
    struct simulation *network;
    struct events events;
    uint64_t trace; /* A digest of all that has happened, and when. */

    /* Nothing excuses going back to the WAL but a loss at the source, or a restored target. */
    bool may_mend;
    uint64_t delay;
    uint64_t quota;
    uint64_t retain;
};

extern struct world world;

static inline uint64_t world_now(void)
{
    return world.network->now;
}

static inline uint32_t below(uint64_t limit)
{
    return (uint32_t)(g_rand_int(world.network->random) % limit);
}

static inline bool one_in(uint32_t count)
{
    return below(count) == 0;
}

/* Up to the limit, with every order of magnitude from a thousandth of it as likely. */
static inline uint64_t span_within(uint64_t limit)
{
    return (1 + below(1000)) * (limit >> below(10)) / 1000;
}

/* Adds to the trace, and with --verbose prints. */
void world_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A promise is broken: says which, and ends the worker. Its parent names the seed. */
_Noreturn void world_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Runs the seed that is set, to its end. The folder is its own, and is left empty. */
void world_run(const char *folder);
