#include "ctl/node/exchange.h"

#include "ctl/node/report.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/thread.h"

#define ANSWER_PATIENCE (2 * SECOND)

/* On the stack of the thread that asks. */
struct question {
    const struct node_config *node;
    const json_t *request;
    uint64_t number; /* 0 until it is sent. */
    json_t *reply;
    bool closed;
};

struct exchange {
    const struct node_config *self;
    const struct halt *halt;
    exchange_handler handler;
    void *context;
    GHashTable *lanes; /* By struct node_config. */
    struct thread thread;
    struct waker *waker;

    pthread_mutex_t lock;
    pthread_cond_t closed;
    GPtrArray *questions;
    uint64_t last_number;
};

struct exchange *exchange_new(const struct host *host, exchange_handler handler, void *context)
{
    struct exchange *exchange = g_new0(struct exchange, 1);
    exchange->self = host->site->node;
    exchange->halt = host->site->database.halt;
    exchange->handler = handler;
    exchange->context = context;
    exchange->lanes = g_hash_table_new(NULL, NULL);
    exchange->waker = waker_new();
    exchange->questions = g_ptr_array_new();
    pthread_mutex_init(&exchange->lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&exchange->closed, &attributes);
    const GPtrArray *nodes = host->site->config->nodes;
    for (unsigned index = 0; index < nodes->len; index++) {
        if (nodes->pdata[index] == exchange->self)
            continue;
        struct lane *lane = host_lane(host, nodes->pdata[index], "control", "");
        lane_set_user(lane, exchange->waker);
        lane_mark_routine(lane);
        g_hash_table_insert(exchange->lanes, nodes->pdata[index], lane);
    }
    return exchange;
}

/* The envelope is {"number": N, and "request" or "reply": ...}. */
static bool send_json(struct lane *lane, uint64_t number, const char *role, const json_t *content)
{
    json_auto_t *envelope = json_pack("{sI sO}", "number", (json_int_t)number, role, content);
    g_autofree char *text = json_dumps(envelope, JSON_COMPACT);
    if (text == NULL || strlen(text) > MESSAGE_SIZE_LIMIT - MESSAGE_FRAME_SIZE ||
        !lane_is_open(lane) || !lane_has_room(lane))
        return false;
    lane_send(lane,
              message_new(MESSAGE_CONTROL, &(struct slice){(uint8_t *)text, strlen(text)}, 1));
    return true;
}

/* With no reply, closes every question that was sent to the node: its session has ended. */
static void close_questions(struct exchange *exchange, const struct node_config *node,
                            uint64_t number, json_t *reply)
{
    pthread_mutex_lock(&exchange->lock);
    for (unsigned index = 0; index < exchange->questions->len; index++) {
        struct question *question = exchange->questions->pdata[index];
        if (question->closed || question->node != node || question->number == 0 ||
            (reply != NULL && question->number != number))
            continue;
        question->reply = json_deep_copy(reply);
        question->closed = true;
    }
    pthread_cond_broadcast(&exchange->closed);
    pthread_mutex_unlock(&exchange->lock);
}

/* What cannot be read goes unanswered, and the asker reports the node as silent. */
static void hear(struct exchange *exchange, const struct node_config *node, struct lane *lane,
                 const struct message *message)
{
    struct error error;
    if (!message_verify(message, &error))
        return;
    struct slice body = message_body(message);
    json_auto_t *envelope = json_loadb((const char *)body.bytes, body.size, 0, NULL);
    uint64_t number = member_count(envelope, "number");
    if (json_object_get(envelope, "reply") != NULL) {
        close_questions(exchange, node, number, json_object_get(envelope, "reply"));
    } else if (json_object_get(envelope, "request") != NULL) {
        json_t *request = json_object_get(envelope, "request");
        for (void *at = json_object_iter(request); at != NULL;
             at = json_object_iter_next(request, at))
            json_object_set_new(json_object_iter_value(at), EXCHANGE_SENDER,
                                json_string(node->name));
        json_auto_t *reply = exchange->handler(exchange->context, request);
        send_json(lane, number, "reply", reply);
    }
}

static void hear_all(void *node, void *lane, void *exchange)
{
    for (;;) {
        g_autoptr(message_handle) message = NULL;
        enum lane_event event = lane_receive(lane, &message);
        if (event == LANE_IDLE)
            return;
        if (event == LANE_MESSAGE)
            hear(exchange, node, lane, message);
        else
            close_questions(exchange, node, 0, NULL);
    }
}

static void send_questions(struct exchange *exchange)
{
    pthread_mutex_lock(&exchange->lock);
    for (unsigned index = 0; index < exchange->questions->len; index++) {
        struct question *question = exchange->questions->pdata[index];
        if (question->number != 0)
            continue;
        question->number = ++exchange->last_number;
        question->closed = !send_json(g_hash_table_lookup(exchange->lanes, question->node),
                                      question->number, "request", question->request);
    }
    pthread_cond_broadcast(&exchange->closed);
    pthread_mutex_unlock(&exchange->lock);
}

static void *run_exchange(void *argument)
{
    struct exchange *exchange = argument;
    while (!halt_raised(exchange->halt)) {
        waker_arm(exchange->waker);
        g_hash_table_foreach(exchange->lanes, hear_all, exchange);
        send_questions(exchange);
        halt_sleep(exchange->halt, exchange->waker, NEVER);
    }
    return NULL;
}

json_t *exchange_ask(struct exchange *exchange, const struct node_config *node,
                     const json_t *request)
{
    if (node == exchange->self)
        return exchange->handler(exchange->context, request);
    struct question question = {.node = node, .request = request};
    uint64_t deadline = clock_now() + ANSWER_PATIENCE;
    const struct timespec until = {(time_t)(deadline / SECOND), (long)(deadline % SECOND)};
    pthread_mutex_lock(&exchange->lock);
    g_ptr_array_add(exchange->questions, &question);
    waker_wake(exchange->waker);
    while (!question.closed && !halt_raised(exchange->halt) &&
           pthread_cond_timedwait(&exchange->closed, &exchange->lock, &until) == 0)
        continue;
    g_ptr_array_remove(exchange->questions, &question);
    pthread_mutex_unlock(&exchange->lock);
    return question.reply;
}

void exchange_start(struct exchange *exchange)
{
    thread_start(&exchange->thread, "exchange", run_exchange, exchange);
}

void exchange_stop(struct exchange *exchange)
{
    if (exchange == NULL)
        return;
    thread_join(&exchange->thread);
    pthread_mutex_lock(&exchange->lock);
    pthread_cond_broadcast(&exchange->closed);
    pthread_mutex_unlock(&exchange->lock);
}

void exchange_free(struct exchange *exchange)
{
    if (exchange == NULL)
        return;
    g_ptr_array_unref(exchange->questions);
    g_hash_table_unref(exchange->lanes);
    pthread_cond_destroy(&exchange->closed);
    pthread_mutex_destroy(&exchange->lock);
    waker_free(exchange->waker);
    g_free(exchange);
}
