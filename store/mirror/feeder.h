/* A feeder keeps one mirror up with the active instance's data_dir.
 *
 * It is one more cursor on each queue, and sends what is committed there. Between those messages go
 * rounds. A round has the restart state as it was at one moment, and follows all that the queues
 * held then, so the mirror's checkpoint is never ahead of its queue. A queue's copy goes on where
 * the mirror's ends, if that is a message of this queue, and otherwise begins again. */
#pragma once

#include "dataplane/channel/lane.h"
#include "dataplane/runtime/counter.h"
#include "dataplane/runtime/health.h"
#include "store/state/state.h"

/* A mirror that has made no progress for this long does not keep up. */
#define FEEDER_PATIENCE (2 * SECOND)

/* All borrowed, for the feeder's life. */
struct feeder_options {
    const char *mirror; /* Its name. */
    uint32_t epoch;
    struct state *state;
    GHashTable *queues; /* By name, and not yet started. */
    const char *configuration;
    struct lane *lane;
    struct waker *waker; /* Of the thread that polls. */
    struct health *health;
};

struct feeder_counters {
    struct counter serial;      /* Of the restart state, that the mirror has reached. */
    struct counter current_at;  /* When that was the latest; 0 if it has reached none. */
    struct counter progress_at; /* At first, the time of the feeder's making. */
    struct counter behind;      /* Bytes of WAL that its queues lack, together. */
};

struct feeder;

struct feeder *feeder_new(const struct feeder_options *options, uint64_t now);
void feeder_free(struct feeder *feeder);

/* Returns how much it did. It blocks on the disk, and is due at least every 50 ms. The queues keep
 * all that a mirror lacks while it `is_awaited`, and otherwise only while that holds nothing up.
 * `wall` is as from clock_wall. */
unsigned feeder_poll(struct feeder *feeder, bool is_awaited, uint64_t now, int64_t wall);

/* Any thread. */
const struct feeder_counters *feeder_counters(const struct feeder *feeder);
bool feeder_keeps_up(const struct feeder *feeder, uint64_t now);
