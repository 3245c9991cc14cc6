#include "apply/rejection.h"

#include "apply/conflict/policy.h"
#include "apply/conflict/record.h"
#include "dataplane/base/lsn.h"

enum {
    SHOWN_FIELD_LIMIT = 4096
};

/* The matched values are the statement's last parameters. Large ones are left out. */
static struct row_key copy_key(const struct agent_event *event)
{
    const struct statement *statement = event->step.statement;
    struct row_key key = {.types = g_array_new(FALSE, FALSE, sizeof(Oid))};
    GString *names = g_string_new(NULL);
    struct reader fields = reader_of(event->parameters);
    unsigned first = statement->types->len - statement->matched->len;
    for (unsigned index = 0; index < statement->types->len; index++) {
        struct slice field = pg_read_parameter(&fields);
        if (index < first || field.size > SHOWN_FIELD_LIMIT)
            continue;
        g_string_append_printf(names, "%s%s", names->len > 0 ? ", " : "",
                               (const char *)statement->matched->pdata[index - first]);
        g_array_append_val(key.types, g_array_index(statement->types, Oid, index));
        pg_put_parameter(&key.fields, field);
    }
    key.names = g_string_free(names, names->len == 0);
    return key;
}

struct apply_outcome rejection_describe(const struct agent_event *event)
{
    static const char *const verbs[] = {[CHANGE_INSERT] = "an insert into",
                                        [CHANGE_UPDATE] = "an update of",
                                        [CHANGE_DELETE] = "a delete from",
                                        [CHANGE_TRUNCATE] = "a truncate of"};
    const struct step *step = &event->step;
    struct apply_outcome outcome = {.kind = APPLY_REJECTED,
                                    .table = table_retain(step->binding->table),
                                    .position = step->position,
                                    .xid = step->change->xid,
                                    .commit_time = step->change->commit_time,
                                    .reason = event->reason != NULL
                                                  ? event->reason
                                                  : policy_reason(step->kind, event->sqlstate)};
    source_change_encode(step->change, &outcome.change);
    memcpy(outcome.sqlstate, event->sqlstate, sizeof outcome.sqlstate);
    const char *cause = agent_failure_cause(event);
    fail(&outcome.cause, ERROR_OPERATOR, "%s", cause);
    const char *fix = "mend the cause on the target";
    bool is_event = destination_takes_events(binding_destination(step->binding));
    g_autofree char *subject =
        is_event ? g_strdup_printf("a change to %s, for %s", step->binding->label,
                                   step->binding->target_label)
                 : g_strconcat(verbs[step->kind], " ", step->binding->label, NULL);
    if (strcmp(outcome.reason, REASON_NOT_FOUND) == 0) {
        outcome.missing_row = copy_key(event);
        fix = "put the row back on the target";
    } else if (strcmp(outcome.reason, REASON_CHECK_FAILED) == 0) {
        outcome.missing_row = copy_key(event);
        fix = "give the target's row those values";
    } else if (strcmp(outcome.reason, REASON_DUPLICATE) == 0 && !is_event) {
        fix = "delete the target's conflicting row";
    } else if (pg_is_encoding_failure(event->sqlstate)) {
        fail(&outcome.error, ERROR_OPERATOR,
             "%s, committed on the source at " LSN_FORMAT
             ", has text that the target's encoding cannot hold: %s; replicate into a database "
             "with the source's encoding, %s, or add the table to `exclude`",
             subject, LSN_PARTS(step->position), cause, step->binding->table->shape.encoding);
        return outcome;
    }
    fail(&outcome.error, ERROR_OPERATOR,
         "%s, committed on the source at " LSN_FORMAT
         ", cannot be applied: %s; %s (after SET session_replication_role = replica, so that no "
         "trigger fires), and apply will go on by itself; or `tailrace skip` the transaction%s",
         subject, LSN_PARTS(step->position), cause, fix,
         is_event ? "" : ", or `tailrace reload` the table");
    return outcome;
}

/* The values may be binary, so the target renders them. If it cannot, the error stays as it is. */
static void name_row(struct apply_outcome *rejection, struct pg *pg)
{
    const struct row_key *key = &rejection->missing_row;
    if (key->names == NULL)
        return;
    g_autoptr(GString) sql = g_string_new("SELECT left(ROW($1");
    for (unsigned number = 2; number <= key->types->len; number++)
        g_string_append_printf(sql, ", $%u", number);
    g_string_append(sql, ")::text, 300)");
    struct error ignored;
    const char *encoding = rejection->table->shape.encoding;
    g_autoptr(PGresult) shown =
        pg_query_fields(pg, sql->str, key->types, buffer_slice(&key->fields), encoding, &ignored);
    if (shown == NULL)
        return;
    g_autofree char *values = encoding_to_utf8(encoding, PQgetvalue(shown, 0, 0));
    fail(&rejection->error, ERROR_OPERATOR, "%s. Key (%.200s)=%s", rejection->error.text,
         key->names, values);
    fail(&rejection->cause, ERROR_OPERATOR, "%s. Key (%.200s)=%s", rejection->cause.text,
         key->names, values);
}

bool rejection_record(struct apply_outcome *rejection, struct pg *pg,
                      const struct progress_key *key, const char *rule, const char *state,
                      struct error *error)
{
    /* A target altered under us fails with a bare SQL error, and binding says it better. */
    g_autoptr(binding_handle) binding = NULL;
    if (binding_new(pg, rejection->table, false, &binding, &rejection->error) != FIT_GOOD) {
        rejection->cause = rejection->error;
        return true;
    }
    name_row(rejection, pg);
    struct source_change change = {.position = rejection->position,
                                   .xid = rejection->xid,
                                   .commit_time = rejection->commit_time};
    source_change_decode(buffer_slice(&rejection->change), &change);
    const struct exception exception = {key,
                                        &change,
                                        binding,
                                        rejection->reason,
                                        state,
                                        rejection->sqlstate,
                                        rejection->cause.text,
                                        rule,
                                        NULL};
    bool recorded = record_once(pg, &exception, error);
    table_release(change.table);
    return recorded;
}
