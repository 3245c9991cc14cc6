/* The statement that puts a change on record in tailrace.exceptions, with the target's own row. */
#pragma once

#include "apply/plan/batch.h"
#include "store/control/exceptions.h"

/* All borrowed. */
struct exception {
    const struct progress_key *key;
    const struct source_change *change;
    const struct binding *binding; /* May be NULL. */
    const char *reason;
    const char *state;
    const char *sqlstate; /* May be "". */
    const char *message;
    const char *rule;
    const char *target_row; /* As JSON; NULL to have it looked up. */
};

/* Each is tried if the one before has failed, since the values may be the very thing that the
 * target refuses. */
enum record_form {
    RECORD_BY_TARGET,   /* The target renders the rows, as it does its own. */
    RECORD_BY_TEXTS,    /* We do, each value as a string. */
    RECORD_AT_ALL_COST, /* Likewise, in ASCII, and without the target's row. */
    RECORD_FORM_COUNT
};

/* Prepares the statements of one connection's records. */
struct recorder;

/* Their names begin with the letter. */
struct recorder *recorder_new(char letter);
void recorder_free(struct recorder *recorder);

/* Adds a step that has no binding. */
void recorder_add(struct recorder *recorder, const struct exception *exception,
                  enum record_form form, struct batch *batch);

/* Records it in a transaction of its own, unless it is on record already. Blocks. */
bool record_once(struct pg *pg, const struct exception *exception, struct error *error);

/* Records it in the caller's transaction. Blocks. */
bool record_within(struct pg *pg, const struct exception *exception, struct error *error);
