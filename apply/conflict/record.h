/* The statement that puts a change on record in tailrace.exceptions, with the target's own row. */
#pragma once

#include "apply/plan/source_change.h"
#include "apply/plan/statement.h"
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
};

/* Each is tried if the one before has failed, since the values may be the very thing that the
 * target refuses. */
enum record_form {
    RECORD_BY_TARGET,   /* The target renders the rows, as it does its own. */
    RECORD_BY_TEXTS,    /* We do, each value as a string. */
    RECORD_AT_ALL_COST, /* Likewise, in ASCII, and without the target's row. */
    RECORD_FORM_COUNT
};

/* For `statement_free`. Appends its parameters. */
struct statement *record_compose(const struct exception *exception, enum record_form form,
                                 struct buffer *parameters);

/* Records it in a transaction of its own, unless it is on record already. Blocks. */
bool record_once(struct pg *pg, const struct exception *exception, struct error *error);
