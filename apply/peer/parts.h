/* What a peerage and its seats share. All but the options is under the lock. */
#pragma once

#include <pthread.h>

#include "apply/peer/chronicle.h"
#include "apply/peer/peerage.h"
#include "apply/peer/seat.h"

struct peerage {
    struct peerage_options options;
    pthread_mutex_t lock;
    struct versions *versions;
    struct chronicle *chronicle; /* Of the node's own writes. */
    GPtrArray *seats;
    struct seat *writer; /* Whose turn it is, or NULL. */
    uint64_t retry_at;   /* After the index found no room. */

    /* One barrier is under way at a time. */
    struct barrier asked;
    struct barrier committed;
    uint64_t barrier_position; /* 0 once the index has passed it. */
    uint64_t passed_ticket;
    uint64_t next_floor;
    uint64_t barrier_count;
};

struct seat {
    struct peerage *peerage;
    const char *source;
    unsigned rank;
    struct appender *queue;
    uint64_t first_clock; /* Where that ended at the start. */
    struct waker *stages;
    struct waker *referee;
    /* NULL between two peers, where a stream's writes can be crossed only by the node's own. */
    struct chronicle *chronicle;

    bool is_known; /* Its position. */
    struct seat_standing standing;
    struct anchor reached;
    uint64_t next_position; /* These two are 0 unless it stands before that transaction. */
    uint64_t next_version;
    uint64_t flushed_position;
    uint64_t flushed_clock; /* No write up to this version can come again. */
    uint64_t hold;

    bool wants_turn;
    bool is_writing;
    uint64_t ticket;     /* Its last. */
    const char *held_by; /* The node that it has been waiting for, and since when. */
    uint64_t held_since;
};

void peerage_wake_seats(const struct peerage *peerage);

/* Forgets what every stream has passed. */
void peerage_pass(struct peerage *peerage);

bool seat_has_arrived(const struct seat *seat);
