/* One opening of the sink: when it is settled, and what is done between messages. */
#include <unistd.h>

#include "apply/sink/kafka.h"
#include "apply/sink/output.h"
#include "apply/sink/queue.h"
#include "ctl/node/publisher/parts.h"
#include "ctl/node/report.h"
#include "dataplane/base/log.h"
#include "dataplane/base/lsn.h"

/* A crash repeats about this much to a sink that is no file. */
#define CHECKPOINT_SPAN (500 * MILLISECOND)
#define IDLE_SPAN SECOND
#define OUTBOUND_PATIENCE (5 * SECOND)
#define OUTBOUND_PAUSE (5 * MILLISECOND)
#define IDENTITY_SPAN SECOND
/* Each try holds the events up, and must come within the patience of `wait`. */
#define IDENTITY_RETRY_SPAN (2 * SECOND)

/* ---- Checkpoints ---- */

static bool store(struct session *session, struct error *error)
{
    struct publisher *publisher = session->publisher;
    session->standing->written = composer_written(session->composer);
    if (session->is_file)
        session->standing->mark = file_sink_mark(session->sink);
    if (!publisher_store(publisher, session->needs_identities, error))
        return false;
    session->is_dirty = session->is_awaited = false;
    session->stored_at = clock_now();
    publisher_release(publisher);
    return true;
}

bool session_checkpoint(struct session *session, struct error *error)
{
    if (!sink_settle(session->sink, error) || !store(session, error))
        return false;
    return !session->is_file || !file_sink_is_due(session->sink, clock_wall()) ||
           (file_sink_rotate(session->sink, error) && store(session, error));
}

bool session_rotate_if_due(struct session *session, struct error *error)
{
    return !session->is_file || !file_sink_is_due(session->sink, 0) ||
           session_checkpoint(session, error);
}

bool session_checkpoint_if_due(struct session *session, struct error *error)
{
    if (!session->is_dirty || clock_now() < session->stored_at + CHECKPOINT_SPAN)
        return session_rotate_if_due(session, error);
    if (!session_checkpoint(session, error))
        return false;
    health_clear(session->publisher->healths[TROUBLE_OF_FLOW]);
    return true;
}

/* ---- Opening ---- */

static enum line_verdict recognize(void *context, struct slice line)
{
    struct session *session = context;
    struct standing *standing = session->standing;
    struct event_place place;
    if (!event_find_place(session->publisher->publication->style.format, line, &place))
        return LINE_UNKNOWN;
    if (standing->is_reading && place.position == standing->anchor.position)
        return LINE_WITHDRAWN;
    if (event_place_is_after(place, standing->written))
        standing->written = place;
    return LINE_KEPT;
}

static struct event_place find_written(void *session)
{
    return composer_written(((struct session *)session)->composer);
}

static struct sink *open_queue_sink(struct session *session, struct error *error)
{
    const struct publisher *publisher = session->publisher;
    session->caller = caller_of_node();
    session->door = (struct post_door){publisher->options.host->post, &session->caller};
    return queue_sink_open(
        &(struct queue_sink_options){publisher->publication->sink.place, publisher->name,
                                     session->standing->incarnation, post_dialer(&session->door),
                                     find_written, session, publisher->database->halt,
                                     publisher->healths[TROUBLE_OF_SINK]},
        &session->standing->written, error);
}

static struct sink *open_sink(struct session *session, struct error *error)
{
    const struct publisher *publisher = session->publisher;
    const struct sink_config *sink = &publisher->publication->sink;
    const struct halt *halt = publisher->database->halt;
    *error = sink->problem;
    if (error->kind != ERROR_NONE)
        return NULL;
    if (sink->kind == SINK_OUTPUT)
        return output_sink_open(STDOUT_FILENO, halt, publisher->healths[TROUBLE_OF_SINK]);
    if (sink->kind == SINK_QUEUE)
        return open_queue_sink(session, error);
    if (sink->kind == SINK_KAFKA)
        return kafka_sink_open(
            &(struct kafka_options){sink->place, (const char *const *)sink->settings,
                                    publisher->name, halt, publisher->healths[TROUBLE_OF_SINK]},
            error);
    return file_sink_open(
        &(struct file_options){sink->place, &sink->rotation, publisher->subject,
                               session->standing->mark, recognize, session,
                               event_opener(publisher->publication->style.format)},
        error);
}

static bool open_session(struct session *session, struct error *error)
{
    struct publisher *publisher = session->publisher;
    struct standing *standing = session->standing;
    if ((session->sink = open_sink(session, error)) == NULL)
        return false;
    if (standing->is_redefined && standing->written.position > standing->anchor.position) {
        standing->written.ordinal = 0;
        log_warning("events_repeated", publisher->subject,
                    "its tables or mappings have changed, so the transaction at " LSN_FORMAT
                    " is published again from its start",
                    LSN_PARTS(standing->written.position));
    }
    standing->is_reading = standing->is_redefined = false;
    const struct publication_config *publication = publisher->publication;
    agenda_note_selection(standing->agenda, publication->tables, publication->exclude,
                          publication->begins_with_snapshot && !publication->flow->manual_reload);
    session->composer = composer_new(
        &(struct composer_options){&publisher->publication->style, standing->database,
                                   session->sink, &publisher->counters, standing->written});
    session->place = (struct log_place){.incarnation = standing->incarnation,
                                        .position = standing->anchor.position};
    cursor_seek(publisher->cursor, session->place.position);
    return session_checkpoint(session, error);
}

/* ---- Between messages ---- */

static bool is_closing(const struct session *session)
{
    return session->standing->phase == PUBLISHER_CLOSING;
}

bool session_is_interrupted(const struct session *session)
{
    return halt_raised(session->publisher->database->halt) ||
           atomic_load(session->publisher->paused);
}

static bool has_closed(const struct session *session)
{
    const struct publisher *publisher = session->publisher;
    return is_closing(session) &&
           (session->is_cut_short ||
            session->place.position >= queue_report(publisher->queue).position);
}

/* A heartbeat follows a mark, and so shows that the whole way is open. */
static uint64_t ask_for_beat(struct session *session, uint64_t now)
{
    uint64_t span = session->publisher->publication->heartbeat;
    if (span == 0 || is_closing(session))
        return NEVER;
    if (now >= session->beat_at) {
        source_request_mark(session->publisher->options.source);
        session->beat_at = now + span;
        session->wants_beat = true;
    }
    return session->beat_at;
}

static void attend_tables(struct session *session, uint64_t now)
{
    if (is_closing(session))
        return;
    if (atomic_load(&session->publisher->is_hurried) &&
        atomic_exchange(&session->publisher->is_hurried, false) && session->sitting.horizon == 0)
        session->sitting.next_at = 0;
    if (session->needs_identities && now >= session->identities_at) {
        sitting_ensure_identities(session);
        session->identities_at =
            clock_now() + (session->needs_identities ? IDENTITY_RETRY_SPAN : IDENTITY_SPAN);
        session->is_dirty = session->is_awaited = true;
    }
    if (session->sitting.position == 0 && now >= session->sitting.next_at)
        sitting_begin(session);
}

/* With the waker armed. */
static bool idle(struct session *session, uint64_t deadline, struct error *error)
{
    struct publisher *publisher = session->publisher;
    if (cursor_lacks(publisher->cursor) > session->place.position)
        return intake_mend(session, error);
    bool is_due = session->is_file && file_sink_is_due(session->sink, clock_wall());
    if (!sink_flush(session->sink, error) ||
        ((session->is_awaited || is_due) && !session_checkpoint(session, error)))
        return false;
    if (!session->is_dirty)
        health_clear(publisher->healths[TROUBLE_OF_FLOW]);
    publisher_release(publisher);
    uint64_t latest =
        session->is_dirty ? session->stored_at + CHECKPOINT_SPAN : clock_now() + IDLE_SPAN;
    if (!session_is_interrupted(session))
        halt_sleep(publisher->database->halt, publisher->waker, MIN(deadline, latest));
    return true;
}

static bool advance(struct session *session, struct error *error)
{
    struct publisher *publisher = session->publisher;
    uint64_t now = clock_now();
    uint64_t deadline = ask_for_beat(session, now);
    attend_tables(session, now);
    if (session->sitting.position != 0 && session->place.position >= session->sitting.position)
        return sitting_read(session, error);
    waker_arm(publisher->waker);
    g_autoptr(message_handle) message = cursor_next(publisher->cursor);
    if (message == NULL)
        return idle(session, deadline, error) && session_checkpoint_if_due(session, error);
    waker_disarm(publisher->waker);
    if (session->is_file && !session->is_dirty)
        file_sink_look(session->sink);
    return session_rotate_if_due(session, error) && intake_take(session, message, error) &&
           session_checkpoint_if_due(session, error);
}

/* ---- Closing ---- */

/* What the sink has taken is kept, unless it is a part of a snapshot's step. A file that is sound
 * or a sink that needs an operator would only get the same messages again and again. */
static void salvage(struct session *session, const struct error *failure)
{
    struct error ignored;
    bool is_sound = sink_settle(session->sink, &ignored);
    if (is_sound && !session->standing->is_reading)
        store(session, &ignored);
    session->publisher->is_held =
        failure->kind == ERROR_OPERATOR && (is_sound || !session->is_file);
}

static bool close_queue(struct publisher *publisher, struct error *error)
{
    log_info("publication_moved", publisher->subject, "has ended with this stream, at " LSN_FORMAT,
             LSN_PARTS(publisher->standing.anchor.position));
    publisher->needs_refill = true;
    standing_close(&publisher->standing, &publisher->circumstances);
    if (publisher_store(publisher, true, error))
        return true;
    publisher->standing.phase = PUBLISHER_CLOSING;
    return false;
}

static bool has_outbound(const struct publisher *publisher)
{
    const char *name = publisher->publication->sink.place;
    const struct host *host = publisher->options.host;
    const struct topic_rules *topic = rules_find_topic(&host->site->config->broker, name);
    json_auto_t *problems = json_array();
    json_auto_t *queues = post_report(host->post, problems);
    uint64_t count = 0;
    for (char **queue = topic != NULL ? topic->subscribers : (char *[]){(char *)name, NULL};
         *queue != NULL; queue++)
        count += member_count(find_by_member(queues, "name", *queue), "outbound");
    return count > 0;
}

/* Or the events of the node that goes on could overtake them. */
static bool await_outbound(struct publisher *publisher, struct error *error)
{
    for (uint64_t start = clock_now();
         publisher->publication->sink.kind == SINK_QUEUE && has_outbound(publisher);) {
        if (clock_now() > start + OUTBOUND_PATIENCE ||
            !halt_pause(publisher->database->halt, OUTBOUND_PAUSE))
            return fail(error, ERROR_UNAVAILABLE,
                        "waits until its last events have reached the nodes of %s",
                        publisher->publication->sink.text);
    }
    return true;
}

static bool publish(struct session *session, struct error *error)
{
    if (!open_session(session, error))
        return false;
    while (!session_is_interrupted(session) && !has_closed(session)) {
        if (!advance(session, error)) {
            salvage(session, error);
            return false;
        }
    }
    return session_checkpoint(session, error);
}

bool session_run(struct publisher *publisher, struct error *error)
{
    g_autoptr(GPtrArray) layouts = g_ptr_array_new();
    struct session session = {.publisher = publisher,
                              .standing = &publisher->standing,
                              .is_file = publisher->publication->sink.kind == SINK_FILE,
                              .layouts = layouts};
    session.needs_identities = !is_closing(&session);
    if (!is_closing(&session) && !publisher_order_feed(publisher, error))
        return false;
    if (standing_is_overtaken(session.standing, &publisher->circumstances,
                              queue_report(publisher->queue).position))
        return close_queue(publisher, error);
    if (session_is_interrupted(&session))
        return true;
    bool is_sound = publish(&session, error);
    sitting_end(&session);
    log_reader_clear(&session.reader);
    composer_free(session.composer);
    sink_close(session.sink);
    caller_clear(&session.caller);
    health_clear(publisher->healths[TROUBLE_OF_SINK]);
    return is_sound && (!has_closed(&session) ||
                        (await_outbound(publisher, error) && close_queue(publisher, error)));
}
