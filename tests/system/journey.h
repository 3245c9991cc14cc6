/* What the tests of moves start from: a shop with a fenced target, and a client that writes to
 * whichever database takes it. The client counts up in the table `tally`, and aborts on a number
 * that does not follow the last, as when a write is lost or both databases take writes. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "tests/system/shop.h"

struct journey {
    struct shop shop;
    struct cluster *cluster;
    struct server *servers[2];
    const char *east, *west;

    pthread_t client;
    atomic_bool is_writing;
    atomic_uint writes[2]; /* That each database has taken. */
    long last;             /* The client's last number. */
};

/* Each database has its own server. Nothing is started, so the cluster can be changed first. */
struct journey *journey_new(enum layout layout);

/* Starts the nodes, and returns once the target is loaded and fenced. */
void journey_start(struct journey *journey);

void journey_start_client(struct journey *journey);
void journey_stop_client(struct journey *journey);

/* Until the client has written some more there. */
void journey_await_writes(struct journey *journey, const char *database);

/* Requires that the node is the source, with no move under way, and that both copies end equal and
 * with all that the client wrote. Stops the client and the nodes. */
void journey_finish(struct journey *journey, const struct cluster_node *source);

void assert_fenced(const char *database, const char *sql);
void await_fence(const char *database);

/* Runs the command again and again, killing it both during and after each step, and at times a node
 * too, until it ends by itself with that status. Returns the steps that it began, as "[a][b]". */
#define journey_stumble(journey, status, ...) \
    journey_stumble_with(journey, status, STRINGS(__VA_ARGS__))
const char *journey_stumble_with(struct journey *journey, int status, const char *const *words);

/* Runs it until it has taken that step and stored the next, and kills it. */
#define journey_kill_after(journey, step, ...) \
    journey_kill_after_with(journey, step, STRINGS(__VA_ARGS__))
void journey_kill_after_with(struct journey *journey, const char *step, const char *const *words);
