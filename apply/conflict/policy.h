/* What a subscription does about a change that the target will not take. */
#pragma once

#include "dataplane/message/log_format.h"

/* For a duplicate or a missing row. */
enum on_conflict {
    ON_CONFLICT_STOP,
    ON_CONFLICT_IGNORE,
    ON_CONFLICT_FORCE
};

/* For any other error on a row. */
enum on_error {
    ON_ERROR_STOP,
    ON_ERROR_STOP_TABLE, /* This also decides what a conflict stops. */
    ON_ERROR_RECORD
};

/* Zeroed memory stops at everything. */
struct conflict_policy {
    enum on_conflict on_conflict;
    enum on_error on_error;
    char **ok_sqlstates; /* Ends with NULL. May be NULL. */
};

/* As in tailrace.exceptions. */
#define REASON_DUPLICATE "duplicate"
#define REASON_NOT_FOUND "notfound"
#define REASON_OK_SQLSTATE "oksqlstate"
#define REASON_SQL_ERROR "sqlerror"
#define REASON_SKIPPED "skipped"

/* Whether apply can ever go on past a change. */
bool policy_is_lenient(const struct conflict_policy *policy);

/* `sqlstate` is "" for a statement that found no row. */
const char *policy_reason(enum change_kind kind, const char *sqlstate);

bool policy_is_conflict(const char *reason);

/* The reason under which the change is recorded and left out, or NULL if apply must stop. A
 * conflict that is to be forced gets here only once that has failed. */
const char *policy_excuse(const struct conflict_policy *policy, const char *reason,
                          const char *sqlstate);
