#include "apply/agent/pipeline.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dataplane/runtime/thread.h"

enum {
    /* Per poll. */
    REQUEST_BURST = 256,
    RESULT_BURST = 1024,
    BYTE_BURST = 256 << 10,
    /* Without blocking, libpq moves the rest of its buffer down after every partial write, which
     * takes quadratic time. A statement larger than this is sent by a thread that may block. */
    LARGE_REQUEST_SIZE = 2 << 20,
    /* Nor does it ever shrink that buffer. */
    HUGE_REQUEST_SIZE = 24 << 20,
    COPY_CHUNK_SIZE = 64 << 10,
};

/* In all but the first, one request is held, and no other can be sent. */
enum phase {
    PHASE_FLOWING,
    PHASE_BEFORE_COURIER,
    PHASE_COURIER,
    /* libpq allows no COPY in a pipeline, and leaves one only when all is answered. */
    PHASE_BEFORE_COPY,
    PHASE_COPY_ASKED,
    PHASE_COPYING,
    PHASE_AFTER_COPY,
};

enum awaited_kind {
    AWAIT_PREPARE,
    AWAIT_RESULT,
    AWAIT_SYNC,
};

struct awaited {
    enum awaited_kind kind;
    struct request request;
    const char *encoding; /* The session's, when the answer is made. */
};

struct pipeline {
    struct pg *pg;
    PGconn *connection;
    int socket;
    GHashTable *prepared;
    struct statement *set_encoding;
    const char *encoding; /* The session's, after all that was sent. */

    enum phase phase;
    struct request held;
    /* Until the courier has raised `delivered`, the pipeline is its alone. */
    struct thread courier;
    struct halt *delivered;

    GArray *awaited;
    unsigned next_awaited;
    unsigned queued_requests; /* These two: since libpq's buffer was last empty. */
    size_t queued_bytes;
    bool unflushed;
    bool broken; /* libpq refused to queue something. */
    bool inflated;
    bool failed;
    struct pipeline_failure failure;

    /* libpq's three arrays, for that many parameters. */
    unsigned capacity;
    const char **values;
    int *lengths;
    int *formats;
};

struct pipeline *pipeline_new(struct pg *pg, struct error *error)
{
    if (PQenterPipelineMode(pg_connection(pg)) != 1) {
        pg_fail(pg, NULL, error);
        pg_close(pg);
        return NULL;
    }
    struct pipeline *pipeline = g_new0(struct pipeline, 1);
    pipeline->pg = pg;
    pipeline->connection = pg_connection(pg);
    /* A copy, because libpq closes its own on an error, and the number may then be reused. */
    pipeline->socket = fcntl(PQsocket(pipeline->connection), F_DUPFD_CLOEXEC, 0);
    pipeline->broken = pipeline->socket < 0;
    pipeline->prepared = g_hash_table_new(NULL, NULL);
    pipeline->set_encoding =
        statement_new("encoding", "SELECT pg_catalog.set_config('client_encoding', $1, true)",
                      (const Oid[]){TEXT_TYPE, 0});
    pipeline->encoding = pg_own_encoding(pg);
    pipeline->awaited = g_array_new(FALSE, FALSE, sizeof(struct awaited));
    return pipeline;
}

static void dismiss_courier(struct pipeline *pipeline)
{
    thread_join(&pipeline->courier);
    g_clear_pointer(&pipeline->delivered, halt_free);
}

void pipeline_free(struct pipeline *pipeline)
{
    if (pipeline->phase == PHASE_COURIER)
        shutdown(pipeline->socket, SHUT_RDWR); /* Ends the courier's wait. */
    dismiss_courier(pipeline);
    pg_close(pipeline->pg);
    close(pipeline->socket);
    g_hash_table_unref(pipeline->prepared);
    statement_free(pipeline->set_encoding);
    g_array_unref(pipeline->awaited);
    g_free((void *)pipeline->values);
    g_free(pipeline->lengths);
    g_free(pipeline->formats);
    g_free(pipeline);
}

/* ---- Sending ---- */

static void note_queued(struct pipeline *pipeline, int answer, size_t size)
{
    pipeline->broken |= answer != 1;
    pipeline->unflushed = true;
    pipeline->queued_requests++;
    pipeline->queued_bytes += size;
}

static void expect(struct pipeline *pipeline, int answer, enum awaited_kind kind,
                   struct request request)
{
    note_queued(pipeline, answer, request.parameters.size);
    struct awaited awaited = {kind, request, pipeline->encoding};
    g_array_append_val(pipeline->awaited, awaited);
}

static void flush(struct pipeline *pipeline)
{
    int unsent = pipeline->unflushed ? PQflush(pipeline->connection) : 0;
    pipeline->broken |= unsent < 0;
    pipeline->unflushed = unsent > 0;
    if (!pipeline->unflushed) {
        pipeline->queued_requests = 0;
        pipeline->queued_bytes = 0;
    }
}

/* One without a name takes the place of the last such. */
static void send_prepare(struct pipeline *pipeline, const struct statement *statement, unsigned tag)
{
    expect(pipeline,
           PQsendPrepare(pipeline->connection, statement->name, statement->sql,
                         (int)statement->types->len, (const Oid *)statement->types->data),
           AWAIT_PREPARE, (struct request){statement, {0}, ANY_ROW_COUNT, tag, NULL});
    if (statement->name[0] != '\0')
        g_hash_table_add(pipeline->prepared, (void *)statement);
}

/* SQL is in the session's own encoding, and rows are in their source's, so that the server converts
 * them only if it must. */
static void send_encoding(struct pipeline *pipeline, const char *encoding, unsigned tag)
{
    encoding = encoding != NULL ? encoding : pg_own_encoding(pipeline->pg);
    if (encoding == pipeline->encoding || strcmp(encoding, pipeline->encoding) == 0)
        return;
    const struct statement *statement = pipeline->set_encoding;
    if (!g_hash_table_contains(pipeline->prepared, statement))
        send_prepare(pipeline, statement, tag);
    expect(pipeline,
           PQsendQueryPrepared(pipeline->connection, statement->name, 1, &encoding, NULL, NULL, 0),
           AWAIT_RESULT, (struct request){statement, {0}, ANY_ROW_COUNT, tag, NULL});
    pipeline->encoding = encoding;
}

static void send_parameters(struct pipeline *pipeline, struct request request)
{
    unsigned count = request.statement->types->len;
    if (count > pipeline->capacity) {
        pipeline->capacity = count;
        pipeline->values = g_renew(const char *, (void *)pipeline->values, count);
        pipeline->lengths = g_renew(int, pipeline->lengths, count);
        pipeline->formats = g_renew(int, pipeline->formats, count);
    }
    pg_point_at_fields(request.parameters, count, pipeline->values, pipeline->lengths,
                       pipeline->formats);
    expect(pipeline,
           PQsendQueryPrepared(pipeline->connection, request.statement->name, (int)count,
                               pipeline->values, pipeline->lengths, pipeline->formats,
                               request.answer != NULL),
           AWAIT_RESULT, request);
}

bool pipeline_has_room(const struct pipeline *pipeline)
{
    return pipeline->phase == PHASE_FLOWING && pipeline->queued_requests < REQUEST_BURST &&
           pipeline->queued_bytes < BYTE_BURST;
}

void pipeline_send(struct pipeline *pipeline, struct request request)
{
    const struct statement *statement = request.statement;
    if (!g_hash_table_contains(pipeline->prepared, statement)) {
        send_encoding(pipeline, NULL, request.tag);
        send_prepare(pipeline, statement, request.tag);
    }
    send_encoding(pipeline, statement->encoding, request.tag);
    pipeline->held = request;
    if (statement->is_copy) {
        pipeline_sync(pipeline);
        pipeline->phase = PHASE_BEFORE_COPY;
    } else if (request.parameters.size > LARGE_REQUEST_SIZE) {
        pipeline->inflated |= request.parameters.size > HUGE_REQUEST_SIZE;
        pipeline->phase = PHASE_BEFORE_COURIER;
    } else {
        send_parameters(pipeline, request);
    }
}

void pipeline_sync(struct pipeline *pipeline)
{
    expect(pipeline, PQpipelineSync(pipeline->connection), AWAIT_SYNC, (struct request){0});
}

void pipeline_end_transaction(struct pipeline *pipeline)
{
    pipeline->encoding = pg_own_encoding(pipeline->pg);
}

static void *deliver(void *argument)
{
    struct pipeline *pipeline = argument;
    PQsetnonblocking(pipeline->connection, 0);
    send_parameters(pipeline, pipeline->held);
    pipeline->broken |= PQsetnonblocking(pipeline->connection, 1) != 0;
    halt_raise(pipeline->delivered);
    return NULL;
}

/* ---- Receiving ---- */

static void judge(struct pipeline *pipeline, const struct awaited *awaited, PGresult *result)
{
    const struct request *request = &awaited->request;
    ExecStatusType status = PQresultStatus(result);
    bool ran = status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
    if (awaited->kind == AWAIT_PREPARE && !ran)
        g_hash_table_remove(pipeline->prepared, request->statement);
    if (ran && request->answer != NULL && PQntuples(result) > 0)
        *request->answer = PQcopyResult(result, PG_COPYRES_TUPLES);
    if (pipeline->failed || (ran && (request->expected_rows == ANY_ROW_COUNT ||
                                     (int64_t)pg_row_count(result) == request->expected_rows)))
        return;
    struct pipeline_failure *failure = &pipeline->failure;
    pipeline->failed = true;
    failure->tag = request->tag;
    failure->wrong_count = ran;
    if (ran)
        fail(&failure->error, ERROR_OPERATOR, "it touched %s rows", PQcmdTuples(result));
    else
        pg_fail_in(pipeline->pg, result, awaited->encoding, &failure->error);
    g_strlcpy(failure->sqlstate, ran ? "" : pg_sqlstate(pipeline->pg), sizeof failure->sqlstate);
}

static void take_result(struct pipeline *pipeline, PGresult *result)
{
    struct awaited awaited =
        g_array_index(pipeline->awaited, struct awaited, pipeline->next_awaited);
    /* A sync that commits can fail, and is answered all the same. */
    if (awaited.kind == AWAIT_SYNC && PQresultStatus(result) == PGRES_FATAL_ERROR) {
        judge(pipeline, &awaited, result);
        return;
    }
    if (++pipeline->next_awaited == pipeline->awaited->len) {
        g_array_set_size(pipeline->awaited, 0);
        pipeline->next_awaited = 0;
    }
    /* Out of step, as after a fatal error: no later answer can be matched to its statement. */
    if ((awaited.kind == AWAIT_SYNC) != (PQresultStatus(result) == PGRES_PIPELINE_SYNC))
        pipeline->broken = true;
    else if (awaited.kind != AWAIT_SYNC)
        judge(pipeline, &awaited, result);
}

static bool receive(struct pipeline *pipeline)
{
    unsigned count = 0;
    for (; count < RESULT_BURST && !pipeline->broken && pipeline->awaited->len > 0 &&
           !PQisBusy(pipeline->connection);
         count++) {
        /* A NULL only ends one statement's results. */
        g_autoptr(PGresult) result = PQgetResult(pipeline->connection);
        if (result != NULL)
            take_result(pipeline, result);
    }
    return count > 0;
}

/* ---- COPY ---- */

static bool ask_to_copy(struct pipeline *pipeline)
{
    if (pipeline->awaited->len > 0)
        return false;
    pipeline->phase = pipeline->failed ? PHASE_FLOWING : PHASE_COPY_ASKED;
    if (pipeline->failed)
        return true;
    pipeline->broken |= PQexitPipelineMode(pipeline->connection) != 1;
    note_queued(pipeline,
                PQsendQueryPrepared(pipeline->connection, pipeline->held.statement->name, 0, NULL,
                                    NULL, NULL, 0),
                0);
    return true;
}

static bool hear_of_copy(struct pipeline *pipeline)
{
    if (PQisBusy(pipeline->connection))
        return false;
    g_autoptr(PGresult) result = PQgetResult(pipeline->connection);
    if (result == NULL) {
        pipeline->broken |=
            pipeline->phase != PHASE_AFTER_COPY || PQenterPipelineMode(pipeline->connection) != 1;
        pipeline->phase = PHASE_FLOWING;
    } else if (PQresultStatus(result) == PGRES_COPY_IN) {
        pipeline->phase = PHASE_COPYING;
    } else {
        judge(pipeline, &(struct awaited){AWAIT_RESULT, pipeline->held, pipeline->encoding},
              result);
        pipeline->phase = PHASE_AFTER_COPY;
    }
    return true;
}

static bool copy_some(struct pipeline *pipeline)
{
    struct slice *data = &pipeline->held.parameters;
    size_t sent = 0;
    while (data->size > 0 && sent < BYTE_BURST && !pipeline->unflushed && !pipeline->broken) {
        size_t size = MIN(data->size, (size_t)COPY_CHUNK_SIZE);
        note_queued(pipeline,
                    PQputCopyData(pipeline->connection, (const char *)data->bytes, (int)size),
                    size);
        flush(pipeline);
        *data = (struct slice){data->bytes + size, data->size - size};
        sent += size;
    }
    if (data->size > 0)
        return sent > 0;
    note_queued(pipeline, PQputCopyEnd(pipeline->connection, NULL), 0);
    pipeline->phase = PHASE_AFTER_COPY;
    return true;
}

/* ---- Polling ---- */

static bool pass_held_request_on(struct pipeline *pipeline)
{
    switch (pipeline->phase) {
    case PHASE_BEFORE_COURIER:
        if (pipeline->unflushed)
            return false;
        pipeline->phase = PHASE_COURIER;
        pipeline->delivered = halt_new();
        thread_start(&pipeline->courier, "courier", deliver, pipeline);
        return true;
    case PHASE_BEFORE_COPY:
        return ask_to_copy(pipeline);
    case PHASE_COPY_ASKED:
    case PHASE_AFTER_COPY:
        return hear_of_copy(pipeline);
    case PHASE_COPYING:
        return copy_some(pipeline);
    default:
        return false;
    }
}

bool pipeline_poll(struct pipeline *pipeline)
{
    if (pipeline->phase == PHASE_COURIER) {
        if (!halt_raised(pipeline->delivered))
            return false;
        dismiss_courier(pipeline);
        pipeline->phase = PHASE_FLOWING;
    }
    bool moved = pipeline->unflushed;
    flush(pipeline);
    moved &= !pipeline->unflushed;
    /* An idle connection is read too: its socket stays readable once the server has gone. */
    if (pipeline->awaited->len == 0 || PQisBusy(pipeline->connection))
        pipeline->broken |= PQconsumeInput(pipeline->connection) != 1;
    moved |= receive(pipeline);
    return (!pipeline->broken && pass_held_request_on(pipeline)) || moved;
}

void pipeline_rest(const struct pipeline *pipeline, struct rest *rest)
{
    if (pipeline->phase == PHASE_COURIER)
        rest_watch(rest, halt_descriptor(pipeline->delivered), POLLIN);
    else
        rest_watch(rest, pipeline->socket, pipeline->unflushed ? POLLIN | POLLOUT : POLLIN);
}

bool pipeline_is_quiet(const struct pipeline *pipeline)
{
    return pipeline->phase == PHASE_FLOWING && pipeline->awaited->len == 0;
}

const struct pipeline_failure *pipeline_failure(const struct pipeline *pipeline)
{
    return pipeline->failed ? &pipeline->failure : NULL;
}

void pipeline_forgive(struct pipeline *pipeline)
{
    pipeline->failed = false;
}

bool pipeline_is_connected(struct pipeline *pipeline, struct error *error)
{
    return pipeline->phase == PHASE_COURIER ||
           (!pipeline->broken && PQstatus(pipeline->connection) == CONNECTION_OK) ||
           pg_fail(pipeline->pg, NULL, error);
}

bool pipeline_is_inflated(const struct pipeline *pipeline)
{
    return pipeline->inflated;
}
