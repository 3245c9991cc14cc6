#include "apply/agent/pg_agent.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "apply/session.h"
#include "dataplane/runtime/thread.h"
#include "store/control/marker.h"

enum {
    /* Per poll. */
    STEP_BURST = 256,
    RESULT_BURST = 1024,
    /* Without blocking, libpq moves the rest of its buffer down after every partial write, which
     * takes quadratic time. A statement larger than this is sent by a thread that may block. */
    LARGE_STEP_SIZE = 1 << 20,
    /* Nor does it ever shrink that buffer, so a connection that has sent this much is renewed. */
    HUGE_STEP_SIZE = 24 << 20,
    PARAMETER_LIMIT = 2 * TABLE_COLUMN_LIMIT,
    BIGINT_TYPE = 20,
    LSN_TYPE = 3220,
};

enum control {
    CONTROL_BEGIN,
    CONTROL_MARK,
    CONTROL_ADVANCE,
    CONTROL_ENCODING,
    CONTROL_COMMIT,
    CONTROL_ROLLBACK
};

enum awaited_kind {
    AWAIT_PREPARE,
    AWAIT_STEP,
    AWAIT_CONTROL,
    AWAIT_ADVANCE,
    AWAIT_COMMIT,
    AWAIT_BATCH_SYNC, /* Ends the batch's answers. */
    AWAIT_SYNC,
};

struct awaited {
    enum awaited_kind kind;
    struct statement *statement;
    unsigned step;
    const char *encoding; /* The session's, when the answer is made. */
};

struct pg_agent {
    struct agent interface;
    struct pg *pg;
    PGconn *connection;
    struct progress_key key;
    uint64_t epoch;
    uint64_t position;      /* As committed. */
    uint64_t sent_position; /* As it will be, if the COMMIT on its way succeeds. */
    struct statement *controls[CONTROL_ROLLBACK + 1];

    struct batch *batch;
    unsigned next_step;
    bool batch_sent;
    bool in_transaction;
    const char *encoding; /* The session's, after all that was sent. */
    bool failed;
    bool broken; /* libpq refused to queue something. */
    bool unflushed;
    bool inflated;
    bool spent; /* Inflated, and it has committed since: a new agent will not just do the same. */
    struct batch_span committing;

    /* Until the courier has raised `delivered`, the agent is its alone. */
    struct thread courier;
    struct halt *delivered;
    int socket;

    GArray *awaited;
    unsigned next_awaited;
    struct buffer scratch;
    const char *values[PARAMETER_LIMIT];
    int lengths[PARAMETER_LIMIT];
    int formats[PARAMETER_LIMIT];
};

/* ---- Sending ---- */

static void expect(struct pg_agent *agent, int queued, struct awaited awaited)
{
    agent->broken |= queued != 1;
    agent->unflushed = true;
    awaited.encoding = agent->encoding;
    g_array_append_val(agent->awaited, awaited);
}

/* One without a name takes the place of the last such. */
static void send_prepare(struct pg_agent *agent, struct statement *statement, unsigned step)
{
    expect(agent,
           PQsendPrepare(agent->connection, statement->name, statement->sql,
                         (int)statement->types->len, (const Oid *)statement->types->data),
           (struct awaited){.kind = AWAIT_PREPARE, .statement = statement, .step = step});
    statement->prepared = statement->name[0] != '\0';
}

/* SQL is in the session's own encoding, and rows are in their source's, so that the server converts
 * them only if it must. The setting ends with the transaction. */
static void send_encoding(struct pg_agent *agent, const char *encoding, unsigned step)
{
    encoding = encoding != NULL ? encoding : pg_own_encoding(agent->pg);
    if (encoding == agent->encoding || strcmp(encoding, agent->encoding) == 0)
        return;
    struct statement *statement = agent->controls[CONTROL_ENCODING];
    if (!statement->prepared)
        send_prepare(agent, statement, UINT_MAX);
    expect(agent,
           PQsendQueryPrepared(agent->connection, statement->name, 1, &encoding, NULL, NULL, 0),
           (struct awaited){.kind = AWAIT_CONTROL, .statement = statement, .step = step});
    agent->encoding = encoding;
}

static void send_statement(struct pg_agent *agent, struct awaited awaited, struct slice fields)
{
    struct statement *statement = awaited.statement;
    int count = (int)statement->types->len;
    if (!statement->prepared) {
        send_encoding(agent, NULL, awaited.step);
        send_prepare(agent, statement, awaited.step);
    }
    send_encoding(agent, statement->encoding, awaited.step);
    pg_point_at_fields(fields, (size_t)count, agent->values, agent->lengths, agent->formats);
    expect(agent,
           PQsendQueryPrepared(agent->connection, statement->name, count, agent->values,
                               agent->lengths, agent->formats, 0),
           awaited);
}

/* Its parameters are in the scratch buffer. */
static void send_control(struct pg_agent *agent, enum control control, enum awaited_kind kind)
{
    send_statement(
        agent,
        (struct awaited){.kind = kind, .statement = agent->controls[control], .step = UINT_MAX},
        buffer_slice(&agent->scratch));
    agent->scratch.size = 0;
}

static void put_text(struct pg_agent *agent, const char *text)
{
    put_be32(&agent->scratch, (uint32_t)strlen(text));
    put_bytes(&agent->scratch, text, strlen(text));
}

static void put_number(struct pg_agent *agent, uint64_t number)
{
    put_be32(&agent->scratch, sizeof number);
    put_be64(&agent->scratch, number);
}

static void send_sync(struct pg_agent *agent, enum awaited_kind kind)
{
    expect(agent, PQpipelineSync(agent->connection), (struct awaited){.kind = kind});
}

static void send_begin(struct pg_agent *agent)
{
    send_control(agent, CONTROL_BEGIN, AWAIT_CONTROL);
    g_autofree char *marker = marker_origin(agent->key.cluster, agent->batch->origin);
    put_text(agent, marker);
    send_control(agent, CONTROL_MARK, AWAIT_CONTROL);
    agent->in_transaction = true;
}

static void send_advance(struct pg_agent *agent)
{
    put_text(agent, agent->key.cluster);
    put_text(agent, agent->key.subscription);
    put_number(agent, agent->epoch);
    put_number(agent, agent->sent_position);
    put_number(agent, agent->batch->span.through);
    send_control(agent, CONTROL_ADVANCE, AWAIT_ADVANCE);
}

static struct slice next_parameters(const struct pg_agent *agent)
{
    return batch_parameters(agent->batch, agent->next_step);
}

static void send_step(struct pg_agent *agent)
{
    const struct step *step = &g_array_index(agent->batch->steps, struct step, agent->next_step);
    send_statement(agent,
                   (struct awaited){
                       .kind = AWAIT_STEP, .statement = step->statement, .step = agent->next_step},
                   next_parameters(agent));
    agent->next_step++;
}

static void *send_large_step(void *argument)
{
    struct pg_agent *agent = argument;
    agent->inflated |= next_parameters(agent).size > HUGE_STEP_SIZE;
    PQsetnonblocking(agent->connection, 0);
    send_step(agent);
    agent->broken |= PQsetnonblocking(agent->connection, 1) != 0;
    halt_raise(agent->delivered);
    return NULL;
}

static void dismiss_courier(struct pg_agent *agent)
{
    thread_join(&agent->courier);
    g_clear_pointer(&agent->delivered, halt_free);
}

static void flush(struct pg_agent *agent)
{
    int unsent = agent->unflushed ? PQflush(agent->connection) : 0;
    agent->broken |= unsent < 0;
    agent->unflushed = unsent > 0;
}

/* Leaves less than two large steps' worth in libpq's buffer. */
static void send_some(struct pg_agent *agent)
{
    struct batch *batch = agent->batch;
    unsigned end = agent->failed ? 0 : MIN(batch->steps->len, agent->next_step + STEP_BURST);
    for (size_t queued = 0; agent->next_step < end && queued < LARGE_STEP_SIZE; send_step(agent)) {
        queued += next_parameters(agent).size;
        if (next_parameters(agent).size <= LARGE_STEP_SIZE)
            continue;
        flush(agent);
        if (!agent->unflushed) {
            agent->delivered = halt_new();
            thread_start(&agent->courier, "courier", send_large_step, agent);
        }
        return;
    }
    if (!agent->failed && agent->next_step < batch->steps->len)
        return;
    if (!agent->failed && batch->commits)
        send_advance(agent);
    send_sync(agent, AWAIT_BATCH_SYNC);
    agent->batch_sent = true;
}

static void finish_batch(struct pg_agent *agent)
{
    assert(agent->batch != NULL);
    if (agent->batch->commits && !agent->failed) {
        send_control(agent, CONTROL_COMMIT, AWAIT_COMMIT);
        send_sync(agent, AWAIT_SYNC);
        agent->spent = agent->inflated;
        agent->committing = agent->batch->span;
        agent->sent_position = agent->committing.through;
        agent->in_transaction = false;
    }
    g_clear_pointer(&agent->batch, batch_free);
}

/* ---- Receiving ---- */

static void report_failure(struct pg_agent *agent, const struct awaited *awaited,
                           struct agent_event *event)
{
    bool of_batch = awaited->kind != AWAIT_COMMIT && agent->batch != NULL;
    agent->failed = true;
    event->kind = AGENT_FAILED;
    event->span = of_batch ? agent->batch->span : agent->committing;
    event->step = (struct step){0};
    if (of_batch && awaited->step != UINT_MAX) {
        event->step = g_array_index(agent->batch->steps, struct step, awaited->step);
        event->parameters = batch_parameters(agent->batch, awaited->step);
    }
}

static bool count_is_right(const struct pg_agent *agent, const struct awaited *awaited,
                           PGresult *result)
{
    if (awaited->kind != AWAIT_STEP && awaited->kind != AWAIT_ADVANCE)
        return true;
    assert(agent->batch != NULL);
    int64_t expected =
        awaited->kind == AWAIT_STEP
            ? g_array_index(agent->batch->steps, struct step, awaited->step).expected_rows
            : 1;
    return expected == ANY_ROW_COUNT || g_ascii_strtoll(PQcmdTuples(result), NULL, 10) == expected;
}

static void judge_result(struct pg_agent *agent, const struct awaited *awaited, PGresult *result,
                         struct agent_event *event)
{
    ExecStatusType status = PQresultStatus(result);
    bool ran = status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
    if (awaited->kind == AWAIT_PREPARE && !ran)
        awaited->statement->prepared = false;
    if (agent->failed || (ran && count_is_right(agent, awaited, result))) {
        if (awaited->kind == AWAIT_COMMIT && ran) {
            agent->position = agent->committing.through;
            event->kind = AGENT_COMMITTED;
            event->span = agent->committing;
        }
        return;
    }
    report_failure(agent, awaited, event);
    event->wrong_count = ran;
    if (ran)
        fail(&event->error, ERROR_OPERATOR, "it touched %s rows", PQcmdTuples(result));
    else
        pg_fail_in(agent->pg, result, awaited->encoding, &event->error);
    g_strlcpy(event->sqlstate, ran ? "" : pg_sqlstate(agent->pg), sizeof event->sqlstate);
    if (awaited->kind == AWAIT_ADVANCE && (ran || strcmp(event->sqlstate, "23502") == 0))
        fail(&event->error, ERROR_UNAVAILABLE,
             "the subscription's row in tailrace.progress was changed by another process");
}

static void take_result(struct pg_agent *agent, PGresult *result, struct agent_event *event)
{
    struct awaited awaited = g_array_index(agent->awaited, struct awaited, agent->next_awaited++);
    if (agent->next_awaited == agent->awaited->len) {
        g_array_set_size(agent->awaited, 0);
        agent->next_awaited = 0;
    }
    bool wants_sync = awaited.kind == AWAIT_BATCH_SYNC || awaited.kind == AWAIT_SYNC;
    /* Out of step, as after a fatal error: no later answer can be matched to its statement. */
    if (wants_sync != (PQresultStatus(result) == PGRES_PIPELINE_SYNC))
        agent->broken = true;
    else if (awaited.kind == AWAIT_BATCH_SYNC)
        finish_batch(agent);
    else if (!wants_sync)
        judge_result(agent, &awaited, result, event);
}

static void receive_some(struct pg_agent *agent, struct agent_event *event)
{
    for (unsigned count = 0;
         count < RESULT_BURST && event->kind <= AGENT_WORKED && !agent->broken &&
         agent->awaited->len > 0 && !PQisBusy(agent->connection);
         count++) {
        /* A NULL only ends one statement's results. */
        g_autoptr(PGresult) result = PQgetResult(agent->connection);
        event->kind = AGENT_WORKED;
        if (result != NULL)
            take_result(agent, result, event);
    }
}

/* ---- The interface ---- */

static bool agent_is_quiet(const struct agent *interface)
{
    const struct pg_agent *agent = (const struct pg_agent *)interface;
    return agent->batch == NULL && agent->awaited->len == 0;
}

static void agent_poll(struct agent *interface, struct agent_event *event)
{
    struct pg_agent *agent = (struct pg_agent *)interface;
    event->kind = AGENT_NOTHING;
    if (agent->delivered != NULL && !halt_raised(agent->delivered))
        return;
    dismiss_courier(agent);
    flush(agent);
    if (agent->batch != NULL && !agent->batch_sent && !agent->unflushed && !agent->broken) {
        event->kind = AGENT_WORKED;
        send_some(agent);
        if (agent->delivered != NULL)
            return;
        flush(agent);
    }
    /* An idle connection is read too: its socket stays readable once the server has gone. */
    if (agent->awaited->len == 0 || PQisBusy(agent->connection))
        agent->broken |= PQconsumeInput(agent->connection) != 1;
    receive_some(agent, event);
    if (event->kind > AGENT_WORKED)
        return;
    if (agent->broken || PQstatus(agent->connection) != CONNECTION_OK) {
        pg_fail(agent->pg, NULL, &event->error);
        event->kind = AGENT_DISCONNECTED;
    } else if (agent->spent && !agent->in_transaction && agent_is_quiet(interface)) {
        event->kind = AGENT_SPENT;
    }
}

static void agent_rest(struct agent *interface, struct rest *rest)
{
    struct pg_agent *agent = (struct pg_agent *)interface;
    if (agent->delivered != NULL)
        rest_watch(rest, halt_descriptor(agent->delivered), POLLIN);
    else
        rest_watch(rest, agent->socket, agent->unflushed ? POLLIN | POLLOUT : POLLIN);
}

static bool agent_is_ready(const struct agent *interface)
{
    const struct pg_agent *agent = (const struct pg_agent *)interface;
    return agent->batch == NULL && !agent->failed;
}

static void agent_submit(struct agent *interface, struct batch *batch)
{
    struct pg_agent *agent = (struct pg_agent *)interface;
    agent->batch = batch;
    agent->next_step = 0;
    agent->batch_sent = false;
    if (!agent->in_transaction)
        send_begin(agent);
    send_some(agent);
}

static void agent_abort(struct agent *interface)
{
    struct pg_agent *agent = (struct pg_agent *)interface;
    agent->encoding = pg_own_encoding(agent->pg); /* As the rollback will leave it. */
    send_control(agent, CONTROL_ROLLBACK, AWAIT_CONTROL);
    send_sync(agent, AWAIT_SYNC);
    agent->failed = false;
    agent->in_transaction = false;
    agent->sent_position = agent->position;
}

static void agent_free(struct agent *interface)
{
    struct pg_agent *agent = (struct pg_agent *)interface;
    if (agent->delivered != NULL)
        shutdown(agent->socket, SHUT_RDWR); /* Ends the courier's wait. */
    dismiss_courier(agent);
    pg_close(agent->pg);
    close(agent->socket);
    batch_free(agent->batch);
    for (size_t index = 0; index < G_N_ELEMENTS(agent->controls); index++)
        statement_free(agent->controls[index]);
    g_array_unref(agent->awaited);
    buffer_free(&agent->scratch);
    g_free(agent);
}

static void define_controls(struct statement **controls, bool spill)
{
    controls[CONTROL_BEGIN] = statement_new("BEGIN", NULL);
    controls[CONTROL_MARK] = statement_new(MARKER_EMIT_SQL, (const Oid[]){TEXT_TYPE, 0});
    controls[CONTROL_ADVANCE] = statement_new(
        spill ? PROGRESS_ADVANCE_SQL("spill_position") : PROGRESS_ADVANCE_SQL("position"),
        (const Oid[]){TEXT_TYPE, TEXT_TYPE, BIGINT_TYPE, LSN_TYPE, LSN_TYPE, 0});
    controls[CONTROL_ENCODING] = statement_new(
        "SELECT pg_catalog.set_config('client_encoding', $1, true)", (const Oid[]){TEXT_TYPE, 0});
    controls[CONTROL_COMMIT] = statement_new("COMMIT", NULL);
    controls[CONTROL_ROLLBACK] = statement_new("ROLLBACK", NULL);
    for (int index = CONTROL_BEGIN; index < CONTROL_ROLLBACK; index++)
        g_snprintf(controls[index]->name, sizeof controls[index]->name, "c%d", index);
}

struct agent *pg_agent_new(struct pg *pg, const struct progress_key *key,
                           const struct progress *progress, bool spill, struct error *error)
{
    static const struct agent_operations operations = {agent_is_ready, agent_is_quiet, agent_submit,
                                                       agent_abort,    agent_poll,     agent_rest,
                                                       agent_free};
    /* Each statement is planned once, and must find its rows by index even if the table was small
     * or unanalysed at the time. */
    static const char settings[] =
        "SET synchronous_commit = off;"
        " SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;"
        " SET enable_memoize = off; SET enable_bitmapscan = off;"
        " SET max_parallel_workers_per_gather = 0";
    if (!progress_join(pg, key, error) || !pg_run(pg, settings, NULL, error) ||
        !session_become_replica(pg, error) || !session_use_own_path(pg, false, error) ||
        (PQenterPipelineMode(pg_connection(pg)) != 1 && !pg_fail(pg, NULL, error))) {
        pg_close(pg);
        return NULL;
    }
    struct pg_agent *agent = g_new0(struct pg_agent, 1);
    agent->interface.operations = &operations;
    agent->pg = pg;
    agent->encoding = pg_own_encoding(pg);
    agent->connection = pg_connection(pg);
    /* A copy, because libpq closes its own on an error, and the number may then be reused. */
    agent->socket = fcntl(PQsocket(agent->connection), F_DUPFD_CLOEXEC, 0);
    agent->broken = agent->socket < 0;
    agent->key = *key;
    agent->epoch = progress->epoch;
    agent->position = spill ? progress->spill_position : progress->position;
    agent->sent_position = agent->position;
    agent->awaited = g_array_new(FALSE, FALSE, sizeof(struct awaited));
    define_controls(agent->controls, spill);
    return &agent->interface;
}
