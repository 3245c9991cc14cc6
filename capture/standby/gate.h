/* The gate keeps back what a source's standbys have not flushed, so that no target gets ahead of
 * the one that is promoted. Its thread asks the primary: seldom while that has no standby, and
 * otherwise whenever somebody waits. Any thread may call. */
#pragma once

#include "capture/capture.h"
#include "capture/problems.h"

struct gate;

/* All borrowed. */
struct gate *gate_new(const struct capture_options *options,
                      const struct capture_counters *counters, struct problems *problems);
void gate_start(struct gate *gate);

/* After the halt is raised. It wakes nobody once it has stopped. */
void gate_stop(struct gate *gate);
void gate_free(struct gate *gate);

/* Never blocks. How much of that timeline's log may leave, up to `wanted`. If it is less, the waker
 * is woken when that has changed. */
uint64_t gate_limit(struct gate *gate, uint32_t timeline, uint64_t wanted, struct waker *waker);

/* Blocks until the standbys have the log of that connection's server up to there. Fails if that
 * takes more than a moment. */
bool gate_await(struct gate *gate, struct pg *pg, uint64_t position, struct error *error);
