#include "apply/agent/pg_agent.h"

#include "apply/agent/pipeline.h"
#include "apply/session.h"
#include "store/control/marker.h"
#include "store/control/schema.h"

enum {
    BYTEA_TYPE = 17,
    BIGINT_TYPE = 20,
    LSN_TYPE = 3220,
};

/* A request's tag is one of these, or CONTROL_COUNT plus the number of a step. */
enum control {
    CONTROL_BEGIN,
    CONTROL_HASTEN,
    CONTROL_MARK,
    CONTROL_ADVANCE,
    CONTROL_MARK_AND_ADVANCE,
    CONTROL_COMMIT,
    CONTROL_CHECK,
    CONTROL_ROLLBACK,
    CONTROL_RETREAT,
    CONTROL_COUNT
};

enum duty {
    DUTY_NONE,
    DUTY_SEND_STEPS,
    DUTY_COMMIT, /* Once all is answered, and well. */
    DUTY_REPORT, /* Once all is answered. */
};

struct pg_agent {
    struct agent interface;
    struct pipeline *pipeline;
    struct progress_key key;
    uint64_t epoch;
    struct statement *controls[CONTROL_COUNT];
    struct buffer scratch;
    bool in_transaction;

    enum duty duty;
    const struct batch *batch;
    enum share share;
    uint64_t position;
    unsigned next_step;
};

/* Its parameters are in the scratch buffer. */
static void send_control(struct pg_agent *agent, enum control control, int64_t expected_rows)
{
    pipeline_send(agent->pipeline,
                  (struct request){agent->controls[control], buffer_slice(&agent->scratch),
                                   expected_rows, control, NULL});
    agent->scratch.size = 0;
}

/* For an order of one statement, or the end of a longer one. */
static void send_last(struct pg_agent *agent, enum control control, int64_t expected_rows)
{
    send_control(agent, control, expected_rows);
    pipeline_sync(agent->pipeline);
    agent->duty = DUTY_REPORT;
}

static void put_number(struct pg_agent *agent, uint64_t number)
{
    put_be32(&agent->scratch, sizeof number);
    put_be64(&agent->scratch, number);
}

static void put_marker(struct pg_agent *agent)
{
    g_autofree char *marker = marker_origin(agent->key.cluster, agent->batch->origin);
    pg_put_text(&agent->scratch, marker);
}

static void put_advance(struct pg_agent *agent)
{
    pg_put_text(&agent->scratch, agent->key.cluster);
    pg_put_text(&agent->scratch, agent->key.subscription);
    put_number(agent, agent->epoch);
    put_number(agent, agent->position);
    put_number(agent, agent->batch->span.through.position);
    put_be32(&agent->scratch, ANCHOR_SIZE);
    anchor_put(&agent->scratch, agent->batch->span.through);
}

/* Where the server checks every count, one round trip does it all: the sync is the commit. */
static void send_begin(struct pg_agent *agent)
{
    agent->in_transaction = !agent->batch->self_checking || agent->share != SHARE_ALL;
    if (agent->in_transaction)
        send_control(agent, CONTROL_BEGIN, ANY_ROW_COUNT);
    else
        put_advance(agent);
    put_marker(agent);
    send_control(agent, agent->in_transaction ? CONTROL_MARK : CONTROL_MARK_AND_ADVANCE,
                 ANY_ROW_COUNT);
    if (agent->batch->is_impatient)
        send_control(agent, CONTROL_HASTEN, ANY_ROW_COUNT);
}

static void finish_steps(struct pg_agent *agent)
{
    bool commits =
        agent->in_transaction && agent->batch->commits && (agent->share & SHARE_LATE) != 0;
    if (commits) {
        put_advance(agent);
        send_control(agent, CONTROL_ADVANCE, 1);
    }
    pipeline_sync(agent->pipeline);
    agent->duty = commits ? DUTY_COMMIT : DUTY_REPORT;
}

static bool send_steps(struct pg_agent *agent)
{
    const struct batch *batch = agent->batch;
    bool had_room = pipeline_has_room(agent->pipeline);
    while (pipeline_has_room(agent->pipeline)) {
        if (agent->next_step == batch->steps->len || pipeline_failure(agent->pipeline) != NULL) {
            finish_steps(agent);
            break;
        }
        unsigned number = agent->next_step++;
        struct step *step = batch_step(batch, number);
        if ((agent->share & (step->late ? SHARE_LATE : SHARE_EARLY)) != 0)
            pipeline_send(agent->pipeline,
                          (struct request){step->statement, batch_parameters(batch, number),
                                           step->expected_rows, CONTROL_COUNT + number,
                                           step->asks ? &step->answer : NULL});
    }
    return had_room;
}

static void describe_breach(struct agent_event *event)
{
    const struct reference *reference = event->step.reference;
    event->wrong_count = false;
    g_strlcpy(event->sqlstate, "23503", sizeof event->sqlstate);
    fail(&event->error, ERROR_OPERATOR, "it would break the foreign key \"%s\", since %s here",
         reference->name,
         reference->is_parent ? "the row still has children" : "the row has no parent");
}

static void describe_failure(const struct pg_agent *agent, const struct pipeline_failure *failure,
                             struct agent_event *event)
{
    event->kind = AGENT_FAILED;
    event->step = (struct step){0};
    event->reason = NULL;
    event->wrong_count = failure->wrong_count;
    event->error = failure->error;
    memcpy(event->sqlstate, failure->sqlstate, sizeof event->sqlstate);
    if (failure->tag >= CONTROL_COUNT) {
        unsigned number = failure->tag - CONTROL_COUNT;
        event->step = *batch_step(agent->batch, number);
        event->parameters = batch_parameters(agent->batch, number);
    }
    if (event->wrong_count && event->step.reference != NULL)
        describe_breach(event);
    if ((failure->tag == CONTROL_ADVANCE || failure->tag == CONTROL_MARK_AND_ADVANCE) &&
        (failure->wrong_count || strcmp(failure->sqlstate, "23502") == 0 ||
         strcmp(failure->sqlstate, CONTROL_WRONG_COUNT_SQLSTATE) == 0))
        fail(&event->error, ERROR_UNAVAILABLE,
             "the subscription's row in tailrace.progress was changed by another process");
}

static void conclude(struct pg_agent *agent, struct agent_event *event)
{
    const struct pipeline_failure *failure = pipeline_failure(agent->pipeline);
    if (agent->duty == DUTY_COMMIT && failure == NULL) {
        send_last(agent, CONTROL_COMMIT, ANY_ROW_COUNT);
        agent->in_transaction = false;
        event->kind = AGENT_WORKED;
        return;
    }
    event->kind = AGENT_DONE;
    event->inflated = pipeline_is_inflated(agent->pipeline);
    if (failure != NULL)
        describe_failure(agent, failure, event);
    if (!agent->in_transaction)
        pipeline_end_transaction(agent->pipeline);
    pipeline_forgive(agent->pipeline);
    agent->duty = DUTY_NONE;
}

static void agent_poll(struct agent *interface, struct agent_event *event)
{
    struct pg_agent *agent = (struct pg_agent *)interface;
    event->kind = pipeline_poll(agent->pipeline) ? AGENT_WORKED : AGENT_NOTHING;
    if (!pipeline_is_connected(agent->pipeline, &event->error))
        event->kind = AGENT_DISCONNECTED;
    else if (agent->duty == DUTY_SEND_STEPS && send_steps(agent))
        event->kind = AGENT_WORKED;
    else if (agent->duty > DUTY_SEND_STEPS && pipeline_is_quiet(agent->pipeline))
        conclude(agent, event);
}

static void agent_write(struct agent *interface, const struct batch *batch, enum share share,
                        uint64_t position)
{
    struct pg_agent *agent = (struct pg_agent *)interface;
    agent->duty = DUTY_SEND_STEPS;
    agent->batch = batch;
    agent->share = share;
    agent->position = position;
    agent->next_step = 0;
    if (!agent->in_transaction)
        send_begin(agent);
    send_steps(agent);
}

static void agent_check(struct agent *interface)
{
    send_last((struct pg_agent *)interface, CONTROL_CHECK, 0);
}

static void agent_roll_back(struct agent *interface)
{
    struct pg_agent *agent = (struct pg_agent *)interface;
    pipeline_end_transaction(agent->pipeline); /* A failed one takes no setting. */
    agent->duty = DUTY_REPORT;
    if (agent->in_transaction)
        send_last(agent, CONTROL_ROLLBACK, ANY_ROW_COUNT);
    agent->in_transaction = false;
}

/* The savepoint was set in the session's own encoding. */
static void agent_retreat(struct agent *interface)
{
    struct pg_agent *agent = (struct pg_agent *)interface;
    pipeline_end_transaction(agent->pipeline);
    send_last(agent, CONTROL_RETREAT, ANY_ROW_COUNT);
}

static void agent_rest(struct agent *interface, struct rest *rest)
{
    pipeline_rest(((struct pg_agent *)interface)->pipeline, rest);
}

static void agent_free(struct agent *interface)
{
    struct pg_agent *agent = (struct pg_agent *)interface;
    pipeline_free(agent->pipeline);
    for (size_t index = 0; index < CONTROL_COUNT; index++)
        statement_free(agent->controls[index]);
    buffer_free(&agent->scratch);
    g_free(agent);
}

static void define_controls(struct statement **controls, bool spill)
{
    const char *advance = spill ? PROGRESS_ADVANCE_SQL("spill_") : PROGRESS_ADVANCE_SQL("");
    g_autofree char *both = g_strdup_printf(
        "WITH w AS (%s RETURNING 1) SELECT " MARKER_EMIT("$7") ", (" CONTROL_ONE_ROW_SQL ")",
        advance);
    controls[CONTROL_BEGIN] = statement_new("begin", "BEGIN", NULL);
    controls[CONTROL_HASTEN] = statement_new(
        "hasten", "SELECT pg_catalog.set_config('lock_timeout', '100ms', true)", NULL);
    controls[CONTROL_MARK] = statement_new("mark", MARKER_EMIT_SQL, (const Oid[]){TEXT_TYPE, 0});
    controls[CONTROL_ADVANCE] = statement_new(
        "advance", advance,
        (const Oid[]){TEXT_TYPE, TEXT_TYPE, BIGINT_TYPE, LSN_TYPE, LSN_TYPE, BYTEA_TYPE, 0});
    controls[CONTROL_MARK_AND_ADVANCE] =
        statement_new("both", both,
                      (const Oid[]){TEXT_TYPE, TEXT_TYPE, BIGINT_TYPE, LSN_TYPE, LSN_TYPE,
                                    BYTEA_TYPE, TEXT_TYPE, 0});
    controls[CONTROL_COMMIT] = statement_new("commit", "COMMIT", NULL);
    controls[CONTROL_CHECK] =
        statement_new("check",
                      "SELECT FROM pg_catalog.pg_locks WHERE NOT granted AND "
                      "pg_catalog.pg_backend_pid() OPERATOR(pg_catalog.=) ANY "
                      "(pg_catalog.pg_blocking_pids(pid)) LIMIT 1",
                      NULL);
    controls[CONTROL_ROLLBACK] = statement_new("", "ROLLBACK", NULL);
    controls[CONTROL_RETREAT] = statement_new("", "ROLLBACK TO " AGENT_SAVEPOINT, NULL);
}

struct agent *pg_agent_on(struct pipeline *pipeline, const struct progress_key *key, uint64_t epoch,
                          bool spill)
{
    static const struct agent_operations operations = {agent_write,   agent_check, agent_roll_back,
                                                       agent_retreat, agent_poll,  agent_rest,
                                                       agent_free};
    struct pg_agent *agent = g_new0(struct pg_agent, 1);
    agent->interface.operations = &operations;
    agent->pipeline = pipeline;
    agent->key = *key;
    agent->epoch = epoch;
    define_controls(agent->controls, spill);
    return &agent->interface;
}

struct agent *pg_agent_new(const struct database *database, const struct progress_key *key,
                           uint64_t epoch, bool spill, struct error *error)
{
    /* Each statement is planned once, and must find its rows by index even if the table was small
     * or unanalysed at the time. */
    static const char settings[] =
        "SET synchronous_commit = off;"
        " SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;"
        " SET enable_memoize = off; SET enable_bitmapscan = off;"
        " SET max_parallel_workers_per_gather = 0";
    g_autoptr(pg_handle) pg = pg_connect(database, PG_MODE_SQL, spill ? "spill" : "apply", error);
    if (pg == NULL || !progress_join(pg, key, error) || !pg_run(pg, settings, NULL, error) ||
        !session_become_replica(pg, error) || !session_use_own_path(pg, false, error))
        return NULL;
    struct pipeline *pipeline = pipeline_new(g_steal_pointer(&pg), error);
    return pipeline != NULL ? pg_agent_on(pipeline, key, epoch, spill) : NULL;
}
