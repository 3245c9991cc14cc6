/* A publication's standing on one node: what it stores in the data_dir to go on from. */
#pragma once

#include <jansson.h>

#include "apply/event/style.h"
#include "apply/sink/file.h"
#include "dataplane/message/log_format.h"
#include "store/state/state.h"

#define STANDING_PREFIX "publication/" /* In the state, before its name. */

enum publisher_phase {
    PUBLISHER_NEW,      /* Nothing is stored. */
    PUBLISHER_OPENING,  /* It has yet to find its first position. */
    PUBLISHER_AWAITING, /* It has moved here, and the node that it came from may still be at it. */
    PUBLISHER_FLOWING,
    PUBLISHER_CLOSING, /* It publishes what its queue has, and takes no more. */
    PUBLISHER_AWAY,
    PUBLISHER_PHASE_COUNT
};

struct standing {
    enum publisher_phase phase;
    uint64_t term;        /* Of the course that it follows, or 0. */
    uint64_t incarnation; /* Of the stream that its positions are in. */
    uint64_t definition;  /* A hash of its tables and mappings. */
    bool is_redefined;    /* Those have changed since the last event was written. */
    char *database;       /* The name that events give; "" until it is known. */

    bool opens_with_stream; /* These two: while it is opening. */
    bool follows_gap;
    uint64_t whole_from; /* Before this, the send queue may lack its tables' changes. */

    struct anchor anchor;       /* All up to here is in the sink. */
    struct event_place written; /* And so are the changes up to here. */
    struct file_mark mark;
    bool is_reading; /* What the sink has after the mark is of a snapshot. */
    json_t *agenda;

    uint64_t left_in;   /* The last term in which it flowed here. */
    uint64_t closed_in; /* The term in which it last finished closing, at the anchor; or 0. */
};

/* Replaces what `standing` holds, which may be zeroed memory. */
bool standing_load(struct state *state, const char *name, struct standing *standing,
                   struct error *error);
bool standing_store(struct state *state, const char *name, const struct standing *standing,
                    struct error *error);
void standing_clear(struct standing *standing);

/* Fails if one is of a later release. */
bool standings_check_format(struct state *state, struct error *error);

/* What the configuration and the node's stream now are. */
struct circumstances {
    bool is_source;
    bool is_stranded; /* A failover has left this node behind. */
    uint64_t term;
    uint64_t opening; /* Of that term, in its source's log. */
    uint64_t parting; /* And the end of the one before, in that source's. */
    uint64_t incarnation;
    bool is_stream_new;
    uint64_t definition;
};

/* Moves it to the phase that those call for. Pure. */
void standing_adapt(struct standing *standing, const struct circumstances *now);

/* Whether one that is closing, with a queue that ends there, is from a backup of before the
 * switchover. Its events would come after later ones. */
bool standing_is_overtaken(const struct standing *standing, const struct circumstances *now,
                           uint64_t queued);

/* Once a closing one has published all that it can. */
void standing_close(struct standing *standing, const struct circumstances *now);
