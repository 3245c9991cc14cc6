/* Every setback is handled alike: stop reading, let the agent finish what it has, roll back, and
 * then either read again from the last commit with more caution, or halt. Caution narrows a failure
 * down: first the batch is replayed row by row, which names the transaction; then that one is made
 * the first of its batch, so that all before it commit; and only if it fails there is it final. */
#include "apply/run.h"

#include "apply/gather.h"
#include "apply/rejection.h"
#include "dataplane/base/clock.h"

/* An interval with no rows is visible at once, and worth a write to the target only this often. */
#define EMPTY_STORE_SPAN SECOND

enum run_state {
    RUN_GOING,
    RUN_DRAINING,
    RUN_ABORTING,
    RUN_HALTED
};

struct run {
    struct apply_counters *counters;
    struct waker *owner;
    struct agent *agent;
    struct gatherer *gatherer;
    enum run_state state;
    bool halting; /* What follows the abort, if not a rewind. */
    struct apply_outcome outcome;
    struct caution caution;
    uint64_t last_submission;
    uint64_t empty_store_span;
    struct agent_event event;
    struct apply_outcome obstacle;
};

struct run *run_new(const struct apply_options *options, struct apply_counters *counters,
                    struct agent *agent, uint64_t incarnation, uint64_t position)
{
    struct run *run = g_new0(struct run, 1);
    run->counters = counters;
    run->owner = options->owner;
    run->agent = agent;
    run->empty_store_span = options->eager ? 0 : EMPTY_STORE_SPAN;
    run->gatherer = gatherer_new(options->cursor, options->source, incarnation, position);
    return run;
}

void run_free(struct run *run)
{
    if (run == NULL)
        return;
    run->agent->operations->free(run->agent);
    gatherer_free(run->gatherer);
    apply_outcome_clear(&run->outcome);
    apply_outcome_clear(&run->obstacle);
    g_free(run);
}

struct table *run_question(const struct run *run)
{
    return gatherer_question(run->gatherer);
}

void run_answer(struct run *run, struct apply_answer answer)
{
    gatherer_answer(run->gatherer, answer);
}

bool run_take_outcome(struct run *run, struct apply_outcome *outcome)
{
    if (run->state != RUN_HALTED)
        return false;
    apply_outcome_move(outcome, &run->outcome);
    return true;
}

/* With NULL, reads again. A later call overrides an earlier one, as the agent's failures concern
 * earlier transactions than anything that the gatherer has met. Moves the outcome. */
static void set_back(struct run *run, struct apply_outcome *outcome)
{
    if (outcome != NULL)
        apply_outcome_move(&run->outcome, outcome);
    apply_outcome_clear(&run->obstacle);
    run->halting = outcome != NULL;
    run->state = RUN_DRAINING;
}

static void on_failure(struct run *run, const struct agent_event *event)
{
    bool passing = event->error.kind == ERROR_UNAVAILABLE;
    if (!passing && !event->span.row_by_row && event->span.transactions > 0) {
        run->caution.row_by_row_until = event->span.last;
        counter_add(&run->counters->replays, 1);
        set_back(run, NULL);
    } else if (passing || event->step.binding == NULL) {
        set_back(run, &(struct apply_outcome){.kind = APPLY_FAILED, .error = event->error});
    } else if (event->step.position != event->span.first) {
        run->caution.barrier = event->step.position;
        set_back(run, NULL);
    } else {
        struct apply_outcome rejection = rejection_describe(event);
        set_back(run, &rejection);
    }
}

static void on_obstacle(struct run *run)
{
    const struct batch_span *span = gatherer_span(run->gatherer);
    uint64_t position = run->obstacle.position;
    if (span->transactions > 0 && position > span->first) {
        run->caution.barrier = position;
        set_back(run, NULL);
    } else {
        set_back(run, &run->obstacle);
    }
}

static void mark_going(struct run *run)
{
    if (counter_read(&run->counters->going) == 1)
        return;
    counter_set(&run->counters->going, 1);
    waker_wake(run->owner);
}

static void on_commit(struct run *run, const struct batch_span *span)
{
    struct apply_counters *counters = run->counters;
    counter_set(&counters->stored, span->through);
    counter_set(&counters->position, span->through);
    if (span->transactions == 0)
        return;
    counter_add(&counters->transactions, span->transactions);
    counter_add(&counters->rows, span->rows);
    counter_add(&counters->batches, 1);
    counter_set(&counters->latency, (uint64_t)MAX(clock_wall() - span->last_commit_time, 0));
    counter_set(&counters->waiting_since, 0);
    mark_going(run);
}

static unsigned hear_agent(struct run *run)
{
    struct agent_event *event = &run->event;
    run->agent->operations->poll(run->agent, event);
    if (event->kind == AGENT_COMMITTED) {
        on_commit(run, &event->span);
    } else if (event->kind == AGENT_FAILED) {
        on_failure(run, event);
    } else if (event->kind == AGENT_DISCONNECTED) {
        set_back(run, &(struct apply_outcome){.kind = APPLY_FAILED, .error = event->error});
        run->state = RUN_HALTED;
    } else if (event->kind == AGENT_SPENT) {
        if (run->state != RUN_GOING)
            return 0;
        set_back(run, &(struct apply_outcome){.kind = APPLY_INTERRUPTED});
    }
    return event->kind != AGENT_NOTHING;
}

static unsigned submit(struct run *run, uint64_t now)
{
    if (!run->agent->operations->is_ready(run->agent))
        return 0;
    run->agent->operations->submit(run->agent, gatherer_take(run->gatherer));
    run->last_submission = now;
    return 1;
}

static bool owes_empty_store(const struct run *run)
{
    return run->state == RUN_GOING && gatherer_can_commit(run->gatherer) &&
           run->agent->operations->is_quiet(run->agent) &&
           gatherer_span(run->gatherer)->through > counter_read(&run->counters->stored);
}

static unsigned pass_empty_interval(struct run *run, uint64_t now)
{
    if (!owes_empty_store(run))
        return 0;
    counter_set(&run->counters->position, gatherer_span(run->gatherer)->through);
    return now - run->last_submission >= run->empty_store_span ? submit(run, now) : 0;
}

static unsigned go(struct run *run, uint64_t now)
{
    enum gathered gathered = gatherer_read(run->gatherer, &run->obstacle);
    const struct batch_span *span = gatherer_span(run->gatherer);
    if (span->transactions > 0 && counter_read(&run->counters->waiting_since) == 0)
        counter_set(&run->counters->waiting_since, (uint64_t)span->first_commit_time);
    switch (gathered) {
    case GATHERED_SOME:
        return 1 + (span->transactions == 0 ? pass_empty_interval(run, now) : 0);
    case GATHERED_ENOUGH:
        return submit(run, now);
    case GATHERED_ALL:
        if (span->transactions > 0)
            return gatherer_can_commit(run->gatherer) ? submit(run, now) : 0;
        if (run->agent->operations->is_quiet(run->agent) && run->caution.row_by_row_until == 0)
            mark_going(run);
        return pass_empty_interval(run, now);
    case GATHERED_QUESTION:
        return 0;
    case GATHERED_OBSTACLE:
        on_obstacle(run);
        return 1;
    case GATHERED_ABANDONED:
        set_back(run, NULL);
        return 1;
    }
    return 0;
}

static unsigned recover(struct run *run)
{
    if (!run->agent->operations->is_quiet(run->agent))
        return 0;
    if (run->halting) {
        run->state = RUN_HALTED;
    } else if (run->state == RUN_DRAINING) {
        run->agent->operations->abort(run->agent);
        run->state = RUN_ABORTING;
    } else {
        gatherer_rewind(run->gatherer, counter_read(&run->counters->position), run->caution);
        run->state = RUN_GOING;
    }
    return 1;
}

unsigned run_poll(struct run *run, uint64_t now)
{
    unsigned work = hear_agent(run);
    if (run->state == RUN_GOING)
        return work + go(run, now);
    return run->state == RUN_HALTED ? work : work + recover(run);
}

void run_rest(struct run *run, struct rest *rest)
{
    run->agent->operations->rest(run->agent, rest);
    if (owes_empty_store(run) && gatherer_span(run->gatherer)->transactions == 0)
        rest_no_later_than(rest, run->last_submission + run->empty_store_span);
}
