#include "capture/physical/keeper.h"

#include "capture/history/fork.h"
#include "capture/physical/audit.h"
#include "capture/physical/scan.h"
#include "capture/physical/seed.h"
#include "capture/retention/forfeit.h"
#include "capture/retention/loss.h"
#include "capture/slot.h"
#include "capture/standby/timelines.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"
#include "dataplane/runtime/thread.h"

#define SUCCESSOR_PAUSE SECOND
/* The send queue does not say when it has committed. */
#define DURABLE_PAUSE (20 * MILLISECOND)
/* A smart shutdown waits for every SQL connection to end, so an idle one is closed. */
#define IDLE_SPAN (3 * SECOND)
#define FIRST_AUDIT_DELAY (60 * SECOND)
#define AUDIT_INTERVAL (600 * SECOND)
/* Between its steps. Longer than a connection may idle. */
#define AUDIT_PAUSE (5 * SECOND)
/* An audit writes a little WAL itself, which must not keep an idle source busy for ever. */
#define AUDIT_WAL_NOISE (1 << 20)

struct offer {
    struct decoder_place place;
    struct anchor published;
    struct buffer journal;
};

struct keeper {
    const struct capture_options *options;
    struct capture_counters *counters;
    struct problems *problems;
    struct thread thread;
    struct waker *waker;

    /* Between the threads. */
    _Atomic(struct pipeline *) pipeline;
    _Atomic(struct feed *) feed;
    _Atomic uint64_t feed_wanted; /* Its position, or 0. */
    _Atomic uint64_t unreadable;  /* These two are positions, or 0. */
    _Atomic uint64_t fork;
    atomic_bool recalling;
    atomic_bool given_up;
    atomic_bool offered; /* While it is set, `offer` is the keeper's. */
    struct offer offer;

    struct pg *pg;
    uint64_t idle_at;
    struct checkpoint checkpoint; /* The one on disk, if `has_checkpoint`. */
    bool has_checkpoint;
    bool running; /* The stage has been given its pipeline. */
    bool tried_to_seed;
    bool looked_for_fork;
    bool served; /* And has asked for a feed. */
    uint64_t advanced;
    struct release_gate gate;
    uint64_t look_at; /* For a successor. */

    struct audit *audit;
    uint64_t audit_at;
    uint64_t audited_rows; /* With `audited_at`, as they stood when the last one began. */
    uint64_t audited_at;
};

static uint64_t queued_position(const struct keeper *keeper)
{
    return appender_position(keeper->options->queue);
}

static bool load_checkpoint(struct keeper *keeper, struct error *error)
{
    struct state *state = keeper->options->database->state;
    const struct checkpoint *checkpoint = &keeper->checkpoint;
    uint64_t forfeited = 0;
    if (!checkpoint_load(state, &keeper->checkpoint, &keeper->has_checkpoint, error) ||
        !forfeit_position(state, &forfeited, error))
        return false;
    if (!keeper->has_checkpoint)
        return queued_position(keeper) == 0 || forfeited != 0 ||
               fail(error, ERROR_OPERATOR,
                    "the send queue in the data_dir %s has content, but capture has no checkpoint "
                    "to continue it from; " FIX_START_COLD,
                    state_directory(state));
    if (checkpoint->incarnation != keeper->options->incarnation)
        return fail(error, ERROR_OPERATOR,
                    "capture's checkpoint in the data_dir %s belongs to another "
                    "stream; " FIX_START_COLD,
                    state_directory(state));
    keeper->has_checkpoint = checkpoint->start >= forfeited;
    return true;
}

static void recall_pipeline(struct keeper *keeper)
{
    keeper->running = false;
    atomic_store(&keeper->recalling, true);
    counter_set(&keeper->counters->ready, 0);
    waker_wake(keeper->options->waker);
}

/* The pipeline may hold bytes that the new timeline lacks, so it starts again from the checkpoint.
 * What was only heard of the old one is forgotten, and `*seen` with it. */
static bool follow_promotion(struct keeper *keeper, const struct source_facts *facts,
                             uint64_t *seen, struct error *error)
{
    const struct database *database = keeper->options->database;
    struct checkpoint next = keeper->checkpoint;
    if (keeper->running && facts->identity.timeline > next.identity.timeline) {
        recall_pipeline(keeper);
        return fail(error, ERROR_UNAVAILABLE, "the source has been promoted");
    }
    bool is_forked = false;
    uint64_t read = MAX(queued_position(keeper), MAX(next.place.position, next.published));
    if (!timelines_continue(database, &facts->identity, next.identity.timeline, read, &is_forked,
                            error)) {
        atomic_store(&keeper->given_up, is_forked);
        return false;
    }
    next.identity = facts->identity;
    if (!checkpoint_save(database->state, &next, (struct slice){0}, error))
        return false;
    keeper->checkpoint = next;
    *seen = 0;
    counter_set(&keeper->counters->flushed, read);
    counter_set(&keeper->counters->read, queued_position(keeper));
    return true;
}

/* Whether this is still the log that the checkpoint was taken in. */
static bool check_history(struct keeper *keeper, const struct source_facts *facts, uint64_t *seen,
                          struct error *error)
{
    struct wal_identity *known = &keeper->checkpoint.identity;
    if (facts->identity.segment_size != known->segment_size ||
        facts->identity.version != known->version)
        return fail(error, ERROR_OPERATOR,
                    "the source's WAL was reset or upgraded since capture's "
                    "checkpoint; " FIX_START_COLD);
    if (facts->identity.timeline != known->timeline)
        return follow_promotion(keeper, facts, seen, error);
    *known = facts->identity; /* Its past is not stored. */
    return fork_dismiss_suspicion(keeper->options->database->state, error);
}

/* `seen` was known before the facts were read. */
static bool check_time(struct keeper *keeper, const struct source_facts *facts, uint64_t seen,
                       struct error *error)
{
    if (fork_check_end(keeper->options->database->state, facts->flushed, seen, error))
        return true;
    /* Its log will grow past that position again, and must not be taken for the old one. */
    atomic_store(&keeper->given_up, true);
    return false;
}

/* One that is lost or was advanced may have held nothing that the server has removed yet. Reading
 * will show. */
static bool check_slot(struct keeper *keeper, struct error *error)
{
    const struct log_plan *plan = keeper->options->plan;
    g_autofree char *held = slot_restore(keeper->pg, plan, error)
                                ? pg_value(keeper->pg,
                                           "SELECT restart_lsn FROM pg_replication_slots"
                                           " WHERE slot_name = $1 AND slot_type = 'physical'",
                                           PG_ARGUMENTS(plan->slot), error)
                                : NULL;
    if (held == NULL)
        return false;
    if (lsn_parse(held) == 0)
        return fail(error, ERROR_OPERATOR,
                    "the source's replication slot %s is not a physical one; drop it", plan->slot);
    keeper->advanced = lsn_parse(held);
    counter_set(&keeper->counters->slot, keeper->advanced);
    return true;
}

static bool is_inherited(const struct keeper *keeper)
{
    return keeper->options->inherited != NULL && atomic_load(keeper->options->inherited);
}

/* Only a mirror that was copied afresh starts after the end of a queue. */
static bool bridge_gap(struct keeper *keeper, struct log_writer *log, struct error *error)
{
    if (log_writer_position(log) >= keeper->checkpoint.start)
        return true;
    g_autoptr(GPtrArray) tables = forfeit_tables(keeper->pg, keeper->options, error);
    if (tables == NULL)
        return false;
    log_writer_note_unlisted(log); /* After a restore, a target may be past the queue's end. */
    loss_write(log, tables, REASON_LOSS " changes while capture was stopped",
               keeper->checkpoint.start);
    return true;
}

static bool start_pipeline(struct keeper *keeper, const struct source_facts *facts,
                           struct error *error)
{
    bool gentle = is_inherited(keeper) && !keeper->tried_to_seed;
    keeper->tried_to_seed = true;
    if (!keeper->has_checkpoint && !seed_run(keeper->options, keeper->pg, facts, keeper->problems,
                                             gentle, &keeper->checkpoint, error))
        return false;
    keeper->has_checkpoint = true;
    struct pipeline *pipeline = pipeline_open(keeper->options, facts, &keeper->checkpoint, error);
    if (pipeline == NULL || !bridge_gap(keeper, pipeline->log, error)) {
        pipeline_close(pipeline);
        return false;
    }
    if (counter_read(&keeper->counters->began_at) == 0)
        counter_set(&keeper->counters->began_at, MAX(facts->flushed, keeper->checkpoint.start));
    atomic_store(&keeper->pipeline, pipeline);
    keeper->running = true;
    counter_set(&keeper->counters->ready, 1);
    waker_wake(keeper->options->waker);
    return true;
}

static bool connect_to_source(struct keeper *keeper, struct error *error)
{
    if (!keeper->running && !load_checkpoint(keeper, error))
        return false;
    /* Not the end of the last record: after a switch, that is ahead of the flush for a moment. */
    uint64_t seen = MAX(MAX(counter_read(&keeper->counters->flushed), queued_position(keeper)),
                        keeper->checkpoint.place.previous);
    struct source_facts facts;
    keeper->idle_at = clock_now() + IDLE_SPAN;
    keeper->pg = pg_connect(keeper->options->database, PG_MODE_SQL, "capture", error);
    if (keeper->pg == NULL || !source_facts_read(keeper->pg, keeper->options->plan->source,
                                                 !keeper->has_checkpoint, &facts, error))
        return false;
    if (keeper->has_checkpoint &&
        !(check_history(keeper, &facts, &seen, error) && check_time(keeper, &facts, seen, error)))
        return false;
    if (!keeper->has_checkpoint && keeper->checkpoint.start != 0 &&
        !fork_require_none(keeper->options->database->state, keeper->checkpoint.place.position,
                           error))
        return false;
    return check_slot(keeper, error) && (keeper->running || start_pipeline(keeper, &facts, error));
}

static bool use_connection(struct keeper *keeper, struct error *error)
{
    keeper->idle_at = clock_now() + IDLE_SPAN;
    return keeper->pg != NULL || connect_to_source(keeper, error);
}

static void disconnect(struct keeper *keeper)
{
    pg_close(keeper->pg);
    keeper->pg = NULL;
}

/* The stage reads only as far as a feed says, so each is opened on a server just checked. */
static bool open_feed(struct keeper *keeper, struct error *error)
{
    if (keeper->served)
        disconnect(keeper);
    keeper->served = true;
    if (!use_connection(keeper, error))
        return false;
    struct feed *feed = feed_open(keeper->options->database, &keeper->checkpoint.identity,
                                  atomic_load(&keeper->feed_wanted), error);
    if (feed == NULL)
        return false;
    atomic_store(&keeper->feed_wanted, 0);
    atomic_store(&keeper->feed, feed);
    waker_wake(keeper->options->waker);
    return true;
}

static bool advance_slot(struct keeper *keeper, struct error *error)
{
    uint64_t target = capture_allow_release(keeper->options, &keeper->gate, keeper->advanced,
                                            keeper->checkpoint.place.restart);
    uint64_t limit = keeper->options->retained_limit;
    if (keeper->advanced >= target ||
        (is_inherited(keeper) && (limit == 0 || target - keeper->advanced < limit / 2)))
        return true;
    if (!use_connection(keeper, error))
        return false;
    struct lsn_text text = lsn_text(target);
    if (!pg_run(keeper->pg, "SELECT pg_replication_slot_advance($1, $2)",
                PG_ARGUMENTS(keeper->options->plan->slot, text.text), error)) {
        struct error cause = *error;
        uint64_t before = keeper->advanced;
        if (cause.kind == ERROR_OPERATOR && check_slot(keeper, error) && keeper->advanced != before)
            return true; /* It had been lost. */
        *error = cause;
        return false;
    }
    keeper->advanced = target;
    counter_set(&keeper->counters->slot, target);
    return true;
}

static bool awaits_mirrors(const struct keeper *keeper)
{
    return keeper->gate.allowed < keeper->checkpoint.place.restart;
}

/* A mirror that does not answer may have taken over. */
static bool look_for_successor(struct keeper *keeper, struct error *error)
{
    if (!awaits_mirrors(keeper) || clock_now() < keeper->look_at)
        return true;
    keeper->look_at = clock_now() + SUCCESSOR_PAUSE;
    return use_connection(keeper, error) && slot_succeed(keeper->pg, keeper->options->plan, error);
}

static bool save_offer(struct keeper *keeper, struct error *error)
{
    struct state *state = keeper->options->database->state;
    struct offer *offer = &keeper->offer;
    if (!atomic_load(&keeper->offered) ||
        offer->published.position >
            MAX(appender_durable_position(keeper->options->queue), keeper->checkpoint.start))
        return true;
    struct checkpoint next = keeper->checkpoint;
    next.place = offer->place;
    next.published = offer->published.position;
    next.published_time = offer->published.time;
    if (!checkpoint_save(state, &next, buffer_slice(&offer->journal), error))
        return false;
    keeper->checkpoint = next;
    if (keeper->audit != NULL)
        audit_note(keeper->audit, buffer_slice(&offer->journal));
    buffer_free(&offer->journal);
    atomic_store(&keeper->offered, false);
    return checkpoint_compact(state, &keeper->checkpoint, error);
}

static uint64_t audit_span(const struct keeper *keeper, uint64_t usual)
{
    return keeper->options->audit_interval != 0 ? keeper->options->audit_interval : usual;
}

static bool fail_audit(struct keeper *keeper, struct error *error)
{
    struct error unsaved;
    bool saved = forfeit_mirror(keeper->options->database->state, keeper->checkpoint.place.position,
                                &unsaved);
    atomic_store(&keeper->given_up, true);
    waker_wake(keeper->options->waker);
    return fail(error, ERROR_OPERATOR,
                "%s, so rows may have been decoded wrongly; check the source with pg_amcheck, then "
                "%s",
                error->text,
                saved
                    ? "restart this node, which copies the catalogs afresh and reloads every table"
                    : FIX_START_COLD);
}

static bool audit_if_due(struct keeper *keeper, struct error *error)
{
    uint64_t rows = counter_read(&keeper->counters->rows);
    if (clock_now() < keeper->audit_at)
        return true;
    keeper->audit_at = clock_now() + audit_span(keeper, AUDIT_PAUSE);
    uint64_t position = keeper->checkpoint.place.position;
    if (keeper->audit == NULL && rows == keeper->audited_rows &&
        position - keeper->audited_at < AUDIT_WAL_NOISE)
        return true;
    if (!use_connection(keeper, error))
        return false;
    if (keeper->audit == NULL) {
        keeper->audit = audit_begin(keeper->pg, &keeper->checkpoint, error);
        keeper->audited_rows = rows;
        keeper->audited_at = position;
        return keeper->audit != NULL;
    }
    enum audit_result result =
        audit_continue(keeper->audit, keeper->pg, &keeper->checkpoint, error);
    if (result == AUDIT_DIFFERS)
        return fail_audit(keeper, error);
    if (result == AUDIT_PASSED) {
        g_clear_pointer(&keeper->audit, audit_free);
        keeper->audit_at = clock_now() + audit_span(keeper, AUDIT_INTERVAL);
        counter_add(&keeper->counters->audits, 1);
    }
    return result != AUDIT_FAILED || fail_within(error, "cannot check the catalog mirror");
}

/* What looks like damage at the checkpoint may be a sound log, but another. */
static bool check_same_log(struct keeper *keeper, const struct source_facts *facts,
                           struct error *error)
{
    const struct decoder_place *place = &keeper->checkpoint.place;
    bool forked = !keeper->looked_for_fork &&
                  scan_finds_record_across(keeper->options, facts, place->restart);
    keeper->looked_for_fork = true;
    if (!forked)
        return true;
    fork_note(keeper->options->database->state, place->position);
    recall_pipeline(keeper);
    atomic_store(&keeper->given_up, true);
    return fork_fail(place->position, error);
}

/* WAL that the slot holds, and that cannot be read, is for the operator to put back. */
static bool give_up_if_gone(struct keeper *keeper, uint64_t position, struct error *error)
{
    const struct capture_options *options = keeper->options;
    struct state *state = options->database->state;
    struct source_facts facts;
    bool gone = false;
    if (!use_connection(keeper, error) || !check_slot(keeper, error) ||
        !source_facts_read(keeper->pg, options->plan->source, false, &facts, error) ||
        !check_same_log(keeper, &facts, error))
        return false;
    if (keeper->advanced <= position)
        return true;
    if (!scan_find_gone(options, &facts, position, &gone, error))
        return false;
    if (!gone)
        return true;
    if (!fork_require_none(state, position, error) || !forfeit_mirror(state, facts.flushed, error))
        return false;
    log_warning("changes_lost", health_subject(keeper->problems->health),
                "the slot did not hold the WAL from " LSN_FORMAT ", and the source has removed it, "
                "so every table needs a reload",
                LSN_PARTS(position));
    recall_pipeline(keeper);
    return fail(error, ERROR_UNAVAILABLE, "capture starts again from the end of the WAL");
}

static bool hear_stage(struct keeper *keeper, struct error *error)
{
    uint64_t fork = atomic_exchange(&keeper->fork, 0);
    uint64_t unreadable = atomic_exchange(&keeper->unreadable, 0);
    if (fork != 0)
        fork_note(keeper->options->database->state, fork);
    if (atomic_load(&keeper->recalling))
        return fail(error, ERROR_UNAVAILABLE, "capture starts again");
    if (keeper->running)
        return unreadable == 0 || give_up_if_gone(keeper, unreadable, error);
    /* What a pipeline that was recalled has left. */
    feed_close(keeper_take_feed(keeper));
    atomic_store(&keeper->feed_wanted, 0);
    buffer_free(&keeper->offer.journal);
    atomic_store(&keeper->offered, false);
    g_clear_pointer(&keeper->audit, audit_free);
    return true;
}

static bool work(struct keeper *keeper, struct error *error)
{
    if (!hear_stage(keeper, error) || !save_offer(keeper, error))
        return false;
    if (!keeper->running && !connect_to_source(keeper, error))
        return false;
    if (atomic_load(&keeper->feed_wanted) != 0 && !open_feed(keeper, error))
        return false;
    return advance_slot(keeper, error) && look_for_successor(keeper, error) &&
           audit_if_due(keeper, error);
}

static void await_work(struct keeper *keeper)
{
    if (clock_now() >= keeper->idle_at)
        disconnect(keeper);
    waker_arm(keeper->waker);
    struct rest rest;
    rest_start(&rest, keeper->pg != NULL ? keeper->idle_at : NEVER);
    rest_no_later_than(&rest, keeper->audit_at);
    rest_watch(&rest, halt_descriptor(keeper->options->database->halt), POLLIN);
    if (atomic_load(&keeper->offered) || awaits_mirrors(keeper))
        rest_no_later_than(&rest, clock_now() + DURABLE_PAUSE);
    if (atomic_load(&keeper->feed_wanted) != 0 || atomic_load(&keeper->unreadable) != 0 ||
        atomic_load(&keeper->fork) != 0)
        rest_no_later_than(&rest, 0);
    waker_sleep(keeper->waker, &rest);
}

static void *run(void *argument)
{
    struct keeper *keeper = argument;
    const struct halt *halt = keeper->options->database->halt;
    while (!keeper_has_given_up(keeper) && !halt_raised(halt)) {
        struct error error;
        bool worked = work(keeper, &error);
        if (halt_raised(halt))
            break;
        problems_set(keeper->problems, PROBLEM_OF_KEEPER, worked ? NULL : &error);
        if (worked) {
            await_work(keeper);
            continue;
        }
        disconnect(keeper);
        halt_pause(halt, problem_pause(error.kind));
    }
    disconnect(keeper);
    return NULL;
}

struct keeper *keeper_new(const struct capture_options *options, struct capture_counters *counters,
                          struct problems *problems)
{
    struct keeper *keeper = g_new0(struct keeper, 1);
    keeper->options = options;
    keeper->counters = counters;
    keeper->problems = problems;
    keeper->waker = waker_new();
    keeper->audit_at = clock_now() + audit_span(keeper, FIRST_AUDIT_DELAY);
    return keeper;
}

void keeper_start(struct keeper *keeper)
{
    thread_start(&keeper->thread, "capture keeper", run, keeper);
}

void keeper_free(struct keeper *keeper)
{
    thread_join(&keeper->thread);
    pipeline_close(keeper_take_pipeline(keeper));
    feed_close(keeper_take_feed(keeper));
    buffer_free(&keeper->offer.journal);
    audit_free(keeper->audit);
    waker_free(keeper->waker);
    g_free(keeper);
}

bool keeper_has_given_up(const struct keeper *keeper)
{
    return atomic_load(&keeper->given_up);
}

struct pipeline *keeper_take_pipeline(struct keeper *keeper)
{
    return atomic_exchange(&keeper->pipeline, NULL);
}

struct feed *keeper_take_feed(struct keeper *keeper)
{
    return atomic_exchange(&keeper->feed, NULL);
}

void keeper_report_unreadable(struct keeper *keeper, uint64_t position)
{
    atomic_store(&keeper->unreadable, position);
    waker_wake(keeper->waker);
}

void keeper_report_fork(struct keeper *keeper, uint64_t position)
{
    atomic_store(&keeper->fork, position);
    waker_wake(keeper->waker);
}

bool keeper_recalls_pipeline(const struct keeper *keeper)
{
    return atomic_load_explicit(&keeper->recalling, memory_order_relaxed);
}

void keeper_note_closed(struct keeper *keeper)
{
    atomic_store(&keeper->recalling, false);
}

void keeper_request_feed(struct keeper *keeper, uint64_t wanted)
{
    atomic_store(&keeper->feed_wanted, wanted);
    waker_wake(keeper->waker);
}

bool keeper_checkpoint(struct keeper *keeper, struct pipeline *pipeline)
{
    if (atomic_load(&keeper->offered))
        return false;
    keeper->offer = (struct offer){
        .place = decoder_place(pipeline->decoder),
        .published = log_writer_anchor(pipeline->log),
        .journal = pipeline->mirror->journal,
    };
    pipeline->mirror->journal = (struct buffer){0};
    atomic_store(&keeper->offered, true);
    waker_wake(keeper->waker);
    return true;
}
