#include "apply/peer/referee.h"

#include "apply/peer/merge.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"

enum phase {
    PHASE_PASSING, /* What the agent says is passed on. */
    PHASE_WRITING,
    PHASE_VOUCHING,
    PHASE_MERGING, /* The agent and the bench are the thread's. */
    PHASE_OVER,    /* The bench has the event. */
};

struct referee {
    struct agent interface;
    struct bench bench;
    enum phase phase;
    struct batch steps; /* The order's batch without its commit. It owns nothing. */
    uint64_t ticket;
    uint64_t asked_at;
    struct thread thread;
    struct halt *merged;
};

static void *merge_apart(void *argument)
{
    struct referee *referee = argument;
    if (merge_batch(&referee->bench))
        referee->bench.event.kind = AGENT_DONE;
    halt_raise(referee->merged);
    return NULL;
}

static void end_merging(struct referee *referee)
{
    thread_join(&referee->thread);
    g_clear_pointer(&referee->merged, halt_free);
}

/* Returns whether they hold, and fails the order if not. */
static bool check_claims(struct referee *referee)
{
    struct bench *bench = &referee->bench;
    if (!bench->batch->is_doubtful && seat_upholds(bench->seat, bench->batch->claims))
        return true;
    agent_fail(&bench->event, "", "another node has made a later write");
    referee->phase = PHASE_OVER;
    return false;
}

static void referee_write(struct agent *interface, const struct batch *batch, enum share share,
                          uint64_t position)
{
    struct referee *referee = (struct referee *)interface;
    struct bench *bench = &referee->bench;
    if (batch->guarded || share == SHARE_EARLY || batch->span.transactions == 0) {
        bench->agent->operations->write(bench->agent, batch, share, position);
        return;
    }
    bench_begin(bench, batch, position);
    if (batch->span.row_by_row) {
        referee->phase = PHASE_MERGING;
        referee->merged = halt_new();
        thread_start(&referee->thread, "merge", merge_apart, referee);
    } else if (check_claims(referee)) {
        referee->phase = PHASE_WRITING;
        referee->steps = *batch;
        referee->steps.commits = referee->steps.self_checking = false;
        bench->agent->operations->write(bench->agent, &referee->steps, share, position);
    }
}

static enum agent_event_kind vouch(struct referee *referee)
{
    struct bench *bench = &referee->bench;
    if (!seat_has_passed(bench->seat, referee->ticket)) {
        if (!bench_gives_up(bench, referee->asked_at))
            return AGENT_NOTHING;
        referee->phase = PHASE_OVER;
        return AGENT_WORKED;
    }
    bench_note_barrier(bench);
    if (check_claims(referee)) {
        referee->phase = PHASE_PASSING;
        bench->part->commits = bench->batch->commits;
        bench->agent->operations->write(bench->agent, bench->part, SHARE_ALL, bench->position);
    }
    return AGENT_WORKED;
}

static void hear_agent(struct referee *referee, struct agent_event *event)
{
    struct bench *bench = &referee->bench;
    bench->agent->operations->poll(bench->agent, event);
    if (referee->phase == PHASE_WRITING && event->kind == AGENT_DONE) {
        referee->phase = PHASE_VOUCHING;
        referee->asked_at = clock_now();
        referee->ticket =
            seat_ask_barrier(bench->seat, bench->batch->span.version, bench->batch->ends_counts);
        event->kind = AGENT_WORKED;
    } else if (event->kind >= AGENT_DONE) {
        referee->phase = PHASE_PASSING;
    } else if (referee->phase == PHASE_VOUCHING && event->kind == AGENT_NOTHING) {
        event->kind = vouch(referee);
    }
}

static void referee_poll(struct agent *interface, struct agent_event *event)
{
    struct referee *referee = (struct referee *)interface;
    struct bench *bench = &referee->bench;
    if (referee->phase < PHASE_MERGING) {
        hear_agent(referee, event);
    } else if (referee->phase == PHASE_MERGING && !halt_raised(referee->merged)) {
        event->kind = AGENT_NOTHING;
    } else {
        end_merging(referee);
        referee->phase = PHASE_PASSING;
        *event = bench->event;
        if (bench->batch->commits)
            g_hash_table_remove_all(bench->buried);
    }
}

static void referee_check(struct agent *interface)
{
    struct agent *agent = ((struct referee *)interface)->bench.agent;
    agent->operations->check(agent);
}

static void referee_roll_back(struct agent *interface)
{
    struct bench *bench = &((struct referee *)interface)->bench;
    g_hash_table_remove_all(bench->buried);
    bench->agent->operations->roll_back(bench->agent);
}

static void referee_rest(struct agent *interface, struct rest *rest)
{
    struct referee *referee = (struct referee *)interface;
    if (referee->phase == PHASE_MERGING)
        rest_watch(rest, halt_descriptor(referee->merged), POLLIN);
    else
        referee->bench.agent->operations->rest(referee->bench.agent, rest);
    if (referee->phase == PHASE_VOUCHING)
        rest_no_later_than(rest, referee->asked_at + referee->bench.patience);
}

static void referee_free(struct agent *interface)
{
    struct referee *referee = (struct referee *)interface;
    struct bench *bench = &referee->bench;
    atomic_store(&bench->abandoned, true);
    waker_wake(seat_waker(bench->seat));
    end_merging(referee);
    bench->agent->operations->free(bench->agent);
    bench_clear(bench);
    g_free(referee);
}

struct agent *referee_new(struct agent *agent, struct seat *seat,
                          const struct conflict_policy *policy, const struct progress_key *key)
{
    static const struct agent_operations operations = {.write = referee_write,
                                                       .check = referee_check,
                                                       .roll_back = referee_roll_back,
                                                       .poll = referee_poll,
                                                       .rest = referee_rest,
                                                       .free = referee_free};
    struct referee *referee = g_new0(struct referee, 1);
    referee->interface.operations = &operations;
    referee->bench = (struct bench){.agent = agent, .seat = seat, .policy = policy, .key = key};
    bench_init(&referee->bench);
    return &referee->interface;
}
