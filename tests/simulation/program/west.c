#include "tests/simulation/program/west.h"

#include <inttypes.h>

#include "apply/agent/pg_agent.h"
#include "apply/apply.h"
#include "dataplane/channel/receiver.h"
#include "tests/simulation/program/east.h"
#include "tests/simulation/program/pipeline.h"

#define FLUSH_SPAN (250 * MILLISECOND)
#define RETRY_SPAN (100 * MILLISECOND)

enum phase {
    PHASE_RESTING,
    PHASE_CLAIMING,
    PHASE_DIRECTING, /* The receiver. */
    PHASE_APPLYING,
};

static const struct progress_key key = {"shop", "orders"};

static struct {
    struct cursor *cursor;
    struct receiver *receiver;
    struct apply *apply;
    enum phase phase;
    uint64_t due;
    struct session *control;
    struct progress_row progress;
    bool refills;
} west;

static void release(uint64_t position)
{
    cursor_release(west.cursor, position);
    receiver_release(west.receiver, position);
}

static void end_attempt(uint64_t now)
{
    g_clear_pointer(&west.control, session_close);
    west.phase = PHASE_RESTING;
    west.due = now + span_within(RETRY_SPAN);
}

/* The real claim also ends the earlier sessions. Here they are left to run, as if that had come too
 * late, so that only the epoch stands between them and the rows. */
static void begin_claim(uint64_t now)
{
    static const enum order_kind orders[] = {ORDER_CLAIM, ORDER_SYNC};
    west.due = now + RETRY_SPAN;
    if ((west.control = session_open()) == NULL)
        return;
    for (size_t index = 0; index < G_N_ELEMENTS(orders); index++)
        session_send(west.control,
                     g_memdup2(&(struct order){.kind = orders[index]}, sizeof(struct order)));
    west.phase = PHASE_CLAIMING;
    west.due = NEVER;
}

static void direct_receiver(void)
{
    if (receiver_refused(west.receiver) &&
        database_progress().incarnation != east_state.incarnation) {
        database_adopt_stream(east_state.incarnation);
        world.events.new_streams++;
    }
    database_flush();
    west.progress = database_progress();
    release(west.progress.anchor.position);
    receiver_start(west.receiver,
                   &(struct receiver_order){west.progress.incarnation, west.progress.incarnation,
                                            west.progress.forebear, west.progress.anchor,
                                            west.refills, west.progress.anchor.position});
    west.refills = false;
    west.phase = PHASE_DIRECTING;
}

static unsigned hear_claim(uint64_t now)
{
    struct order *answer = session_receive(west.control);
    if (!session_is_alive(west.control) || (answer != NULL && answer->sqlstate != NULL))
        end_attempt(now);
    else if (answer != NULL && answer->kind == ORDER_SYNC)
        direct_receiver();
    unsigned work = answer != NULL;
    order_free(answer);
    return work;
}

static struct agent *connect_agent(void)
{
    struct session *session = session_open();
    return session != NULL ? pg_agent_on(pipeline_on(session), &key, west.progress.epoch, false)
                           : NULL;
}

static void start_apply(uint64_t now)
{
    struct agent *agent = connect_agent();
    if (agent == NULL) {
        end_attempt(now);
        return;
    }
    world_note("apply starts from %" PRIu64, west.progress.anchor.position);
    apply_start(west.apply, agent,
                &(struct apply_terms){west.progress.incarnation, west.progress.forebear,
                                      west.progress.anchor, NULL, 0});
    west.phase = PHASE_APPLYING;
    west.due = now + FLUSH_SPAN;
}

static bool collect(uint64_t now)
{
    struct apply_outcome outcome = {0};
    if (!apply_collect(west.apply, &outcome))
        return false;
    world_note("apply halts: %s", outcome.error.text);
    if (outcome.kind != APPLY_GAP && outcome.error.kind == ERROR_OPERATOR)
        world_fail("apply has stopped for an operator: %s", outcome.error.text);
    west.refills = outcome.kind == APPLY_GAP;
    world.events.refills += west.refills;
    apply_outcome_clear(&outcome);
    end_attempt(now);
    return true;
}

static unsigned serve(uint64_t now)
{
    if (collect(now))
        return 1;
    if (receiver_refused(west.receiver) || !session_is_alive(west.control)) {
        apply_interrupt(west.apply);
        return 1;
    }
    struct table *question = apply_question(west.apply);
    if (question != NULL)
        apply_answer(west.apply, tables_bind(question), 0);
    bool hires = apply_wants_agent(west.apply);
    if (hires)
        apply_hire(west.apply, connect_agent());
    bool flushes = now >= west.due;
    if (flushes) {
        database_flush();
        release(database_progress().anchor.position);
        west.due = now + FLUSH_SPAN;
    }
    return question != NULL || hires || flushes;
}

static unsigned own(uint64_t now)
{
    if (west.phase == PHASE_CLAIMING)
        return hear_claim(now);
    if (west.phase == PHASE_APPLYING)
        return serve(now);
    if (west.phase == PHASE_RESTING && now >= west.due)
        begin_claim(now);
    else if (west.phase == PHASE_DIRECTING && receiver_has_started(west.receiver))
        start_apply(now);
    else
        return 0;
    return 1;
}

static void start(struct machine *machine)
{
    memset(&west, 0, sizeof west);
    west.cursor = queue_cursor(machine->queue, "apply", NULL);
    west.receiver = receiver_new(
        &(struct receiver_options){.queue = queue_appender(machine->queue),
                                   .lane = machine->node->lanes[0],
                                   .health = machine->health,
                                   .last = log_header_of_head(queue_last_head(machine->queue))});
    /* A lenient policy takes replays through savepoints, and must find nothing to record. */
    west.apply = apply_new(&(struct apply_options){.cursor = west.cursor,
                                                   .source = "east",
                                                   .agents = 1 + below(6),
                                                   .memory = one_in(2) ? 16 << 20 : 1 << 20,
                                                   .key = &key,
                                                   .policy = {.on_conflict = below(3)}});
    apply_set_delay(west.apply, world.delay);
}

static unsigned poll_west(uint64_t now)
{
    struct stage receiver = receiver_stage(west.receiver);
    struct stage apply = apply_stage(west.apply);
    unsigned work = receiver.poll(receiver.self, now);
    work += apply.poll(apply.self, now);
    return work + own(now);
}

static void rest_west(uint64_t now, struct rest *rest)
{
    struct stage apply = apply_stage(west.apply);
    apply.rest(apply.self, now, rest);
    rest_no_later_than(rest,
                       west.phase == PHASE_CLAIMING ? session_next_answer(west.control) : west.due);
    rest_no_later_than(rest, database_next_event());
}

static void stop(void)
{
    const struct apply_counters *counters = apply_counters(west.apply);
    world.events.overlaps += counter_read(&counters->overlaps);
    world.events.yields += counter_read(&counters->yields);
    world.events.replays += counter_read(&counters->replays);
    apply_free(west.apply);
    receiver_free(west.receiver);
    g_clear_pointer(&west.control, session_close);
}

const struct duties west_duties = {start, poll_west, rest_west, stop};
