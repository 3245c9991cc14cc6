#include "apply/conflict/policy.h"

#include <glib.h>

bool policy_needs_arbiter(const struct conflict_policy *policy)
{
    return policy->mode != MODE_PEERS &&
           (policy->on_conflict != ON_CONFLICT_STOP || policy->on_error == ON_ERROR_RECORD ||
            policy->ok_sqlstates != NULL || policy->rule != RULE_KEY || policy->checks_keys);
}

bool policy_expects_conflicts(const struct conflict_policy *policy)
{
    return policy->mode != MODE_ONE_WAY || policy->checks_keys;
}

const char *policy_rule_name(const struct conflict_policy *policy)
{
    static const char *const names[] = {"key", "changed", "all"};
    return policy->mode == MODE_PEERS ? "version" : names[policy->rule];
}

const char *policy_reason(enum change_kind kind, const char *sqlstate)
{
    if (sqlstate[0] == '\0' && kind != CHANGE_INSERT)
        return REASON_NOT_FOUND;
    return strcmp(sqlstate, "23505") == 0 ? REASON_DUPLICATE : REASON_SQL_ERROR;
}

bool policy_is_conflict(const char *reason)
{
    return strcmp(reason, REASON_SQL_ERROR) != 0;
}

/* These say nothing about the row. Every later one would fail too, and be left out. */
static bool is_the_targets_fault(const char *sqlstate)
{
    static const char *const classes[] = {
        "0A", /* Features that are not supported. */
        "25", /* A read-only transaction. */
        "3F", /* A missing schema. */
        "42", /* Missing tables, columns and privileges. */
        "53", /* A full disk, or no memory. */
        "55", /* An object in the wrong state. */
        "58", /* Input and output. */
        "XX", /* Damage. */
    };
    for (size_t index = 0; index < G_N_ELEMENTS(classes); index++) {
        if (g_str_has_prefix(sqlstate, classes[index]))
            return true;
    }
    return false;
}

const char *policy_excuse(const struct conflict_policy *policy, const char *reason,
                          const char *sqlstate)
{
    bool conflict = policy_is_conflict(reason);
    if (conflict && (policy->on_conflict == ON_CONFLICT_IGNORE || policy->mode == MODE_TWO_WAY))
        return reason;
    if (policy->ok_sqlstates != NULL &&
        g_strv_contains((const char *const *)policy->ok_sqlstates, sqlstate))
        return REASON_OK_SQLSTATE;
    if (conflict && policy->on_conflict == ON_CONFLICT_STOP)
        return NULL;
    return policy->on_error == ON_ERROR_RECORD && !is_the_targets_fault(sqlstate) ? reason : NULL;
}
