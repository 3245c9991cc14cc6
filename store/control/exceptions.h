/* The changes that were not applied as the source made them, and the transactions that the operator
 * has ordered to be passed over, in a target's control schema. apply/conflict/ writes the first. */
#pragma once

#include "store/control/progress.h"

/* The states of an exception that somebody should still look at. */
#define EXCEPTION_STOPPED "stopped" /* Apply stands before it, and keeps trying. */
#define EXCEPTION_KEPT "kept"       /* It was left out, and can be retried. */
#define EXCEPTION_FORCED "forced"
#define EXCEPTION_MERGE_RULE "secondary" /* The rule of those that were stranded. */
#define EXCEPTION_IS_OPEN "state IN ('stopped', 'kept', 'forced')"

/* Whether an open one is on record for that table, transaction and reason. */
bool exceptions_have(struct pg *pg, const struct progress_key *key, const char *table,
                     uint64_t position, const char *reason, bool *found, struct error *error);

/* The lowest position after `after` of a stopped one, or 0. */
bool exceptions_first_stop(struct pg *pg, const struct progress_key *key, uint64_t after,
                           uint64_t *position, struct error *error);

/* Closes the stopped ones that apply has got past. `*left` says whether any are still open. */
bool exceptions_note_passed(struct pg *pg, const struct progress_key *key, bool *left,
                            struct error *error);

/* In a load's transaction: closes the table's, whose changes the copy has. */
bool exceptions_note_reloaded(struct pg *pg, const struct progress_key *key, const char *table,
                              struct error *error);

enum {
    EXCEPTIONS_COUNT_LIMIT = 10000
};

struct exception_counts {
    uint64_t open;      /* Up to EXCEPTIONS_COUNT_LIMIT. */
    uint64_t unapplied; /* These two only grow: changes that were left out, */
    uint64_t tolerated; /* and errors among `ok_sqlstates`. */
    int64_t last_id;    /* -1 to begin with those that are recorded from now on. */
};

/* Brings them up to date. */
bool exceptions_count(struct pg *pg, const struct progress_key *key,
                      struct exception_counts *counts, struct error *error);

bool skips_add(struct pg *pg, const struct progress_key *key, uint64_t position,
               struct error *error);

bool skips_cancel(struct pg *pg, const struct progress_key *key, uint64_t position,
                  struct error *error);

/* The positions (of uint64_t) in rising order, for g_array_unref. */
GArray *skips_read(struct pg *pg, const struct progress_key *key, struct error *error);

/* Forgets those up to `position`. */
bool skips_forget(struct pg *pg, const struct progress_key *key, uint64_t position,
                  struct error *error);
