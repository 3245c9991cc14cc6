/* Capture: from a source's WAL to log messages in its send queue.
 *
 * A stage reads, decodes and assembles. A thread beside it does all that blocks: it connects,
 * seeds or restores the catalog mirror, learns how far the source has flushed, writes checkpoints
 * and advances the slot. An absent database is retried for ever. Anything that capture cannot
 * follow stops it before the transaction is published, and its health says why. */
#pragma once

#include "capture/filter/selection.h"
#include "capture/ignore.h"
#include "capture/log_plan.h"
#include "dataplane/channel/cursor.h"
#include "dataplane/message/log_format.h"
#include "dataplane/runtime/counter.h"
#include "dataplane/runtime/health.h"
#include "dataplane/runtime/runner.h"
#include "store/pg/pg.h"

enum {
    CAPTURE_USUAL_MEMORY = 32 << 20
};

/* All borrowed, for the capture's life. */
struct capture_options {
    const char *cluster;
    /* Its state holds the checkpoint, and its halt ends capture's thread. */
    const struct database *database;
    const struct log_plan *plan; /* Complete by `capture_start`. */
    uint64_t incarnation;
    /* A table is captured if any of these matches it. */
    const struct selection *const *selections;
    size_t selection_count;
    const struct selection *const *published; /* As in struct asides. */
    bool describes_alterations;               /* Some target follows them. */
    /* No reload will follow a notice, so one that stands for rows is told apart as a loss. */
    bool tells_of_losses;
    _Atomic uint64_t retained_limit; /* max_retained_wal, in bytes; 0 for none. */
    _Atomic uint64_t memory_limit; /* What open transactions may hold before they spill to disk. */
    uint64_t audit_interval;       /* Between the mirror's self-checks; 0 for the usual one. */
    struct appender *queue;
    struct waker *waker; /* Of the thread that runs the stage. */
    struct anchor last;  /* Where the queue ends at the start. */
    uint64_t first;      /* Where a new stream under pgoutput begins; 0 for the present. */

    /* These may be NULL. Whoever clears the first wakes the stage. */
    const atomic_bool *paused;
    /* The slot is older than the data_dir, and may hold WAL that some target is about to ask for.
     */
    const atomic_bool *inherited;
    struct ignore_list *ignored;
};

/* The stream's, where its queue ends. */
static inline uint64_t capture_clock(const struct capture_options *options)
{
    return MAX(options->last.clock, counter_read(&options->queue->clock));
}

/* How far the mirrors let the slot move from `held` towards `wanted`. They keep it back by half of
 * max_retained_wal at most, so that they are never the reason to give changes up. */
static inline uint64_t capture_allow_release(const struct capture_options *options,
                                             struct release_gate *gate, uint64_t held,
                                             uint64_t wanted)
{
    uint64_t allowed = state_allow_release(options->database->state, gate, wanted);
    uint64_t slack = options->retained_limit / 2;
    return slack != 0 && held != 0 && wanted > held + slack ? MAX(allowed, wanted - slack)
                                                            : allowed;
}

struct capture_counters {
    /* 1 once every commit from now on is sure to be captured, so that a load may take a snapshot.
     */
    struct counter ready;
    struct counter began_at; /* How far the source had flushed when it was first reached. */
    struct counter flushed;  /* The source's flush position, as last heard. */
    struct counter read;   /* Every whole record below this is in the queue, if it belongs there. */
    struct counter slot;   /* How far the slot has been advanced. */
    struct counter holder; /* The open transaction that holds it there, if the engine knows. */
    struct counter transactions;
    struct counter rows;
    struct counter ignored; /* These two count transactions. */
    struct counter spilled;
    struct counter largest;  /* The most rows in one. */
    struct counter memory;   /* What the open ones hold. */
    struct counter log_time; /* Of the last commit read. */
    struct counter audits;   /* Self-checks that the catalog mirror has passed. */
};

/* The WAL that the source keeps for the slot, as last measured. */
struct retention {
    uint64_t bytes;
    uint32_t transaction; /* An open one that holds it, or 0. */
    char holder[512];     /* That, or whatever else holds it, in words; "" if nothing does. */
};

struct capture;

/* Touches neither the database nor the disk. */
struct capture *capture_new(const struct capture_options *options);

struct stage capture_stage(struct capture *capture);

/* Reads the data_dir and starts the threads, once set-up is done. The stage may already be running.
 */
void capture_start(struct capture *capture);

/* After the halt is raised and the stage has stopped. NULL is allowed. */
void capture_free(struct capture *capture);

/* Any thread that may block, after the start. Returns once a marker committed from now on is sure
 * to follow the notices of all that the source has committed so far. */
bool capture_catch_up(struct capture *capture, struct error *error);

/* Likewise. Returns once a promotion would not lose what that server has up to there. */
bool capture_await_standbys(struct capture *capture, struct pg *pg, uint64_t position,
                            struct error *error);

/* Any thread. */
void capture_set_limits(struct capture *capture, uint64_t retained, uint64_t memory);
const struct capture_options *capture_own_options(const struct capture *capture);
struct health *capture_health(struct capture *capture);
/* The kind of the problem that keeps rows from flowing. One of single tables does not. */
enum error_kind capture_obstacle(struct capture *capture);
struct retention capture_retention(struct capture *capture);
const struct capture_counters *capture_counters(const struct capture *capture);
