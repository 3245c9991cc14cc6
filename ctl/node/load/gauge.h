/* How far a load has come, and how fast it may go. It counts in bytes of the source's tables, over
 * all the rounds until no table needs a copy. Any thread may make any call. */
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "dataplane/runtime/halt.h"

struct gauge {
    pthread_mutex_t lock;
    uint64_t finished; /* The size of the tables that are done. */
    uint64_t total;
    uint64_t done;
    uint64_t carried; /* What the last round had done, until this one has counted again. */
    uint64_t timed_since;
    uint64_t timed_bytes;
    uint64_t received; /* These two: as they came from the source. */
    uint64_t rows;
    uint64_t paced_until;
};

#define GAUGE_INITIALIZER ((struct gauge){.lock = PTHREAD_MUTEX_INITIALIZER})

void gauge_reset(struct gauge *gauge);

/* At the start of a round: the size of its tables. */
void gauge_plan(struct gauge *gauge, uint64_t bytes);

/* `earlier` is for what some other round had copied. */
void gauge_advance(struct gauge *gauge, uint64_t bytes, bool earlier);
void gauge_finish_table(struct gauge *gauge, uint64_t bytes);
void gauge_count_rows(struct gauge *gauge, uint64_t rows);

/* Counts them, and sleeps for as long as it takes to keep to the rate, unless that is 0. */
void gauge_receive(struct gauge *gauge, size_t bytes, uint64_t rate, const struct halt *halt);

uint64_t gauge_received(struct gauge *gauge);
uint64_t gauge_rows(struct gauge *gauge);

/* A new reference: "bytes", "total_bytes", "percent" and "seconds_left"; or null. */
json_t *gauge_report(struct gauge *gauge);
