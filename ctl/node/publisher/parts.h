/* Between the files of this folder. All is for the publisher's thread, unless it says otherwise. */
#pragma once

#include "apply/event/composer.h"
#include "capture/capture.h"
#include "ctl/node/post/post.h"
#include "ctl/node/publisher/agenda.h"
#include "ctl/node/publisher/inlet.h"
#include "ctl/node/publisher/publisher.h"
#include "ctl/node/publisher/standing.h"
#include "ctl/node/trail.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"

/* Who has a problem. Only the first stops events. */
enum trouble {
    TROUBLE_OF_FLOW,
    TROUBLE_OF_SINK, /* It is being waited for. */
    TROUBLE_OF_SNAPSHOT,
    TROUBLE_OF_IDENTITY,
    TROUBLE_OF_LOSS,
    TROUBLE_COUNT
};

struct publisher {
    struct publisher_options options;
    const struct publication_config *publication;
    const char *name;
    const struct database *database;
    const char *subject;
    struct health *healths[TROUBLE_COUNT];
    const atomic_bool *paused;
    struct waker *waker;
    struct thread thread;

    struct queue *queue; /* These two are NULL where it has nothing to publish. */
    struct cursor *cursor;
    struct inlet *inlet; /* NULL unless the node captures for it. */

    struct circumstances circumstances;
    struct standing standing;
    bool needs_refill; /* What its queue has is not to be used. */
    bool is_held;      /* Another try would repeat messages, so it waits to be hurried. */
    struct release_gate gate;

    /* For other threads. */
    atomic_bool is_hurried;
    atomic_bool is_resting;
    struct composer_counters counters;
    struct counter snapshot_rows;
    struct counter position;
    struct counter owed_since;
    struct trail trail; /* The tending thread's. */
    pthread_mutex_t lock;
    json_t *shown; /* Under that: what its last stored standing means. */
};

/* Stores the standing, and shows it. `is_busy` is whether tables still need something. */
bool publisher_store(struct publisher *publisher, bool is_busy, struct error *error);

/* Lets the queues forget what is published, as far as the mirrors know that it is. */
void publisher_release(struct publisher *publisher);

/* Has the inlet go on from the anchor. It fails only if the halt is raised. */
bool publisher_order_feed(struct publisher *publisher, struct error *error);

/* For changes that are lost: a snapshot, or else a problem. NULL is for all tables. */
void publisher_note_loss(struct publisher *publisher, const char *label, const char *reason);

/* Before the source starts: whether one that is new here follows a gap. */
bool opening_judge_inheritance(struct publisher *publisher, struct error *error);

/* These take it from their phases to the next. */
bool opening_find(struct publisher *publisher, struct error *error);
bool opening_await(struct publisher *publisher, struct error *error);

/* Publishes until the halt, a pause or a failure, or until it has closed. */
bool session_run(struct publisher *publisher, struct error *error);

/* A snapshot that is taken, and is read once the stream has reached it. */
struct sitting {
    struct pg *pg;
    uint64_t position; /* 0 if there is none. */
    int64_t time;
    uint64_t next_at; /* None is taken earlier. */
    uint64_t horizon; /* Nor before all transactions up to this xid8 have ended; or 0. */
    unsigned patience;
};

/* From an opening of the sink to its closing. */
struct session {
    struct publisher *publisher;
    struct standing *standing;
    struct sink *sink;
    bool is_file;
    struct caller caller; /* These two: for a sink that is a queue. */
    struct post_door door;
    struct composer *composer;

    struct log_place place;
    struct log_reader reader;
    GPtrArray *layouts;   /* Of the message at hand. */
    bool is_silent;       /* As the agenda is. */
    bool is_cut_short;    /* It is closing, and its queue has lost the rest. */
    uint64_t transaction; /* The position of the one at hand. */
    bool is_passing_over; /* That one. */
    bool is_recaptured;   /* It holds the notices of a second capture. */
    bool has_met_recapture;
    bool has_renamed_debtor; /* A table that was owed a snapshot has lost its name in that one. */
    bool is_dirty;           /* The standing has moved since it was stored. */
    bool is_awaited;         /* And somebody may be waiting for that. */
    uint64_t stored_at;

    bool needs_identities; /* Some table may be new. */
    uint64_t identities_at;
    uint64_t beat_at;
    bool wants_beat;
    struct sitting sitting;
};

bool session_is_interrupted(const struct session *session);

/* Settles the sink, and stores the standing. */
bool session_checkpoint(struct session *session, struct error *error);

/* The same, if the file wants to be rotated; or for the second, also if it is time. */
bool session_rotate_if_due(struct session *session, struct error *error);
bool session_checkpoint_if_due(struct session *session, struct error *error);

/* Publishes a log message, as far as the sitting's position if there is one. */
bool intake_take(struct session *session, struct message *message, struct error *error);

/* Has the queue filled again, since it lacks something. */
bool intake_mend(struct session *session, struct error *error);

/* Takes a snapshot if one is owed. A failure shows in the health, and holds no change back. */
void sitting_begin(struct session *session);

/* The publication's tables, with their mappings. */
struct inventory *sitting_list_tables(const struct publisher *publisher, struct pg *pg,
                                      struct error *error);

/* Shows it, and puts the next sitting off. */
void sitting_note_failure(struct session *session, const struct error *error);

/* Once the stream is at its position. It fails only as the sink does. */
bool sitting_read(struct session *session, struct error *error);
void sitting_end(struct session *session);

/* Gives new tables the replica identity that they need. Failures are as for the snapshot. */
void sitting_ensure_identities(struct session *session);
