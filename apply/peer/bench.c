#include "apply/peer/bench.h"

#include "dataplane/base/clock.h"
#include "store/control/marker.h"

/* Rows stay locked while it waits. Under a load that capture is always further behind, it doubles.
 */
#define FIRST_PATIENCE SECOND
#define PATIENCE_LIMIT (32 * SECOND)

enum {
    /* The planner's statements share the connection, and count from 1. */
    FIRST_STATEMENT_NUMBER = 1000000000
};

static void free_route(void *item)
{
    struct route *route = item;
    route->binding = NULL; /* It is the planner's. */
    route_free(route);
    g_free(route);
}

void bench_init(struct bench *bench)
{
    bench->patience = FIRST_PATIENCE;
    bench->buried = identity_set_new();
    bench->routes = g_hash_table_new_full(NULL, NULL, NULL, free_route);
    bench->statement_count = FIRST_STATEMENT_NUMBER;
    bench->recorder = recorder_new('y');
    bench->save = statement_new("try", "SAVEPOINT " AGENT_SAVEPOINT, NULL);
    bench->release = statement_new("tried", "RELEASE " AGENT_SAVEPOINT, NULL);
    bench->signal = statement_new("signal", MARKER_EMIT_SQL, (const Oid[]){TEXT_TYPE, 0});
}

void bench_clear(struct bench *bench)
{
    batch_free(bench->part);
    batch_free(bench->done);
    g_hash_table_unref(bench->buried);
    g_hash_table_unref(bench->routes);
    recorder_free(bench->recorder);
    statement_free(bench->save);
    statement_free(bench->release);
    statement_free(bench->signal);
}

void bench_begin(struct bench *bench, const struct batch *batch, uint64_t position)
{
    bench->batch = batch;
    bench->position = position;
    batch_free(bench->part);
    bench->part = batch_new_part(batch);
}

struct route *bench_route(struct bench *bench, const struct binding *binding)
{
    struct route *route = g_hash_table_lookup(bench->routes, binding);
    if (route == NULL) {
        route = g_new(struct route, 1);
        route_init(route, (struct binding *)binding, &bench->statement_count);
        g_hash_table_insert(bench->routes, route->binding, route);
    }
    return route;
}

/* ---- Waiting ---- */

static bool is_abandoned(struct bench *bench)
{
    if (!atomic_load(&bench->abandoned))
        return false;
    bench->event.kind = AGENT_DISCONNECTED;
    return true;
}

static bool await_agent(struct bench *bench)
{
    struct agent *agent = bench->agent;
    struct waker *waker = seat_waker(bench->seat);
    for (;;) {
        waker_arm(waker);
        agent->operations->poll(agent, &bench->event);
        if (bench->event.kind >= AGENT_DONE || is_abandoned(bench))
            break;
        if (bench->event.kind == AGENT_WORKED)
            continue;
        struct rest rest;
        rest_start(&rest, NEVER);
        agent->operations->rest(agent, &rest);
        waker_sleep(waker, &rest);
    }
    waker_disarm(waker);
    return bench->event.kind == AGENT_DONE;
}

bool bench_run(struct bench *bench)
{
    if (bench->part->steps->len == 0 && !bench->part->commits)
        return true;
    batch_free(bench->done);
    bench->done = bench->part;
    bench->part = batch_new_part(bench->batch);
    bench->agent->operations->write(bench->agent, bench->done, SHARE_ALL, bench->position);
    return await_agent(bench);
}

bool bench_save(struct bench *bench)
{
    bool ran = bench_run(bench);
    batch_add_control(bench->part, bench->save);
    return ran;
}

enum trial bench_try(struct bench *bench)
{
    batch_add_control(bench->part, bench->release);
    if (bench_run(bench))
        return TRIAL_PASSED;
    const struct agent_event failure = bench->event;
    if (failure.kind != AGENT_FAILED || failure.wrong_count ||
        failure.error.kind == ERROR_UNAVAILABLE)
        return TRIAL_FAILED;
    bench->agent->operations->retreat(bench->agent);
    if (!await_agent(bench))
        return TRIAL_FAILED;
    batch_add_control(bench->part, bench->release);
    bench->event = failure;
    return TRIAL_REFUSED;
}

bool bench_gives_up(struct bench *bench, uint64_t asked_at)
{
    if (clock_now() < asked_at + bench->patience)
        return false;
    bench->patience = MIN(2 * bench->patience, PATIENCE_LIMIT);
    agent_fail(&bench->event, AGENT_AGAIN_SQLSTATE, "this node's capture is behind");
    return true;
}

void bench_note_barrier(struct bench *bench)
{
    bench->patience = MAX(bench->patience / 8 * 7, FIRST_PATIENCE);
}

bool bench_await_barrier(struct bench *bench)
{
    if (!bench_run(bench))
        return false;
    struct waker *waker = seat_waker(bench->seat);
    uint64_t asked_at = clock_now();
    uint64_t ticket =
        seat_ask_barrier(bench->seat, bench->batch->span.version, bench->batch->ends_counts);
    for (waker_arm(waker); !seat_has_passed(bench->seat, ticket); waker_arm(waker)) {
        if (is_abandoned(bench) || bench_gives_up(bench, asked_at))
            return false;
        halt_sleep(NULL, waker, asked_at + bench->patience);
    }
    bench_note_barrier(bench);
    return true;
}

/* ---- Writing ---- */

void bench_signal(struct bench *bench, const char *marker, const char *rest)
{
    g_autofree char *content = g_strconcat(marker, rest, NULL);
    pg_put_text(batch_add_control(bench->part, bench->signal), content);
}

bool bench_record(struct bench *bench, const struct source_change *change,
                  struct exception exception)
{
    exception.change = change;
    exception.key = bench->key;
    exception.rule = policy_rule_name(bench->policy);
    exception.binding = change->route->binding;
    exception.sqlstate = exception.sqlstate != NULL ? exception.sqlstate : "";
    if (!bench->batch->is_wary) {
        recorder_add(bench->recorder, &exception, RECORD_BY_TARGET, bench->part);
        return true;
    }
    enum trial trial = TRIAL_REFUSED;
    for (enum record_form form = 0; trial == TRIAL_REFUSED && form < RECORD_FORM_COUNT; form++) {
        if (!bench_save(bench))
            return false;
        recorder_add(bench->recorder, &exception, form, bench->part);
        trial = bench_try(bench);
    }
    return trial == TRIAL_PASSED;
}

bool bench_fail(struct bench *bench, const struct source_change *change, const char *sqlstate,
                const char *cause)
{
    agent_fail(&bench->event, sqlstate, cause);
    bench->event.step = (struct step){.binding = change->route->binding,
                                      .kind = change->kind,
                                      .position = change->position,
                                      .change = change};
    return false;
}

bool bench_excuse(struct bench *bench, const struct source_change *change)
{
    const struct agent_event failure = bench->event;
    const char *reason = policy_excuse(bench->policy, REASON_SQL_ERROR, failure.sqlstate);
    return reason != NULL && bench_record(bench, change,
                                          (struct exception){.reason = reason,
                                                             .state = EXCEPTION_KEPT,
                                                             .sqlstate = failure.sqlstate,
                                                             .message = failure.error.text});
}
