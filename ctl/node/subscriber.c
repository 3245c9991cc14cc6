#include "ctl/node/subscriber.h"

#include "apply/agent/pg_agent.h"
#include "apply/rejection.h"
#include "apply/session.h"
#include "ctl/node/load.h"
#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "dataplane/channel/receiver.h"
#include "dataplane/runtime/thread.h"
#include "store/control/schema.h"

/* How often what has been applied is flushed, so that the queues can let go of it. */
#define FLUSH_SPAN (250 * MILLISECOND)
/* With very many tables the audit is rarer, so that it takes no more than this share of the time.
 */
#define AUDIT_SPAN SECOND
#define AUDIT_COST_FACTOR 100
#define FIRST_RETRY_SPAN (25 * MILLISECOND)
#define RETRY_SPAN_LIMIT (800 * MILLISECOND)
/* A load whose rows were refused has cost both servers work, and will fail until somebody acts. */
#define REFUSED_LOAD_PAUSE (10 * SECOND)

struct subscriber {
    const struct database *database;
    const struct subscription_config *subscription;
    struct progress_key key;
    struct thread thread;
    struct waker *waker;
    struct health *health;
    struct health *receiver_health;
    struct queue *queue;
    struct cursor *cursor;
    struct receiver *receiver;
    struct apply *apply;
    struct book *book;
    struct surveyor surveyor;
    struct load_counters load_counters;
    struct counter applying; /* 1 while a run of apply is on. */
    struct counter flushed;

    struct apply_outcome halt; /* Of the last run, until it has been considered. */
    uint64_t next_audit;
    uint64_t retry_span;
};

static void assemble(struct subscriber *subscriber, struct host *host, struct runner *runner)
{
    const struct subscription_config *subscription = subscriber->subscription;
    struct waker *stages = runner_waker(runner);
    struct lane *log_lane = host_lane(host, subscription->source, "log", subscription->name);
    lane_set_user(log_lane, stages);
    subscriber->receiver =
        receiver_new(&(struct receiver_options){.queue = queue_appender(subscriber->queue),
                                                .lane = log_lane,
                                                .health = subscriber->receiver_health,
                                                .waker = stages,
                                                .owner = subscriber->waker});
    subscriber->cursor = queue_cursor(subscriber->queue, "apply", stages);
    subscriber->apply = apply_new(&(struct apply_options){.cursor = subscriber->cursor,
                                                          .source = subscription->source->name,
                                                          .waker = stages,
                                                          .owner = subscriber->waker});
    runner_add(runner, receiver_stage(subscriber->receiver));
    runner_add(runner, apply_stage(subscriber->apply));
    subscriber->surveyor =
        (struct surveyor){.lane = host_lane(host, subscription->source, "load", subscription->name),
                          .halt = subscriber->database->halt,
                          .health = subscriber->health,
                          .source = subscription->source->name};
    lane_set_user(subscriber->surveyor.lane, subscriber->waker);
}

struct subscriber *subscriber_new(struct host *host, const struct subscription_config *subscription,
                                  struct error *error)
{
    struct runner *runner = host_next_runner(host);
    g_autofree char *queue_name = g_strconcat("receive-", subscription->name, NULL);
    struct queue *queue = host_queue(host, queue_name, runner, error);
    if (queue == NULL)
        return NULL;
    struct subscriber *subscriber = g_new0(struct subscriber, 1);
    subscriber->database = &host->site->database;
    subscriber->subscription = subscription;
    subscriber->key = (struct progress_key){host->site->config->cluster, subscription->name};
    subscriber->waker = waker_new();
    subscriber->health = host_health(host, "apply", subscription->name);
    subscriber->receiver_health = host_health(host, "receive", subscription->name);
    subscriber->queue = queue;
    subscriber->book = book_new(&subscriber->key);
    assemble(subscriber, host, runner);
    return subscriber;
}

/* ---- Serving a run of apply ---- */

static bool answer_question(struct subscriber *subscriber, struct pg *pg, struct table *table,
                            struct error *error)
{
    g_autofree char *label = qualified_name_text(table->shape.name);
    struct book_entry entry = book_find(subscriber->book, label);
    struct binding *binding = NULL;
    /* Why it does not fit is found out again if a change ever needs it. */
    if (entry.state == TABLE_ACTIVE && binding_new(pg, table, &binding, error) == FIT_UNKNOWN)
        return false;
    if (binding != NULL && binding->oid != entry.oid)
        g_clear_pointer(&binding, binding_free);
    apply_answer(subscriber->apply, binding, entry.position);
    return true;
}

static void release(struct subscriber *subscriber, uint64_t flushed)
{
    counter_set(&subscriber->flushed, flushed);
    cursor_release(subscriber->cursor, flushed);
    receiver_release(subscriber->receiver, flushed);
}

static bool flush_target(struct subscriber *subscriber, struct pg *pg, struct error *error)
{
    uint64_t flushed = counter_read(&subscriber->flushed);
    if (counter_read(&apply_counters(subscriber->apply)->stored) == flushed)
        return true;
    if (!progress_flush(pg, &subscriber->key, &flushed, error))
        return false;
    release(subscriber, flushed);
    return true;
}

/* Prepared statements follow a name to a new table, which lacks the rows of the old one. */
static bool audit_tables(struct subscriber *subscriber, struct pg *pg, struct error *error)
{
    uint64_t start = clock_now();
    if (start < subscriber->next_audit)
        return true;
    g_autoptr(PGresult) exchanged = progress_exchanged_tables(pg, &subscriber->key, error);
    if (PQntuples(exchanged) > 0)
        apply_interrupt(subscriber->apply);
    subscriber->next_audit = start + MAX(AUDIT_SPAN, AUDIT_COST_FACTOR * (clock_now() - start));
    return exchanged != NULL;
}

static bool tend(struct subscriber *subscriber, struct pg *pg, uint64_t *next_flush,
                 struct error *error)
{
    if (counter_read(&apply_counters(subscriber->apply)->going) != 0) {
        health_clear(subscriber->health);
        subscriber->retry_span = 0;
    }
    if (receiver_refused(subscriber->receiver))
        apply_interrupt(subscriber->apply);
    struct table *question = apply_question(subscriber->apply);
    if (question != NULL && !answer_question(subscriber, pg, question, error))
        return false;
    if (clock_now() < *next_flush)
        return true;
    *next_flush = clock_now() + FLUSH_SPAN;
    return flush_target(subscriber, pg, error) && audit_tables(subscriber, pg, error);
}

/* Returns once the run has ended, or on the halt. */
static bool serve(struct subscriber *subscriber, struct pg *pg, struct apply_outcome *outcome,
                  struct error *error)
{
    const struct halt *halt = subscriber->database->halt;
    uint64_t next_flush = clock_now() + FLUSH_SPAN;
    bool sound = true;
    while (!halt_raised(halt)) {
        waker_arm(subscriber->waker);
        if (apply_collect(subscriber->apply, outcome))
            break;
        if (sound && !(sound = tend(subscriber, pg, &next_flush, error)))
            apply_interrupt(subscriber->apply);
        halt_sleep(halt, subscriber->waker, sound ? next_flush : NEVER);
    }
    return sound;
}

static bool record_rejection(struct subscriber *subscriber, struct pg *pg,
                             struct apply_outcome *outcome, struct error *error)
{
    static const char *const operations[] = {[CHANGE_INSERT] = "insert",
                                             [CHANGE_UPDATE] = "update",
                                             [CHANGE_DELETE] = "delete",
                                             [CHANGE_TRUNCATE] = "truncate"};
    /* A target altered under us fails with a bare SQL error, and binding says it better. */
    g_autoptr(binding_handle) binding = NULL;
    if (binding_new(pg, outcome->table, &binding, error) != FIT_GOOD)
        return false;
    rejection_name_row(outcome, pg);
    const struct exception exception = {binding->label, outcome->position,
                                        operations[outcome->change], outcome->reason,
                                        outcome->error.text};
    return progress_record_exception(pg, &subscriber->key, &exception, error);
}

static bool conclude(struct subscriber *subscriber, struct pg *pg, struct apply_outcome *outcome,
                     struct error *error)
{
    switch (outcome->kind) {
    case APPLY_INTERRUPTED:
        return true;
    case APPLY_UNBOUND:
    case APPLY_NOTICES:
        apply_outcome_move(&subscriber->halt, outcome);
        return true;
    case APPLY_REJECTED:
        if (!record_rejection(subscriber, pg, outcome, error))
            return false;
        break;
    case APPLY_FAILED:
        break;
    }
    *error = outcome->error;
    return false;
}

/* ---- Attempts ---- */

static struct pg *claim(struct subscriber *subscriber, struct progress *progress,
                        struct error *error)
{
    g_autoptr(pg_handle) pg = pg_connect(subscriber->database, PG_MODE_SQL, "control", error);
    bool exists = false;
    if (pg == NULL || !control_schema_exists(pg, &exists, error))
        return NULL;
    if (!exists) {
        fail(error, ERROR_OPERATOR,
             "the schema tailrace is gone from the target, and with it the record of what was "
             "applied; " FIX_START_AFRESH);
        return NULL;
    }
    if (!session_become_replica(pg, error) ||
        !progress_claim(pg, &subscriber->key, progress, error) ||
        !book_read(subscriber->book, pg, error))
        return NULL;
    return g_steal_pointer(&pg);
}

static bool load_if_needed(struct subscriber *subscriber, struct pg *pg, struct progress *progress,
                           struct error *error)
{
    const struct load load = {.pg = pg,
                              .key = &subscriber->key,
                              .progress = progress,
                              .subscription = subscriber->subscription,
                              .book = subscriber->book,
                              .surveyor = &subscriber->surveyor,
                              .health = subscriber->health,
                              .counters = &subscriber->load_counters};
    if (!load_consider(&load, &subscriber->halt, error))
        return false;
    apply_outcome_clear(&subscriber->halt);
    bool needed = progress->position == 0 || book_needs_load(subscriber->book) ||
                  receiver_refused(subscriber->receiver);
    return !needed || load_settle(&load, error);
}

static bool start_apply(struct subscriber *subscriber, const struct progress *progress,
                        struct error *error)
{
    receiver_start(
        subscriber->receiver,
        subscription_terms(subscriber->subscription, progress->incarnation, progress->generation),
        progress->incarnation, progress->position);
    release(subscriber, progress->position); /* The claim's commit has flushed it. */
    struct pg *pg = pg_connect(subscriber->database, PG_MODE_SQL, "apply", error);
    struct agent *agent = pg != NULL ? pg_agent_new(pg, &subscriber->key, progress, error) : NULL;
    if (agent == NULL)
        return false;
    if (subscriber->retry_span == 0)
        log_info(health_subject(subscriber->health), "applying from " LSN_FORMAT,
                 LSN_PARTS(progress->position));
    apply_start(subscriber->apply, agent, progress->incarnation, progress->position);
    return true;
}

static bool attempt(struct subscriber *subscriber, struct error *error)
{
    struct progress progress;
    g_autoptr(pg_handle) pg = claim(subscriber, &progress, error);
    if (pg == NULL || !load_if_needed(subscriber, pg, &progress, error) ||
        !start_apply(subscriber, &progress, error))
        return false;
    struct apply_outcome outcome = {.kind = APPLY_INTERRUPTED};
    counter_set(&subscriber->applying, 1);
    bool sound = serve(subscriber, pg, &outcome, error);
    counter_set(&subscriber->applying, 0);
    sound = sound && conclude(subscriber, pg, &outcome, error);
    apply_outcome_clear(&outcome);
    return sound;
}

static void *subscribe(void *argument)
{
    struct subscriber *subscriber = argument;
    const struct halt *halt = subscriber->database->halt;
    while (!halt_raised(halt)) {
        struct error error;
        counter_set(&subscriber->load_counters.bytes, 0);
        if (attempt(subscriber, &error) || halt_raised(halt))
            continue;
        health_set(subscriber->health, &error);
        subscriber->retry_span =
            CLAMP(subscriber->retry_span * 2, FIRST_RETRY_SPAN, RETRY_SPAN_LIMIT);
        bool load_refused = error.kind == ERROR_OPERATOR && book_needs_load(subscriber->book) &&
                            counter_read(&subscriber->load_counters.bytes) > 0;
        halt_pause(halt, load_refused ? REFUSED_LOAD_PAUSE : subscriber->retry_span);
    }
    return NULL;
}

void subscriber_start(struct subscriber *subscriber)
{
    queue_start(subscriber->queue);
    thread_start(&subscriber->thread, "subscriber", subscribe, subscriber);
}

void subscriber_stop(struct subscriber *subscriber)
{
    thread_join(&subscriber->thread);
}

void subscriber_free(struct subscriber *subscriber)
{
    apply_free(subscriber->apply);
    receiver_free(subscriber->receiver);
    queue_close(subscriber->queue);
    book_free(subscriber->book);
    apply_outcome_clear(&subscriber->halt);
    health_free(subscriber->receiver_health);
    health_free(subscriber->health);
    waker_free(subscriber->waker);
    g_free(subscriber);
}

/* ---- Reports ---- */

static const char *state_of(struct subscriber *subscriber)
{
    struct error problem;
    if (health_read(subscriber->health, &problem) ||
        health_read(subscriber->receiver_health, &problem))
        return problem.kind == ERROR_UNAVAILABLE ? "retrying" : "stopped";
    if (counter_read(&subscriber->load_counters.active) != 0)
        return "loading";
    return counter_read(&subscriber->applying) != 0 ? "replicating" : "starting";
}

static json_t *report_seconds(int64_t microseconds)
{
    return json_real((double)MAX(microseconds, 0) / 1e6);
}

json_t *subscriber_report(struct subscriber *subscriber, bool table_names, json_t *problems)
{
    const struct apply_counters *counters = apply_counters(subscriber->apply);
    report_problem(problems, subscriber->health);
    report_problem(problems, subscriber->receiver_health);
    report_problem(problems, queue_health(subscriber->queue));
    int64_t waiting_since = (int64_t)counter_read(&counters->waiting_since);
    json_t *report = json_pack("{ss ss ss ss}", "name", subscriber->subscription->name, "source",
                               subscriber->subscription->source->name, "target",
                               subscriber->database->node, "state", state_of(subscriber));
    json_object_set_new(report, "position", report_position(counter_read(&counters->position)));
    json_object_set_new(report, "flushed", report_position(counter_read(&subscriber->flushed)));
    json_object_set_new(report, "transactions", report_count(&counters->transactions));
    json_object_set_new(report, "rows", report_count(&counters->rows));
    json_object_set_new(report, "batches", report_count(&counters->batches));
    json_object_set_new(report, "replays", report_count(&counters->replays));
    json_object_set_new(report, "latency_seconds",
                        report_seconds((int64_t)counter_read(&counters->latency)));
    json_object_set_new(report, "lag_seconds",
                        waiting_since != 0 ? report_seconds(clock_wall() - waiting_since)
                                           : json_null());
    json_object_set_new(report, "loaded_bytes", report_count(&subscriber->load_counters.bytes));
    json_object_set_new(report, "queue", report_queue(subscriber->queue));
    json_object_set_new(
        report, "tables",
        book_report(subscriber->book, counter_read(&counters->position), table_names));
    return report;
}
