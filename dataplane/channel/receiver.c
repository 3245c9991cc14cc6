#include "dataplane/channel/receiver.h"

#include <pthread.h>

#include "dataplane/message/log_format.h"
#include "dataplane/runtime/counter.h"

enum {
    BURST_LIMIT = 32
};

struct receiver {
    struct receiver_options options;

    pthread_mutex_t order_lock;
    struct receiver_order latest_order;
    struct counter latest_number; /* Counts the calls of receiver_start. */
    struct counter taken_number;
    struct counter refused_number;
    struct counter flushed;

    uint64_t terms;
    uint64_t ahead;
    struct log_header last;
    struct anchor anchor; /* At the place. */
    struct log_place place;
    uint64_t request; /* The number of the last RESUME. */
    bool resumed;     /* In this session. */
    bool accepted;    /* Until then, what comes was sent for an earlier request. */
    bool broken;
    uint64_t release_sent;
};

struct receiver *receiver_new(const struct receiver_options *options)
{
    struct receiver *receiver = g_new0(struct receiver, 1);
    receiver->options = *options;
    receiver->last = options->last;
    pthread_mutex_init(&receiver->order_lock, NULL);
    return receiver;
}

void receiver_free(struct receiver *receiver)
{
    if (receiver == NULL)
        return;
    pthread_mutex_destroy(&receiver->order_lock);
    g_free(receiver);
}

void receiver_start(struct receiver *receiver, const struct receiver_order *order)
{
    pthread_mutex_lock(&receiver->order_lock);
    bool refill = order->refill || receiver->latest_order.refill;
    receiver->latest_order = *order;
    receiver->latest_order.refill = refill;
    counter_add(&receiver->latest_number, 1);
    pthread_mutex_unlock(&receiver->order_lock);
    waker_wake(receiver->options.waker);
}

bool receiver_has_started(const struct receiver *receiver)
{
    return counter_read(&receiver->taken_number) == counter_read(&receiver->latest_number);
}

bool receiver_refused(const struct receiver *receiver)
{
    uint64_t number = counter_read(&receiver->latest_number);
    return number > 0 && counter_read(&receiver->refused_number) == number;
}

void receiver_release(struct receiver *receiver, uint64_t position)
{
    if (position == counter_read(&receiver->flushed))
        return;
    counter_set(&receiver->flushed, position);
    waker_wake(receiver->options.waker);
}

static bool is_of_another_stream(const struct log_header *last, const struct receiver_order *order)
{
    return last->through != 0 && last->incarnation != order->incarnation &&
           last->incarnation != order->forebear;
}

static struct anchor choose_anchor(const struct receiver *receiver, struct anchor ordered)
{
    uint64_t queued = appender_position(receiver->options.queue);
    if (queued < ordered.position || queued == 0)
        return ordered;
    return queued == receiver->last.through ? log_header_anchor(&receiver->last)
                                            : (struct anchor){.position = queued};
}

/* A session that is already flowing on the same terms needs no second RESUME to jump ahead: repeats
 * are dropped. */
static void obey(struct receiver *receiver, const struct receiver_order *order, bool was_refused)
{
    struct appender *queue = receiver->options.queue;
    bool rewinds = order->refill || is_of_another_stream(&receiver->last, order);
    if (rewinds) {
        queue->operations->rewind(queue);
        receiver->last = (struct log_header){0};
    }
    receiver->anchor = choose_anchor(receiver, order->anchor);
    uint64_t position = receiver->anchor.position;
    bool moved = position != receiver->place.position;
    if (rewinds || was_refused || order->terms != receiver->terms ||
        position < receiver->place.position || (receiver->broken && moved))
        receiver->resumed = receiver->accepted = false;
    if (rewinds || moved)
        receiver->place = (struct log_place){.position = position};
    receiver->place.incarnation = order->incarnation;
    receiver->terms = order->terms;
    receiver->ahead = order->ahead;
}

static unsigned take_order(struct receiver *receiver)
{
    if (receiver_has_started(receiver))
        return 0;
    pthread_mutex_lock(&receiver->order_lock);
    struct receiver_order order = receiver->latest_order;
    uint64_t number = counter_read(&receiver->latest_number);
    receiver->latest_order.refill = false;
    pthread_mutex_unlock(&receiver->order_lock);
    obey(receiver, &order,
         counter_read(&receiver->refused_number) == counter_read(&receiver->taken_number));
    counter_set(&receiver->taken_number, number);
    waker_wake(receiver->options.owner);
    return 1;
}

static unsigned speak(struct receiver *receiver)
{
    struct lane *lane = receiver->options.lane;
    uint64_t flushed = counter_read(&receiver->flushed);
    bool news = !receiver->resumed || flushed != receiver->release_sent;
    if (!news || receiver->place.incarnation == 0 || !lane_is_open(lane) || !lane_has_room(lane))
        return 0;
    struct buffer body = {0};
    enum message_kind kind = receiver->resumed ? MESSAGE_RELEASE : MESSAGE_RESUME;
    if (kind == MESSAGE_RESUME) {
        put_u64(&body, ++receiver->request);
        put_u64(&body, receiver->terms);
    }
    put_u64(&body, flushed);
    if (kind == MESSAGE_RESUME) {
        anchor_put(&body, receiver->anchor);
        put_u64(&body, receiver->ahead);
    }
    lane_send(lane, message_new(kind, (struct slice[]){buffer_slice(&body)}, 1));
    buffer_free(&body);
    receiver->broken &= kind != MESSAGE_RESUME;
    receiver->resumed = true;
    receiver->release_sent = flushed;
    return 1;
}

static void hear_answer(struct receiver *receiver, const struct message *answer)
{
    struct reader body = reader_of(message_body(answer));
    if (!receiver->resumed || read_u64(&body) != receiver->request)
        return;
    receiver->accepted = message_kind(answer) == MESSAGE_ACCEPT;
    if (!receiver->accepted) {
        counter_set(&receiver->refused_number, counter_read(&receiver->taken_number));
        waker_wake(receiver->options.owner);
    }
}

static bool accept_message(struct receiver *receiver, struct message *message, struct error *error)
{
    if (!message_verify(message, error))
        return false;
    if (message_kind(message) == MESSAGE_ACCEPT || message_kind(message) == MESSAGE_REFUSE) {
        hear_answer(receiver, message);
        return true;
    }
    if (!receiver->accepted)
        return true;
    struct log_header header;
    if (!log_header_read(message, &header, error))
        return false;
    enum log_verdict verdict = log_admit(&receiver->place, &header, error);
    if (verdict == LOG_BROKEN)
        return fail(error, ERROR_OPERATOR, "%s; restart this node to have them sent again",
                    error->text);
    if (verdict == LOG_SKIP)
        return true;
    if ((header.flags & LOG_MORE) == 0) {
        receiver->last = header;
        receiver->anchor = log_header_anchor(&header);
    }
    appender_append_log(receiver->options.queue, message_retain(message));
    health_clear(receiver->options.health);
    return true;
}

static bool receive_one(struct receiver *receiver)
{
    g_autoptr(message_handle) message = NULL;
    bool wanted =
        !receiver->broken && (!receiver->accepted || appender_has_room(receiver->options.queue));
    enum lane_event event = lane_receive(receiver->options.lane, wanted ? &message : NULL);
    struct error error;
    if (event == LANE_OPENED || event == LANE_CLOSED) {
        receiver->resumed = receiver->accepted = false;
    } else if (message != NULL && !accept_message(receiver, message, &error)) {
        health_set(receiver->options.health, &error);
        receiver->broken = true;
    }
    return event != LANE_IDLE;
}

static unsigned receiver_poll(void *self, uint64_t now)
{
    (void)now;
    struct receiver *receiver = self;
    unsigned work = take_order(receiver);
    for (unsigned count = 0; count < BURST_LIMIT && receive_one(receiver); count++)
        work++;
    return work + speak(receiver);
}

struct stage receiver_stage(struct receiver *receiver)
{
    return (struct stage){.self = receiver, .poll = receiver_poll};
}
