#include "dataplane/channel/sender.h"

enum {
    BURST_LIMIT = 32
};

enum sender_state {
    SENDER_WAITING,
    SENDER_REFUSING,
    SENDER_SENDING
};

struct sender {
    struct sender_options options;
    struct sender_counters counters;
    enum sender_state state;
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

static void stop(struct sender *sender, const struct error *error)
{
    health_set(sender->options.health, error);
    sender->state = SENDER_WAITING;
}

static bool obey(struct sender *sender, const struct message *request, struct error *error)
{
    if (!message_verify(request, error))
        return false;
    struct reader body = reader_of(message_body(request));
    uint64_t terms = message_kind(request) == MESSAGE_RESUME ? read_u64(&body) : 0;
    uint64_t position = read_u64(&body);
    if (message_kind(request) == MESSAGE_RESUME && reader_finished(&body)) {
        health_clear(sender->options.health);
        cursor_seek(sender->options.cursor, position);
        sender->state = terms == sender->options.terms ? SENDER_SENDING : SENDER_REFUSING;
        return true;
    }
    if (message_kind(request) == MESSAGE_RELEASE && reader_finished(&body)) {
        if (sender->state == SENDER_SENDING) {
            cursor_release(sender->options.cursor, position);
            counter_set(&sender->counters.released, position);
        }
        return true;
    }
    return fail(error, ERROR_OPERATOR,
                "the receiver sent a request that this program does not know; run the same release "
                "of Tailrace on every node");
}

static unsigned hear_receiver(struct sender *sender)
{
    g_autoptr(message_handle) request = NULL;
    enum lane_event event = lane_receive(sender->options.lane, &request);
    struct error error;
    if (event == LANE_OPENED || event == LANE_CLOSED)
        sender->state = SENDER_WAITING;
    else if (event == LANE_MESSAGE && !obey(sender, request, &error))
        stop(sender, &error);
    return event != LANE_IDLE;
}

static unsigned refuse(struct sender *sender)
{
    uint8_t terms[sizeof(uint64_t)];
    store_u64(terms, sender->options.terms);
    lane_send(sender->options.lane,
              message_new(MESSAGE_REFUSE, &(struct slice){terms, sizeof terms}, 1));
    sender->state = SENDER_WAITING;
    return 1;
}

/* Leaves `*outgoing` NULL when the log has nothing more. */
static bool fetch(struct sender *sender, struct message **outgoing, struct error *error)
{
    const struct sender_options *options = &sender->options;
    if (!cursor_next(options->cursor, outgoing, error))
        return false;
    if (*outgoing == NULL || options->filter == NULL)
        return true;
    g_autoptr(message_handle) whole = *outgoing;
    *outgoing = options->filter(options->filter_context, whole, error);
    return *outgoing != NULL;
}

static unsigned send_burst(struct sender *sender)
{
    unsigned sent = 0;
    while (sent < BURST_LIMIT && lane_has_room(sender->options.lane)) {
        struct message *message = NULL;
        struct error error;
        if (!fetch(sender, &message, &error))
            stop(sender, &error);
        if (message == NULL)
            break;
        counter_add(&sender->counters.messages, 1);
        counter_add(&sender->counters.bytes, message->size);
        lane_send(sender->options.lane, message);
        sent++;
    }
    return sent;
}

static unsigned sender_poll(void *self, uint64_t now)
{
    (void)now;
    struct sender *sender = self;
    unsigned work = hear_receiver(sender);
    if (sender->state == SENDER_SENDING)
        return work + send_burst(sender);
    if (sender->state == SENDER_REFUSING && lane_has_room(sender->options.lane))
        return work + refuse(sender);
    return work;
}

struct stage sender_stage(struct sender *sender)
{
    return (struct stage){.self = sender, .poll = sender_poll};
}
