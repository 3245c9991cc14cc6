#include "capture/pgoutput/follower.h"

#include "capture/history/fork.h"
#include "capture/pgoutput/connection.h"
#include "capture/pgoutput/restart.h"
#include "capture/pgoutput/spool.h"
#include "capture/pgoutput/translate.h"
#include "capture/standby/timelines.h"
#include "dataplane/base/clock.h"
#include "dataplane/base/lsn.h"
#include "dataplane/runtime/thread.h"
#include "store/control/marker.h"

/* The send queue does not say when it has committed. */
#define DURABLE_PAUSE (20 * MILLISECOND)
#define REPLY_SPAN SECOND
/* WAL without changes moves the log no more often than this, so that a source and a target on one
 * server do not keep each other busy. */
#define IDLE_SPAN SECOND
/* A server cannot shut down until its stream is read, so one that we cannot read is closed. */
#define STALL_LIMIT (5 * SECOND)

enum {
    FRAMES_A_ROUND = 1024
};

/* The transaction that is arriving. */
struct arrival {
    bool open;
    struct pgoutput_transaction begin;
    bool describes;
    bool awaited;
    char *origin;
    char *ignored;      /* Why, from a mark. */
    GPtrArray *signals; /* May be NULL. */
    struct omissions omissions;
};

/* A view that can be saved once the queue has its notices on disk. */
struct unsaved {
    GBytes *view;
    uint64_t position;
    uint64_t written_at; /* The position of its notices; 0 until they are written. */
};

struct follower {
    const struct capture_options *options;
    struct capture_counters *counters;
    struct problems *problems;
    struct gate *gate;
    struct watcher *watcher;
    struct ring *messages;
    struct waker *waker;
    struct thread thread;
    struct counter heard;

    struct restart restart;
    struct tracker *tracker;
    struct log_writer *log;
    uint64_t view_position; /* Of the tracker's view; 0 if that is the one from the data_dir. */
    uint64_t saved_position;
    uint64_t settled; /* The last transaction that carried the notices due. */
    struct unsaved unsaved;
    bool given_up;

    struct logical logical;
    struct spool spool;
    struct arrival arrival;
    bool urgent;       /* The log's unfinished message is being waited for. */
    uint64_t idle_end; /* Of WAL with nothing for us, which the standbys may still lack. */
    uint64_t sealed;
    uint64_t seal_at;
    struct release_gate release;
    uint64_t confirmed;
    uint64_t replied_at;
};

static const struct halt *halt_of(const struct follower *follower)
{
    return follower->options->database->halt;
}

static uint64_t durable_position(const struct follower *follower)
{
    return MAX(appender_durable_position(follower->options->queue), follower->restart.start);
}

/* ---- Views ---- */

static bool fail_bad_view(struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "capture's record of the source's tables is malformed; " FIX_START_COLD);
}

static bool adopt_view(struct follower *follower, struct error *error)
{
    g_autoptr(GBytes) bytes = watcher_take_view(follower->watcher, &follower->view_position);
    struct view *view = bytes != NULL ? view_open(bytes) : NULL;
    if (view == NULL)
        return bytes == NULL || fail_bad_view(error);
    if (follower->tracker == NULL)
        follower->tracker = tracker_new(follower->options, view);
    else
        tracker_adopt(follower->tracker, view, follower->view_position);
    return true;
}

/* One view at a time waits to be saved, so that some are, however often the catalogs change. */
static void note_settled(struct follower *follower, uint64_t position)
{
    struct unsaved *unsaved = &follower->unsaved;
    bool overtaken = follower->view_position < position && unsaved->written_at == 0;
    if (follower->view_position != follower->saved_position &&
        (unsaved->view == NULL || overtaken)) {
        g_bytes_unref(unsaved->view);
        *unsaved = (struct unsaved){g_bytes_ref(tracker_view(follower->tracker)->bytes),
                                    follower->view_position, 0};
    }
    if (unsaved->view != NULL && unsaved->written_at == 0 && unsaved->position < position)
        unsaved->written_at = position;
    follower->settled = position;
}

static bool save_view(struct follower *follower, struct error *error)
{
    struct unsaved *unsaved = &follower->unsaved;
    while (unsaved->written_at != 0 && unsaved->written_at <= durable_position(follower)) {
        const struct restart next = {MAX(follower->restart.start, unsaved->written_at),
                                     follower->restart.timeline};
        if (!restart_save(follower->options, &next, unsaved->view, error))
            return false;
        follower->restart = next;
        follower->saved_position = unsaved->position;
        g_bytes_unref(unsaved->view);
        *unsaved = (struct unsaved){0};
        note_settled(follower, follower->settled);
    }
    return true;
}

/* ---- Waiting ---- */

static uint64_t releasable_position(struct follower *follower)
{
    uint64_t allowed = capture_allow_release(follower->options, &follower->release,
                                             follower->confirmed, durable_position(follower));
    return MAX(allowed, MIN(follower->confirmed, durable_position(follower)));
}

static bool reply(struct follower *follower, uint64_t now, struct error *error)
{
    follower->confirmed = releasable_position(follower);
    follower->replied_at = now;
    counter_set(&follower->counters->slot, follower->confirmed);
    return logical_confirm(&follower->logical, follower->confirmed, error);
}

/* While the stream is not being read. What has arrived is still good if the connection is lost. */
static void keep_alive(struct follower *follower, uint64_t stalled_since)
{
    uint64_t now = clock_now();
    struct error ignored;
    if (follower->logical.pg != NULL && now >= follower->replied_at + REPLY_SPAN &&
        (!reply(follower, now, &ignored) || now >= stalled_since + STALL_LIMIT))
        logical_close(&follower->logical);
}

/* With the waker armed. */
static bool stall(struct follower *follower, uint64_t since, struct error *error)
{
    keep_alive(follower, since);
    watcher_stir(follower->watcher);
    halt_sleep(halt_of(follower), follower->waker, clock_now() + REPLY_SPAN / 4);
    return !halt_raised(halt_of(follower)) || fail(error, ERROR_UNAVAILABLE, "stopping");
}

static bool deliver(struct follower *follower, struct error *error)
{
    while (log_writer_ready(follower->log)) {
        uint64_t since = clock_now();
        while (!ring_has_room(follower->messages)) {
            waker_arm(follower->waker);
            if (!ring_has_room(follower->messages) && !stall(follower, since, error))
                return false;
        }
        struct message *message = log_writer_take(follower->log);
        ring_push(follower->messages,
                  (struct ring_entry){.item = message, .weight = message_body(message).size});
        keep_alive(follower, clock_now());
    }
    return true;
}

static bool seal(struct follower *follower, struct error *error)
{
    log_writer_flush(follower->log);
    follower->urgent = false;
    follower->sealed = log_writer_position(follower->log);
    follower->seal_at = clock_now() + IDLE_SPAN;
    return deliver(follower, error);
}

static bool await_view(struct follower *follower, uint32_t xid, struct error *error)
{
    if (watcher_has_seen(follower->watcher, xid))
        return true;
    if (!seal(follower, error))
        return false;
    for (uint64_t since = clock_now();;) {
        waker_arm(follower->waker);
        if (watcher_has_seen(follower->watcher, xid))
            return true;
        if (!stall(follower, since, error))
            return false;
    }
}

static bool have_standbys_flushed(const struct follower *follower, uint64_t position)
{
    return gate_limit(follower->gate, follower->logical.timeline, position, follower->waker) >=
           position;
}

/* Once the connection is lost, the commit may be one that the next primary never had. */
static bool await_standbys(struct follower *follower, uint64_t position, struct error *error)
{
    if (have_standbys_flushed(follower, position))
        return true;
    if (!seal(follower, error))
        return false;
    for (uint64_t since = clock_now(); follower->logical.pg != NULL;) {
        waker_arm(follower->waker);
        if (have_standbys_flushed(follower, position))
            return true;
        if (!stall(follower, since, error))
            return false;
    }
    return fail(error, ERROR_UNAVAILABLE,
                "waits for the source's standbys to flush the WAL up to " LSN_FORMAT,
                LSN_PARTS(position));
}

/* ---- Transactions ---- */

static bool write_changes(struct follower *follower, const struct transaction *transaction,
                          uint64_t *rows, struct error *error)
{
    struct arrival *arrival = &follower->arrival;
    const char *ignored = ignore_list_meet(follower->options->ignored, transaction);
    ignored = arrival->ignored != NULL ? arrival->ignored : ignored;
    counter_add(&follower->counters->ignored, ignored != NULL);
    counter_add(&follower->counters->spilled, follower->spool.in_file > 0);
    counter_set(&follower->counters->memory, follower->spool.memory.capacity);
    for (unsigned index = 0; arrival->signals != NULL && index < arrival->signals->len; index++)
        marker_write_signal(follower->log, arrival->signals->pdata[index]);
    tracker_begin(follower->tracker);
    for (struct slice message; spool_next(&follower->spool, &message, error);) {
        if (message.size == 0) {
            omissions_write(&arrival->omissions, ignored, follower->log);
            return true;
        }
        follower->given_up =
            !translate_message(follower->tracker, message, follower->log,
                               ignored != NULL ? &arrival->omissions : NULL, rows, error);
        if (follower->given_up || !deliver(follower, error))
            return false;
    }
    return false;
}

static void count_transaction(struct capture_counters *counters,
                              const struct transaction *transaction, uint64_t rows)
{
    counter_add(&counters->transactions, rows > 0);
    counter_add(&counters->rows, rows);
    counter_set(&counters->largest, MAX(counter_read(&counters->largest), rows));
    counter_set(&counters->log_time, (uint64_t)transaction->commit_time);
}

static bool commit(struct follower *follower, uint64_t position, struct error *error)
{
    const struct arrival *arrival = &follower->arrival;
    if (position <= log_writer_position(follower->log))
        return fail(error, ERROR_OPERATOR,
                    "the source sent a transaction out of order; " FIX_START_COLD);
    counter_set(&follower->heard, position);
    if (!await_standbys(follower, position, error) ||
        (arrival->describes && !await_view(follower, arrival->begin.xid, error)) ||
        !adopt_view(follower, error) || !spool_rewind(&follower->spool, error))
        return false;
    const struct transaction transaction = {.position = position,
                                            .xid = arrival->begin.xid,
                                            .commit_time = arrival->begin.commit_time,
                                            .restart = position - 1,
                                            .origin = arrival->origin ? arrival->origin : ""};
    log_writer_begin(follower->log, &transaction);
    uint64_t rows = 0;
    if (!write_changes(follower, &transaction, &rows, error)) {
        log_writer_abandon(follower->log);
        return false;
    }
    /* A transaction with an origin is not sent back there. */
    if (arrival->origin == NULL) {
        tracker_settle(follower->tracker, position, follower->log);
        note_settled(follower, position);
    }
    if (arrival->awaited)
        log_writer_note_beat(follower->log);
    log_writer_commit(follower->log);
    follower->urgent |= arrival->awaited || log_writer_has_changes(follower->log);
    count_transaction(follower->counters, &transaction, rows);
    return deliver(follower, error);
}

static void forget_arrival(struct follower *follower)
{
    g_free(follower->arrival.origin);
    g_free(follower->arrival.ignored);
    g_clear_pointer(&follower->arrival.signals, g_ptr_array_unref);
    omissions_clear(&follower->arrival.omissions);
    follower->arrival = (struct arrival){0};
    spool_reset(&follower->spool);
    follower->spool.memory_limit = follower->options->memory_limit;
    counter_set(&follower->counters->memory, follower->spool.memory.capacity);
}

static void take_marker(struct follower *follower, const struct pgoutput_logical *logical)
{
    struct arrival *arrival = &follower->arrival;
    if (strcmp(logical->prefix, MARKER_PREFIX) != 0)
        return;
    if (!logical->transactional) {
        marker_warn_of_stray(logical->position);
        return;
    }
    arrival->awaited |= marker_is_awaited(logical->content);
    if (arrival->origin == NULL)
        arrival->origin = marker_read_origin(logical->content, follower->options->cluster);
    const char *encoding = pg_identity(follower->logical.pg)->encoding;
    if (arrival->ignored == NULL)
        arrival->ignored = marker_read_ignore(logical->content, encoding);
    char *signal = marker_read_signal(logical->content, encoding);
    if (signal != NULL && arrival->signals == NULL)
        arrival->signals = g_ptr_array_new_with_free_func(g_free);
    if (signal != NULL)
        g_ptr_array_add(arrival->signals, signal);
}

static bool take_message(struct follower *follower, struct slice bytes, struct error *error)
{
    struct arrival *arrival = &follower->arrival;
    uint8_t kind = bytes.size > 0 ? bytes.bytes[0] : 0;
    if (kind != PGOUTPUT_MESSAGE && (kind == PGOUTPUT_BEGIN) == arrival->open)
        return fail(error, ERROR_OPERATOR, "the source's logical stream is out of order");
    arrival->describes |= kind == PGOUTPUT_RELATION;
    if (kind != 0 && kind != PGOUTPUT_BEGIN && kind != PGOUTPUT_COMMIT && kind != PGOUTPUT_MESSAGE)
        return spool_put(&follower->spool, bytes, error);
    struct pgoutput_message message;
    if (!pgoutput_parse(bytes, &message, error))
        return false;
    if (kind == PGOUTPUT_MESSAGE) {
        take_marker(follower, &message.logical);
    } else if (kind == PGOUTPUT_BEGIN) {
        arrival->open = true;
        arrival->begin = message.transaction;
    } else {
        bool committed = commit(follower, message.transaction.commit_end, error);
        forget_arrival(follower);
        return committed;
    }
    return true;
}

/* ---- The stream ---- */

/* Lets the slot advance over WAL that has nothing for us. While that grows, the standbys never have
 * all of it, so they are given an end that stands still. */
static bool pass_idle_log(struct follower *follower, struct error *error)
{
    uint64_t heard = counter_read(&follower->heard);
    struct anchor last = log_writer_anchor(follower->log);
    if (follower->idle_end <= last.position || have_standbys_flushed(follower, heard))
        follower->idle_end = heard;
    if (follower->idle_end > last.position && !follower->arrival.open &&
        have_standbys_flushed(follower, follower->idle_end))
        log_writer_pass(follower->log, follower->idle_end, last.restart);
    return seal(follower, error);
}

/* Since we reply unasked, only a server that is shutting down asks, and it does so until all that
 * it has sent is confirmed. A full queue may never allow that, nor a gate that it turns away. */
static bool take_keepalive(struct follower *follower, const struct pgoutput_frame *frame,
                           struct error *error)
{
    if (!follower->arrival.open && frame->position > counter_read(&follower->heard))
        counter_set(&follower->heard, frame->position);
    if (!frame->wants_reply)
        return true;
    if (!pass_idle_log(follower, error))
        return false;
    if (!have_standbys_flushed(follower, frame->position)) {
        logical_close(&follower->logical);
        return true;
    }
    for (uint64_t deadline = clock_now() + REPLY_SPAN;
         releasable_position(follower) < follower->sealed;) {
        if (clock_now() >= deadline || !halt_pause(halt_of(follower), MILLISECOND)) {
            logical_close(&follower->logical);
            break;
        }
    }
    return follower->logical.pg == NULL || reply(follower, clock_now(), error);
}

static bool take_frames(struct follower *follower, bool *drained, struct error *error)
{
    uint64_t heard = counter_read(&follower->heard);
    bool got = true;
    for (unsigned count = 0; got && count < FRAMES_A_ROUND && follower->logical.pg != NULL;
         count++) {
        struct pgoutput_frame frame;
        if (!logical_receive(&follower->logical, &frame, &got, error) ||
            (got && !(frame.keepalive ? take_keepalive(follower, &frame, error)
                                      : take_message(follower, frame.message, error))))
            return false;
    }
    if (counter_read(&follower->heard) != heard)
        watcher_stir(follower->watcher);
    *drained = !got;
    return true;
}

static bool tend(struct follower *follower, bool drained, struct error *error)
{
    uint64_t now = clock_now();
    if (now >= follower->seal_at && counter_read(&follower->heard) > follower->sealed) {
        if (!pass_idle_log(follower, error))
            return false;
    } else if (follower->urgent && (drained || follower->spool.file != NULL) &&
               !seal(follower, error)) {
        return false;
    }
    uint64_t span = durable_position(follower) > follower->confirmed ? DURABLE_PAUSE : REPLY_SPAN;
    return save_view(follower, error) &&
           (follower->logical.pg == NULL || now < follower->replied_at + span ||
            reply(follower, now, error));
}

static void await_frames(struct follower *follower)
{
    struct rest rest;
    rest_start(&rest, follower->replied_at + REPLY_SPAN);
    if (follower->sealed > follower->confirmed)
        rest_no_later_than(&rest, clock_now() + DURABLE_PAUSE);
    if (counter_read(&follower->heard) > follower->sealed)
        rest_no_later_than(&rest, follower->seal_at);
    rest_watch(&rest, halt_descriptor(halt_of(follower)), POLLIN);
    logical_rest(&follower->logical, &rest);
    waker_arm(follower->waker);
    waker_sleep(follower->waker, &rest);
}

/* ---- Starting ---- */

static bool restore(struct follower *follower, struct error *error)
{
    g_autoptr(GBytes) bytes = NULL;
    if (!restart_load(follower->options, &follower->restart, &bytes, error))
        return false;
    struct view *view = bytes != NULL ? view_open(bytes) : NULL;
    if (view == NULL)
        return bytes == NULL || fail_bad_view(error);
    follower->tracker = tracker_new(follower->options, view);
    return true;
}

/* Every load takes its snapshot later, so the stream can begin wherever the log now ends. But a
 * publication goes on where the last reader of the user's slot has stopped. */
static bool begin_stream(struct follower *follower, struct error *error)
{
    const struct capture_options *options = follower->options;
    uint64_t wanted = options->first;
    if (wanted == 0 && options->published != NULL && options->plan->slot_supplied &&
        !logical_check_slot(follower->logical.pg, options->plan, &wanted, error))
        return false;
    struct restart first = {wanted != 0 ? wanted : follower->logical.flushed,
                            follower->logical.timeline};
    if (!restart_save(options, &first, tracker_view(follower->tracker)->bytes, error))
        return false;
    follower->restart = first;
    follower->saved_position = follower->view_position;
    return true;
}

static void open_log(struct follower *follower, struct anchor anchor)
{
    anchor.clock = follower->log != NULL ? log_writer_anchor(follower->log).clock
                                         : capture_clock(follower->options);
    log_writer_free(follower->log);
    follower->log = log_writer_new(follower->options->incarnation, anchor.position);
    log_writer_resume(follower->log, anchor, follower->logical.flushed);
    follower->sealed = anchor.position;
}

/* The server would start from the slot's own position without a word. The gap that this leaves is
 * for the senders, and the marker's message shows it to them. */
static bool jump_to_slot(struct follower *follower, uint64_t confirmed, struct error *error)
{
    uint64_t position = log_writer_position(follower->log);
    if (!fork_require_none(follower->options->database->state, position, error))
        return false;
    open_log(follower, (struct anchor){.position = confirmed});
    return pg_run(follower->logical.pg, "SELECT " MARKER_EMIT("'" MARKER_WAIT "'"), NULL, error);
}

static bool meet_slot(struct follower *follower, struct error *error)
{
    const struct log_plan *plan = follower->options->plan;
    struct anchor anchor = log_writer_anchor(follower->log);
    uint64_t confirmed = 0;
    if (!logical_prepare(&follower->logical, plan, &confirmed, error))
        return false;
    follower->confirmed = confirmed;
    if (confirmed > anchor.position)
        return jump_to_slot(follower, confirmed, error);
    if (confirmed == anchor.position || anchor.time == 0)
        return true;
    if (!logical_find_fork(&follower->logical, plan, confirmed, anchor, &follower->given_up, error))
        return false;
    if (follower->given_up)
        fork_note(follower->options->database->state, anchor.position);
    return !follower->given_up || fork_fail(anchor.position, error);
}

/* A log that went back will grow past that position again, and is not the old one. The timeline is
 * stored with the view that was, since the latest may still have notices to give. */
static bool check_history(struct follower *follower, struct error *error)
{
    const struct capture_options *options = follower->options;
    const struct logical *logical = &follower->logical;
    uint64_t position = log_writer_position(follower->log);
    if (logical->timeline == follower->restart.timeline) {
        follower->given_up =
            !fork_check_end(options->database->state, logical->flushed, position, error);
        return !follower->given_up && fork_dismiss_suspicion(options->database->state, error);
    }
    struct wal_identity identity = {.timeline = logical->timeline};
    struct restart next;
    g_autoptr(GBytes) view = NULL;
    if (!timelines_read(logical->pg, &identity, error) ||
        !timelines_continue(options->database, &identity, follower->restart.timeline, position,
                            &follower->given_up, error) ||
        !restart_load(options, &next, &view, error))
        return false;
    next.timeline = logical->timeline;
    if (!restart_save(options, &next, view, error))
        return false;
    follower->restart.timeline = next.timeline;
    return true;
}

static bool connect_to_source(struct follower *follower, struct error *error)
{
    const struct capture_options *options = follower->options;
    struct logical *logical = &follower->logical;
    if (!logical_open(logical, options->database, error) ||
        (follower->restart.start == 0 && !begin_stream(follower, error)))
        return false;
    if (follower->log == NULL) {
        uint64_t end = MAX(appender_position(options->queue), follower->restart.start);
        open_log(follower,
                 end == options->last.position ? options->last : (struct anchor){.position = end});
    }
    if (!check_history(follower, error) || !meet_slot(follower, error))
        return false;
    uint64_t position = log_writer_position(follower->log);
    counter_set(&follower->heard, position);
    follower->idle_end = position;
    if (counter_read(&follower->counters->began_at) == 0)
        counter_set(&follower->counters->began_at, MAX(logical->flushed, position));
    return logical_start(logical, options->plan, position, error) &&
           reply(follower, clock_now(), error);
}

/* Returns true when it has nothing to report: the watcher shows its own problems. */
static bool follow(struct follower *follower, struct error *error)
{
    if ((follower->tracker == NULL && !restore(follower, error)) || !adopt_view(follower, error))
        return false;
    /* Not before a first look, which publishes the tables that have come since the last run. */
    if (follower->view_position == 0 || watcher_forbids(follower->watcher))
        return true;
    if (!connect_to_source(follower, error))
        return false;
    problems_set(follower->problems, PROBLEM_OF_STAGE, NULL);
    counter_set(&follower->counters->ready, 1);
    while (follower->logical.pg != NULL && !halt_raised(halt_of(follower)) &&
           !watcher_forbids(follower->watcher)) {
        bool drained = false;
        if (!take_frames(follower, &drained, error) || !tend(follower, drained, error))
            return false;
        if (drained && follower->logical.pg != NULL)
            await_frames(follower);
    }
    return true;
}

static void *run(void *argument)
{
    struct follower *follower = argument;
    const struct halt *halt = halt_of(follower);
    struct error error;
    while (!follower->given_up && !halt_raised(halt)) {
        waker_arm(follower->waker);
        bool quiet = follow(follower, &error);
        logical_close(&follower->logical);
        forget_arrival(follower);
        if (halt_raised(halt))
            break;
        problems_set(follower->problems, PROBLEM_OF_STAGE, quiet ? NULL : &error);
        uint64_t pause = problem_pause(quiet ? ERROR_UNAVAILABLE : error.kind);
        if (follower->log != NULL)
            seal(follower, &error);
        if (quiet)
            halt_sleep(halt, follower->waker, clock_now() + pause);
        else
            halt_pause(halt, pause);
    }
    return NULL;
}

struct follower *follower_start(const struct engine_context *context, struct watcher *watcher,
                                struct ring *messages, struct waker *waker)
{
    struct follower *follower = g_new0(struct follower, 1);
    follower->options = context->options;
    follower->counters = context->counters;
    follower->problems = context->problems;
    follower->gate = context->gate;
    follower->watcher = watcher;
    follower->messages = messages;
    follower->waker = waker;
    follower->spool.memory_limit = context->options->memory_limit;
    follower->spool.directory = state_directory(context->options->database->state);
    thread_start(&follower->thread, "pgoutput", run, follower);
    return follower;
}

void follower_free(struct follower *follower)
{
    thread_join(&follower->thread);
    /* Without it, the next start only repeats some notices. */
    struct error ignored;
    save_view(follower, &ignored);
    g_bytes_unref(follower->unsaved.view);
    spool_free(&follower->spool);
    tracker_free(follower->tracker);
    log_writer_free(follower->log);
    g_free(follower);
}

uint64_t follower_heard(const struct follower *follower)
{
    return counter_read(&follower->heard);
}
