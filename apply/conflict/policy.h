/* What a subscription does about a change that the target will not take. */
#pragma once

#include "dataplane/message/log_format.h"

enum mode {
    MODE_ONE_WAY,
    MODE_TWO_WAY,
    MODE_PEERS
};

/* Which old values an update or a delete must find, beside the key. */
enum conflict_rule {
    RULE_KEY,
    RULE_CHANGED, /* Those that it changes. A delete changes all. */
    RULE_ALL
};

/* For a duplicate, a missing row, or one that fails the rule. */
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
    enum mode mode;
    enum conflict_rule rule;
    bool checks_keys; /* The foreign ones. */
};

/* As in tailrace.exceptions. */
#define REASON_DUPLICATE "duplicate"
#define REASON_NOT_FOUND "notfound"
#define REASON_CHECK_FAILED "checkfailed"
#define REASON_OLDER_VERSION "older_version"
#define REASON_ORPHAN "orphan"
#define REASON_OK_SQLSTATE "oksqlstate"
#define REASON_SQL_ERROR "sqlerror"
#define REASON_SKIPPED "skipped"

/* Whether a change that fails needs a closer look than it takes to stop. */
bool policy_needs_arbiter(const struct conflict_policy *policy);

/* Whether conflicts are a part of life, so that their cost matters. */
bool policy_expects_conflicts(const struct conflict_policy *policy);

/* As in tailrace.exceptions. Static. */
const char *policy_rule_name(const struct conflict_policy *policy);

/* `sqlstate` is "" for a statement that found no row. */
const char *policy_reason(enum change_kind kind, const char *sqlstate);

bool policy_is_conflict(const char *reason);

/* The reason under which the change is recorded and left out, or NULL if apply must stop. A
 * conflict that is to be forced gets here only once that has failed. */
const char *policy_excuse(const struct conflict_policy *policy, const char *reason,
                          const char *sqlstate);
