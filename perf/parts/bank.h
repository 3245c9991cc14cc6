/* A TPC-B source, and capture on it in this process, writing to a send queue in memory. */
#pragma once

#include "capture/capture.h"
#include "perf/parts/tally.h"
#include "tests/support/server.h"

struct bank {
    struct appender appender;
    GPtrArray *messages;
    struct counter position;
    struct tally captured; /* Since the start. */

    struct server *server;
    struct database database;
    struct log_plan plan;
    struct selection *selection;
    struct capture_options options;
};

/* With as many accounts as suit backlogs of that size, and capture's first checkpoint written. */
struct bank *bank_new(int version, unsigned transactions);
void bank_free(struct bank *bank);

/* Commits and flushes a backlog, and returns the position of its end. */
uint64_t bank_write(struct bank *bank, unsigned transactions);

struct capture_cost {
    double seconds;
    double processor_seconds; /* Of the stage's thread, as are the allocations. */
    uint64_t allocations;
};

/* Starts capture, stops it once it has read up to `end`, and verifies what it has queued. */
struct capture_cost bank_capture(struct bank *bank, uint64_t end);
