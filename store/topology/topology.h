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

/* The identity of this node's stream, made on first use. */
bool topology_incarnation(struct state *state, uint64_t *incarnation, struct error *error);

/* Records the definition under which this source is about to capture for a subscription, and
 * returns a number that rises by one at every change. From a jump of more than one, a target knows
 * that there was a definition that it never saw, which may have left some of its tables out. */
bool topology_generation(struct state *state, const char *subscription, const char *definition,
                         uint64_t *generation, struct error *error);

/* Counts a change for each subscription that was captured once and is not in `current`. */
bool topology_retire_others(struct state *state, const GPtrArray *current, struct error *error);
