#include "apply/rejection.h"

#include "dataplane/base/lsn.h"
#include "dataplane/message/row.h"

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
                                    .change = step->kind,
                                    .position = step->position,
                                    .reason = "sqlerror"};
    const char *cause = event->error.text;
    const char *fix = "mend the cause on the target";
    if (event->wrong_count && step->kind == CHANGE_INSERT) {
        cause = "a trigger or rule on the target suppressed the row";
    } else if (event->wrong_count) {
        outcome.reason = "notfound";
        outcome.missing_row = copy_key(event);
        cause = "the target does not have the row, so something else has changed the table";
        fix = "put the row back on the target";
    } else if (strcmp(event->sqlstate, "23505") == 0) {
        outcome.reason = "duplicate";
        fix = "delete the target's conflicting row";
    } else if (pg_is_encoding_failure(event->sqlstate)) {
        fail(&outcome.error, ERROR_OPERATOR,
             "%s %s, committed on the source at " LSN_FORMAT
             ", has text that the target's encoding cannot hold: %s; replicate into a database "
             "with the source's encoding, %s, or add the table to `exclude`",
             verbs[step->kind], step->binding->label, LSN_PARTS(step->position), cause,
             step->binding->table->shape.encoding);
        return outcome;
    }
    fail(&outcome.error, ERROR_OPERATOR,
         "%s %s, committed on the source at " LSN_FORMAT
         ", cannot be applied: %s; %s (after SET session_replication_role = replica, so that no "
         "trigger fires), and apply will go on by itself; or `tailrace reload` the table",
         verbs[step->kind], step->binding->label, LSN_PARTS(step->position), cause, fix);
    return outcome;
}

void rejection_name_row(struct apply_outcome *rejection, struct pg *pg)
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
    if (!pg_set_encoding(pg, encoding, &ignored))
        return;
    g_autoptr(PGresult) shown =
        pg_query_fields(pg, sql->str, key->types, buffer_slice(&key->fields), &ignored);
    pg_set_encoding(pg, NULL, &ignored);
    if (shown == NULL)
        return;
    g_autofree char *values = encoding_to_utf8(encoding, PQgetvalue(shown, 0, 0));
    fail(&rejection->error, ERROR_OPERATOR, "%s. Key (%.200s)=%s", rejection->error.text,
         key->names, values);
}
