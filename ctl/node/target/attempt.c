/* Tables pass from the spill to the main stream between two attempts, when the claim has fixed both
 * positions: if the spill is not behind, the main stream has passed over nothing that it lacks.
 * Under a steady load it is always a little behind, so once it is close, one attempt runs it alone.
 */
#include "ctl/node/target/attempt.h"

#include "apply/session.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "store/control/schema.h"

/* How often what has been applied is flushed, so that the queues can let go of it. */
#define FLUSH_SPAN (250 * MILLISECOND)
/* With very many tables the audit is rarer, and takes no more than this share of the time. */
#define AUDIT_SPAN SECOND
#define AUDIT_COST_FACTOR 100
/* The writers wake nobody as they move, so tables that wait for one are looked at this often. */
#define WATCH_SPAN (5 * MILLISECOND)
/* In a lap, the spill gets to where the main stream was at the lap's start. It is close after one
 * as short as this, or when its laps no longer shrink. */
#define CLOSE_SPAN (250 * MILLISECOND)
/* The main stream stands still for it no longer than this, or than a few laps. */
#define CLOSING_PATIENCE (2 * SECOND)
#define CLOSING_LAPS 4

struct attempt {
    struct subscriber *subscriber;
    struct clerk clerk;
    struct progress progress; /* The positions are as flushed. */
    bool over;                /* The writers are to stop. */
    uint64_t next_flush;
    uint64_t observers; /* Their sum, from before any table was bound. */
    uint64_t spill_goal;
    uint64_t lap_start;
    uint64_t last_lap;
    uint64_t closing; /* As the last attempt left it. */
};

static bool has_spill(const struct attempt *attempt)
{
    return book_count(attempt->clerk.book, PHASE_CATCHING_UP) > 0;
}

static void show_tables(const struct attempt *attempt)
{
    struct error problem;
    if (book_require_sound(attempt->clerk.book, &problem))
        health_clear(attempt->subscriber->tables_health);
    else
        health_set(attempt->subscriber->tables_health, &problem);
}

/* The changes after this are still needed, by the main stream or by a load. */
static uint64_t needed_from(const struct attempt *attempt)
{
    const struct porter *porter = attempt->subscriber->porter;
    uint64_t position = attempt->progress.position;
    if (porter_is_busy(porter))
        position = MIN(position, porter_hold(porter));
    if (has_spill(attempt))
        position = MIN(position, MAX(attempt->progress.spill_position,
                                     book_lowest_position(attempt->clerk.book, PHASE_CATCHING_UP)));
    return position;
}

static void release(const struct attempt *attempt)
{
    struct subscriber *subscriber = attempt->subscriber;
    uint64_t position = needed_from(attempt);
    if (position == counter_read(&subscriber->flushed))
        return;
    counter_set(&subscriber->flushed, position);
    cursor_release(subscriber->stream.cursor, position);
    cursor_release(subscriber->spill.cursor, position);
    receiver_release(subscriber->receiver, position);
}

static void start_round_if_due(const struct attempt *attempt)
{
    struct subscriber *subscriber = attempt->subscriber;
    if (porter_next_round(subscriber->porter, subscriber->book, attempt->progress.position == 0) >
        clock_now())
        return;
    uint64_t received = appender_position(queue_appender(subscriber->queue));
    porter_start_round(subscriber->porter, &attempt->progress, subscriber->loads_epoch,
                       MAX(received, attempt->progress.position));
}

/* ---- Serving the writers ---- */

static bool flush_target(struct attempt *attempt, struct error *error)
{
    const struct subscriber *subscriber = attempt->subscriber;
    struct progress *progress = &attempt->progress;
    bool moved =
        (subscriber->stream.running && writer_stored(&subscriber->stream) > progress->position) ||
        (subscriber->spill.running && writer_stored(&subscriber->spill) > progress->spill_position);
    if (moved && !progress_flush(attempt->clerk.pg, &subscriber->key, progress, error))
        return false;
    release(attempt);
    return true;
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
    if (!binding_sum_observers(attempt->clerk.pg, &observers, error))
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
        show_tables(attempt);
        attempt->over |= (ended && attempt->progress.position == 0) ||
                         (ended && has_spill(attempt) && !attempt->subscriber->spill.running);
    }
    if (!attempt->over)
        start_round_if_due(attempt);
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

static bool note_reached(const struct attempt *attempt, uint64_t position, struct error *error)
{
    const struct clerk *clerk = &attempt->clerk;
    return book_lowest_position(clerk->book, PHASE_JOINING) > position ||
           (book_begin(clerk->book, clerk->pg, error) &&
            book_note_all(clerk->book, clerk->pg, PHASE_JOINING,
                          (struct book_note){.event = TABLE_REACHED, .position = position},
                          error) &&
            book_commit(clerk->book, clerk->pg, error));
}

static void recover(struct subscriber *subscriber)
{
    health_clear(subscriber->health);
    book_blame(subscriber->book, NULL, NULL);
    subscriber->retry_span = 0;
}

static bool tend(struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    struct writer *stream = &subscriber->stream;
    if (stream->running && counter_read(&apply_counters(stream->apply)->going) != 0)
        recover(subscriber);
    attempt->over |=
        receiver_refused(subscriber->receiver) || orders_are_waiting(subscriber->orders);
    if (subscriber->spill.running)
        watch_spill(attempt);
    writer_hire(stream, &attempt->clerk);
    writer_hire(&subscriber->spill, &attempt->clerk);
    if (!writer_answer(stream, &attempt->clerk, error) ||
        !writer_answer(&subscriber->spill, &attempt->clerk, error) ||
        !watch_porter(attempt, error) ||
        (stream->running && !note_reached(attempt, writer_position(stream), error)))
        return false;
    if (clock_now() < attempt->next_flush)
        return true;
    attempt->next_flush = clock_now() + FLUSH_SPAN;
    return flush_target(attempt, error) && audit_tables(attempt, error);
}

static uint64_t next_duty(const struct attempt *attempt)
{
    const struct subscriber *subscriber = attempt->subscriber;
    if (subscriber->spill.running || book_count(subscriber->book, PHASE_JOINING) > 0)
        return clock_now() + WATCH_SPAN;
    uint64_t round =
        porter_next_round(subscriber->porter, subscriber->book, attempt->progress.position == 0);
    return MIN(attempt->next_flush, round);
}

/* `sound` is false if a writer could not be started, and the other is only to be stopped. */
static bool serve(struct attempt *attempt, bool sound, struct error *error)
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

/* ---- Before the writers start ---- */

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
    if (!session_become_replica(pg, error) ||
        !progress_require_no_successor(pg, &subscriber->key, subscriber->epoch, error) ||
        (!porter_is_busy(subscriber->porter) &&
         !tables_claim(pg, &subscriber->key, &subscriber->loads_epoch, error)))
        return false;
    bool claimed = progress_claim(pg, &subscriber->key, &attempt->progress, error);
    /* A claim whose answer was lost may have committed all the same. */
    subscriber->epoch = MAX(subscriber->epoch, attempt->progress.epoch);
    if (!claimed || !binding_sum_observers(pg, &attempt->observers, error))
        return false;
    apply_fall_back(subscriber->stream.apply, attempt->progress.position);
    return book_open(subscriber->book, pg, subscriber->loads_epoch, error);
}

static bool blame(const struct subscriber *subscriber, const struct error *error)
{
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
    if (!has_spill(attempt) || progress->position == 0)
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

/* The main stream's halt comes last, since it may hold things up until the operator acts. */
static bool settle_tables(struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    const struct clerk *clerk = &attempt->clerk;
    bool needs_terms = attempt->progress.position == 0 || receiver_refused(subscriber->receiver);
    bool considered = clerk_consider_spill(clerk, &subscriber->spill.halt, error);
    apply_outcome_clear(&subscriber->spill.halt); /* If it still holds, the spill meets it again. */
    if (!considered || !orders_carry_out(subscriber->orders, clerk, error) ||
        (needs_terms && !clerk_agree_terms(clerk, &attempt->progress, error)) ||
        !settle_spill(attempt, error) || !note_reached(attempt, attempt->progress.position, error))
        return false;
    start_round_if_due(attempt);
    if (!clerk_consider(clerk, &subscriber->stream.halt, error))
        return blame(subscriber, error);
    apply_outcome_clear(&subscriber->stream.halt);
    return true;
}

static bool start_writers(struct attempt *attempt, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    const struct progress *progress = &attempt->progress;
    if (progress->position == 0) {
        recover(subscriber);
        return true;
    }
    receiver_start(
        subscriber->receiver,
        subscription_terms(subscriber->subscription, progress->incarnation, progress->generation),
        progress->incarnation, needed_from(attempt));
    release(attempt); /* The claim's commit has flushed both positions. */
    bool spills =
        has_spill(attempt) && progress->spill_position < progress->position &&
        progress->spill_position >= book_lowest_position(subscriber->book, PHASE_CATCHING_UP);
    attempt->spill_goal = progress->position;
    attempt->lap_start = clock_now();
    if (spills &&
        !writer_start(&subscriber->spill, subscriber->database, &subscriber->key, progress, error))
        return false;
    if (spills && attempt->closing != 0)
        return true;
    if (!writer_start(&subscriber->stream, subscriber->database, &subscriber->key, progress, error))
        return false;
    if (counter_read(&subscriber->applying) == 0)
        log_info(attempt->clerk.subject, "applying from " LSN_FORMAT,
                 LSN_PARTS(progress->position));
    counter_set(&subscriber->applying, 1);
    return true;
}

/* A failure is met again by the next run if it still holds, so none is kept for the clerk. */
static bool conclude(const struct attempt *attempt, bool sound, struct error *error)
{
    struct subscriber *subscriber = attempt->subscriber;
    if (!sound || !writer_conclude(&subscriber->spill, &attempt->clerk, error)) {
        apply_outcome_clear(&subscriber->spill.halt);
        sound = false;
    }
    if (!sound || !(writer_conclude(&subscriber->stream, &attempt->clerk, error) ||
                    blame(subscriber, error))) {
        apply_outcome_clear(&subscriber->stream.halt);
        sound = false;
    }
    return sound;
}

bool subscriber_attempt(struct subscriber *subscriber, struct error *error)
{
    g_autoptr(pg_handle) pg = pg_connect(subscriber->database, PG_MODE_SQL, "control", error);
    struct attempt attempt = {.subscriber = subscriber,
                              .closing = subscriber->closing,
                              .clerk = {pg, &subscriber->key, subscriber->subscription,
                                        subscriber->book, &subscriber->surveyor,
                                        health_subject(subscriber->health)}};
    subscriber->closing = 0;
    if (pg == NULL || !claim(&attempt, error))
        return false;
    bool settled = settle_tables(&attempt, error);
    show_tables(&attempt);
    return settled &&
           conclude(&attempt, serve(&attempt, start_writers(&attempt, error), error), error);
}
