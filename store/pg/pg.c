#include "store/pg/pg.h"

#include <poll.h>

#include "dataplane/base/lsn.h"
#include "store/pg/session.h"

enum {
    DELAY_MILLISECONDS = 2000
};

void pg_close(struct pg *pg)
{
    if (pg == NULL)
        return;
    PQfinish(pg->connection);
    g_clear_pointer(&pg->prepared, g_ptr_array_unref);
    g_free(pg->identity.search_path);
    g_free(pg);
}

PGconn *pg_connection(struct pg *pg)
{
    return pg->connection;
}

const struct database *pg_database(const struct pg *pg)
{
    return pg->database;
}

const struct pg_identity *pg_identity(const struct pg *pg)
{
    return &pg->identity;
}

const char *pg_sqlstate(const struct pg *pg)
{
    return pg->sqlstate;
}

static bool is_passing(const char *sqlstate)
{
    static const char *const prefixes[] = {
        "08",    /* Connection exceptions. */
        "40",    /* Deadlocks and serialization failures. */
        "57",    /* Shutdowns and cancellations. */
        "53300", /* Too many connections. */
        "55006", /* An object in use, such as a slot. */
        "55P03", /* A lock timeout. */
    };
    /* A protocol violation is how the server reports a malformed value. */
    if (strcmp(sqlstate, "08P01") == 0)
        return false;
    for (size_t index = 0; index < G_N_ELEMENTS(prefixes); index++) {
        if (g_str_has_prefix(sqlstate, prefixes[index]))
            return true;
    }
    return false;
}

static const char *session_encoding(const struct pg *pg)
{
    const char *encoding = PQparameterStatus(pg->connection, "client_encoding");
    return encoding != NULL ? encoding : pg->own_encoding;
}

static char *diagnostic(const PGresult *result, int field, const char *encoding)
{
    const char *text = PQresultErrorField(result, field);
    return text != NULL ? encoding_to_utf8(encoding, text) : NULL;
}

bool pg_fail(struct pg *pg, const PGresult *result, struct error *error)
{
    const char *encoding = pg->copy_encoding != NULL ? pg->copy_encoding : session_encoding(pg);
    return pg_fail_in(pg, result, encoding, error);
}

bool pg_fail_in(struct pg *pg, const PGresult *result, const char *encoding, struct error *error)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    g_strlcpy(pg->sqlstate, sqlstate != NULL ? sqlstate : "", sizeof pg->sqlstate);
    if (sqlstate == NULL)
        return fail(error, ERROR_UNAVAILABLE, "lost the connection to the database of node %s: %s",
                    pg->database->node, PQerrorMessage(pg->connection));
    g_autofree char *primary = diagnostic(result, PG_DIAG_MESSAGE_PRIMARY, encoding);
    g_autofree char *detail = diagnostic(result, PG_DIAG_MESSAGE_DETAIL, encoding);
    g_autofree char *hint = diagnostic(result, PG_DIAG_MESSAGE_HINT, encoding);
    /* What a catalog function says of an object that is dropped under it. */
    bool has_vanished = strcmp(sqlstate, "XX000") == 0 && primary != NULL &&
                        (g_str_has_prefix(primary, "could not open relation with OID") ||
                         g_str_has_prefix(primary, "cache lookup failed"));
    return fail(error, is_passing(sqlstate) || has_vanished ? ERROR_UNAVAILABLE : ERROR_OPERATOR,
                "the database of node %s says: %s%s%.300s%s%s (SQLSTATE %s)", pg->database->node,
                primary, detail != NULL ? ". " : "", detail != NULL ? detail : "",
                hint != NULL ? " Hint: " : "", hint != NULL ? hint : "", sqlstate);
}

bool pg_wait(struct pg *pg, short events, int timeout_milliseconds, struct error *error)
{
    struct pollfd watched[] = {
        {.fd = PQsocket(pg->connection), .events = events},
        {.fd = halt_descriptor(pg->database->halt), .events = POLLIN},
    };
    if (watched[0].fd < 0)
        return pg_fail(pg, NULL, error);
    int ready = poll(watched, G_N_ELEMENTS(watched), timeout_milliseconds);
    if (halt_raised(pg->database->halt))
        return fail(error, ERROR_UNAVAILABLE, "stopping");
    if (ready == 0)
        return fail(error, ERROR_UNAVAILABLE, "no answer in %d seconds",
                    timeout_milliseconds / 1000);
    return true;
}

static bool take_input(struct pg *pg, short events, struct error *error)
{
    while (!pg_wait(pg, events, pg->on_delay != NULL ? DELAY_MILLISECONDS : -1, error)) {
        if (pg->on_delay == NULL || PQsocket(pg->connection) < 0 || halt_raised(pg->database->halt))
            return false;
        pg->on_delay(pg->delay_context);
    }
    return PQconsumeInput(pg->connection) == 1 || pg_fail(pg, NULL, error);
}

static bool send_all(struct pg *pg, struct error *error)
{
    int unsent;
    while ((unsent = PQflush(pg->connection)) == 1) {
        if (!take_input(pg, POLLIN | POLLOUT, error))
            return false;
    }
    return unsent == 0 || pg_fail(pg, NULL, error);
}

static bool await_result(struct pg *pg, struct error *error)
{
    while (PQisBusy(pg->connection)) {
        if (!take_input(pg, POLLIN, error))
            return false;
    }
    return true;
}

static bool begins_copy(const PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);
    return status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH;
}

/* After a failure, reads on until the connection is ready again or is lost. The first failure
 * stays the one that is reported. */
static void discard_results(struct pg *pg)
{
    char sqlstate[sizeof pg->sqlstate];
    memcpy(sqlstate, pg->sqlstate, sizeof sqlstate);
    struct error later;
    while (await_result(pg, &later)) {
        g_autoptr(PGresult) result = PQgetResult(pg->connection);
        if (result == NULL || begins_copy(result))
            break;
    }
    memcpy(pg->sqlstate, sqlstate, sizeof sqlstate);
}

/* Reads every result, so that the connection is ready again, and returns the last. */
static PGresult *collect(struct pg *pg, struct error *error)
{
    g_autoptr(PGresult) last = NULL;
    if (!send_all(pg, error))
        return NULL;
    while (last == NULL || !begins_copy(last)) {
        if (!await_result(pg, error))
            return NULL;
        PGresult *result = PQgetResult(pg->connection);
        if (result == NULL)
            break;
        PQclear(last);
        last = result;
        if (PQresultStatus(result) == PGRES_FATAL_ERROR) {
            pg_fail(pg, result, error);
            discard_results(pg);
            return NULL;
        }
    }
    if (last == NULL)
        pg_fail(pg, NULL, error);
    return g_steal_pointer(&last);
}

/* `sent` is what libpq answered to the sending. */
static PGresult *finish(struct pg *pg, int sent, struct error *error)
{
    pg->sqlstate[0] = '\0';
    pg->copy_encoding = NULL;
    if (sent == 1)
        return collect(pg, error);
    pg_fail(pg, NULL, error);
    return NULL;
}

static int count_arguments(const char *const *arguments)
{
    return arguments != NULL ? (int)g_strv_length((char **)arguments) : 0;
}

static PGresult *query(struct pg *pg, const char *sql, const char *const *arguments, bool binary,
                       struct error *error)
{
    int count = count_arguments(arguments);
    int sent = count == 0 && !binary ? PQsendQuery(pg->connection, sql)
                                     : PQsendQueryParams(pg->connection, sql, count, NULL,
                                                         arguments, NULL, NULL, binary);
    return finish(pg, sent, error);
}

PGresult *pg_query_often(struct pg *pg, const char *sql, const char *const *arguments,
                         struct error *error)
{
    if (pg->prepared == NULL)
        pg->prepared = g_ptr_array_new();
    unsigned number = 0;
    bool known = g_ptr_array_find(pg->prepared, sql, &number);
    g_autofree char *name = g_strdup_printf("often%u", known ? number : pg->prepared->len);
    if (!known) {
        g_autoptr(PGresult) prepared =
            finish(pg, PQsendPrepare(pg->connection, name, sql, 0, NULL), error);
        if (prepared == NULL)
            return NULL;
        g_ptr_array_add(pg->prepared, (char *)sql);
    }
    int sent = PQsendQueryPrepared(pg->connection, name, count_arguments(arguments), arguments,
                                   NULL, NULL, 0);
    return finish(pg, sent, error);
}

PGresult *pg_query(struct pg *pg, const char *sql, const char *const *arguments,
                   struct error *error)
{
    return query(pg, sql, arguments, false, error);
}

PGresult *pg_query_binary(struct pg *pg, const char *sql, const char *const *arguments,
                          struct error *error)
{
    return query(pg, sql, arguments, true, error);
}

static bool prepare(struct pg *pg, const char *name, const char *sql, const GArray *types,
                    struct error *error)
{
    int sent = PQsendPrepare(pg->connection, name, sql, (int)types->len, (const Oid *)types->data);
    g_autoptr(PGresult) result = finish(pg, sent, error);
    return result != NULL;
}

/* The statement has a name, since a change of encoding would drop one without. In a transaction
 * that has failed, both are put right by its end and by the next call. */
PGresult *pg_query_fields(struct pg *pg, const char *sql, const GArray *types, struct slice fields,
                          const char *encoding, struct error *error)
{
    g_autofree const char **values = g_new(const char *, types->len);
    g_autofree int *lengths = g_new(int, types->len);
    g_autofree int *formats = g_new(int, types->len);
    pg_point_at_fields(fields, types->len, values, lengths, formats);
    if (encoding == NULL || strcmp(encoding, pg->own_encoding) == 0)
        return finish(pg,
                      PQsendQueryParams(pg->connection, sql, (int)types->len,
                                        (const Oid *)types->data, values, lengths, formats, 0),
                      error);
    if (pg->has_fields_statement && !pg_run(pg, "DEALLOCATE fields", NULL, error))
        return NULL;
    pg->has_fields_statement = prepare(pg, "fields", sql, types, error);
    if (!pg->has_fields_statement || !pg_set_encoding(pg, encoding, error))
        return NULL;
    PGresult *result = finish(
        pg,
        PQsendQueryPrepared(pg->connection, "fields", (int)types->len, values, lengths, formats, 0),
        error);
    struct error ignored;
    pg_set_encoding(pg, NULL, &ignored);
    return result;
}

void pg_point_at_fields(struct slice fields, size_t count, const char **values, int *lengths,
                        int *formats)
{
    struct reader reader = reader_of(fields);
    for (size_t index = 0; index < count; index++) {
        struct slice field = pg_read_parameter(&reader);
        bool null = field_word(field) == FIELD_NULL;
        values[index] = null ? NULL : (const char *)field.bytes + FIELD_WORD_SIZE;
        lengths[index] = (int)(field.size - FIELD_WORD_SIZE);
        /* Even a null is refused in binary if its type has no binary form. */
        formats[index] = !null && !field_is_text(field);
    }
}

void pg_watch_delays(struct pg *pg, void (*on_delay)(void *context), void *context)
{
    pg->on_delay = on_delay;
    pg->delay_context = context;
}

bool pg_run(struct pg *pg, const char *sql, const char *const *arguments, struct error *error)
{
    g_autoptr(PGresult) result = pg_query(pg, sql, arguments, error);
    return result != NULL;
}

bool pg_run_often(struct pg *pg, const char *sql, const char *const *arguments, struct error *error)
{
    g_autoptr(PGresult) result = pg_query_often(pg, sql, arguments, error);
    return result != NULL;
}

bool pg_try(struct pg *pg, const char *sql, struct error *error)
{
    if (PQtransactionStatus(pg->connection) == PQTRANS_IDLE)
        return pg_run(pg, sql, NULL, error);
    /* The server runs no part of a text that has a syntax error. */
    if (!pg_run(pg, "SAVEPOINT try", NULL, error))
        return false;
    g_autofree char *guarded = g_strconcat(sql, "; RELEASE try", NULL);
    if (pg_run(pg, guarded, NULL, error))
        return true;
    char sqlstate[sizeof pg->sqlstate];
    struct error later; /* The next statement meets it. */
    memcpy(sqlstate, pg->sqlstate, sizeof sqlstate);
    pg_run(pg, "ROLLBACK TO try; RELEASE try", NULL, &later);
    memcpy(pg->sqlstate, sqlstate, sizeof sqlstate);
    return false;
}

bool pg_run_briefly(struct pg *pg, const char *sql, struct error *error)
{
    g_autofree char *bounded = g_strconcat("SET LOCAL lock_timeout = '500ms'; ", sql, NULL);
    if (pg_run(pg, bounded, NULL, error))
        return true;
    if (strcmp(pg->sqlstate, "55P03") == 0)
        fail(error, ERROR_UNAVAILABLE,
             "another transaction holds a lock that it needs; let that one end, or end it");
    return false;
}

char *pg_value(struct pg *pg, const char *sql, const char *const *arguments, struct error *error)
{
    g_autoptr(PGresult) result = pg_query(pg, sql, arguments, error);
    if (result == NULL)
        return NULL;
    return g_strdup(PQntuples(result) > 0 ? PQgetvalue(result, 0, 0) : "");
}

bool pg_position(struct pg *pg, const char *sql, const char *const *arguments, uint64_t *position,
                 struct error *error)
{
    g_autofree char *text = pg_value(pg, sql, arguments, error);
    *position = text != NULL ? lsn_parse(text) : 0;
    return text != NULL;
}

const char *pg_own_encoding(const struct pg *pg)
{
    return pg->own_encoding;
}

char *pg_storable_text(const struct pg *pg, const char *text)
{
    return encoding_escape(text, !encoding_holds(pg->identity.encoding, text));
}

bool pg_set_encoding(struct pg *pg, const char *encoding, struct error *error)
{
    encoding = encoding != NULL ? encoding : pg->own_encoding;
    if (strcmp(encoding, session_encoding(pg)) == 0)
        return true;
    g_autofree char *sql = g_strdup_printf("SET client_encoding = '%s'", encoding);
    return pg_run(pg, sql, NULL, error);
}

/* The server converts the whole string before it runs any of it, so `sql` is in the old encoding.
 */
bool pg_copy_begin(struct pg *pg, const char *sql, const char *encoding, struct error *error)
{
    if (strcmp(encoding, session_encoding(pg)) == 0)
        return pg_run(pg, sql, NULL, error);
    g_autofree char *both = g_strdup_printf("SET client_encoding = '%s'; %s", encoding, sql);
    int sent = PQsendQuery(pg->connection, both);
    pg->sqlstate[0] = '\0';
    pg->copy_encoding = encoding;
    g_autoptr(PGresult) begun = sent == 1 ? collect(pg, error) : finish(pg, sent, error);
    return begun != NULL;
}

static PGresult *finish_copy(struct pg *pg, struct error *error)
{
    g_autoptr(PGresult) result = collect(pg, error);
    bool restored =
        result != NULL && (pg->copy_encoding == NULL || pg_set_encoding(pg, NULL, error));
    return restored ? g_steal_pointer(&result) : NULL;
}

bool pg_copy_read(struct pg *pg, struct buffer *buffer, size_t enough, bool *done,
                  struct error *error)
{
    *done = false;
    while (buffer->size < enough) {
        char *row = NULL;
        int size = PQgetCopyData(pg->connection, &row, 1);
        if (size < 0) {
            g_autoptr(PGresult) result = finish_copy(pg, error);
            *done = true;
            return result != NULL;
        }
        put_bytes(buffer, row, (size_t)size);
        PQfreemem(row);
        if (size == 0 && !take_input(pg, POLLIN, error))
            return false;
    }
    return true;
}

bool pg_copy_write(struct pg *pg, struct slice bytes, struct error *error)
{
    if (PQputCopyData(pg->connection, (const char *)bytes.bytes, (int)bytes.size) != 1)
        return pg_fail(pg, NULL, error);
    return send_all(pg, error);
}

bool pg_copy_end(struct pg *pg, uint64_t *rows, struct error *error)
{
    if (PQputCopyEnd(pg->connection, NULL) != 1)
        return pg_fail(pg, NULL, error);
    g_autoptr(PGresult) result = finish_copy(pg, error);
    if (result != NULL)
        *rows = pg_row_count(result);
    return result != NULL;
}
