/* A peerage: what one node knows of the writes of all the peers of a subscription, and the order
 * that it keeps among the streams that come from them. Each of those has a seat (seat.h).
 *
 * Local writes reach the index only through capture, and so late. A writer therefore locks its
 * rows, has a barrier committed on another connection, and compares versions once the index has
 * passed that. The barrier is also a floor: every later local write gets a higher version.
 *
 * A stream's versions only rise, so a write can be forgotten once every other peer's stream has
 * passed it. Any thread may call, and nothing blocks. */
#pragma once

#include "dataplane/runtime/health.h"
#include "dataplane/runtime/runner.h"
#include "store/queue/queue.h"
#include "store/state/state.h"

/* All borrowed. */
struct peerage_options {
    const char *node;
    const char *const *others; /* Ends with NULL. */
    const char *const *ever;   /* Those, and its former peers. */
    const char *cursor;        /* A name for its place in the queues. */
    struct queue *queue;       /* The node's send queue, not yet started. */
    const struct state *state;
    struct health *health;
    struct waker *waker;  /* Of the thread that runs the stage. */
    struct waker *marker; /* Of the one that commits barriers. */
};

struct peerage;

struct peerage *peerage_new(const struct peerage_options *options);

/* After all its users have stopped. NULL is allowed. */
void peerage_free(struct peerage *peerage);

struct stage peerage_stage(struct peerage *peerage);

/* For each of the others, before the stage or their receive queue starts. The waker is that of the
 * thread that runs its apply. The peerage owns the result. */
struct seat *peerage_add_seat(struct peerage *peerage, const char *source, struct queue *queue,
                              struct waker *waker);

struct barrier {
    uint64_t ticket;
    uint64_t floor;
    const char *after_node; /* As in MARKER_AFTER, or NULL. */
    uint64_t after_version;
};

/* The content of its message, for g_free. */
char *barrier_text(struct barrier barrier);

/* Whether a barrier is to be committed. One is also due, now and then, for the sake of its floor.
 */
bool peerage_wants_barrier(struct peerage *peerage, uint64_t now, struct barrier *barrier);
void peerage_note_barrier(struct peerage *peerage, struct barrier barrier, uint64_t position);

/* Whether some barrier has yet to come through the send queue. */
bool peerage_awaits_capture(struct peerage *peerage);

/* Whether every stream has begun, and has got as far as the last load (seat.h). Sets `*clock` to a
 * version that none of them had passed when it began. */
bool peerage_is_level(struct peerage *peerage, uint64_t *clock);

struct peerage_report {
    uint64_t versions;
    uint64_t tombstones;
    uint64_t barriers;
};

struct peerage_report peerage_report(struct peerage *peerage);
