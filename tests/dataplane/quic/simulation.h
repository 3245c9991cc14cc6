/* Endpoints on a simulated network and clock. Stages run only when a packet arrives or a deadline
 * that they asked for comes, so a deadline that one forgets shows as a stall. */
#pragma once

#include "dataplane/base/clock.h"
#include "dataplane/quic/endpoint.h"
#include "tests/support/settings.h"

enum {
    SIMULATED_NODES = 3,
    SIMULATED_LANES = 3
};

struct node_options {
    const char *name;
    const char *peer;
    const char *peer_address; /* NULL if it never dials. */
    const char *cluster;      /* By default, "shop". */
    uint8_t key;              /* The key's first byte. */
    const char *lanes[SIMULATED_LANES];
    struct version_range protocols;
    uint32_t epoch;
    struct credentials *credentials; /* In place of the key. */
    struct key_watch *key_watch;     /* Likewise. */
    const char *sibling_name;        /* Its own, if the peer is another instance of it. */
};

/* Node n has the address 192.0.2.(n + 1):7400. */
struct node {
    struct port port;
    struct simulation *simulation;
    GQueue arrivals;
    void *held; /* The packet last received. */
    struct datagram datagram;
    uint64_t line_free_at;
    bool frozen;
    bool mute; /* What it sends is lost. */
    struct endpoint *endpoint;
    struct link *link;
    struct lane *lanes[SIMULATED_LANES];
    struct stage user; /* Optional. */
};

struct simulation {
    uint64_t now;
    GRand *random;
    double loss;
    double duplication;
    uint64_t delay;
    uint64_t jitter;        /* Reorders. */
    uint64_t rate;          /* Of each node's line, in bytes a second. 0 for no limit. */
    uint64_t backlog_limit; /* A packet that would wait longer for the line is dropped. */
    size_t size_limit;
    uint64_t packets;
    uint64_t wakes;
    GPtrArray *recording; /* Of GBytes. If set, it gets every packet sent. */
    struct node nodes[SIMULATED_NODES];
};

struct simulation *simulation_new(uint32_t seed);
void simulation_free(struct simulation *simulation);
typedef struct simulation simulation_handle;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(simulation_handle, simulation_free)

struct node *simulation_start(struct simulation *simulation, unsigned index,
                              struct node_options options);

/* Stopping tells the peer, and killing does not. */
void node_stop(struct node *node);
void node_kill(struct node *node);

/* Delivers to node 0 or 1 a packet that was really sent: whole, cut short, with a byte changed, or
 * mostly noise. */
void simulation_inject_garbage(struct simulation *simulation, const GPtrArray *recording);

/* Runs all that is due, then moves the clock to the next event, or to `limit` if that is sooner. */
void simulation_step(struct simulation *simulation, uint64_t limit);
void simulation_run(struct simulation *simulation, uint64_t span);

/* Fails the test unless the condition comes true within `span` of simulated time. */
#define simulate_until(simulation, span, condition)                          \
    for (uint64_t limit = (simulation)->now + (span); !(condition);) {       \
        if ((simulation)->now >= limit)                                      \
            test_abort("%s did not come true within %s", #condition, #span); \
        simulation_step(simulation, limit);                                  \
    }

static inline bool node_is_up(const struct node *node)
{
    return counter_read(&link_counters(node->link)->up) == 1;
}

static inline uint64_t node_connections(const struct node *node)
{
    return counter_read(&link_counters(node->link)->connections);
}

static inline struct error node_problem(const struct node *node)
{
    struct error problem;
    health_read(link_health(node->link), &problem);
    return problem;
}

/* Nodes 0 and 1, which dial each other and have a lane "log". */
#define EAST_ADDRESS "192.0.2.1:7400"
#define WEST_ADDRESS "192.0.2.2:7400"
#define EAST ((struct node_options){"east", "west", WEST_ADDRESS, .lanes = {"log"}})
#define WEST ((struct node_options){"west", "east", EAST_ADDRESS, .lanes = {"log"}})
