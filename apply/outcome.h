/* Why a run of apply has ended. */
#pragma once

#include <glib.h>

#include "dataplane/message/log_format.h"
#include "dataplane/message/table.h"

enum apply_outcome_kind {
    APPLY_INTERRUPTED,
    APPLY_FAILED,   /* See the error. */
    APPLY_REJECTED, /* The target would not take one change. */
    APPLY_UNBOUND,  /* A change for a table that the owner gave no binding for. */
    APPLY_NOTICES,  /* A transaction that has some. */
    APPLY_GAP,      /* The queue lacks what comes next. The error says what. */
};

struct notice {
    enum change_kind kind;
    struct table *table;
    char *reason;
};

/* The values by which a row was looked for. */
struct row_key {
    char *names;   /* As "id, site". NULL if there is no key to show. */
    GArray *types; /* Of the target's type OIDs. */
    struct buffer fields;
};

/* Owns all that it points to. Zeroed memory is an interruption. */
struct apply_outcome {
    enum apply_outcome_kind kind;
    struct error error;
    uint64_t position;   /* Of the transaction at fault, or 0. */
    struct table *table; /* For APPLY_REJECTED and APPLY_UNBOUND. */
    GPtrArray *notices;  /* For APPLY_NOTICES: all of that transaction's, in order. */
    bool has_signals;
    bool has_alterations;
    bool skipped; /* That one was to be. */
    /* Its version, if it has CHANGE_RECAPTURED. Apply halts there until its position is moved on.
     */
    uint64_t recaptured_at;

    /* For APPLY_REJECTED. */
    struct buffer change; /* As source_change_encode gives it. */
    uint32_t xid;         /* For APPLY_NOTICES too. */
    uint64_t version;     /* Only for that. */
    int64_t commit_time;
    struct error cause; /* The part of the error that is the target's own. */
    char sqlstate[6];
    const char *reason; /* As in tailrace.exceptions. Static. */
    struct row_key missing_row;
};

/* Takes over the table, and copies the reason. */
void apply_outcome_add_notice(struct apply_outcome *outcome, enum change_kind kind,
                              struct table *table, const char *reason);

void apply_outcome_clear(struct apply_outcome *outcome);

/* Clears `to` first, and leaves `from` cleared. */
void apply_outcome_move(struct apply_outcome *to, struct apply_outcome *from);
