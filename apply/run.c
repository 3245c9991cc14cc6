/* Every setback is handled alike: stop reading, let the crew finish what it has, roll back, and
 * then either read again from the last commit with more caution, or halt. Caution narrows a failure
 * down: first the batch is replayed row by row, which names the transaction; then that one is made
 * the first of its batch, so that all before it commit; and only if it fails there is it final.
 *
 * Where conflicts are expected, a large batch is first tried again in smaller ones, so that only a
 * few rows around each conflict go one by one. Batches shrink too while they meet the users' locks.
 */
#include "apply/run.h"

#include "apply/conflict/arbiter.h"
#include "apply/crew.h"
#include "apply/gather.h"
#include "apply/peer/referee.h"
#include "apply/rejection.h"
#include "dataplane/base/clock.h"

/* An interval with no rows is visible at once, and worth a write to the target only this often. */
#define EMPTY_STORE_SPAN SECOND

/* While an agent is at work, a batch is worth another only if it is large, or if the wait is long.
 */
#define PATIENCE (20 * MILLISECOND)
/* After the owner could not open a connection. */
#define HIRING_PAUSE (30 * SECOND)

enum {
    LARGE_BATCH_ROWS = 5000,
    /* After so many deadlocks in a row the run ends, and the owner shows why before the next. */
    RETRY_LIMIT = 5,
    /* A failed batch with no more rows than this is not split. */
    CAREFUL_ROWS = 400,
    SHRINK_FACTOR = 4
};

enum run_state {
    RUN_GOING,
    RUN_DRAINING,
    RUN_ABORTING,
    RUN_HALTED
};

struct run {
    struct apply_counters *counters;
    const struct apply_options *options;
    struct crew *crew;
    struct planner *planner;
    struct stopwatch *stopwatch;
    struct gatherer *gatherer;
    enum run_state state;
    bool halting; /* What follows the abort, if not a rewind. */
    struct apply_outcome outcome;
    struct caution caution;
    struct anchor reached; /* At the position on show. */
    uint64_t due;          /* When the delay lets the next transaction go, or 0. */
    uint64_t last_submission;
    uint64_t empty_store_span;
    unsigned agent_limit;
    bool wants_agent;
    uint64_t next_hiring;
    bool lingering;       /* A small batch waits for PATIENCE to run out. */
    unsigned retries;     /* Since the last commit. */
    uint64_t alone_until; /* No batches overlap before this position. */
    uint64_t wary_until;
    uint64_t row_limit;      /* Of a batch. */
    uint64_t early_position; /* A transaction that waits for other peers' streams, or 0. */
    uint64_t early_version;
    bool awaits_turn;
    bool inflated;
    uint64_t full_since;   /* Or 0. */
    uint64_t oversized_at; /* The last transaction that was counted as such. */
    struct crew_event event;
    struct apply_outcome obstacle;
};

static void enrol(struct run *run, struct agent *agent)
{
    const struct apply_options *options = run->options;
    agent = arbiter_new(agent, &options->policy, options->key, planner_key_checks(run->planner));
    crew_add(run->crew, options->seat != NULL
                            ? referee_new(agent, options->seat, &options->policy, options->key)
                            : agent);
}

struct run *run_new(const struct apply_options *options, struct apply_counters *counters,
                    struct agent *agent, const struct apply_terms *terms)
{
    struct run *run = g_new0(struct run, 1);
    run->counters = counters;
    run->options = options;
    run->reached = terms->anchor;
    run->agent_limit = MIN(options->agents, (unsigned)APPLY_AGENT_LIMIT);
    run->crew = crew_new(counters, terms->anchor.position);
    run->planner = planner_new(options->memory, run->agent_limit);
    run->row_limit = UINT32_MAX;
    enrol(run, agent);
    run->empty_store_span = options->eager ? 0 : EMPTY_STORE_SPAN;
    run->stopwatch = stopwatch_new(&counters->latencies);
    run->gatherer = gatherer_new(run->planner, run->stopwatch, options, terms);
    return run;
}

void run_free(struct run *run)
{
    if (run == NULL)
        return;
    bool is_certain = crew_oldest(run->crew) == NULL;
    crew_free(run->crew);
    if (run->options->seat != NULL)
        seat_leave(run->options->seat, is_certain);
    gatherer_free(run->gatherer);
    stopwatch_free(run->stopwatch);
    planner_free(run->planner);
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

bool run_wants_agent(const struct run *run)
{
    return run->wants_agent;
}

void run_hire(struct run *run, struct agent *agent, uint64_t now)
{
    run->wants_agent = false;
    if (agent != NULL)
        enrol(run, agent);
    else
        run->next_hiring = now + HIRING_PAUSE;
}

bool run_take_outcome(struct run *run, struct apply_outcome *outcome)
{
    if (run->state != RUN_HALTED)
        return false;
    apply_outcome_move(outcome, &run->outcome);
    return true;
}

/* With NULL, reads again. A later call overrides an earlier one, as the crew's failures concern
 * earlier transactions than anything that the gatherer has met. Moves the outcome. */
static void set_back(struct run *run, struct apply_outcome *outcome)
{
    if (outcome != NULL)
        apply_outcome_move(&run->outcome, outcome);
    apply_outcome_clear(&run->obstacle);
    run->halting = outcome != NULL;
    run->state = RUN_DRAINING;
}

static void learn_of_hand_overs(struct run *run, const struct agent_event *cause, bool within)
{
    if (cause->step.binding == NULL || !binding_has_hand_overs(cause->step.binding) ||
        !pg_is_clash(cause->sqlstate))
        return;
    planner_take_care(run->planner, cause->step.binding, within);
    counter_add(&run->counters->unique_retries, 1);
}

static bool is_worth_a_retry(const struct run *run, const struct agent_event *cause)
{
    return (strcmp(cause->sqlstate, "40P01") == 0 || strcmp(cause->sqlstate, "40001") == 0) &&
           run->retries < RETRY_LIMIT;
}

static void limit_rows(struct run *run, uint64_t rows)
{
    run->row_limit = CLAMP(rows, 1, UINT32_MAX);
    gatherer_limit(run->gatherer, run->row_limit);
}

/* Returns whether that failure only means that the batch has to be written again. */
static bool try_again(struct run *run, const struct batch_span *span,
                      const struct agent_event *cause)
{
    const struct conflict_policy *policy = &run->options->policy;
    bool met_lock = policy->mode != MODE_ONE_WAY && strcmp(cause->sqlstate, "55P03") == 0;
    if (met_lock || is_worth_a_retry(run, cause)) {
        run->retries += !met_lock;
        counter_add(&run->counters->retries, 1);
        counter_add(&run->counters->deadlock_retries, !met_lock);
        if (policy->mode != MODE_ONE_WAY)
            limit_rows(run, span->rows / SHRINK_FACTOR);
    } else if (strcmp(cause->sqlstate, AGENT_LATER_SQLSTATE) == 0) {
        run->early_position = cause->step.change->position;
        run->early_version = cause->step.change->version;
    } else if (strcmp(cause->sqlstate, AGENT_AGAIN_SQLSTATE) == 0) {
        counter_add(&run->counters->retries, 1);
    } else {
        return false;
    }
    run->alone_until = MAX(span->through.position, span->last);
    return true;
}

/* A split need not take, as when the last transaction is the large one. */
static void replay(struct run *run, const struct batch_span *span, const struct agent_event *cause)
{
    learn_of_hand_overs(run, cause, true);
    if (policy_expects_conflicts(&run->options->policy)) {
        uint64_t smaller = MAX(span->rows / SHRINK_FACTOR, (uint64_t)CAREFUL_ROWS);
        bool splits =
            span->transactions > 1 && span->rows > 2 * smaller && smaller < run->row_limit;
        run->alone_until = span->last;
        limit_rows(run, MIN(smaller, run->row_limit));
        if (splits)
            return;
    }
    run->caution.row_by_row_until = span->last;
    counter_add(&run->counters->replays, 1);
}

static void on_failure(struct run *run, const struct batch_span *span,
                       const struct agent_event *cause)
{
    bool passing = cause->error.kind == ERROR_UNAVAILABLE;
    if (try_again(run, span, cause)) {
        set_back(run, NULL);
    } else if (!passing && !span->row_by_row && span->transactions > 0) {
        replay(run, span, cause);
        set_back(run, NULL);
    } else if (!passing && run->options->seat != NULL && span->last > run->wary_until) {
        run->wary_until = span->last;
        set_back(run, NULL);
    } else if (!passing && cause->step.binding == NULL && span->transactions > 1) {
        run->caution.barrier = span->last; /* Only the last can have deferred anything. */
        set_back(run, NULL);
    } else if (passing || cause->step.binding == NULL) {
        set_back(run, &(struct apply_outcome){.kind = APPLY_FAILED, .error = cause->error});
    } else if (cause->step.position != span->first) {
        run->caution.barrier = cause->step.position;
        set_back(run, NULL);
    } else {
        struct apply_outcome rejection = rejection_describe(cause);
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
    waker_wake(run->options->owner);
}

static void reach(struct run *run, struct anchor anchor)
{
    run->reached = anchor;
    stopwatch_stop(run->stopwatch, anchor.position);
    if (anchor.time != 0)
        counter_set(&run->counters->applied_time, (uint64_t)anchor.time);
    counter_set(&run->counters->position, anchor.position);
    if (run->options->seat != NULL)
        seat_reach(run->options->seat, anchor);
}

static void on_commit(struct run *run, const struct batch_span *span)
{
    struct apply_counters *counters = run->counters;
    planner_note_commit(run->planner);
    run->retries = 0;
    counter_set(&counters->stored, span->through.position);
    reach(run, span->through);
    if (span->transactions == 0)
        return;
    if (span->rows >= run->row_limit && (!span->row_by_row || span->rows < CAREFUL_ROWS))
        limit_rows(run, 2 * run->row_limit);
    counter_add(&counters->transactions, span->transactions);
    counter_add(&counters->rows, span->rows);
    counter_add(&counters->batches, 1);
    counter_add(&counters->serialized, span->row_by_row ? span->transactions : 0);
    int64_t source_time = clock_wall() + atomic_load(&counters->latencies.database_offset);
    counter_set(&counters->latency, (uint64_t)MAX(source_time - span->last_commit_time, 0));
    const struct batch_span *oldest = crew_oldest(run->crew);
    counter_set(&counters->waiting_since, oldest != NULL ? (uint64_t)oldest->first_commit_time : 0);
    mark_going(run);
}

static unsigned hear_crew(struct run *run, uint64_t now)
{
    struct crew_event *event = &run->event;
    crew_poll(run->crew, now, event);
    if (event->kind == CREW_COMMITTED) {
        on_commit(run, &event->span);
        run->inflated |= event->cause.inflated;
    } else if (event->kind == CREW_STUMBLED) {
        learn_of_hand_overs(run, &event->cause, false);
    } else if (event->kind == CREW_FAILED) {
        on_failure(run, &event->span, &event->cause);
    } else if (event->kind == CREW_DISCONNECTED) {
        set_back(run, &(struct apply_outcome){.kind = APPLY_FAILED, .error = event->cause.error});
        run->state = RUN_HALTED;
    }
    /* Only after a commit, or the next run's agent would just do the same. */
    if (run->inflated && run->state == RUN_GOING)
        set_back(run, &(struct apply_outcome){.kind = APPLY_INTERRUPTED});
    return event->kind != CREW_NOTHING;
}

static void count_batch(struct run *run, const struct batch *batch)
{
    struct apply_counters *counters = run->counters;
    struct late_rows late = planner_take_late_rows(run->planner);
    counter_add(&counters->key_dependencies, late.by_key);
    counter_add(&counters->unique_dependencies, late.by_unique_value);
    counter_add(&counters->table_dependencies, late.by_table);
    counter_add(&counters->foreign_key_dependencies, late.by_foreign_key);
    if (batch->commits || batch->span.last <= run->oversized_at)
        return;
    run->oversized_at = batch->span.last;
    counter_add(&counters->oversized, 1);
}

static bool has_turn(struct run *run, enum crew_room room)
{
    if (run->options->seat == NULL || room == CREW_CONTINUING ||
        gatherer_span(run->gatherer)->transactions == 0)
        return true;
    run->awaits_turn = !seat_may_write(run->options->seat);
    return !run->awaits_turn;
}

static unsigned submit(struct run *run, uint64_t now)
{
    const struct conflict_policy *policy = &run->options->policy;
    enum crew_room room = crew_room(run->crew);
    if (room >= CREW_IN_LINE && counter_read(&run->counters->position) < run->alone_until)
        return 0;
    run->wants_agent |= room == CREW_SHORT_HANDED && crew_size(run->crew) < run->agent_limit &&
                        now >= run->next_hiring;
    if (room >= CREW_SHORT_HANDED || !has_turn(run, room))
        return 0;
    struct batch *batch = gatherer_take(run->gatherer);
    batch->guarded |= batch->span.row_by_row && policy_needs_arbiter(policy);
    batch->is_wary = batch->span.first <= run->wary_until;
    batch->is_impatient = policy->mode != MODE_ONE_WAY && batch->span.transactions > 1;
    count_batch(run, batch);
    crew_submit(run->crew, batch);
    run->last_submission = now;
    return 1;
}

/* For a batch that could grow, if the log had more. */
static unsigned offer(struct run *run, uint64_t now)
{
    run->lingering = crew_room(run->crew) >= CREW_IN_LINE &&
                     gatherer_span(run->gatherer)->rows < LARGE_BATCH_ROWS &&
                     now - run->last_submission < PATIENCE;
    return run->lingering ? 0 : submit(run, now);
}

static bool owes_empty_store(const struct run *run)
{
    return run->state == RUN_GOING && gatherer_can_commit(run->gatherer) &&
           crew_is_quiet(run->crew) &&
           gatherer_span(run->gatherer)->through.position > counter_read(&run->counters->stored);
}

static unsigned pass_empty_interval(struct run *run, uint64_t now)
{
    if (!owes_empty_store(run))
        return 0;
    reach(run, gatherer_span(run->gatherer)->through);
    return now - run->last_submission >= run->empty_store_span ? submit(run, now) : 0;
}

/* Where users write too, a transaction is begun only once all of it has come, or its locks would
 * last as long as a broken link. */
static uint64_t find_ceiling(struct run *run)
{
    const struct apply_options *options = run->options;
    uint64_t ceiling = counter_read(&run->counters->ceiling);
    ceiling = ceiling != 0 ? ceiling : UINT64_MAX;
    if (options->queue != NULL && appender_has_room(options->queue))
        ceiling = MIN(ceiling, appender_position(options->queue));
    if (options->seat == NULL)
        return ceiling;
    if (run->early_position != 0 && seat_is_settled(options->seat, run->early_version))
        run->early_position = 0;
    ceiling = MIN(ceiling, seat_ceiling(options->seat));
    return run->early_position != 0 ? MIN(ceiling, run->early_position - 1) : ceiling;
}

/* Under a delay, a transaction that is not due yet counts as the end of the log. */
static enum gathered read_due(struct run *run, uint64_t now)
{
    int64_t delay = (int64_t)(counter_read(&run->counters->delay) / MICROSECOND);
    int64_t horizon = delay > 0 ? clock_wall() - delay : INT64_MAX;
    enum gathered gathered =
        gatherer_read(run->gatherer, (struct horizon){horizon, find_ceiling(run)}, &run->obstacle);
    bool idle = crew_oldest(run->crew) == NULL && gatherer_span(run->gatherer)->transactions == 0;
    if (gathered == GATHERED_ALL && idle)
        counter_set(&run->counters->waiting_since, 0);
    if (gathered != GATHERED_EARLY)
        return gathered;
    const struct transaction *next = gatherer_next(run->gatherer);
    if (next->commit_time > horizon)
        run->due =
            now + MIN((uint64_t)(next->commit_time - horizon), SECOND / MICROSECOND) * MICROSECOND;
    if (idle) {
        counter_set(&run->counters->waiting_since, (uint64_t)next->commit_time);
        counter_set(&run->counters->next, next->position);
        if (run->options->seat != NULL)
            seat_note_next(run->options->seat, next->position, next->version);
    }
    return GATHERED_ALL;
}

static unsigned go(struct run *run, uint64_t now)
{
    enum gathered gathered = read_due(run, now);
    const struct batch_span *span = gatherer_span(run->gatherer);
    if (span->transactions > 0 && counter_read(&run->counters->waiting_since) == 0)
        counter_set(&run->counters->waiting_since, (uint64_t)span->first_commit_time);
    if (span->last > counter_read(&run->counters->begun))
        counter_set(&run->counters->begun, span->last);
    switch (gathered) {
    case GATHERED_SOME:
        return 1 + (span->transactions == 0 ? pass_empty_interval(run, now) : 0);
    case GATHERED_ENOUGH:
        run->full_since = submit(run, now) == 0 ? now : 0;
        return run->full_since == 0;
    case GATHERED_ALL:
        if (span->transactions > 0)
            return gatherer_can_commit(run->gatherer) ? offer(run, now) : 0;
        if (crew_is_quiet(run->crew) && run->caution.row_by_row_until == 0)
            mark_going(run);
        return pass_empty_interval(run, now);
    case GATHERED_EARLY:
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
    if (!crew_is_quiet(run->crew))
        return 0;
    if (run->halting) {
        run->state = RUN_HALTED;
    } else if (run->state == RUN_DRAINING) {
        crew_abort(run->crew);
        run->state = RUN_ABORTING;
    } else {
        gatherer_rewind(run->gatherer, run->reached, run->caution);
        run->state = RUN_GOING;
    }
    return 1;
}

unsigned run_poll(struct run *run, uint64_t now)
{
    run->lingering = false;
    run->due = 0;
    if (run->full_since != 0)
        counter_add(&run->counters->full_span, now - run->full_since);
    run->full_since = 0;
    bool was_writing = crew_oldest(run->crew) != NULL;
    unsigned work = hear_crew(run, now);
    if (run->state != RUN_GOING && run->state != RUN_HALTED)
        work += recover(run);
    /* Between any two lines, and when it no longer wants the turn, another stream may have it. */
    if (run->options->seat != NULL && crew_oldest(run->crew) == NULL &&
        (was_writing || !run->awaits_turn))
        seat_leave(run->options->seat, true);
    run->awaits_turn = false;
    return run->state == RUN_GOING ? work + go(run, now) : work;
}

void run_rest(struct run *run, struct rest *rest)
{
    crew_rest(run->crew, rest);
    if (run->due != 0)
        rest_no_later_than(rest, run->due);
    if (run->lingering)
        rest_no_later_than(rest, run->last_submission + PATIENCE);
    if (owes_empty_store(run) && gatherer_span(run->gatherer)->transactions == 0)
        rest_no_later_than(rest, run->last_submission + run->empty_store_span);
}
