/* An attempt while its writers run. */
#include "apply/schema/rules.h"
#include "ctl/node/target/attempt.h"
#include "dataplane/base/clock.h"
#include "store/control/foreign_keys.h"

/* How often what has been applied is flushed, so that the queues can let go of it. */
#define FLUSH_SPAN (250 * MILLISECOND)
/* With very many tables the audit is rarer, and takes no more than this share of the time. */
#define AUDIT_SPAN SECOND
#define AUDIT_COST_FACTOR 100
#define SEARCH_SPAN SECOND
/* The writers wake nobody as they move, so tables that wait for one are looked at this often. */
#define WATCH_SPAN (5 * MILLISECOND)
/* In a lap, the spill gets to where the main stream was at the lap's start. It is close after one
 * as short as this, or when its laps no longer shrink. */
#define CLOSE_SPAN (250 * MILLISECOND)
/* The main stream stands still for it no longer than this, or than a few laps. */
#define CLOSING_PATIENCE (2 * SECOND)
#define CLOSING_LAPS 4

bool attempt_has_spill(const struct attempt *attempt)
{
    return book_count(attempt->clerk.book, PHASE_CATCHING_UP) > 0 &&
           !porter_is_busy(attempt->subscriber->porter) && !attempt->awaits_index;
}

uint64_t attempt_position(const struct attempt *attempt)
{
    return attempt->progress.position != 0 ? writer_position(&attempt->subscriber->stream) : 0;
}

bool attempt_count_exceptions(const struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    struct exception_counts *counts = &subscriber->exceptions;
    if (!exceptions_count(attempt->clerk.pg, &subscriber->key, counts, error))
        return false;
    counter_set(&subscriber->open_exceptions, counts->open);
    counter_set(&subscriber->unapplied_rows, counts->unapplied);
    counter_set(&subscriber->tolerated_errors, counts->tolerated);
    counter_set(&subscriber->has_counted, 1);
    return true;
}

void attempt_show_tables(const struct attempt *attempt)
{
    const struct clerk *clerk = &attempt->clerk;
    struct error problem;
    if (clerk->circle != NULL && clerk->subscription->lead == NULL)
        circle_show_tables(clerk->circle, (struct circle_tables){book_edition(clerk->book),
                                                                 book_is_whole(clerk->book)});
    if (book_require_sound(attempt->clerk.book, &problem))
        health_clear(attempt->subscriber->tables_health);
    else
        health_set(attempt->subscriber->tables_health, &problem);
}

/* A copy that has failed is resumed too, if the operator mends that before it holds the other
 * tables up. Each retry that gets as far as resuming moves its position on. */
static uint64_t hold_for_failures(const struct attempt *attempt)
{
    const struct subscriber *subscriber = attempt->subscriber;
    struct queue_report queue = queue_report(subscriber->queue);
    uint64_t room = MIN(queue.quota, subscriber->subscription->source->queue_limit) / 4;
    return queue.bytes < room
               ? book_lowest_partial(attempt->clerk.book, counter_read(&subscriber->flushed))
               : UINT64_MAX;
}

uint64_t attempt_needed_from(const struct attempt *attempt)
{
    const struct porter *porter = attempt->subscriber->porter;
    /* A copy that was interrupted is resumed by what has changed since its snapshot. */
    uint64_t position =
        MIN(attempt->progress.position, book_lowest_position(attempt->clerk.book, PHASE_COPYING));
    position = MIN(position, hold_for_failures(attempt));
    if (attempt->subscriber->seat != NULL)
        position = MIN(position, seat_hold(attempt->subscriber->seat));
    if (porter_is_busy(porter))
        position = MIN(position, porter_hold(porter));
    if (book_count(attempt->clerk.book, PHASE_CATCHING_UP) > 0)
        position = MIN(position, MAX(attempt->progress.spill_position,
                                     book_lowest_position(attempt->clerk.book, PHASE_CATCHING_UP)));
    return position;
}

bool attempt_mind_standbys(const struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    struct standbys *standbys = &subscriber->standbys;
    uint64_t needed = attempt_needed_from(attempt);
    uint32_t timeline = standbys->timeline;
    subscriber->replicated = MIN(subscriber->replicated, needed);
    if (subscriber->replicated == needed ||
        (standbys->flushed == UINT64_MAX && clock_now() < subscriber->next_search))
        return true;
    if (!standbys_look(standbys, attempt->clerk.pg, error))
        return false;
    subscriber->next_search = clock_now() + SEARCH_SPAN;
    if (standbys->flushed >= standbys->current) {
        subscriber->replicated = needed;
    } else if (standbys->timeline == timeline && standbys->flushed < subscriber->pending_end) {
        return true;
    } else if (standbys->timeline == timeline) {
        subscriber->replicated = MAX(subscriber->replicated, MIN(subscriber->pending, needed));
    }
    subscriber->pending = needed;
    subscriber->pending_end = standbys->current;
    return true;
}

void attempt_release(const struct attempt *attempt)
{
    struct subscriber *subscriber = attempt->subscriber;
    uint64_t position = attempt_needed_from(attempt);
    if (subscriber->standbys.flushed != UINT64_MAX)
        position = MIN(position, subscriber->replicated);
    counter_set(&subscriber->flushed, position);
    cursor_release(subscriber->stream.cursor, position);
    cursor_release(subscriber->spill.cursor, position);
    receiver_release(subscriber->receiver, position);
}

static uint64_t next_round(const struct attempt *attempt)
{
    const struct subscriber *subscriber = attempt->subscriber;
    bool has_loads = subscriber->subscription->lead == NULL &&
                     (subscriber->circle == NULL || circle_is_open(subscriber->circle));
    uint64_t due = attempt->paused || !has_loads
                       ? NEVER
                       : porter_next_round(subscriber->porter, subscriber->book,
                                           attempt->progress.position == 0);
    return due != NEVER ? MAX(due, tailor_next_load(&attempt->clerk)) : NEVER;
}

void attempt_start_round_if_due(const struct attempt *attempt)
{
    struct subscriber *subscriber = attempt->subscriber;
    if (next_round(attempt) > clock_now())
        return;
    uint64_t received = appender_position(queue_appender(subscriber->queue));
    porter_start_round(subscriber->porter, &attempt->progress, subscriber->loads_epoch,
                       MAX(received, attempt->progress.position),
                       tailor_standing(subscriber->tailor));
}

static bool flush_target(struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    struct progress *progress = &attempt->progress;
    bool moved =
        (subscriber->stream.running && writer_stored(&subscriber->stream) > progress->position) ||
        (subscriber->spill.running && writer_stored(&subscriber->spill) > progress->spill_position);
    if (moved && !progress_flush(attempt->clerk.pg, &subscriber->key, progress, error))
        return false;
    if (moved && subscriber->seat != NULL)
        seat_note_flushed(subscriber->seat, progress_anchor(progress, progress->position));
    if (!attempt_mind_standbys(attempt, error))
        return false;
    attempt_release(attempt);
    return !moved || !subscriber->has_stops ||
           exceptions_note_passed(attempt->clerk.pg, &subscriber->key, &subscriber->has_stops,
                                  error);
}

bool attempt_sum_observers(const struct attempt *attempt, uint64_t *sum, struct error *error)
{
    const struct clerk *clerk = &attempt->clerk;
    return binding_sum_observers(clerk->pg, sum, error) &&
           rules_add_to_sum(clerk->pg, &clerk->subscription->policy, sum, error);
}

/* Prepared statements follow a name to a new table, which lacks the rows of the old one. And a
 * trigger that was enabled since its table was bound would see folded changes. */
static bool audit_tables(struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    uint64_t start = clock_now();
    if (start < subscriber->next_audit)
        return true;
    uint64_t observers = 0;
    if (!attempt_sum_observers(attempt, &observers, error) ||
        !attempt_count_exceptions(attempt, error))
        return false;
    g_autoptr(PGresult) exchanged = tables_exchanged(attempt->clerk.pg, &subscriber->key, error);
    attempt->over |= PQntuples(exchanged) > 0 || observers != attempt->observers;
    subscriber->next_audit = start + MAX(AUDIT_SPAN, AUDIT_COST_FACTOR * (clock_now() - start));
    return exchanged != NULL;
}

static bool watch_porter(struct attempt *attempt, struct error *error)
{
    const struct clerk *clerk = &attempt->clerk;
    bool ended = porter_collect(attempt->subscriber->porter);
    if (porter_has_news(attempt->subscriber->porter) || ended) {
        if (!book_begin(clerk->book, clerk->pg, error) ||
            !book_commit(clerk->book, clerk->pg, error))
            return false;
        attempt_show_tables(attempt);
        attempt->over |=
            (ended && attempt->progress.position == 0) ||
            (ended && attempt_has_spill(attempt) && !attempt->subscriber->spill.running);
    }
    if (!attempt->over)
        attempt_start_round_if_due(attempt);
    return true;
}

static void watch_spill(struct attempt *attempt)
{
    struct subscriber *subscriber = attempt->subscriber;
    uint64_t lap = clock_now() - attempt->lap_start;
    if (!subscriber->stream.running) {
        attempt->over |=
            writer_stored(&subscriber->spill) >= attempt->spill_goal || lap > attempt->closing;
        return;
    }
    if (writer_position(&subscriber->spill) < attempt->spill_goal)
        return;
    if (lap <= CLOSE_SPAN || (attempt->last_lap != 0 && lap >= attempt->last_lap / 4 * 3)) {
        subscriber->closing = MAX(CLOSING_PATIENCE, CLOSING_LAPS * lap);
        attempt->over = true;
    }
    attempt->spill_goal = writer_position(&subscriber->stream);
    attempt->lap_start += lap;
    attempt->last_lap = lap;
}

bool attempt_order_key_check(const struct attempt *attempt, struct error *error)
{
    bool listed = false;
    if (!foreign_keys_are_listed(attempt->clerk.pg, attempt->clerk.key->cluster, &listed, error))
        return false;
    if (listed)
        porter_order_check(attempt->subscriber->porter);
    return true;
}

/* The check is ordered first, so that no report shows a load as over before it is. */
bool attempt_note_reached(const struct attempt *attempt, uint64_t position, struct error *error)
{
    const struct clerk *clerk = &attempt->clerk;
    const struct book_note reached = {.event = TABLE_REACHED, .position = position};
    if (book_lowest_position(clerk->book, PHASE_JOINING) > position)
        return true;
    tailor_note_arrival(clerk->tailor);
    if (!attempt_order_key_check(attempt, error) || !book_begin(clerk->book, clerk->pg, error) ||
        !book_note_all(clerk->book, clerk->pg, PHASE_JOINING, reached, error) ||
        !book_commit(clerk->book, clerk->pg, error))
        return false;
    attempt_show_tables(attempt);
    return true;
}

void subscriber_recover(struct subscriber *subscriber)
{
    health_clear(subscriber->health);
    book_blame(subscriber->book, NULL, NULL);
    subscriber->retry_span = 0;
}

static bool tend(struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    struct writer *stream = &subscriber->stream;
    struct error delay;
    if (stream->running && subscriber->seat != NULL &&
        !seat_require_progress(subscriber->seat, clock_now(), &delay))
        health_set(subscriber->health, &delay);
    else if (stream->running && counter_read(&apply_counters(stream->apply)->going) != 0)
        subscriber_recover(subscriber);
    attempt->over |= !attempt_keeps_footing(attempt) || receiver_refused(subscriber->receiver) ||
                     mailbox_has_waiting(subscriber->orders) ||
                     subscriber_is_paused(subscriber) != attempt->paused ||
                     atomic_load(&subscriber->held) != attempt->held ||
                     atomic_load(&subscriber->delay->value) != attempt->delay ||
                     atomic_load(&subscriber->agents->value) != attempt->agents ||
                     atomic_load(&subscriber->memory->value) != attempt->memory;
    if (subscriber->spill.running)
        watch_spill(attempt);
    writer_hire(stream, &attempt->clerk);
    writer_hire(&subscriber->spill, &attempt->clerk);
    if (!writer_answer(stream, &attempt->clerk, error) ||
        !writer_answer(&subscriber->spill, &attempt->clerk, error) ||
        !watch_porter(attempt, error) ||
        (stream->running && !attempt_note_reached(attempt, writer_position(stream), error)))
        return false;
    if (!attempt->paused &&
        !tailor_tend(&attempt->clerk, attempt_position(attempt), &attempt->over, error))
        return false;
    attempt->over |= tailor_holds_spill(&attempt->clerk) != attempt->awaits_index;
    if (clock_now() < attempt->next_flush)
        return true;
    attempt->next_flush = clock_now() + FLUSH_SPAN;
    return flush_target(attempt, error) && audit_tables(attempt, error);
}

static uint64_t next_duty(const struct attempt *attempt)
{
    const struct subscriber *subscriber = attempt->subscriber;
    if (subscriber->spill.running ||
        (subscriber->stream.running && (book_count(subscriber->book, PHASE_JOINING) > 0 ||
                                        tailor_awaits_stream(subscriber->tailor))))
        return clock_now() + WATCH_SPAN;
    return MIN(attempt->next_flush, next_round(attempt));
}

bool attempt_serve(struct attempt *attempt, bool sound, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    const struct halt *halt = subscriber->database->halt;
    attempt->next_flush = clock_now() + FLUSH_SPAN;
    while (!halt_raised(halt)) {
        waker_arm(subscriber->waker);
        attempt->over |= writer_collect(&subscriber->stream);
        attempt->over |= writer_collect(&subscriber->spill);
        sound = sound && (attempt->over || tend(attempt, error));
        attempt->over |= !sound;
        if (attempt->over && !subscriber->stream.running && !subscriber->spill.running)
            break;
        if (attempt->over) {
            writer_interrupt(&subscriber->stream);
            writer_interrupt(&subscriber->spill);
        }
        halt_sleep(halt, subscriber->waker, attempt->over ? NEVER : next_duty(attempt));
    }
    return sound;
}
