#include "dataplane/channel/receiver.h"

#include <pthread.h>

#include "dataplane/message/log_format.h"

enum {
    BURST_LIMIT = 32
};

struct order {
    uint64_t number; /* Counts the calls of receiver_start. */
    uint64_t terms;
    uint64_t incarnation;
    uint64_t position;
};

struct receiver {
    struct receiver_options options;
    struct receiver_counters counters;

    pthread_mutex_t order_lock;
    struct order latest_order;
    struct counter latest_number;
    struct counter refused_number;
    struct counter flushed;

    struct order order;
    struct log_place place;
    bool resumed; /* In this session. */
    bool broken;  /* Likewise. */
    uint64_t release_sent;
};

struct receiver *receiver_new(const struct receiver_options *options)
{
    struct receiver *receiver = g_new0(struct receiver, 1);
    receiver->options = *options;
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

const struct receiver_counters *receiver_counters(const struct receiver *receiver)
{
    return &receiver->counters;
}

void receiver_start(struct receiver *receiver, uint64_t terms, uint64_t incarnation,
                    uint64_t position)
{
    uint64_t number = counter_read(&receiver->latest_number) + 1;
    pthread_mutex_lock(&receiver->order_lock);
    receiver->latest_order = (struct order){number, terms, incarnation, position};
    pthread_mutex_unlock(&receiver->order_lock);
    counter_set(&receiver->latest_number, number);
    waker_wake(receiver->options.waker);
}

bool receiver_refused(const struct receiver *receiver)
{
    uint64_t number = counter_read(&receiver->latest_number);
    return number > 0 && counter_read(&receiver->refused_number) == number;
}

void receiver_release(struct receiver *receiver, uint64_t position)
{
    counter_set(&receiver->flushed, position);
    waker_wake(receiver->options.waker);
}

/* A session that is already flowing on the same terms needs no second RESUME: it can only be
 * behind the new position, and repeats are dropped. */
static unsigned take_order(struct receiver *receiver)
{
    if (counter_read(&receiver->latest_number) == receiver->order.number)
        return 0;
    struct order previous = receiver->order;
    pthread_mutex_lock(&receiver->order_lock);
    receiver->order = receiver->latest_order;
    pthread_mutex_unlock(&receiver->order_lock);

    const struct order *order = &receiver->order;
    uint64_t position = MAX(order->position, appender_position(receiver->options.queue));
    bool jumped = position > receiver->place.position;
    if (jumped)
        receiver->place = (struct log_place){.position = position};
    receiver->place.incarnation = order->incarnation;
    if (order->terms != previous.terms || (receiver->broken && jumped) ||
        counter_read(&receiver->refused_number) == previous.number)
        receiver->resumed = false;
    return 1;
}

static void send_numbers(struct receiver *receiver, enum message_kind kind, const uint64_t *numbers,
                         size_t count)
{
    uint8_t body[2 * sizeof(uint64_t)];
    for (size_t index = 0; index < count; index++)
        store_u64(body + index * sizeof(uint64_t), numbers[index]);
    lane_send(receiver->options.lane,
              message_new(kind, &(struct slice){body, count * sizeof(uint64_t)}, 1));
}

static unsigned speak(struct receiver *receiver)
{
    struct lane *lane = receiver->options.lane;
    uint64_t flushed = counter_read(&receiver->flushed);
    bool news = !receiver->resumed || flushed > receiver->release_sent;
    if (!news || receiver->order.number == 0 || !lane_is_open(lane) || !lane_has_room(lane))
        return 0;
    if (receiver->resumed) {
        send_numbers(receiver, MESSAGE_RELEASE, &flushed, 1);
        receiver->release_sent = flushed;
        return 1;
    }
    const uint64_t request[] = {receiver->order.terms, receiver->place.position};
    send_numbers(receiver, MESSAGE_RESUME, request, G_N_ELEMENTS(request));
    receiver->resumed = true;
    receiver->broken = false;
    receiver->release_sent = 0;
    return 1;
}

static bool accept_message(struct receiver *receiver, struct message *message, struct error *error)
{
    if (!message_verify(message, error))
        return false;
    if (message_kind(message) == MESSAGE_REFUSE) {
        counter_set(&receiver->refused_number, receiver->order.number);
        waker_wake(receiver->options.owner);
        return true;
    }
    struct log_header header;
    if (!log_header_read(message, &header, error))
        return false;
    enum log_verdict verdict = log_admit(&receiver->place, &header, error);
    if (verdict == LOG_TAKE || verdict == LOG_RESTART) {
        counter_add(&receiver->counters.messages, 1);
        counter_add(&receiver->counters.bytes, message->size);
        appender_append_log(receiver->options.queue, message_retain(message));
        health_clear(receiver->options.health);
    }
    return verdict != LOG_BROKEN;
}

static bool receive_one(struct receiver *receiver)
{
    g_autoptr(message_handle) message = NULL;
    bool wanted = !receiver->broken && appender_has_room(receiver->options.queue);
    enum lane_event event = lane_receive(receiver->options.lane, wanted ? &message : NULL);
    struct error error;
    if (event == LANE_OPENED || event == LANE_CLOSED) {
        receiver->resumed = false;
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
