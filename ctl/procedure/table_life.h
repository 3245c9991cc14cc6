/* A table's life at a target, as a pure function. The caller stores the new life before it acts on
 * the requests, so a procedure that is killed at any point can be run again.
 *
 *     waiting ─▶ copying ─▶ catching up ─▶ joining ─▶ active
 *
 * At any time, at most one writer has the table: the copy, the spill's apply, or the main one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum table_phase {
    PHASE_UNKNOWN,     /* Nothing is stored. */
    PHASE_WAITING,     /* For a snapshot that is no older than its position. */
    PHASE_COPYING,     /* Its copy has begun, and may have been interrupted. */
    PHASE_CATCHING_UP, /* The spill's changes are being applied to the new copy. */
    PHASE_JOINING,     /* It belongs to the main stream, which has yet to reach its position. */
    PHASE_ACTIVE,
    PHASE_FAILED,   /* Its load is tried again from time to time. No change is kept for it. */
    PHASE_OUTDATED, /* It needs a reload, which is for the operator to order. */
    PHASE_GONE,     /* The source no longer has it. Our last copy, if any, is left as it was. */
    PHASE_AWAITED,  /* The user loads it, and then says so. */
    PHASE_STOPPED,  /* By the operator. This and the next last until it is started. */
    PHASE_REMOVED,  /* The same, but its rows are the user's again. */
    PHASE_COUNT
};

enum table_contents {
    CONTENTS_FOREIGN, /* Any rows in it are the user's. */
    CONTENTS_BEGUN,   /* Likewise, but no other source may take it. */
    CONTENTS_PARTIAL, /* They are part of a first copy. */
    CONTENTS_OURS,
};

/* How it gets its next load. */
enum table_method {
    METHOD_COPY,
    METHOD_REPAIR, /* Its rows are compared with the source's, and those that differ are replaced.
                    */
    METHOD_NONE,   /* They are taken as they are. This one lasts. */
};

/* Zeroed memory is an unknown table. */
struct table_life {
    enum table_phase phase;
    enum table_contents contents;
    /* What the log has for it up to here is accounted for, by a copy made or still to be made. */
    uint64_t position;
    enum table_method method;
};

/* In brackets, the position that comes with each. */
enum table_event {
    TABLE_LISTED,     /* The source has it. */
    TABLE_UNLISTED,   /* It does not [the snapshot's]. */
    TABLE_DOUBTED,    /* The log has something for it that rows cannot bring across [that one's]. */
    TABLE_GONE,       /* The log says that the source no longer has it [the notice's]. */
    TABLE_REJECTED,   /* It would not take a change, and the others go on [that one's]. */
    TABLE_ALTERED,    /* It has the shape of a transaction that is still to come [just before]. */
    TABLE_REBASED,    /* The stream goes on from elsewhere, so positions up to now mean nothing. */
    TABLE_REQUESTED,  /* The operator orders a reload. */
    TABLE_EXCHANGED,  /* The target's table of this name is not the one that we loaded. */
    TABLE_CHOSEN,     /* Its turn to be copied has come [the snapshot's]. */
    TABLE_ADVANCED,   /* A part of its copy is in. */
    TABLE_COPIED,     /* [The snapshot's.] */
    TABLE_REFUSED,    /* Its load cannot go on until somebody acts. */
    TABLE_RETRIED,    /* Somebody may have. */
    TABLE_JOINED,     /* The spill is no longer behind the main stream [the spill's]. */
    TABLE_REACHED,    /* The main stream has moved [its own]. */
    TABLE_DESELECTED, /* The subscription no longer covers it. */
    TABLE_AWAITED,    /* Its first load is the user's to make. */
    TABLE_WAIVED,     /* It is to have no load. */
    TABLE_FILLED,     /* The operator has loaded it, or orders a repair. */
    TABLE_INHERITED,  /* It has the source's rows, since it was the source until a move. */
    TABLE_STOPPED,    /* These three are the operator's too [the signal's]. */
    TABLE_REMOVED,
    TABLE_STARTED,
    TABLE_EVENT_COUNT
};

enum table_request {
    TABLE_LEAVE_ALONE,
    TABLE_FILL,    /* Copy into it, if it is empty. */
    TABLE_REFILL,  /* Go on with the partial copy, or empty it first. */
    TABLE_REPLACE, /* The old rows stay until the new ones are all there. */
    TABLE_REPAIR,
    TABLE_ACCEPT,
};

struct table_step {
    struct table_life life;
    enum table_request request;
};

struct table_rules {
    bool manual; /* The setting `reload = manual`. */
    /* PHASE_STOPPED or PHASE_REMOVED while the whole subscription is, and so any new table. */
    enum table_phase newcomers;
};

struct table_step table_step(struct table_life life, enum table_event event, uint64_t position,
                             struct table_rules rules);

/* Whether the operator has stopped or removed it. */
bool table_is_halted(enum table_phase phase);

/* Whether the main stream applies its changes. */
bool table_in_main_stream(enum table_phase phase);

/* Whether it takes a snapshot to go on. */
bool table_needs_copy(enum table_phase phase);

/* What users see: "inactive", "loading", "active" or "failed". */
const char *table_state_name(enum table_phase phase);

/* As stored. Parsing gives the first value for any other text. */
const char *table_phase_name(enum table_phase phase);
enum table_phase table_phase_parse(const char *name);
const char *table_contents_name(enum table_contents contents);
enum table_contents table_contents_parse(const char *name);
const char *table_method_name(enum table_method method);
enum table_method table_method_parse(const char *name);
