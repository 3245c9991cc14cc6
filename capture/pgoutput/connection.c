#include "capture/pgoutput/connection.h"

#include "capture/slot.h"
#include "dataplane/base/lsn.h"
#include "dataplane/value/text.h"

enum {
    STATUS_SIZE = 34
};

/* A name is a word, or any text in double quotes; the server ignores case in both. */
static bool names_standby(const char *names, const char *application)
{
    g_autoptr(GRegex) token =
        g_regex_new("\"((?:[^\"]|\"\")*)\"|([^\\s,()\"]+)", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(token, names, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *name = g_match_info_fetch(match, g_match_info_get_match_count(match) - 1);
        if (strcmp(name, "*") == 0 || g_ascii_strcasecmp(name, application) == 0)
            return true;
    }
    return false;
}

/* The connection string's own, if it has one. */
static char *application_name(const struct database *database)
{
    char *name = NULL;
    PQconninfoOption *options = PQconninfoParse(database->connection_string, NULL);
    for (const PQconninfoOption *option = options; option != NULL && option->keyword != NULL;
         option++) {
        if (strcmp(option->keyword, "application_name") == 0)
            name = g_strdup(option->val);
    }
    PQconninfoFree(options);
    return name != NULL ? name : g_strdup_printf("tailrace %s " LOGICAL_PURPOSE, database->node);
}

bool logical_check_not_synchronous(struct pg *pg, struct error *error)
{
    g_autofree char *names = pg_value(pg, "SHOW synchronous_standby_names", NULL, error);
    g_autofree char *application = application_name(pg_database(pg));
    if (names == NULL)
        return false;
    return !names_standby(names, application) ||
           fail(error, ERROR_OPERATOR,
                "the source's synchronous_standby_names (%s) matches Tailrace's connection \"%s\", "
                "which pgoutput would make a synchronous standby; list the real standbys there by "
                "name",
                names, application);
}

bool logical_check_slot(struct pg *pg, const struct log_plan *plan, uint64_t *confirmed,
                        struct error *error)
{
    /* The configuration and set-up allow only letters, digits and _ in its name. By JSON, since
     * other causes of invalidation than lost WAL show only from version 17. */
    g_autofree char *sql = g_strdup_printf(
        "SELECT confirmed_flush_lsn, plugin = 'pgoutput' AND database = current_database()"
        " AND NOT temporary AND NOT two_phase, wal_status = 'lost' OR restart_lsn IS NULL"
        " OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL"
        " FROM pg_replication_slots s WHERE slot_name = '%s'",
        plan->slot);
    g_autoptr(PGresult) slot = pg_query(pg, sql, NULL, error);
    *confirmed = 0;
    if (PQntuples(slot) == 0)
        return slot != NULL;
    if (!pg_flag(slot, 0, 1))
        return fail(error, ERROR_OPERATOR,
                    "the replication slot %s is not a lasting pgoutput slot of this database, "
                    "without two_phase; make one there with SELECT "
                    "pg_create_logical_replication_slot('NAME', 'pgoutput');",
                    plan->slot);
    if (pg_flag(slot, 0, 2))
        return true;
    *confirmed = lsn_parse(PQgetvalue(slot, 0, 0));
    return *confirmed != 0 || fail(error, ERROR_UNAVAILABLE,
                                   "the replication slot %s is still being made", plan->slot);
}

bool logical_open(struct logical *logical, const struct database *database, struct error *error)
{
    *logical =
        (struct logical){.pg = pg_connect(database, PG_MODE_LOGICAL, LOGICAL_PURPOSE, error)};
    /* We answer at least once a second, which a very short timeout would not allow for. */
    if (logical->pg == NULL || !pg_run(logical->pg, "SET wal_sender_timeout = '1min'", NULL, error))
        return false;
    g_autoptr(PGresult) system = pg_query(logical->pg, "IDENTIFY_SYSTEM", NULL, error);
    if (system == NULL)
        return false;
    logical->timeline = (uint32_t)pg_number(system, 0, 1);
    logical->flushed = lsn_parse(PQgetvalue(system, 0, 2));
    return true;
}

/* As pgoutput takes it, and fit to stand between single quotes. For g_free. */
static char *publication_names(const struct log_plan *plan)
{
    GString *names = g_string_new(NULL);
    sql_append_identifier(names, plan->publication);
    g_string_replace(names, "'", "''", 0);
    return g_string_free(names, FALSE);
}

/* Values travel in the database's own encoding. */
bool logical_prepare(struct logical *logical, const struct log_plan *plan, uint64_t *confirmed,
                     struct error *error)
{
    struct pg *pg = logical->pg;
    return logical_check_not_synchronous(pg, error) && slot_restore(pg, plan, error) &&
           logical_check_slot(pg, plan, confirmed, error) &&
           (*confirmed != 0 ||
            fail(error, ERROR_UNAVAILABLE, "the replication slot %s was lost", plan->slot)) &&
           pg_set_encoding(pg, pg_identity(pg)->encoding, error);
}

/* A server that has run since that commit cannot have been restored, and is spared the decoding. */
bool logical_find_fork(struct logical *logical, const struct log_plan *plan, uint64_t confirmed,
                       struct anchor anchor, bool *forked, struct error *error)
{
    g_autofree char *names = publication_names(plan);
    g_autofree char *time = value_time_text(anchor.time);
    g_autofree char *sql = g_strdup_printf(
        "SELECT CASE WHEN pg_postmaster_start_time() > '%1$s' THEN coalesce((SELECT data FROM"
        " pg_logical_slot_peek_binary_changes('%2$s', '%3$s', NULL, 'proto_version', '1',"
        " 'publication_names', '%4$s', 'messages', 'true')"
        " WHERE get_byte(data, 0) = %5$d AND lsn <= '%3$s' ORDER BY lsn DESC LIMIT 1), '') END",
        time, plan->slot, lsn_text(anchor.position).text, names, PGOUTPUT_COMMIT);
    g_autoptr(PGresult) last = pg_query(logical->pg, sql, NULL, error);
    if (last == NULL || PQgetisnull(last, 0, 0))
        return last != NULL;
    size_t size = 0;
    uint8_t *bytes = PQunescapeBytea((const uint8_t *)PQgetvalue(last, 0, 0), &size);
    struct pgoutput_message commit;
    bool parsed = size == 0 || pgoutput_parse((struct slice){bytes, size}, &commit, error);
    if (parsed)
        *forked =
            size == 0 ? anchor.restart >= confirmed : commit.transaction.commit_time != anchor.time;
    PQfreemem(bytes);
    return parsed;
}

bool logical_start(struct logical *logical, const struct log_plan *plan, uint64_t position,
                   struct error *error)
{
    g_autofree char *names = publication_names(plan);
    g_autofree char *command =
        g_strdup_printf("START_REPLICATION SLOT \"%s\" LOGICAL " LSN_FORMAT
                        " (proto_version '1', publication_names '%s', messages 'true')",
                        plan->slot, LSN_PARTS(position), names);
    return pg_run(logical->pg, command, NULL, error);
}

void logical_close(struct logical *logical)
{
    g_clear_pointer(&logical->frame, PQfreemem);
    g_clear_pointer(&logical->pg, pg_close);
}

static bool flush(struct logical *logical, struct error *error)
{
    int unsent = PQflush(pg_connection(logical->pg));
    logical->unsent = unsent == 1;
    return unsent >= 0 || pg_fail(logical->pg, NULL, error);
}

static bool fail_ended(struct logical *logical, struct error *error)
{
    PGconn *connection = pg_connection(logical->pg);
    g_autoptr(PGresult) result = PQisBusy(connection) ? NULL : PQgetResult(connection);
    if (PQresultErrorField(result, PG_DIAG_SQLSTATE) == NULL)
        return fail(error, ERROR_UNAVAILABLE, "the database of node %s ended its logical stream",
                    pg_database(logical->pg)->node);
    pg_fail(logical->pg, result, error);
    /* It decodes with the catalogs of each change's time, so this one will not go away. */
    if (strcmp(pg_sqlstate(logical->pg), "42704") == 0)
        fail(error, ERROR_OPERATOR, "%s; the log has changes from a time without it, so %s",
             error->text, FIX_START_COLD);
    return false;
}

bool logical_receive(struct logical *logical, struct pgoutput_frame *frame, bool *got,
                     struct error *error)
{
    PGconn *connection = pg_connection(logical->pg);
    g_clear_pointer(&logical->frame, PQfreemem);
    if (logical->unsent && !flush(logical, error))
        return false;
    int size = PQgetCopyData(connection, &logical->frame, 1);
    if (size == 0 && PQconsumeInput(connection) != 1)
        return pg_fail(logical->pg, NULL, error);
    if (size == 0)
        size = PQgetCopyData(connection, &logical->frame, 1);
    *got = size > 0;
    if (size < 0)
        return fail_ended(logical, error);
    return size == 0 ||
           pgoutput_parse_frame((struct slice){(const uint8_t *)logical->frame, (size_t)size},
                                frame, error);
}

bool logical_confirm(struct logical *logical, uint64_t position, struct error *error)
{
    /* Written, flushed and applied; then a clock, which may be 0, and no wish for a reply. */
    uint8_t status[STATUS_SIZE] = {'r'};
    for (size_t field = 0; field < 3; field++)
        store_be64(status + 1 + field * sizeof position, position);
    if (PQputCopyData(pg_connection(logical->pg), (const char *)status, sizeof status) < 0)
        return pg_fail(logical->pg, NULL, error);
    return flush(logical, error);
}

void logical_rest(const struct logical *logical, struct rest *rest)
{
    rest_watch(rest, PQsocket(pg_connection(logical->pg)),
               logical->unsent ? POLLIN | POLLOUT : POLLIN);
}
