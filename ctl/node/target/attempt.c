/* Tables pass from the spill to the main stream between two attempts, when the claim has fixed both
 * positions: if the spill is not behind, the main stream has passed over nothing that it lacks.
 * Under a steady load it is always a little behind, so once it is close, one attempt runs it alone.
 */
#include "ctl/node/target/attempt.h"

#include "apply/session.h"
#include "ctl/node/target/orders.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "store/control/copies.h"
#include "store/control/exceptions.h"
#include "store/control/schema.h"

static bool claim(struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    struct pg *pg = attempt->clerk.pg;
    bool exists = false;
    if (!control_schema_exists(pg, &exists, error))
        return false;
    if (!exists)
        return fail(error, ERROR_OPERATOR,
                    "the schema tailrace is gone from the target, and with it the record of what "
                    "was applied; " FIX_START_AFRESH);
    porter_collect(subscriber->porter);
    /* Loads come first: the first one sets the position. */
    if (!attempt_accept_database(attempt, error) || !session_become_replica(pg, error) ||
        !progress_require_no_successor(pg, &subscriber->key, subscriber->epoch, error) ||
        (!porter_is_busy(subscriber->porter) &&
         !tables_claim(pg, &subscriber->key, &subscriber->loads_epoch, error)))
        return false;
    bool claimed = progress_claim(pg, &subscriber->key, &attempt->progress, error);
    /* A claim whose answer was lost may have committed all the same. */
    if (attempt->progress.epoch != 0)
        subscriber->epoch = attempt->progress.epoch;
    if (!claimed || !attempt_note_setback(attempt, error) || !attempt_keep_holds(attempt, error) ||
        !attempt_sum_observers(attempt, &attempt->observers, error))
        return false;
    apply_fall_back(subscriber->stream.apply, attempt->progress.position);
    if (!book_open(subscriber->book, pg, subscriber->loads_epoch, error) ||
        !attempt_stand_in_circle(attempt, error) || !attempt_mind_standbys(attempt, error))
        return false;
    attempt_release(attempt); /* The claim's commit has flushed both positions. */
    return true;
}

static bool blame(struct subscriber *subscriber, const struct error *error)
{
    subscriber->stuck_at = subscriber->stream.halt.position;
    const struct table *table = subscriber->stream.halt.table;
    g_autofree char *label = table != NULL ? qualified_name_text(table->shape.name) : NULL;
    book_blame(subscriber->book, error->kind != ERROR_UNAVAILABLE ? label : NULL, error->text);
    return false;
}

/* Starts the spill at its tables' snapshot, or ends it if it is not behind the main stream. */
static bool settle_spill(struct attempt *attempt, struct error *error)
{
    const struct clerk *clerk = &attempt->clerk;
    struct progress *progress = &attempt->progress;
    attempt->awaits_index = tailor_holds_spill(clerk);
    if (!attempt_has_spill(attempt) || progress->position == 0)
        return true;
    progress->spill_position =
        MAX(progress->spill_position, book_lowest_position(clerk->book, PHASE_CATCHING_UP));
    const struct book_note joined = {.event = TABLE_JOINED, .position = progress->spill_position};
    return book_begin(clerk->book, clerk->pg, error) &&
           progress_store(clerk->pg, clerk->key, progress, error) &&
           (progress->spill_position < progress->position ||
            book_note_all(clerk->book, clerk->pg, PHASE_CATCHING_UP, joined, error)) &&
           book_commit(clerk->book, clerk->pg, error);
}

static bool carry_out_orders(const struct attempt *attempt, struct error *error)
{
    const struct subscriber *subscriber = attempt->subscriber;
    const struct main_stream main_stream = {subscriber->queue, attempt->progress.position,
                                            subscriber->stuck_at};
    for (;;) {
        json_auto_t *request = mailbox_take(subscriber->orders);
        if (request == NULL)
            return true;
        json_t *outcome = json_object_get(request, "skip") != NULL
                              ? order_skip(&attempt->clerk, &main_stream, request, error)
                              : order_tables(&attempt->clerk, &main_stream, request, error);
        mailbox_settle(subscriber->orders, request, outcome);
        if (outcome == NULL)
            return false;
    }
}

static bool settle_terms(struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    struct progress *progress = &attempt->progress;
    struct state *state = subscriber->database->state;
    const char *name = subscriber->subscription->name;
    uint64_t position = progress->position;
    bool cold = false;
    if (clerk_has_ticket(&attempt->clerk, progress) &&
        !clerk_take_up(&attempt->clerk, progress, error))
        return false;
    if (!topology_has_mark(state, MARK_COLD, name, &cold, error) ||
        (cold && !(clerk_start_cold(&attempt->clerk, progress, error) &&
                   topology_set_mark(state, MARK_COLD, name, false, error))))
        return false;
    if ((progress->position == 0 || receiver_refused(subscriber->receiver)) &&
        !clerk_agree_terms(&attempt->clerk, progress, porter_is_busy(subscriber->porter), error))
        return false;
    if (progress->position != position) {
        subscriber->replicated = MIN(subscriber->replicated, progress->position);
        subscriber->pending = 0;
        apply_outcome_clear(&subscriber->stream.halt);
        apply_fall_back(subscriber->stream.apply, progress->position);
    }
    return attempt_open_circle(attempt, error) && attempt_stand_in_circle(attempt, error);
}

/* Before the first load it has nothing to ask for, and whatever it holds is from another start. */
static bool direct_receiver(struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    const struct progress *progress = &attempt->progress;
    struct receiver_order order = {.refill =
                                       appender_position(queue_appender(subscriber->queue)) != 0};
    if (progress->position != 0)
        order =
            (struct receiver_order){subscription_terms(subscriber->subscription,
                                                       progress->incarnation, progress->generation),
                                    progress->incarnation,
                                    progress->forebear,
                                    progress_anchor(progress, attempt_needed_from(attempt)),
                                    subscriber->refills,
                                    progress->position};
    subscriber->refills = false;
    attempt_release(attempt);
    receiver_start(subscriber->receiver, &order);
    for (;;) {
        waker_arm(subscriber->waker);
        if (receiver_has_started(subscriber->receiver))
            return true;
        if (halt_raised(subscriber->database->halt))
            return fail(error, ERROR_UNAVAILABLE, "the node is stopping");
        halt_sleep(subscriber->database->halt, subscriber->waker, NEVER);
    }
}

/* A stop, a removal or a kill may have left a stage or a foreign key behind. */
static bool tidy_after_loads(const struct attempt *attempt, struct error *error)
{
    const struct clerk *clerk = &attempt->clerk;
    if (clerk->subscription->lead != NULL)
        return true;
    return (porter_is_busy(attempt->subscriber->porter) ||
            (pg_run(clerk->pg, "BEGIN", NULL, error) &&
             copies_sweep(clerk->pg, clerk->key, error) &&
             pg_run(clerk->pg, "COMMIT", NULL, error))) &&
           attempt_order_key_check(attempt, error);
}

static bool is_skipped(const struct attempt *attempt, uint64_t position)
{
    for (unsigned index = 0; index < attempt->skips->len; index++) {
        if (g_array_index(attempt->skips, uint64_t, index) == position)
            return true;
    }
    return false;
}

/* The main stream's halt comes last, since it may hold things up until the operator acts. */
static bool settle_tables(struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    const struct clerk *clerk = &attempt->clerk;
    writer_review_halt(&subscriber->stream, &attempt->progress);
    writer_review_halt(&subscriber->spill, &attempt->progress);
    bool considered =
        clerk_consider_spill(clerk, &subscriber->spill.halt, &attempt->progress, error);
    apply_outcome_clear(&subscriber->spill.halt); /* If it still holds, the spill meets it again. */
    if (!considered || !carry_out_orders(attempt, error) || !settle_terms(attempt, error) ||
        !settle_spill(attempt, error) ||
        !attempt_note_reached(attempt, attempt->progress.position, error) ||
        !tidy_after_loads(attempt, error) ||
        !skips_forget(clerk->pg, clerk->key, attempt_needed_from(attempt), error) ||
        (attempt->skips = skips_read(clerk->pg, clerk->key, error)) == NULL ||
        !direct_receiver(attempt, error))
        return false;
    if (!attempt->paused && !tailor_resume(clerk, &attempt->progress, error))
        return false;
    attempt_start_round_if_due(attempt);
    if (is_skipped(attempt, subscriber->stuck_at)) {
        subscriber->stuck_at = 0;
        subscriber_recover(subscriber);
    }
    /* A transaction that is to be skipped need not fit the target. */
    struct apply_outcome *halt = &subscriber->stream.halt;
    halt->skipped |= subscriber->subscription->lead != NULL && is_skipped(attempt, halt->position);
    if ((halt->kind != APPLY_UNBOUND || !is_skipped(attempt, halt->position)) &&
        !(attempt_answer_pleas(attempt, error) &&
          clerk_consider(clerk, &subscriber->stream.halt, &attempt->progress, error)))
        return blame(subscriber, error);
    apply_outcome_clear(&subscriber->stream.halt);
    return true;
}

static bool start_writers(struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    const struct progress *progress = &attempt->progress;
    attempt_note_footing(attempt);
    if (progress->position == 0 || attempt->paused || attempt_is_held(attempt)) {
        subscriber_recover(subscriber);
        return true;
    }
    bool spills =
        attempt_has_spill(attempt) && progress->spill_position < progress->position &&
        progress->spill_position >= book_lowest_position(subscriber->book, PHASE_CATCHING_UP);
    apply_resize(subscriber->stream.apply, (unsigned)attempt->agents, attempt->memory);
    apply_resize(subscriber->spill.apply, (unsigned)attempt->agents, attempt->memory);
    attempt->spill_goal = progress->position;
    attempt->lap_start = clock_now();
    if (spills &&
        !writer_start(&subscriber->spill, &attempt->clerk, progress, attempt->skips, error))
        return false;
    if (spills && attempt->closing != 0)
        return true;
    if (!writer_start(&subscriber->stream, &attempt->clerk, progress, attempt->skips, error))
        return false;
    if (counter_read(&subscriber->applying) == 0)
        log_info("applying", attempt->clerk.subject, "applying from " LSN_FORMAT,
                 LSN_PARTS(progress->position));
    counter_set(&subscriber->applying, 1);
    return true;
}

static void note_gap(struct subscriber *subscriber, struct apply_outcome *halt)
{
    if (halt->kind != APPLY_GAP)
        return;
    log_warning("queue_refilled", health_subject(subscriber->health),
                "the receive queue is filled again from node %s, since in it %s",
                subscriber->subscription->source->name, halt->error.text);
    subscriber->refills = true;
    apply_outcome_clear(halt);
}

/* A failure is met again by the next run if it still holds, so none is kept for the clerk. */
static bool conclude(const struct attempt *attempt, bool sound, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    note_gap(subscriber, &subscriber->spill.halt);
    note_gap(subscriber, &subscriber->stream.halt);
    sound = sound && tailor_excuse_rejection(&attempt->clerk, &subscriber->stream.halt, error);
    subscriber->has_stops |= subscriber->stream.halt.kind == APPLY_REJECTED;
    if (!sound || !writer_conclude(&subscriber->spill, &attempt->clerk, error)) {
        apply_outcome_clear(&subscriber->spill.halt);
        sound = false;
    }
    if (!sound || !(writer_conclude(&subscriber->stream, &attempt->clerk, error) ||
                    blame(subscriber, error))) {
        apply_outcome_clear(&subscriber->stream.halt);
        sound = false;
    }
    return sound && (attempt->paused || halt_raised(subscriber->database->halt) ||
                     tailor_fit_if_due(&attempt->clerk, attempt_position(attempt), error));
}

bool subscriber_attempt(struct subscriber *subscriber, struct error *error)
{
    atomic_store(&subscriber->resting, false); /* Before the pause is looked at. */
    atomic_store(&subscriber->holding, false);
    g_autoptr(pg_handle) pg = pg_connect(subscriber->database, PG_MODE_SQL, "control", error);
    bool held = atomic_load(&subscriber->held);
    struct attempt attempt = {.subscriber = subscriber,
                              .closing = subscriber->closing,
                              .agents = atomic_load(&subscriber->agents->value),
                              .memory = atomic_load(&subscriber->memory->value),
                              .held = held,
                              .paused = held || atomic_load(&subscriber->pause->paused),
                              .hold = circle_current_hold(subscriber->circle),
                              .clerk = {pg, &subscriber->key, subscriber->subscription,
                                        subscriber->book, &subscriber->surveyor,
                                        health_subject(subscriber->health), subscriber->tailor,
                                        subscriber->circle, false}};
    subscriber->closing = 0;
    bool claimed =
        pg != NULL && claim(&attempt, error) && attempt_count_exceptions(&attempt, error);
    atomic_store(&subscriber->resting, attempt.paused);
    atomic_store(&subscriber->holding, claimed && held);
    if (!claimed)
        return false;
    bool settled = settle_tables(&attempt, error);
    attempt_show_tables(&attempt);
    bool sound =
        settled &&
        conclude(&attempt, attempt_serve(&attempt, start_writers(&attempt, error), error), error);
    g_clear_pointer(&attempt.skips, g_array_unref);
    return sound;
}
