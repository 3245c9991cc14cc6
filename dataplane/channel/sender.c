#include "dataplane/channel/sender.h"

#include "dataplane/base/lsn.h"
#include "dataplane/message/log_reader.h"

enum {
    BURST_LIMIT = 32
};

struct sender {
    struct sender_options options;
    struct sender_counters counters;
    enum sender_state state;
    uint64_t request; /* Its number. */
    bool agreed;

    struct anchor anchor; /* The receiver's, after all that was sent. */
    uint64_t ahead;
    struct log_place place;
    bool confirmed; /* That it is of this log. */
    bool prodded;
    uint64_t gap_end;
    bool has_pieces;      /* The filter may. */
    struct counter floor; /* Released whatever the receiver says. */
};

struct sender *sender_new(const struct sender_options *options)
{
    struct sender *sender = g_new0(struct sender, 1);
    sender->options = *options;
    return sender;
}

void sender_free(struct sender *sender)
{
    g_free(sender);
}

const struct sender_counters *sender_counters(const struct sender *sender)
{
    return &sender->counters;
}

void sender_let_go(struct sender *sender, uint64_t position)
{
    counter_set(&sender->floor, position);
    cursor_release(sender->options.cursor, position);
}

bool sender_fail_forked(uint64_t position, struct error *error)
{
    return fail(error, ERROR_OPERATOR,
                "the source went back in time, as when it is restored from a backup: the target "
                "has changes up to " LSN_FORMAT " that are not in its log. Save what you need from "
                "the target, and then " FIX_AFTER_FORK,
                LSN_PARTS(position));
}

static void enter(struct sender *sender, enum sender_state state)
{
    struct mender *mender = sender->options.mender;
    if (sender->state == SENDER_MENDING)
        mender->operations->ask(mender, sender->anchor, 0, 0);
    sender->state = state;
    counter_set(&sender->counters.state, state);
}

static void stop(struct sender *sender, const struct error *error)
{
    health_set(sender->options.health, error);
    enter(sender, SENDER_STOPPED);
    if (sender->agreed && !sender->confirmed) {
        /* What it has released may be of another log. */
        cursor_release(sender->options.cursor, 0);
        counter_set(&sender->counters.released, 0);
        sender->agreed = false;
        counter_set(&sender->counters.forked, 1);
    }
}

static void confirm(struct sender *sender, bool confirmed)
{
    sender->confirmed = confirmed;
    if (confirmed)
        counter_set(&sender->counters.forked, 0);
    counter_set(&sender->counters.position, confirmed ? sender->anchor.position : 0);
}

/* ---- The receiver's requests ---- */

static void release(struct sender *sender, uint64_t flushed)
{
    if (!sender->agreed)
        return;
    cursor_release(sender->options.cursor, MAX(flushed, counter_read(&sender->floor)));
    counter_set(&sender->counters.released, flushed);
}

static bool resume(struct sender *sender, struct reader *body)
{
    sender->request = read_u64(body);
    uint64_t terms = read_u64(body);
    uint64_t flushed = read_u64(body);
    struct anchor anchor = anchor_read(body);
    sender->ahead = read_u64(body);
    if (!reader_finished(body))
        return false;
    enter(sender, SENDER_ANSWERING);
    sender->agreed = terms == sender->options.terms;
    sender->anchor = anchor;
    sender->place = (struct log_place){.position = anchor.position};
    sender->prodded = false;
    sender->has_pieces = false;
    confirm(sender, sender->agreed && anchor.time == 0);
    release(sender, flushed);
    cursor_seek(sender->options.cursor, anchor.position);
    health_clear(sender->options.health);
    return true;
}

static bool obey(struct sender *sender, const struct message *request, struct error *error)
{
    if (!message_verify(request, error))
        return false;
    struct reader body = reader_of(message_body(request));
    if (message_kind(request) == MESSAGE_RESUME && resume(sender, &body))
        return true;
    uint64_t flushed = read_u64(&body);
    if (message_kind(request) == MESSAGE_RELEASE && reader_finished(&body)) {
        release(sender, flushed);
        return true;
    }
    return fail(error, ERROR_OPERATOR,
                "the receiver sent a request that this program does not know; " FIX_SAME_RELEASE);
}

static unsigned hear_receiver(struct sender *sender)
{
    g_autoptr(message_handle) request = NULL;
    enum lane_event event = lane_receive(sender->options.lane, &request);
    struct error error;
    if (event == LANE_OPENED || event == LANE_CLOSED) {
        sender->agreed = false;
        enter(sender, SENDER_WAITING);
    } else if (event == LANE_MESSAGE && !obey(sender, request, &error)) {
        stop(sender, &error);
    }
    return event != LANE_IDLE;
}

static unsigned answer(struct sender *sender)
{
    uint8_t number[sizeof(uint64_t)];
    store_u64(number, sender->request);
    lane_send(sender->options.lane, message_new(sender->agreed ? MESSAGE_ACCEPT : MESSAGE_REFUSE,
                                                &(struct slice){number, sizeof number}, 1));
    enter(sender, sender->agreed ? SENDER_SENDING : SENDER_WAITING);
    return 1;
}

/* ---- The log ---- */

static bool mend(struct sender *sender, uint64_t through, struct error *error)
{
    struct mender *mender = sender->options.mender;
    if (mender == NULL || sender->state == SENDER_MENDING)
        return fail(error, ERROR_OPERATOR,
                    "the changes from " LSN_FORMAT " to " LSN_FORMAT
                    " are missing; " FIX_START_COLD,
                    LSN_PARTS(sender->anchor.position), LSN_PARTS(through));
    enter(sender, SENDER_MENDING);
    sender->gap_end = through;
    mender->operations->ask(mender, sender->anchor, sender->ahead, through);
    return true;
}

/* The cursor has nothing, but the receiver may not be at the log's end. */
static bool look_around(struct sender *sender, struct error *error)
{
    const struct sender_options *options = &sender->options;
    uint64_t position = sender->anchor.position;
    uint64_t lacking = cursor_lacks(options->cursor);
    if (lacking > position)
        return mend(sender, lacking, error);
    uint64_t began_at = options->mender != NULL ? counter_read(options->began_at) : 0;
    if (began_at == 0 || sender->prodded)
        return true;
    uint64_t end = appender_position(options->log);
    if (!sender->confirmed && position > MAX(began_at, end))
        return sender_fail_forked(position, error);
    /* Capture may have begun beyond the queue's end, and another log may end at the same place. */
    if (position >= end && (position <= began_at || !sender->confirmed))
        options->mender->operations->prod(options->mender);
    sender->prodded = true;
    return true;
}

/* The mender has checked the anchor against the source's own log. */
static bool check_anchor(struct sender *sender, struct message *message, struct error *error)
{
    if (sender->confirmed || sender->state == SENDER_MENDING)
        return true;
    int64_t time = log_time_at(message, sender->anchor.position);
    return time == 0 || time == sender->anchor.time ||
           sender_fail_forked(sender->anchor.position, error);
}

static void send_out(struct sender *sender, struct message *outgoing)
{
    counter_add(&sender->counters.messages, 1);
    counter_add(&sender->counters.bytes, outgoing->size);
    lane_send(sender->options.lane, outgoing);
}

static bool send_on(struct sender *sender, struct message *message, struct error *error)
{
    const struct sender_options *options = &sender->options;
    struct message *outgoing = options->filter != NULL
                                   ? options->filter(options->filter_context, message, error)
                                   : message_retain(message);
    sender->has_pieces = options->filter != NULL && outgoing != message;
    if (outgoing != NULL)
        send_out(sender, outgoing);
    return outgoing != NULL;
}

static bool send_piece(struct sender *sender)
{
    struct error unused;
    struct message *piece = sender->options.filter(sender->options.filter_context, NULL, &unused);
    sender->has_pieces = piece != NULL;
    if (piece != NULL)
        send_out(sender, piece);
    return piece != NULL;
}

static bool take(struct sender *sender, struct message *message, struct error *error)
{
    struct log_header header;
    if (!log_header_read(message, &header, error))
        return false;
    sender->place.incarnation = header.incarnation; /* It is in the terms. */
    enum log_verdict verdict = log_admit(&sender->place, &header, error);
    if (verdict == LOG_SKIP)
        return true;
    if (verdict == LOG_BROKEN)
        return mend(sender, header.after > sender->anchor.position ? header.after : header.through,
                    error);
    if (!check_anchor(sender, message, error) || !send_on(sender, message, error))
        return false;
    if ((header.flags & LOG_MORE) == 0)
        sender->anchor = log_header_anchor(&header);
    confirm(sender, true);
    if (sender->state == SENDER_MENDING && sender->anchor.position >= sender->gap_end) {
        enter(sender, SENDER_SENDING);
        cursor_seek(sender->options.cursor, sender->anchor.position);
    }
    return true;
}

/* Returns whether anything happened. */
static bool send_one(struct sender *sender)
{
    if (sender->has_pieces && send_piece(sender))
        return true;
    struct mender *mender = sender->options.mender;
    enum sender_state state = sender->state;
    g_autoptr(message_handle) message = NULL;
    struct error error;
    bool sound;
    if (state == SENDER_MENDING)
        sound = mender->operations->next(mender, &message, &error);
    else
        sound =
            (message = cursor_next(sender->options.cursor)) != NULL || look_around(sender, &error);
    if (!sound || (message != NULL && !take(sender, message, &error)))
        stop(sender, &error);
    return message != NULL || sender->state != state;
}

static bool may_send(struct sender *sender)
{
    const atomic_bool *paused = sender->options.paused;
    return (sender->state == SENDER_SENDING || sender->state == SENDER_MENDING) &&
           (paused == NULL || !atomic_load_explicit(paused, memory_order_relaxed)) &&
           lane_has_room(sender->options.lane);
}

static unsigned sender_poll(void *self, uint64_t now)
{
    (void)now;
    struct sender *sender = self;
    unsigned work = hear_receiver(sender);
    if (sender->state == SENDER_ANSWERING && lane_has_room(sender->options.lane))
        work += answer(sender);
    while (work < BURST_LIMIT && may_send(sender) && send_one(sender))
        work++;
    return work;
}

struct stage sender_stage(struct sender *sender)
{
    return (struct stage){.self = sender, .poll = sender_poll};
}
