/* What a node remembers of its place among the others. Where this and the configuration file
 * disagree, this wins: a restart with an old file must not undo a change of direction. */
#pragma once

#include "store/state/state.h"

enum role {
    ROLE_SOURCE = 1,
    ROLE_TARGET = 2
};

/* Fails if the data_dir was set up for another node or cluster. `*approved` is the set of roles for
 * which the user has agreed to changes in the node's database. */
bool topology_check_owner(struct state *state, const char *cluster, const char *node,
                          unsigned *approved, struct error *error);

bool topology_approve(struct state *state, const char *cluster, const char *node, unsigned roles,
                      struct error *error);

/* A subscription's source, for g_free; NULL if none is stored. */
bool topology_source(struct state *state, const char *subscription, char **source,
                     struct error *error);
bool topology_set_source(struct state *state, const char *subscription, const char *source,
                         struct error *error);

/* How a stream began, which tells its targets what to do about the one before. */
enum beginning {
    BEGINNING_WARM, /* It continues that one, where the source's log bears this out. */
    BEGINNING_COLD, /* Every table is loaded again. */
    BEGINNING_AT_POSITION,
    BEGINNING_AT_POSITION_AFTER_FORK, /* No position in the one before is of this log. */
    BEGINNING_SPENT,    /* One of those two, for a target that has already gone on from there. */
    BEGINNING_REPAIRED, /* Every table is compared, and gets the rows that differ. */
    BEGINNING_COUNT
};

/* The identity of a node's stream. */
struct stream {
    uint64_t incarnation;
    enum beginning beginning;
    uint64_t ordered_position; /* For BEGINNING_AT_POSITION. */
    uint64_t start;            /* Where the source's log ended then; 0 until that is known. */
    bool inherited;            /* Its slot may hold WAL that targets of an earlier one need. */
    bool forked;               /* Some target has been found to be of another log. */
};

/* Makes a warm one on first use. */
bool topology_stream(struct state *state, struct stream *stream, struct error *error);
bool topology_set_stream(struct state *state, const struct stream *stream, struct error *error);

/* Forgets the stream, capture's state and the set-up, and begins another. */
bool topology_begin_again(struct state *state, enum beginning beginning, uint64_t position,
                          struct error *error);

/* For a node that a move has made a target, and no source: forgets all of that. */
bool topology_end_stream(struct state *state, const char *cluster, const char *node,
                         struct error *error);

/* A mark is a name, after one of these. */
#define MARK_COLD "cold/"   /* A subscription, all of whose tables this target is to load again. */
#define MARK_KNOWN "known/" /* A subscription that this data_dir has been a target of. */
#define MARK_RETIRED "retired/" /* A subscription, whose remains this target is to delete. */
#define MARK_UNPUBLISHED "unpublished/" /* Likewise a publication. */
#define MARK_PEER "peer/" /* A subscription, a slash, and a node that has been a peer in it. */
#define MARK_REALIGN "realign/" /* Nothing: the next start begins a stream that is repaired. */
#define MARK_FENCE "fence/"     /* A subscription, whose fence this node's database may have. */
/* A subscription, whose tables may have been written past its fence. */
#define MARK_BREACH "breach/"
#define MARK_SPENT "spent/" /* A sender, whose target has gone on from the ordered position. */

bool topology_has_mark(struct state *state, const char *kind, const char *name, bool *marked,
                       struct error *error);
bool topology_set_mark(struct state *state, const char *kind, const char *name, bool marked,
                       struct error *error);

/* Where this node's writes began to count for a subscription that returns them; 0 if they do
 * not yet. It is forgotten when the stream begins again, or the subscription is retired. */
bool topology_opening(struct state *state, const char *subscription, uint64_t *position,
                      struct error *error);
bool topology_set_opening(struct state *state, const char *subscription, uint64_t position,
                          struct error *error);

/* Records the definition under which this source is about to capture for a subscription, and
 * returns a number that rises by one at every change. From a jump of more than one, a target knows
 * that there was a definition that it never saw, which may have left some of its tables out. */
bool topology_generation(struct state *state, const char *subscription, const char *definition,
                         uint64_t *generation, struct error *error);

/* Counts a change for each subscription that was captured once and is not in `current`. */
bool topology_retire_others(struct state *state, const GPtrArray *current, struct error *error);
